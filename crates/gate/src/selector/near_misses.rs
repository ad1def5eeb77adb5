//! Says what a selector that picks nothing may have been meant to say.

use std::collections::BTreeSet;

use globset::GlobMatcher;
use untaken_model::Run;

use super::{Condition, Selector, SelectorKind, policy_versions};
use crate::spelling::nearest_name;

/// The columns that hold names from the user's code. A session or a user is never suggested.
const NAMING_COLUMNS: [&str; 7] = [
    "action",
    "labels",
    "workflow",
    "release",
    "model",
    "prompt_version",
    "policy_version",
];
const MAX_KNOWN_VALUES: usize = 1000;
const MAX_LISTED_VALUES: usize = 5;

/// Collects the values that runs have, for each condition that none of them has met so far.
pub struct NearMisses<'s> {
    unmet: Vec<UnmetCondition<'s>>,
}

struct UnmetCondition<'s> {
    column: &'s str,
    glob: &'s GlobMatcher,
    values: BTreeSet<String>,
    is_met: bool,
}

impl<'s> NearMisses<'s> {
    pub fn new(selector: &'s Selector) -> Self {
        let mut unmet = Vec::new();
        let SelectorKind::Conditions(conditions) = &selector.0 else {
            return Self { unmet };
        };
        for condition in conditions {
            if let Condition::Column {
                column,
                glob,
                is_negated: false,
            } = condition
                && NAMING_COLUMNS.contains(&column.as_str())
            {
                unmet.push(UnmetCondition {
                    column,
                    glob,
                    values: BTreeSet::new(),
                    is_met: false,
                });
            }
        }
        Self { unmet }
    }

    pub fn add(&mut self, run: &Run) {
        for condition in &mut self.unmet {
            for value in values_of(run, condition.column) {
                if !condition.values.contains(value) {
                    condition.add(value);
                }
            }
        }
        self.unmet.retain(|condition| !condition.is_met);
    }

    /// A sentence for each condition that no run has met.
    pub fn sentences(&self) -> Vec<String> {
        self.unmet.iter().map(UnmetCondition::sentence).collect()
    }
}

impl UnmetCondition<'_> {
    fn add(&mut self, value: &str) {
        self.is_met |= self.glob.is_match(value);
        if self.values.len() < MAX_KNOWN_VALUES {
            self.values.insert(value.into());
        }
    }

    fn sentence(&self) -> String {
        let column = self.column;
        let typed = self.glob.glob().glob();
        let missing = format!("No run has `{column}={typed}`.");
        let values = self.values.iter().map(String::as_str);
        if let Some(nearest) = nearest_name(typed, values.clone()) {
            return format!("{missing} Did you mean `{column}={nearest}`?");
        }
        if self.values.is_empty() {
            return missing;
        }
        let listed: Vec<_> = values.take(MAX_LISTED_VALUES).collect();
        format!("{missing} Its values include `{}`.", listed.join("`, `"))
    }
}

fn values_of<'r>(run: &'r Run, column: &str) -> Vec<&'r str> {
    let overview = &run.overview;
    match column {
        "action" => run.actions.iter().map(|call| call.name.as_str()).collect(),
        "labels" => overview.labels.iter().map(|label| label.as_str()).collect(),
        "workflow" => Vec::from_iter(overview.workflow.as_deref()),
        "release" => Vec::from_iter(overview.release.as_deref()),
        "model" => Vec::from_iter(overview.model.as_deref()),
        "prompt_version" => Vec::from_iter(overview.prompt_version.as_deref()),
        "policy_version" => policy_versions(run).collect(),
        _ => Vec::new(),
    }
}
