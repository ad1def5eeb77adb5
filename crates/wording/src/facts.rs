//! Single facts, in words.

use serde_json::Value;
use untaken_model::*;
use untaken_privacy::long;
use untaken_stats::Estimate;

use crate::{count, difference, number, share};

pub const INFERRED: &str = "~";

pub fn mark(is_inferred: bool) -> &'static str {
    if is_inferred { INFERRED } else { "" }
}

/// Its status is unknown only because it has not been let run.
pub fn is_paused(action: &Action) -> bool {
    action.status == Status::Unknown && action.approval_status == Some(ApprovalStatus::Requested)
}

/// The first few, and how many are left. The steps below give them all.
pub fn some_of(items: impl IntoIterator<Item = String>) -> Option<String> {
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
pub fn summary(json: &str) -> String {
    long::parse(json).map_or_else(|| json.into(), |value| plain(&value, true))
}

/// As [`summary`], less the fields of which only a size and a hash are known.
pub fn brief_summary(json: &str) -> String {
    fn thin(value: &mut Value) {
        value.as_array_mut().into_iter().flatten().for_each(thin);
        let Some(fields) = value.as_object_mut() else {
            return;
        };
        let all = fields.len() as u64
            + fields
                .shift_remove("<more>")
                .and_then(|more| more.as_u64())
                .map_or(0, |more| more - 1);
        fields.retain(|_, value| value.as_str().is_none_or(|text| described(text).is_none()));
        fields.values_mut().for_each(thin);
        let left_out = all - fields.len() as u64;
        fields.extend((left_out > 0).then(|| ("<more>".into(), left_out.into())));
    }
    let Some(mut value) = long::parse(json) else {
        return json.into();
    };
    thin(&mut value);
    plain(&value, true)
}

/// The class of `<text 14B #3f61e5c0>`, and enough of its hash to compare by eye.
fn described(text: &str) -> Option<(&str, &str)> {
    let (class, rest) = text.strip_prefix('<')?.strip_suffix('>')?.split_once(' ')?;
    Some((class, rest.split_once("B #")?.1.get(..4)?))
}

fn plain(value: &Value, is_outermost: bool) -> String {
    let text = |text: &str| {
        described(text).map_or_else(|| text.into(), |(class, hash)| format!("<{class} #{hash}>"))
    };
    match value {
        _ if let Some(digits) = long::digits(value) => digits.into(),
        Value::String(value) if !value.is_empty() => text(value),
        Value::Array(items) => {
            format!(
                "[{}]",
                items
                    .iter()
                    .map(|item| plain(item, false))
                    .collect::<Vec<_>>()
                    .join(", ")
            )
        }
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| match key.as_str() {
                "<more>" if fields.len() == 1 => count(value.as_u64().unwrap_or(0), "field"),
                "<more>" => format!("{value} more"),
                _ => format!("{}: {}", text(key), plain(value, false)),
            };
            let fields = fields.iter().map(field).collect::<Vec<_>>().join(", ");
            if is_outermost {
                fields
            } else {
                format!("{{{fields}}}")
            }
        }
        _ => value.to_string(),
    }
}

pub fn rationale(line: Option<&str>, author: Option<Author>) -> Option<String> {
    line.map(|line| {
        if author == Some(Author::Model) {
            format!("{line} (the model's own report)")
        } else {
            line.into()
        }
    })
}

/// One JSON value.
pub fn value(json: &str) -> String {
    json.parse::<u64>().map_or_else(|_| summary(json), number)
}

/// "amount 900 against a max of 500", from a field and two JSON values.
pub fn comparison(
    field: Option<&str>,
    actual: Option<&str>,
    limit: Option<(Comparison, &str)>,
) -> String {
    let limit = limit.map(|(op, limit)| match op {
        Comparison::Max | Comparison::Min => format!("against a {op} of {}", value(limit)),
        Comparison::Equals => format!("where it must be {}", value(limit)),
        Comparison::OneOf => format!("is not among {}", value(limit)),
        Comparison::NoneOf => format!("is among {}", value(limit)),
    });
    [field.map(String::from), actual.map(value), limit]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" ")
}

/// "amount 900 against a max of 500 (check large-refunds)", for each check that fired.
pub fn checks(json: &str) -> Vec<String> {
    let checks = serde_json::from_str::<Vec<Value>>(json)
        .unwrap_or_default()
        .into_iter()
        .map(|check| {
            let (actual, limit) = (check["actual"].to_string(), check["limit"].to_string());
            let op = check["op"].as_str().and_then(Comparison::parse);
            let test = comparison(check["field"].as_str(), Some(&actual), op.zip(Some(&limit)));
            format!(
                "{test} (check {})",
                check["name"].as_str().unwrap_or_default()
            )
        });
    checks.collect()
}

/// "too slow: expected_latency_ms 8,000 against a max of 5,000 (constraint sla)".
pub fn rejection(candidate: &Candidate) -> String {
    let constraint = candidate
        .constraint_name
        .as_ref()
        .map(|name| format!(" (constraint {name})"));
    reason_and_test(candidate) + &constraint.unwrap_or_default()
}

