//! Builds the `observations` table. An observation is context that the agent read without calling a
//! tool, such as a retrieved document.

use untaken_dialects::SpanFacts;
use untaken_model::{Observation, Role};
use untaken_privacy::Context;
use untaken_vocabulary::attribute;

use super::result_use::{ResultUses, StepResult};
use super::{RESULT_LIMITS, RunBuilder};

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn add_observations(&mut self, result_uses: &ResultUses) {
        let shape = self.shape;
        for (span, node) in shape.spans.iter().zip(&shape.tree.nodes) {
            // The client and the server of MCP each make a span for the same read.
            let is_mcp_read =
                |span: &SpanFacts<'_>| span.role == Role::Observation && span.tool.is_mcp;
            let is_repeat = is_mcp_read(span)
                && node
                    .parent
                    .is_some_and(|parent| is_mcp_read(&shape.spans[parent]));
            if span.role == Role::Observation && !is_repeat {
                let observation = self.build_observation(span, result_uses);
                self.run.observations.push(observation);
            }
        }
    }

    fn build_observation(&mut self, span: &SpanFacts<'a>, result_uses: &ResultUses) -> Observation {
        let summariser = self.summariser;
        let result = span.tool.result;
        let calls_before = self.shape.count_calls_before(span.start);
        let recorded_source = span.untaken_attributes.get(attribute::OBSERVATION_SOURCE);
        let source = recorded_source.or(span.tool.name).or(span.name);
        let recorded_summary =
            self.read_line(span.untaken_attributes, attribute::RESULT_SUMMARY, span.id);
        Observation {
            span_id: span.id,
            after_position: calls_before as i64,
            source: summariser.name(source).unwrap_or_default(),
            site: summariser.name(span.untaken_attributes.get(attribute::SITE)),
            entities: self.read_entity_refs(span.untaken_attributes),
            result_summary: recorded_summary
                .or_else(|| summariser.summary(result, Context::default(), RESULT_LIMITS)),
            result_digest: summariser.digest(result),
            result_use: result_uses.classify(StepResult {
                span_id: span.id,
                value: result,
                is_from_sdk: span.untaken_attributes.is_some(),
                next_call_index: calls_before,
            }),
        }
    }
}
