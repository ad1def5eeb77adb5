//! Describes why a candidate was rejected.

use untaken_model::{Candidate, Comparison, RejectionReason};

use crate::format::{format_score, in_words};
use crate::summaries::format_json_value;

/// The test of a constraint or a check that fired. `actual` and `limit` are JSON.
pub(crate) struct FailedTest<'t> {
    pub(crate) field: Option<&'t str>,
    pub(crate) actual: Option<&'t str>,
    pub(crate) operator: Option<Comparison>,
    pub(crate) limit: Option<&'t str>,
}

impl FailedTest<'_> {
    /// For example, "amount 900 against a max of 500". The parts that are unknown are left out.
    pub(crate) fn describe(&self) -> String {
        let mut parts = Vec::new();
        if let Some(field) = self.field {
            parts.push(field.to_owned());
        }
        if let Some(actual) = self.actual {
            parts.push(format_json_value(actual));
        }
        if let Some(operator) = self.operator
            && let Some(limit) = self.limit
        {
            let limit = format_json_value(limit);
            parts.push(match operator {
                Comparison::Max | Comparison::Min => format!("against a {operator} of {limit}"),
                Comparison::Equals => format!("where it must be {limit}"),
                Comparison::OneOf => format!("is not among {limit}"),
                Comparison::NoneOf => format!("is among {limit}"),
            });
        }
        parts.join(" ")
    }
}

/// For example, "too slow: expected_latency_ms 8,000 against a max of 5,000 (constraint sla)".
pub fn describe_rejection(candidate: &Candidate) -> String {
    let description = describe_reason_with_details(candidate);
    match &candidate.constraint_name {
        Some(constraint) => format!("{description} (constraint {constraint})"),
        None => description,
    }
}

/// For example, "too slow: 8,000 ms against 5,000". The field is left out if the reason implies it.
pub fn describe_rejection_briefly(candidate: &Candidate) -> String {
    if let Some(unit) = unit_of_implied_field(candidate)
        && let Some(actual) = &candidate.constraint_actual
        && let Some(limit) = &candidate.constraint_limit
    {
        let reason = describe_reason(candidate);
        let actual = format_json_value(actual);
        let limit = format_json_value(limit);
        return format!("{reason}: {actual}{unit} against {limit}");
    }
    // A test of the candidate's name would only repeat the name.
    if candidate.constraint_field.as_deref() == Some("name") {
        return describe_reason(candidate);
    }
    describe_reason_with_details(candidate)
}

/// If the reason implies the field that was tested, returns the suffix for that field's values.
fn unit_of_implied_field(candidate: &Candidate) -> Option<&'static str> {
    match (candidate.reason?, candidate.constraint_field.as_deref()?) {
        (RejectionReason::TooSlow, "expected_latency_ms") => Some(" ms"),
        (RejectionReason::OverBudget, "estimated_cost") => Some(""),
        (RejectionReason::BelowThreshold, "score") => Some(""),
        _ => None,
    }
}

fn describe_reason(candidate: &Candidate) -> String {
    let Some(reason) = candidate.reason else {
        return "reason not recorded".into();
    };
    if reason == RejectionReason::Other
        && let Some(reason_as_sent) = &candidate.other
    {
        return reason_as_sent.to_string();
    }
    in_words(reason)
}

/// Gives the reason, followed by the test that failed, or else by the candidate's score.
fn describe_reason_with_details(candidate: &Candidate) -> String {
    let reason = describe_reason(candidate);
    if candidate.is_document()
        && candidate.constraint_field.as_deref() == Some("rerank_rank")
        && let Some(top_k) = &candidate.constraint_limit
    {
        return format!("{reason}: not among the reranker's best {top_k}");
    }
    let failed_test = FailedTest {
        field: candidate.constraint_field.as_deref(),
        actual: candidate.constraint_actual.as_deref(),
        operator: candidate.constraint_op,
        limit: candidate.constraint_limit.as_deref(),
    };
    let details = failed_test.describe();
    if !details.is_empty() {
        format!("{reason}: {details}")
    } else if let Some(score) = candidate.score {
        format!("{reason}: score {}", format_score(score))
    } else {
        reason
    }
}
