//! Evaluates policies.
//!
//! A policy has two kinds of rule. A constraint closes some of a decision's candidates. A check
//! denies a tool call, transforms its arguments, or makes it wait for an approval. Each rule tests
//! one field against one [`Limit`], and fires when the field's value violates the limit.

mod field_path;
mod file;
mod limit;

use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use wildmatch::WildMatchPattern;

use self::field_path::{find_match, replace_matches, split_path};
pub use self::file::PolicyError;
pub use self::limit::Limit;
use crate::candidate::Candidate;
use crate::sets::{PolicyOutcome, RejectionReason};

/// The rules of one policy file. The default policy has no rules.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    version: String,
    constraints: Vec<Constraint>,
    checks: Vec<Check>,
}

/// A constraint or a check that fired.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fired {
    /// The rule's name.
    pub name: String,
    /// The field that the rule tested.
    pub field: String,
    /// The values that the rule allows.
    #[serde(flatten)]
    pub limit: Limit,
    /// The value that violated the limit.
    pub actual: Value,
}

/// Why a candidate was not selected.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rejection {
    /// The category of the reason.
    pub reason: RejectionReason,
    /// The constraint that closed the candidate, if one did.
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

/// The result of running a policy's checks on a proposed call.
#[derive(Clone, Debug, PartialEq)]
pub struct Checked {
    /// The strictest outcome of the checks that fired, or `Allow` if none did.
    pub outcome: PolicyOutcome,
    /// Each check that fired, in order, with its own outcome.
    pub fired: Vec<(PolicyOutcome, Fired)>,
    /// The new arguments, if a transform changed them.
    pub arguments: Option<Value>,
}

impl Policy {
    /// Reads a policy file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, PolicyError> {
        file::load(path.as_ref())
    }

    /// Parses the text of a policy file.
    pub fn parse(text: &str) -> Result<Self, PolicyError> {
        file::parse(text)
    }

    /// Returns the version that the file declares.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Sorts candidates by score, best first, and pairs each closed one with its rejection.
    /// Candidates with no score come last, and ties keep their order.
    pub fn rank(
        &self,
        decision: &str,
        mut candidates: Vec<Candidate>,
    ) -> Vec<(Candidate, Option<Rejection>)> {
        candidates.sort_by(|left, right| ranking_score(right).total_cmp(&ranking_score(left)));
        let mut ranking = Vec::with_capacity(candidates.len());
        for candidate in candidates {
            let rejection = self.find_rejection(decision, &candidate);
            ranking.push((candidate, rejection));
        }
        ranking
    }

    /// Runs the checks on a proposed call, in the order of the file. Each check sees the arguments
    /// as earlier transforms left them, and the first denial ends the evaluation.
    pub fn check(&self, tool: &str, arguments: &Value) -> Checked {
        let mut checked = Checked {
            outcome: PolicyOutcome::Allow,
            fired: Vec::new(),
            arguments: None,
        };
        for check in self.checks_for(tool) {
            let current_arguments = checked.arguments.as_ref().unwrap_or(arguments);
            let Some(fired) = check.rule.test_arguments(current_arguments) else {
                continue;
            };
            let mut outcome = check.outcome;
            if let Some(replacement) = &check.replacement {
                match check.rule.transform(current_arguments, replacement) {
                    Some(transformed) => checked.arguments = Some(transformed),
                    None => outcome = PolicyOutcome::Deny,
                }
            }
            checked.fired.push((outcome, fired));
            checked.outcome = checked.outcome.graver(outcome);
            if outcome == PolicyOutcome::Deny {
                break;
            }
        }
        checked
    }

    /// Returns the fields that the constraints test on this candidate of this decision.
    pub fn tested_fields(
        &self,
        decision: &str,
        candidate: &Candidate,
    ) -> impl Iterator<Item = &str> {
        self.constraints_for(decision, candidate.name())
            .map(|constraint| constraint.rule.field.as_str())
    }

    /// Returns the arguments that the checks test on this tool.
    pub fn checked_fields(&self, tool: &str) -> impl Iterator<Item = &str> {
        self.checks_for(tool).map(|check| check.rule.field.as_str())
    }

    /// Returns the names of all the constraints and checks.
    #[doc(hidden)]
    pub fn rule_names(&self) -> impl Iterator<Item = &str> {
        let constraint_rules = self.constraints.iter().map(|constraint| &constraint.rule);
        let check_rules = self.checks.iter().map(|check| &check.rule);
        constraint_rules
            .chain(check_rules)
            .map(|rule| rule.name.as_str())
    }

    /// Returns the names of the rules that apply to `name`. With a decision, `name` is one of its
    /// candidates and the rules are constraints. Without one, `name` is a tool and they are checks.
    #[doc(hidden)]
    pub fn rule_names_for(&self, decision: Option<&str>, name: &str) -> impl Iterator<Item = &str> {
        let constraint_names = self
            .constraints
            .iter()
            .filter(move |constraint| match decision {
                Some(decision) => constraint.applies_to(decision, name),
                None => false,
            })
            .map(|constraint| constraint.rule.name.as_str());
        let check_names = self
            .checks
            .iter()
            .filter(move |check| decision.is_none() && check.tools.matches(name))
            .map(|check| check.rule.name.as_str());
        constraint_names.chain(check_names)
    }

    fn constraints_for(
        &self,
        decision: &str,
        candidate: &str,
    ) -> impl Iterator<Item = &Constraint> {
        self.constraints
            .iter()
            .filter(|constraint| constraint.applies_to(decision, candidate))
    }

    fn checks_for(&self, tool: &str) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.tools.matches(tool))
    }

    /// The first constraint that fires closes a candidate. A candidate that is marked as
    /// unavailable is closed even if no constraint fires.
    fn find_rejection(&self, decision: &str, candidate: &Candidate) -> Option<Rejection> {
        for constraint in self.constraints_for(decision, candidate.name()) {
            if let Some(fired) = constraint.rule.test_candidate(candidate) {
                return Some(Rejection {
                    reason: constraint.reason,
                    constraint: Some(fired),
                });
            }
        }
        if candidate.get("available") == Some(&Value::Bool(false)) {
            return Some(RejectionReason::Unavailable.into());
        }
        None
    }
}

