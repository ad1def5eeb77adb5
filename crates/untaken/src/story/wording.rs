//! Single facts, in words.

use anstyle::Style;
use serde_json::Value;
use untaken_model::*;

use crate::terminal::{BAD, GOOD, NOTABLE, count, number};

pub(super) const INFERRED: &str = "~";

pub(super) fn mark(is_inferred: bool) -> &'static str {
    if is_inferred { INFERRED } else { "" }
}

/// Its status is unknown only because it has not been let run.
pub(super) fn is_paused(action: &Action) -> bool {
    action.status == Status::Unknown && action.approval_status == Some(ApprovalStatus::Requested)
}

pub(super) fn status_style(status: Status) -> Style {
    match status {
        Status::Success => GOOD,
        Status::Failed => BAD,
        _ => NOTABLE,
    }
}

/// The first few, and how many are left. The steps below give them all.
pub(super) fn some_of(items: impl IntoIterator<Item = String>) -> Option<String> {
    const NAMED: usize = 6;
    let mut items = items.into_iter();
    let named = items.by_ref().take(NAMED).collect::<Vec<_>>().join(", ");
    match items.count() {
        _ if named.is_empty() => None,
        0 => Some(named),
        left => Some(format!("{named} and {} more", number(left))),
    }
}

/// A JSON summary without its quotes and outer braces. An authored line stays as it is.
pub(crate) fn summary(json: &str) -> String {
    serde_json::from_str(json).map_or_else(|_| json.into(), |value| plain(&value, true))
}

/// As [`summary`], less the fields of which only a size and a hash are known.
pub(super) fn brief_summary(json: &str) -> String {
    fn thin(value: &mut Value) {
        value.as_array_mut().into_iter().flatten().for_each(thin);
        let Some(fields) = value.as_object_mut() else { return };
        let all = fields.len() as u64
            + fields.shift_remove("<more>").and_then(|more| more.as_u64()).map_or(0, |more| more - 1);
        fields.retain(|_, value| value.as_str().is_none_or(|text| described(text).is_none()));
        fields.values_mut().for_each(thin);
        let left_out = all - fields.len() as u64;
        fields.extend((left_out > 0).then(|| ("<more>".into(), left_out.into())));
    }
    let Ok(mut value) = serde_json::from_str(json) else { return json.into() };
    thin(&mut value);
    plain(&value, true)
}

/// The class of `<text 14B #3f61e5c0>`, and enough of its hash to compare by eye.
fn described(text: &str) -> Option<(&str, &str)> {
    let (class, rest) = text.strip_prefix('<')?.strip_suffix('>')?.split_once(' ')?;
    Some((class, rest.split_once("B #")?.1.get(..4)?))
}

fn plain(value: &Value, is_outermost: bool) -> String {
    let text = |text: &str| described(text).map_or_else(|| text.into(), |(class, hash)| format!("<{class} #{hash}>"));
    match value {
        Value::String(value) if !value.is_empty() => text(value),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(|item| plain(item, false)).collect::<Vec<_>>().join(", "))
        }
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| match key.as_str() {
                "<more>" if fields.len() == 1 => count(value.as_u64().unwrap_or(0), "field"),
                "<more>" => format!("{value} more"),
                _ => format!("{}: {}", text(key), plain(value, false)),
            };
            let fields = fields.iter().map(field).collect::<Vec<_>>().join(", ");
            if is_outermost { fields } else { format!("{{{fields}}}") }
        }
        _ => value.to_string(),
    }
}

pub(super) fn rationale(line: Option<&str>, author: Option<Author>) -> Option<String> {
    line.map(
        |line| if author == Some(Author::Model) { format!("{line} (the model's own report)") } else { line.into() },
    )
}

/// "amount 900 against a max of 500", from a field and two JSON values.
fn comparison(field: Option<&str>, actual: Option<&str>, limit: Option<(Comparison, &str)>) -> String {
    let value = |json: &str| json.parse::<u64>().map_or_else(|_| summary(json), number);
    let limit = limit.map(|(op, limit)| match op {
        Comparison::Max | Comparison::Min => format!("against a {op} of {}", value(limit)),
        Comparison::Equals => format!("where it must be {}", value(limit)),
        Comparison::OneOf => format!("is not among {}", value(limit)),
        Comparison::NoneOf => format!("is among {}", value(limit)),
    });
    [field.map(String::from), actual.map(value), limit].into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// "amount 900 against a max of 500 (check large-refunds)", for each check that fired.
pub(super) fn checks(json: &str) -> Vec<String> {
    let checks = serde_json::from_str::<Vec<Value>>(json).unwrap_or_default().into_iter().map(|check| {
        let (actual, limit) = (check["actual"].to_string(), check["limit"].to_string());
        let op = check["op"].as_str().and_then(Comparison::parse);
        let test = comparison(check["field"].as_str(), Some(&actual), op.zip(Some(&limit)));
        format!("{test} (check {})", check["name"].as_str().unwrap_or_default())
    });
    checks.collect()
}

/// "too slow: expected_latency_ms 8,000 against a max of 5,000 (constraint sla)".
pub(super) fn rejection(candidate: &Candidate) -> String {
    let mut words = match (candidate.reason, &candidate.other) {
        (Some(RejectionReason::Other), Some(sent)) => sent.to_string(),
        (Some(reason), _) => reason.as_str().replace('_', " "),
        (None, _) => "reason not recorded".into(),
    };
    let limit = candidate.constraint_op.zip(candidate.constraint_limit.as_deref());
    let test = comparison(candidate.constraint_field.as_deref(), candidate.constraint_actual.as_deref(), limit);
    match candidate.score {
        _ if !test.is_empty() => words += &format!(": {test}"),
        Some(score) => words += &format!(": score {score}"),
        None => {}
    }
    candidate.constraint_name.iter().for_each(|name| words += &format!(" (constraint {name})"));
    words
}

/// "approval apr-311 granted by role:billing-lead".
pub(super) fn approval(reference: Option<&str>, status: ApprovalStatus, approver: Option<&Identity>) -> String {
    let reference = reference.map(|reference| format!(" {reference}")).unwrap_or_default();
    let approver = approver.map(|approver| format!(" by {}", identity(approver))).unwrap_or_default();
    format!("approval{reference} {status}{approver}")
}

pub(super) fn identity(identity: &Identity) -> &str {
    if identity.is_sealed() { "<a name that needs the key>" } else { &identity.0 }
}

pub(super) fn policy(outcome: PolicyOutcome) -> &'static str {
    match outcome {
        PolicyOutcome::Allow => "allowed",
        PolicyOutcome::Approve => "approval required",
        PolicyOutcome::Transform => "transformed",
        PolicyOutcome::Deny => "denied",
        PolicyOutcome::Other => "other outcome",
    }
}
