//! The reasons for which the findings may show less than the stored runs hold.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::Text;

/// Why the findings may show less than the stored runs hold.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FindingCaveats {
    /// The runs of format version 1 that have yet to be read for signals.
    pub unread_runs: u64,
    /// True while the stored runs are being checked again against the watched rules.
    pub is_rechecking_rules: bool,
    pub misspelt_tools: Vec<MisspeltTool>,
}

/// A name in a watched rule that no run has called, and that is one typo away from a tool's.
#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MisspeltTool {
    pub rule: Text,
    /// The name as the rule has it.
    pub name: Text,
    /// The tool that was probably meant.
    pub suggestion: Text,
}

impl FindingCaveats {
    /// A sentence or two for each.
    pub fn describe(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.unread_runs > 0 {
            lines.push(format!(
                "Counts may be too low, and findings may be missing. Stored runs still to be read \
                 for signals: {}.",
                self.unread_runs
            ));
        }
        if self.is_rechecking_rules {
            lines.push(
                "The stored runs are being checked again against the watched rules, so the counts \
                 of their violations may change."
                    .into(),
            );
        }
        lines.extend(self.misspelt_tools.iter().map(MisspeltTool::describe));
        lines
    }
}

impl MisspeltTool {
    pub fn describe(&self) -> String {
        format!(
            "The watched rule {:?} names `{}`, which no run has called. Did you mean `{}`?",
            self.rule, self.name, self.suggestion
        )
    }
}
