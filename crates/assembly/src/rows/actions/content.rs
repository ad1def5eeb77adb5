//! Turns a call's arguments and result into an action's summaries, digests and entities.

use serde_json::Value;
use untaken_model::{Action, Status};
use untaken_privacy::Context;
use untaken_vocabulary::{attribute, payload};

use super::ToolFacts;
use crate::rows::attributes::as_list;
use crate::rows::{ARGUMENT_LIMITS, RESULT_LIMITS, RunBuilder};
use crate::shape::Call;

impl<'a> RunBuilder<'_, 'a> {
    /// The action's effect and status must be set first.
    pub(super) fn summarise_content(
        &self,
        call: &Call<'a>,
        tool: &ToolFacts<'a>,
        action: &mut Action,
    ) {
        let summariser = self.summariser;
        let arena = self.shape.arena;
        let attributes = call.sdk_attributes;
        let context = Context {
            tool: &action.name,
            keeps_numbers: false,
            is_sender_summary: call.tool.is_summarised,
            safe_fields: as_list(attributes.get(attribute::SAFE), arena),
            listed_values: &tool.listed_values,
            defined_values: self.defined_tools.values(call.tool.name),
            is_stored: false,
        };

        // The numbers in a write are evidence, such as the amount of a refund. The numbers in an
        // SDK's summary have already been judged safe.
        let argument_context = Context {
            keeps_numbers: action.effect.is_write() || call.tool.is_summarised,
            ..context
        };
        action.args = summariser.summary(call.tool.arguments, argument_context, ARGUMENT_LIMITS);
        if attributes.is_some() {
            let proposed = attributes.get(payload::PROPOSED).parse_nested_json(arena);
            action.proposed_args = summariser.summary(proposed, argument_context, ARGUMENT_LIMITS);
            let check_context = Context {
                keeps_numbers: true,
                ..context
            };
            let checks = attributes.get(attribute::POLICY_CHECKS);
            action.policy_checks = self.summarise_checks(checks, check_context);
        }

        // Equal digests must mean equal arguments, but different arguments can look alike once they
        // have been masked.
        let is_partly_redacted =
            action.effect.is_write() && call.tool.arguments.has_redacted_part();
        if !is_partly_redacted && !self.has_only_masked_arguments(call) {
            action.args_digest = summariser.digest(call.tool.arguments);
        }
        action.result_digest = summariser.digest(call.tool.result);

        if action.result_summary.is_none() {
            let mut result = call.tool.result;
            if action.status == Status::Failed {
                result.fill(call.failure.text);
            }
            let result_context = Context {
                is_sender_summary: false,
                ..context
            };
            action.result_summary = match &action.error_message {
                Some(wording) if result.is_text() => {
                    Some(Value::from(wording.as_str()).to_string().into())
                }
                _ => summariser.summary(result, result_context, RESULT_LIMITS),
            };
        }

        if action.entities.is_empty() {
            self.infer_entities(call, action);
        }
    }

    /// Whether an SDK masked the arguments, and the payload with their raw values has not arrived.
    fn has_only_masked_arguments(&self, call: &Call<'_>) -> bool {
        let span = self.shape.call_span(call);
        call.tool.is_summarised && span.is_some_and(|span| span.lacks_payload)
    }

    /// Finds the ids of the records that the call is about. In a result, only the top-level fields
    /// of an object count, so that a list of search results does not add every record that it
    /// names.
    fn infer_entities(&self, call: &Call<'_>, action: &mut Action) {
        let summariser = self.summariser;
        let result_depth = if call.tool.result.is_map() { 1 } else { 0 };
        let entities = &mut action.entities;
        summariser.entities(
            call.tool.arguments,
            &action.name,
            ARGUMENT_LIMITS.max_depth,
            entities,
        );
        summariser.entities(call.tool.result, &action.name, result_depth, entities);
        if !entities.is_empty() {
            action.infer("entities");
        }
    }
}