fn ranking_score(candidate: &Candidate) -> f64 {
    match candidate.get("score").and_then(Value::as_f64) {
        // Adding zero turns -0.0 into 0.0. Otherwise `total_cmp` would not treat the two as a tie.
        Some(score) => score + 0.0,
        None => f64::NEG_INFINITY,
    }
}

#[derive(Clone, Debug)]
struct Constraint {
    rule: Rule,
    reason: RejectionReason,
    decisions: NameFilter,
    candidates: NameFilter,
}

impl Constraint {
    fn applies_to(&self, decision: &str, candidate: &str) -> bool {
        self.decisions.matches(decision) && self.candidates.matches(candidate)
    }
}

#[derive(Clone, Debug)]
struct Check {
    rule: Rule,
    tools: NameFilter,
    outcome: PolicyOutcome,
    /// For a transform, the value that replaces each value which violates the limit.
    replacement: Option<Value>,
}

/// A pattern in which `*` matches any text. The NUL turns off the wildcard for one character.
type NamePattern = WildMatchPattern<'*', '\0'>;

/// The decisions, candidates or tools that a rule applies to.
#[derive(Clone, Debug)]
enum NameFilter {
    All,
    AnyOf(Vec<NamePattern>),
}

impl NameFilter {
    fn matches(&self, name: &str) -> bool {
        match self {
            Self::All => true,
            Self::AnyOf(patterns) => patterns.iter().any(|pattern| pattern.matches(name)),
        }
    }
}

/// The part that constraints and checks have in common.
#[derive(Clone, Debug)]
struct Rule {
    name: String,
    /// A dotted path, such as `order.amount`.
    field: String,
    limit: Limit,
}

impl Rule {
    /// Tests a candidate. A field that is missing or null never fires a constraint.
    fn test_candidate(&self, candidate: &Candidate) -> Option<Fired> {
        let is_violation = |value: &Value| !value.is_null() && !self.limit.allows(value);
        if self.field == "name" {
            let name = Value::from(candidate.name());
            if !is_violation(&name) {
                return None;
            }
            return Some(self.fired(name));
        }
        let (first_key, rest_of_path) = split_path(&self.field);
        let actual = find_match(candidate.get(first_key)?, rest_of_path, &is_violation)?;
        Some(self.fired(actual.clone()))
    }

    /// Tests a call's arguments. A missing argument is tested as null, so it can fire a check.
    fn test_arguments(&self, arguments: &Value) -> Option<Fired> {
        let is_violation = |value: &Value| !self.limit.allows(value);
        let actual = find_match(arguments, Some(&self.field), &is_violation)?;
        Some(self.fired(actual.clone()))
    }

    /// Returns the arguments with every violating value replaced, or `None` if they have a shape
    /// in which the field cannot be set.
    fn transform(&self, arguments: &Value, replacement: &Value) -> Option<Value> {
        let is_violation = |value: &Value| !self.limit.allows(value);
        let mut transformed = arguments.clone();
        replace_matches(
            &mut transformed,
            Some(&self.field),
            &is_violation,
            replacement,
        )
        .ok()?;
        Some(transformed)
    }

    fn fired(&self, actual: Value) -> Fired {
        Fired {
            name: self.name.clone(),
            field: self.field.clone(),
            limit: self.limit.clone(),
            actual,
        }
    }
}
