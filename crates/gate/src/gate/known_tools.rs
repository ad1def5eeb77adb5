//! Collects the names of the tools in the checked runs, to notice when a rule misspells one.

use std::collections::BTreeSet;

use globset::Glob;
use untaken_model::{Run, Text};

use crate::rule::Rule;
use crate::spelling::{correct_tool_name, is_typo_of, nearest_name};

const MAX_NAMES: usize = 10_000;
/// A known name that is more edits than this away from the rule's name is not suggested.
const MAX_SUGGESTION_EDITS: usize = 3;

/// The tools that some run called, had as a candidate, or asked an approval for.
#[derive(Default)]
pub(super) struct KnownTools {
    names: BTreeSet<Text>,
}

impl KnownTools {
    pub(super) fn add_from(&mut self, run: &Run) {
        for action in &run.actions {
            self.add(&action.name);
        }
        for candidate in run.options() {
            self.add(&candidate.name);
        }
        for approval in &run.approvals {
            if let Some(name) = &approval.action {
                self.add(name);
            }
        }
    }

    pub(super) fn add(&mut self, name: &Text) {
        if self.names.len() < MAX_NAMES && !self.names.contains(name) {
            self.names.insert(name.clone());
        }
    }

    fn iter(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(Text::as_str)
    }

    /// True if the rule names an unknown tool that is one typo away from a known tool. Such a rule
    /// must not pass, because a ban on a misspelt tool would always hold.
    pub(super) fn is_misspelt_in(&self, rule: &Rule) -> bool {
        rule.tool_names()
            .any(|name| correct_tool_name(name, &self.names).is_some())
    }

    fn correct_typo(&self, typed: &str) -> Option<&str> {
        self.iter().find(|known| is_typo_of(typed, known))
    }

    /// The first name or glob in the rule that matches no known tool, if any tools are known.
    pub(super) fn first_unmatched_name<'r>(&self, rule: &'r Rule) -> Option<&'r str> {
        if self.names.is_empty() {
            return None;
        }
        for name in rule.tool_names() {
            let Ok(glob) = Glob::new(name) else {
                continue;
            };
            let matcher = glob.compile_matcher();
            if !self.iter().any(|known| matcher.is_match(known)) {
                return Some(name);
            }
        }
        None
    }

    /// The known tool that the user probably meant by `typed`.
    pub(super) fn suggest(&self, typed: &str) -> Option<&str> {
        if let Some(corrected) = self.correct_typo(typed) {
            return Some(corrected);
        }
        nearest_name(typed, self.iter())
            .filter(|nearest| strsim::osa_distance(nearest, typed) <= MAX_SUGGESTION_EDITS)
    }
}
