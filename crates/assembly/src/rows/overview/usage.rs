//! Adds up a run's tokens and cost, counting each token once.
//!
//! An agent's span repeats the total of its model calls. So an agent's own count is used only when
//! those model calls report no tokens, or are not in the trace.

use untaken_dialects::{ModelCall, SpanFacts, Usage};
use untaken_model::{GapKind, Role};

use crate::rows::RunBuilder;

impl RunBuilder<'_, '_> {
    pub(super) fn total_usage(&mut self) -> Usage {
        let mut parts: Vec<Usage> = self
            .shape
            .turns
            .iter()
            .filter(|turn| turn.model.usage.has_tokens())
            .map(|turn| self.usage_with_cost(&turn.model))
            .collect();
        let mut uncounted_calls = 0;
        if parts.is_empty() {
            parts = self.usage_of_outermost_agents();
        } else {
            uncounted_calls = self.count_calls_without_tokens();
            parts.extend(self.usage_of_remote_agents());
        }
        // Without the model calls' tokens, those of the embeddings would pass for the run's total.
        if !parts.is_empty() || self.shape.turns.is_empty() {
            parts.extend(self.usage_of_embeddings());
        }

        let mut total = sum_usage(&parts);
        if uncounted_calls > 0 {
            self.gaps
                .add_to_run(GapKind::TokensMissing, uncounted_calls);
            // The cost of the other calls would be mistaken for the cost of the whole run.
            total.cost = None;
        }
        total
    }

    fn usage_of_embeddings(&self) -> Vec<Usage> {
        let mut parts = Vec::new();
        for (span_index, span) in self.shape.spans.iter().enumerate() {
            if self.shape.has_own_embedding_tokens(span_index) {
                let mut model = span.model.clone();
                model.usage.output.get_or_insert(0);
                parts.push(self.usage_with_cost(&model));
            }
        }
        parts
    }

    /// If the sender reported no cost, the cost comes from the configured prices.
    fn usage_with_cost(&self, model: &ModelCall<'_>) -> Usage {
        let prices = &self.rules.prices;
        let mut usage = model.usage;
        if usage.cost.is_none()
            && !prices.is_empty()
            && let Some(model_name) = self.summariser.name(model.name)
        {
            usage.cost = prices.cost(&model_name, &usage);
        }
        usage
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
    fn usage_of_outermost_agents(&self) -> Vec<Usage> {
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
                parts.push(self.usage_with_cost(&span.model));
            }
        }
        parts
    }

    /// The usage of each remote agent that is not directly inside another remote agent.
    fn usage_of_remote_agents(&self) -> Vec<Usage> {
        let mut parts = Vec::new();
        for (span_index, span) in self.shape.spans.iter().enumerate() {
            if self.is_remote_agent(span_index)
                && let Some(owner) = self.shape.tree.nodes[span_index].owner
                && !self.is_remote_agent(owner)
            {
                parts.push(self.usage_with_cost(&span.model));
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

fn sum_usage(parts: &[Usage]) -> Usage {
    let sum_tokens = |count_of: fn(&Usage) -> Option<i64>| {
        parts
            .iter()
            .filter_map(count_of)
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
fn sum_costs(parts: &[Usage]) -> Option<f64> {
    let (first, rest) = parts.split_first()?;
    let mut total = first.cost?;
    for usage in rest {
        total += usage.cost?;
    }
    total.is_finite().then_some(total)
}
