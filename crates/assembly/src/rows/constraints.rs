//! Summarises a policy's rules: the constraint that closed a candidate, or the checks on a call.
//!
//! A sender describes either as an object in which the comparison is the key of the limit:
//!
//! ```json
//! {"name": "refund_limit", "field": "arguments.amount", "max": 100, "actual": 250}
//! ```

use std::slice;

use serde_json::Value;
use untaken_model::{ClosedSet, Comparison, PolicyOutcome, Text};
use untaken_privacy::{Context, Raw};

use super::RunBuilder;
use super::attributes::as_list;

/// No real policy has this many checks on one tool, so any further checks are dropped.
const MAX_CHECKS: usize = 64;

pub(super) struct ConstraintSummary {
    pub(super) name: Option<Text>,
    pub(super) field: Option<Text>,
    pub(super) comparison: Option<Comparison>,
    /// As JSON.
    pub(super) limit: Option<Text>,
    /// The value that was compared with the limit, as JSON.
    pub(super) actual: Option<Text>,
}

impl<'a> RunBuilder<'_, 'a> {
    /// Summarises a constraint, which is either an object or just a name.
    ///
    /// The limit comes from a policy file, so its values are listed as known. The actual value is
    /// evidence, but it may be anyone's data, so it is summarised as a field called `tested_field`
    /// would be.
    pub(super) fn summarise_constraint(
        &self,
        constraint: Raw<'a>,
        tested_field: Raw<'_>,
        context: Context<'_>,
    ) -> ConstraintSummary {
        let summariser = self.summariser;
        let comparison = Comparison::ALL
            .iter()
            .copied()
            .find(|comparison| constraint.get(comparison.as_str()).is_some());
        let limit = comparison.map_or(Raw::NULL, |comparison| constraint.get(comparison.as_str()));
        let limit_values = if limit.is_list() {
            limit.items()
        } else {
            slice::from_ref(&limit)
        };
        let limit_context = Context {
            listed_values: limit_values,
            ..context
        };
        ConstraintSummary {
            name: summariser.name(constraint.get("name").or(constraint)),
            field: summariser.name(constraint.get("field")),
            comparison,
            limit: summariser.field_summary(tested_field, limit, limit_context),
            actual: summariser.field_summary(tested_field, constraint.get("actual"), context),
        }
    }

    /// Summarises the checks that a policy made on a call, as a JSON array.
    pub(super) fn summarise_checks(&self, checks: Raw<'a>, context: Context<'_>) -> Option<Text> {
        let objects: Vec<String> = as_list(checks, self.shape.arena)
            .iter()
            .take(MAX_CHECKS)
            .map(|&check| self.check_as_json(check, context))
            .collect();
        if objects.is_empty() {
            return None;
        }
        Some(format!("[{}]", objects.join(",")).into())
    }

    /// The object is written by hand because the limit and the actual value are already JSON.
    fn check_as_json(&self, check: Raw<'a>, context: Context<'_>) -> String {
        let tested_field = check.get("field").after_last('.');
        let summary = self.summarise_constraint(check, tested_field, context);
        let outcome: Option<PolicyOutcome> = check.get("outcome").member_of();
        format!(
            r#"{{"name":{},"outcome":{},"field":{},"op":{},"limit":{},"actual":{}}}"#,
            Value::from(summary.name.as_deref()),
            Value::from(outcome.map(PolicyOutcome::as_str)),
            Value::from(summary.field.as_deref()),
            Value::from(summary.comparison.map(Comparison::as_str)),
            summary.limit.as_deref().unwrap_or("null"),
            summary.actual.as_deref().unwrap_or("null"),
        )
    }
}