/// "too slow: 8,000 ms against 5,000", where the reason says which field it is.
pub fn branch(candidate: &Candidate) -> String {
    let unit = match (candidate.reason, candidate.constraint_field.as_deref()) {
        (Some(RejectionReason::TooSlow), Some("expected_latency_ms")) => Some(" ms"),
        (Some(RejectionReason::OverBudget), Some("estimated_cost"))
        | (Some(RejectionReason::BelowThreshold), Some("score")) => Some(""),
        _ => None,
    };
    match (
        unit,
        &candidate.constraint_actual,
        &candidate.constraint_limit,
    ) {
        (Some(unit), Some(actual), Some(limit)) => {
            format!(
                "{}: {}{unit} against {}",
                reason(candidate),
                value(actual),
                value(limit)
            )
        }
        _ if candidate.constraint_field.as_deref() == Some("name") => reason(candidate),
        _ => reason_and_test(candidate),
    }
}

fn reason(candidate: &Candidate) -> String {
    match (candidate.reason, &candidate.other) {
        (Some(RejectionReason::Other), Some(sent)) => sent.to_string(),
        (reason, _) => reason.map_or_else(|| "reason not recorded".into(), spoken),
    }
}

fn reason_and_test(candidate: &Candidate) -> String {
    let mut words = reason(candidate);
    let limit = candidate
        .constraint_op
        .zip(candidate.constraint_limit.as_deref());
    let test = comparison(
        candidate.constraint_field.as_deref(),
        candidate.constraint_actual.as_deref(),
        limit,
    );
    match candidate.score {
        _ if !test.is_empty() => words += &format!(": {test}"),
        Some(score) => words += &format!(": score {score}"),
        None => {}
    }
    words
}

/// "approval apr-311 granted by role:billing-lead".
pub fn approval(
    reference: Option<&str>,
    status: ApprovalStatus,
    approver: Option<&Identity>,
) -> String {
    let reference = reference
        .map(|reference| format!(" {reference}"))
        .unwrap_or_default();
    let approver = approver
        .map(|approver| format!(" by {}", identity(approver)))
        .unwrap_or_default();
    format!("approval{reference} {status}{approver}")
}

pub fn identity(identity: &Identity) -> &str {
    if identity.is_sealed() {
        "<a name that needs the key>"
    } else {
        &identity.0
    }
}

pub fn policy(outcome: PolicyOutcome) -> &'static str {
    match outcome {
        PolicyOutcome::Allow => "allowed",
        PolicyOutcome::Approve => "approval required",
        PolicyOutcome::Transform => "transformed",
        PolicyOutcome::Deny => "denied",
        PolicyOutcome::Other => "other outcome",
    }
}

/// What a policy and an approver said of a call.
pub fn permission(action: &Action) -> Option<String> {
    let policy = action.policy_outcome.map(|outcome| {
        let version = action
            .policy_version
            .as_ref()
            .map(|version| {
                format!(
                    " by policy {version}{}",
                    mark(action.is_inferred("policy_version"))
                )
            })
            .unwrap_or_default();
        let record = action
            .policy_record
            .as_ref()
            .map(|record| format!(" ({record})"))
            .unwrap_or_default();
        let is_idle =
            action.policy_mode == Some(PolicyMode::Observe) && outcome != PolicyOutcome::Allow;
        format!(
            "{}{version}{record}{}",
            policy(outcome),
            if is_idle { ", but not enforced" } else { "" }
        )
    });
    let approval = action.approval_status.map(|status| {
        approval(
            action.approval_ref.as_deref(),
            status,
            action.approver.as_ref(),
        ) + mark(action.is_inferred("approval_status"))
    });
    Some(
        [policy, approval]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join("; "),
    )
    .filter(|words| !words.is_empty())
}

/// A label, and the figure.
pub fn finding(
    Finding {
        measure,
        subject,
        value,
        low,
        high,
        is_cause,
        ..
    }: &Finding,
) -> (&'static str, String) {
    let estimate = Estimate {
        value: *value,
        low: *low,
        high: *high,
    };
    match measure {
        Measure::Baseline => (
            "baseline",
            format!("{} bad from {subject}", share(estimate)),
        ),
        Measure::Leverage => (
            if *is_cause { "cause" } else { "leverage" },
            format!("{subject}: {}", difference(estimate)),
        ),
        Measure::Effect => ("effect", format!("{subject}: {}", difference(estimate))),
        Measure::Repair => ("repair", format!("{subject}: {} bad", share(estimate))),
    }
}

/// "review: wrong, score 0.2".
pub fn note(note: &Note) -> String {
    let parts = [
        note.label.as_deref().map(String::from),
        note.score.map(|score| format!("score {score}")),
    ];
    some_of(parts.into_iter().flatten()).map_or_else(
        || note.name.to_string(),
        |it| format!("{}: {it}", note.name),
    )
}

/// A member of a closed set.
pub fn spoken(value: impl ClosedSet) -> String {
    value.as_str().replace('_', " ")
}
