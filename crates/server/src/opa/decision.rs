//! Turns one entry of a decision log into a ledger event. The event has the verdict, and nothing of
//! the policy's input except a run's id.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};
use untaken_model::{ClosedSet, PolicyOutcome, RunId, RunPrefix, SpanId, Text, Time};
use untaken_store::Event;

/// The usual names of rules that hold when something is allowed.
const ALLOW_RULES: [&str; 2] = ["allow", "allowed"];
/// The usual names of rules that hold, or list reasons, when something is denied.
const DENY_RULES: [&str; 4] = ["deny", "denied", "violation", "violations"];

const MAX_LABEL_BYTES: usize = 200;

#[derive(Deserialize)]
pub(super) struct LoggedDecision {
    pub(super) decision_id: String,
    trace_id: Option<String>,
    span_id: Option<String>,
    /// The path of the rule that was evaluated, such as `agents/tools/allow`.
    path: Option<String>,
    timestamp: Option<Time>,
    revision: Option<String>,
    bundles: Option<BTreeMap<String, PolicyBundle>>,
    #[serde(default)]
    input: Value,
    #[serde(default)]
    result: Value,
    /// JSON pointers to the fields that OPA's masking removed.
    #[serde(default)]
    erased: Vec<String>,
    /// JSON pointers to the fields that it replaced.
    #[serde(default)]
    masked: Vec<String>,
}

#[derive(Deserialize)]
struct PolicyBundle {
    revision: Option<String>,
}

impl LoggedDecision {
    /// Returns `None` if the decision's id is not safe to store.
    pub(super) fn to_event(&self) -> Option<Event> {
        Some(Event::Opa {
            run_id: self.run_id(),
            span_id: self.span_id.as_deref().and_then(SpanId::from_hex),
            record: safe_label(&self.decision_id)?,
            path: self.path.as_deref().and_then(safe_label),
            outcome: self.outcome(),
            policy_version: safe_label(&self.revisions().join(",")),
            decided_at: self.timestamp,
        })
    }

    fn run_id(&self) -> Option<RunId> {
        let in_input = self.input["run_id"].as_str().and_then(parse_whole_run_id);
        in_input.or_else(|| parse_whole_run_id(self.trace_id.as_deref()?))
    }

    fn revisions(&self) -> Vec<&str> {
        let mut revisions = Vec::new();
        for bundle in self.bundles.iter().flat_map(BTreeMap::values) {
            revisions.extend(bundle.revision.as_deref());
        }
        revisions.extend(self.revision.as_deref());
        revisions
    }

    fn outcome(&self) -> Option<PolicyOutcome> {
        let path = self.path.as_deref().unwrap_or_default();
        let rule = path.rsplit('/').next().unwrap_or_default();
        let outcome = outcome_of_rule(rule, &self.result)?;

        // What the masking took out may have been a denial.
        if outcome == PolicyOutcome::Allow && self.hides_a_deny_rule() {
            return None;
        }
        Some(outcome)
    }

    fn hides_a_deny_rule(&self) -> bool {
        self.erased
            .iter()
            .chain(&self.masked)
            .filter_map(|pointer| pointer.strip_prefix("/result/"))
            .any(|rule| DENY_RULES.contains(&rule))
    }
}

/// A result of `true` could mean either outcome, so it counts only if the rule's name tells which.
fn outcome_of_rule(rule: &str, result: &Value) -> Option<PolicyOutcome> {
    let is_deny_rule = DENY_RULES.contains(&rule);
    let is_allowed = match result {
        Value::Bool(holds) if ALLOW_RULES.contains(&rule) => *holds,
        Value::Bool(holds) if is_deny_rule => !holds,
        Value::Array(reasons) if is_deny_rule => reasons.is_empty(),
        Value::Object(reasons) if is_deny_rule => reasons.is_empty(),
        Value::Object(results) => return outcome_of_package(results),
        Value::String(text) => return PolicyOutcome::parse(text),
        Value::Bool(_) | Value::Array(_) | Value::Number(_) | Value::Null => return None,
    };
    if is_allowed {
        Some(PolicyOutcome::Allow)
    } else {
        Some(PolicyOutcome::Deny)
    }
}

/// `results` has the result of each rule, by name. A denial wins over any other outcome.
fn outcome_of_package(results: &Map<String, Value>) -> Option<PolicyOutcome> {
    let mut first_outcome = None;
    for rule in ["outcome"].into_iter().chain(ALLOW_RULES).chain(DENY_RULES) {
        let Some(result) = results.get(rule) else {
            continue;
        };
        let outcome = outcome_of_rule(rule, result);
        if outcome == Some(PolicyOutcome::Deny) {
            return outcome;
        }
        first_outcome = first_outcome.or(outcome);
    }
    first_outcome
}

/// Accepts hex or a ULID, and no mere prefix of either.
fn parse_whole_run_id(text: &str) -> Option<RunId> {
    let prefix: RunPrefix = text.parse().ok()?;
    let ranges = prefix.ranges();
    let single_id = ranges.iter().find(|range| range.start() == range.end())?;
    Some(*single_id.start())
}

/// Keeps what looks like a name or an id of the policy's own, and drops what may be a value from
/// the input.
fn safe_label(text: &str) -> Option<Text> {
    let is_plain = text
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_-./:+=,@~^#".contains(&byte));
    if is_plain && !contains_email(text) && (1..=MAX_LABEL_BYTES).contains(&text.len()) {
        Some(text.into())
    } else {
        None
    }
}

/// True of `dana@example.com`, but not of a revision such as `main@3f2a1c`.
fn contains_email(text: &str) -> bool {
    text.split('@').skip(1).any(|domain| {
        let mut later_labels = domain.split('.').skip(1);
        later_labels.any(|label| label.starts_with(char::is_alphabetic))
    })
}
