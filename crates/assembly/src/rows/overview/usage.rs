//! Adds up a run's tokens and cost, counting each token once.
//!
//! An agent's span repeats the total of its model calls. So an agent's own count is used only when
//! those model calls report no tokens, or are not in the trace.

use untaken_dialects::{ModelCall, SpanFacts, Usage};
use untaken_model::{GapKind, Role, Time};
use untaken_privacy::Raw;

use crate::prices::{BilledTokens, ModelPrice};
use crate::rows::RunBuilder;

pub(super) struct PricedUsage {
    pub(super) usage: Usage,
    /// Some of the cost is from the built-in list prices.
    pub(super) is_estimate: bool,
}

/// The tokens of one model call, or an agent's total.
struct UsagePart<'a> {
    model_name: Raw<'a>,
    usage: Usage,
    is_sum: bool,
    used_at: Option<Time>,
}

impl<'a> UsagePart<'a> {
    fn new(model: &ModelCall<'a>, span: &SpanFacts<'_>) -> Self {
        Self {
            model_name: model.name,
            usage: model.usage,
            is_sum: model.covers_loop || span.role == Role::Agent,
            used_at: span.has_real_times().then_some(Time(span.start as i64)),
        }
    }

    fn cost_at(&self, price: ModelPrice<'_>) -> Option<f64> {
        price.cost(&BilledTokens {
            is_sum: self.is_sum,
            used_at: self.used_at,
            ..BilledTokens::from_usage(&self.usage)?
        })
    }
}

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn total_usage(&mut self) -> PricedUsage {
        let shape = self.shape;
        let mut parts: Vec<UsagePart> = shape
            .turns
            .iter()
            .filter(|turn| turn.model.usage.has_tokens())
            .map(|turn| UsagePart::new(&turn.model, &shape.spans[turn.span_index]))
            .collect();
        let mut uncounted_calls = 0;
        if parts.is_empty() {
            parts = self.usage_of_outermost_agents();
        } else {
            uncounted_calls = self.count_calls_without_tokens();
            parts.extend(self.usage_of_remote_agents());
        }
        // Without the model calls' tokens, those of the embeddings would pass for the run's total.
        if !parts.is_empty() || shape.turns.is_empty() {
            parts.extend(self.usage_of_embeddings());
        }

        let is_estimate = self.fill_in_costs(&mut parts);
        let mut usage = sum_usage(&parts);
        if uncounted_calls > 0 {
            self.gaps
                .add_to_run(GapKind::TokensMissing, uncounted_calls);
            // The cost of the other calls would be mistaken for the cost of the whole run.
            usage.cost = None;
        }
        PricedUsage { usage, is_estimate }
    }

    fn usage_of_embeddings(&self) -> Vec<UsagePart<'a>> {
        let mut parts = Vec::new();
        for (span_index, span) in self.shape.spans.iter().enumerate() {
            if self.shape.has_own_embedding_tokens(span_index) {
                let mut part = UsagePart::new(&span.model, span);
                part.usage.output.get_or_insert(0);
                parts.push(part);
            }
        }
        parts
    }

    /// Prices each part whose sender reported no cost. Returns whether any price is an estimate.
    fn fill_in_costs(&self, parts: &mut [UsagePart<'_>]) -> bool {
        let mut is_estimate = false;
        // Most runs use one model, whose price is then looked up once.
        for same_model in parts.chunk_by_mut(|left, right| left.model_name == right.model_name) {
            let name = self.summariser.name(same_model[0].model_name);
            let Some(price) = name.and_then(|name| self.rules.prices.find(&name)) else {
                continue;
            };
            for part in same_model {
                if part.usage.cost.is_none() {
                    part.usage.cost = part.cost_at(price);
                    is_estimate |= price.is_estimate();
                }
            }
        }
        is_estimate
    }

    fn count_calls_without_tokens(&self) -> usize {
        let mut count = 0;
        for turn in &self.shape.turns {
            let usage = turn.model.usage;
            let has_failed = self.shape.spans[turn.span_index].failure.has_failed;
            if !has_failed && (usage.input.is_none() || usage.output.is_none()) {
                count += 1;
            }
        }
        count
    }

    /// The usage of each agent that reports tokens and is not inside another agent that does.
    fn usage_of_outermost_agents(&self) -> Vec<UsagePart<'a>> {
        let shape = self.shape;
        let mut parts = Vec::new();
        // For each span, whether its tokens are included in a total that has been counted.
        let mut is_counted = vec![false; shape.spans.len()];
        for &span_index in &shape.tree.top_down {
            let span = &shape.spans[span_index];
            let parent = shape.tree.nodes[span_index].parent;
            if parent.is_some_and(|parent| is_counted[parent]) {
                is_counted[span_index] = true;
            } else if is_agent_with_tokens(span) {
                is_counted[span_index] = true;
                parts.push(UsagePart::new(&span.model, span));
            }
        }
        parts
    }

    /// The usage of each remote agent that is not directly inside another remote agent.
    fn usage_of_remote_agents(&self) -> Vec<UsagePart<'a>> {
        let mut parts = Vec::new();
        for (span_index, span) in self.shape.spans.iter().enumerate() {
            if self.is_remote_agent(span_index)
                && let Some(owner) = self.shape.tree.nodes[span_index].owner
                && !self.is_remote_agent(owner)
            {
                parts.push(UsagePart::new(&span.model, span));
            }
        }
        parts
    }

    /// Whether a span is a sub-agent that ran elsewhere. Such a span reports a total, and no model
    /// call in this trace begins while it is running.
    fn is_remote_agent(&self, span_index: usize) -> bool {
        let shape = self.shape;
        let span = &shape.spans[span_index];
        if !is_agent_with_tokens(span) || shape.tree.nodes[span_index].owner.is_none() {
            return false;
        }
        let next_turn_index = shape
            .turns
            .partition_point(|turn| turn.span_index < span_index);
        let next_turn = shape.turns.get(next_turn_index);
        next_turn.is_none_or(|turn| shape.spans[turn.span_index].start >= span.end)
    }
}

fn is_agent_with_tokens(span: &SpanFacts<'_>) -> bool {
    span.role == Role::Agent && span.model.usage.has_tokens()
}

fn sum_usage(parts: &[UsagePart<'_>]) -> Usage {
    let sum_tokens = |count_of: fn(&Usage) -> Option<i64>| {
        parts
            .iter()
            .filter_map(|part| count_of(&part.usage))
            .reduce(i64::saturating_add)
    };
    Usage {
        input: sum_tokens(|usage| usage.input),
        output: sum_tokens(|usage| usage.output),
        cached: sum_tokens(|usage| usage.cached),
        reasoning: sum_tokens(|usage| usage.reasoning),
        cost: sum_costs(parts),
        ..Usage::default()
    }
}

/// Returns `None` unless every part has a cost, because a partial sum would be mistaken for the
/// cost of the whole run.
fn sum_costs(parts: &[UsagePart<'_>]) -> Option<f64> {
    let (first, rest) = parts.split_first()?;
    let mut total = first.usage.cost?;
    for part in rest {
        total += part.usage.cost?;
    }
    total.is_finite().then_some(total)
}
