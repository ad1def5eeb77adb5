//! Builds the `observations` table. An observation is context that the agent read without calling a
//! tool, such as a retrieved document.

use untaken_dialects::SpanFacts;
use untaken_model::{Observation, Role, Text};
use untaken_privacy::Context;
use untaken_vocabulary::attribute;

use super::result_use::{ResultUses, StepResult};
use super::{RESULT_LIMITS, RunBuilder};

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn add_observations(&mut self, result_uses: &ResultUses) {
        let shape = self.shape;
        for (span_index, span) in shape.spans.iter().enumerate() {
            let is_repeat = shape.repeats_mcp_read(span_index);
            let is_merged = shape.retrievals.merged_spans.contains(&span_index);
            if span.role == Role::Observation && !is_repeat && !is_merged {
                let observation = self.build_observation(span, result_uses);
                self.run.observations.push(observation);
            }
        }
    }

    pub(super) fn observation_source(&self, span: &SpanFacts<'a>) -> Text {
        let recorded = span.untaken_attributes.get(attribute::OBSERVATION_SOURCE);
        let source = recorded.or(span.tool.name).or(span.name);
        self.summariser.name(source).unwrap_or_default()
    }

    fn build_observation(&mut self, span: &SpanFacts<'a>, result_uses: &ResultUses) -> Observation {
        let summariser = self.summariser;
        let result = span.tool.result;
        let calls_before = self.shape.count_calls_before(span.start);
        let recorded_summary =
            self.read_line(span.untaken_attributes, attribute::RESULT_SUMMARY, span.id);
        Observation {
            span_id: span.id,
            after_position: calls_before as i64,
            source: self.observation_source(span),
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
