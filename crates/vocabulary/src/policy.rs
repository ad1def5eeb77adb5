//! Policies: constraints that close candidates, and checks that judge a proposed call.

mod file;
mod limit;

use std::path::Path;

use serde::Serialize;
use serde_json::Value;

pub use self::file::PolicyError;
pub use self::limit::Limit;
use crate::{Candidate, PolicyOutcome, RejectionReason};

/// A policy file. The default one closes and refuses nothing.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    version: String,
    constraints: Vec<Constraint>,
    checks: Vec<Check>,
}

#[derive(Clone, Debug)]
struct Rule {
    name: String,
    field: String,
    limit: Limit,
}

#[derive(Clone, Debug)]
struct Constraint {
    rule: Rule,
    reason: RejectionReason,
    decisions: Names,
    candidates: Names,
}

#[derive(Clone, Debug)]
struct Check {
    rule: Rule,
    tools: Names,
    outcome: PolicyOutcome,
    /// What a transform sets.
    value: Option<Value>,
}

/// Patterns in which only `*` is special. `None` takes every name.
#[derive(Clone, Debug)]
struct Names(Option<Vec<wildmatch::WildMatchPattern<'*', '\0'>>>);

impl Names {
    fn include(&self, name: &str) -> bool {
        self.0
            .as_ref()
            .is_none_or(|patterns| patterns.iter().any(|pattern| pattern.matches(name)))
    }
}

/// A constraint or a check that fired.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fired {
    /// The rule's name.
    pub name: String,
    /// The field that it tested.
    pub field: String,
    /// What would have been fine.
    #[serde(flatten)]
    pub limit: Limit,
    /// What it found.
    pub actual: Value,
}

/// Why a candidate was not selected.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rejection {
    /// The category.
    pub reason: RejectionReason,
    /// The constraint that closed it, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub constraint: Option<Fired>,
}

impl From<RejectionReason> for Rejection {
    fn from(reason: RejectionReason) -> Self {
        Self {
            reason,
            constraint: None,
        }
    }
}

/// What the checks made of a proposed call.
#[derive(Clone, Debug, PartialEq)]
pub struct Checked {
    /// The gravest outcome.
    pub outcome: PolicyOutcome,
    /// Each check that fired, in order.
    pub fired: Vec<(PolicyOutcome, Fired)>,
    /// The arguments, if a transform changed them.
    pub arguments: Option<Value>,
}

impl Policy {
    /// Reads a policy file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        file::load(path.as_ref())
    }

    /// Reads the text of a policy file.
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        file::parse(text)
    }

    /// The version that the file gives.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The candidates from the best score down, each with what closes it, if anything does.
    pub fn rank(
        &self,
        decision: &str,
        mut candidates: Vec<Candidate>,
    ) -> Vec<(Candidate, Option<Rejection>)> {
        let score = |it: &Candidate| {
            it.get("score")
                .and_then(Value::as_f64)
                .map_or(f64::NEG_INFINITY, |it| it + 0.0)
        };
        candidates.sort_by(|a, b| score(b).total_cmp(&score(a)));
        let judged = candidates.into_iter().map(|candidate| {
            let rejection = self.rejection(decision, &candidate);
            (candidate, rejection)
        });
        judged.collect()
    }

    /// The fields that its constraints test on this candidate.
    pub fn tested_fields(
        &self,
        decision: &str,
        candidate: &Candidate,
    ) -> impl Iterator<Item = &str> {
        self.constraints_on(decision, candidate.name())
            .map(|constraint| constraint.rule.field.as_str())
    }

    /// The arguments that its checks test on this tool.
    pub fn checked_fields(&self, tool: &str) -> impl Iterator<Item = &str> {
        self.checks_on(tool).map(|check| check.rule.field.as_str())
    }

    /// The names of its constraints and checks.
    #[doc(hidden)]
    pub fn rule_names(&self) -> impl Iterator<Item = &str> {
        self.constraints
            .iter()
            .map(|it| &it.rule)
            .chain(self.checks.iter().map(|it| &it.rule))
            .map(|it| &*it.name)
    }

    /// The names of the constraints on a candidate of a decision, or with no decision of the checks on a tool.
    #[doc(hidden)]
    pub fn rules_about(&self, decision: Option<&str>, name: &str) -> impl Iterator<Item = &str> {
        let constraints = decision
            .into_iter()
            .flat_map(move |at| self.constraints_on(at, name))
            .map(|it| &it.rule);
        let checks = self
            .checks_on(name)
            .filter(move |_| decision.is_none())
            .map(|it| &it.rule);
        constraints.chain(checks).map(|it| &*it.name)
    }

    fn constraints_on(&self, decision: &str, candidate: &str) -> impl Iterator<Item = &Constraint> {
        self.constraints
            .iter()
            .filter(|it| it.decisions.include(decision) && it.candidates.include(candidate))
    }

    fn checks_on(&self, tool: &str) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.tools.include(tool))
    }

    fn rejection(&self, decision: &str, candidate: &Candidate) -> Option<Rejection> {
        let closed = self.constraints_on(decision, candidate.name()).find_map(
            |Constraint { rule, reason, .. }| {
                let actual = rule.find_in(candidate, |value| {
                    !value.is_null() && !rule.limit.admits(value)
                })?;
                Some(Rejection {
                    reason: *reason,
                    constraint: Some(rule.fired(actual)),
                })
            },
        );
        let is_down = candidate.get("available") == Some(&Value::Bool(false));
        closed.or_else(|| is_down.then(|| RejectionReason::Unavailable.into()))
    }

    /// Judges a proposed call.
    pub fn check(&self, tool: &str, arguments: &Value) -> Checked {
        let mut checked = Checked {
            outcome: PolicyOutcome::Allow,
            fired: Vec::new(),
            arguments: None,
        };
        for Check {
            rule,
            outcome,
            value,
            ..
        } in self.checks_on(tool)
        {
            let (current, path) = (
                checked.arguments.as_ref().unwrap_or(arguments),
                Some(rule.field.as_str()),
            );
            let Some(actual) =
                limit::find(current, path, &|value| !rule.limit.admits(value)).cloned()
            else {
                continue;
            };
            let mut outcome = *outcome;
            if let Some(value) = value {
                let mut changed = current.clone();
                match rule.limit.mend(&mut changed, path, value) {
                    Some(()) => checked.arguments = Some(changed),
                    None => outcome = PolicyOutcome::Deny,
                }
            }
            checked.fired.push((outcome, rule.fired(actual)));
            checked.outcome = checked.outcome.graver(outcome);
            if outcome == PolicyOutcome::Deny {
                break;
            }
        }
        checked
    }
}

impl Rule {
    fn fired(&self, actual: Value) -> Fired {
        Fired {
            name: self.name.clone(),
            field: self.field.clone(),
            limit: self.limit.clone(),
            actual,
        }
    }

    fn find_in(&self, candidate: &Candidate, is_wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        match limit::split(&self.field) {
            ("name", None) => Some(candidate.name().into()).filter(is_wanted),
            (first, rest) => limit::find(
                candidate.get(first).unwrap_or(&Value::Null),
                rest,
                &is_wanted,
            )
            .cloned(),
        }
    }
}
