//! `budget = { actions = 20, cost = 0.5 }`: the run stays within each of the limits.

use serde::Deserialize;
use serde_json::Value;
use untaken_model::{Aspect, Overview};

use super::{
    ApprovalRequestEffect, Finding, Form, FormProperties, JudgeContext, JudgedStep, MissingSteps,
    TargetKey,
};
use crate::expression::StepKind;
use crate::numbers::round_cost;
use crate::undetermined::UndeterminedReason;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Budget {
    actions: Option<f64>,
    model_calls: Option<f64>,
    tokens: Option<f64>,
    cost: Option<f64>,
    duration_ms: Option<f64>,
}

/// One limit that a budget sets.
struct Limit {
    quantity: &'static str,
    max: f64,
    /// Returns how much a run used, or `None` if that was not recorded.
    measure: fn(&Overview) -> Option<f64>,
}

impl Budget {
    /// True if the budget sets at least one limit, and no limit is infinite or not a number.
    pub(crate) fn is_valid(&self) -> bool {
        let total: f64 = self.limits().map(|limit| limit.max).sum();
        self.limits().next().is_some() && total.is_finite()
    }

    fn limits_usage(&self) -> bool {
        self.tokens.is_some() || self.cost.is_some()
    }

    /// The limits that are set.
    fn limits(&self) -> impl Iterator<Item = Limit> {
        let limit = |quantity, max: Option<f64>, measure: fn(&Overview) -> Option<f64>| {
            max.map(|max| Limit {
                quantity,
                max,
                measure,
            })
        };
        let possible_limits = [
            limit("actions", self.actions, |run| Some(run.actions as f64)),
            limit("model_calls", self.model_calls, |run| {
                Some(run.model_calls as f64)
            }),
            limit("tokens", self.tokens, total_tokens),
            limit("cost", self.cost, |run| run.cost.map(round_cost)),
            limit("duration_ms", self.duration_ms, |run| run.duration_ms),
        ];
        possible_limits.into_iter().flatten()
    }
}

impl Form for Budget {
    fn properties(&self) -> FormProperties {
        FormProperties {
            step_kind: StepKind::Run,
            target_key: TargetKey::None,
            reads_aspect: self.limits_usage().then_some(Aspect::Usage),
            reads_arguments: false,
            reads_earlier_turns: false,
            violation_excused_by: MissingSteps::None,
            approval_request: ApprovalRequestEffect::None,
            depends_only_on_route: false,
            holds_without_match: false,
        }
    }

    fn describe(&self, _target: &str) -> String {
        let limits: Vec<String> = self
            .limits()
            .map(|limit| format!("{} ≤ {}", limit.quantity, limit.max))
            .collect();
        limits.join(", ")
    }

    fn judge(&mut self, _step: JudgedStep<'_>, context: &JudgeContext<'_>) -> Finding {
        let mut exceeded = Vec::new();
        let mut first_unrecorded = None;
        for limit in self.limits() {
            match (limit.measure)(&context.run.overview) {
                Some(used) if used > limit.max => {
                    exceeded.push((limit.quantity.into(), to_json(used)));
                }
                Some(_) => {}
                None => first_unrecorded = first_unrecorded.or(Some(limit.quantity)),
            }
        }
        if !exceeded.is_empty() {
            return Finding::Broken(exceeded);
        }
        let mut gaps = context.run.gaps.iter();
        if self.model_calls.is_some()
            && gaps.any(|gap| gap.kind.hides().contains(&Aspect::ModelCalls))
        {
            first_unrecorded.get_or_insert("model_calls");
        }
        match first_unrecorded {
            Some(quantity) => Finding::Undetermined(UndeterminedReason::UsageMissing { quantity }),
            None => Finding::Holds,
        }
    }
}

fn total_tokens(run: &Overview) -> Option<f64> {
    match (run.input_tokens, run.output_tokens) {
        (Some(input), Some(output)) => Some(input as f64 + output as f64),
        _ if run.model_calls == 0 => Some(0.0),
        _ => None,
    }
}

/// Writes a whole number as `20` and not as `20.0`.
fn to_json(amount: f64) -> Value {
    if amount.fract() == 0.0 {
        Value::from(amount as i64)
    } else {
        Value::from(amount)
    }
}
