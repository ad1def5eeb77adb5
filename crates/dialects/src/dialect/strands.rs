//! Strands Agents, which describes a tool call as if it were a model call: the arguments are sent
//! as an input message and the result as an output message.
//!
//! The `events` dialect calls this module once it has collected the messages.

use untaken_privacy::Raw;

use crate::facts::MessagePart;
use crate::messages::{Speaker, read_parts};
use crate::span_reader::SpanReader;

/// Fills in a tool's arguments and result from the messages in its span's events, or else from the
/// messages in the span's attributes.
pub(super) fn read_tool_messages<'a>(
    span: &mut SpanReader<'a>,
    event_inputs: &[Raw<'a>],
    event_outputs: &[Raw<'a>],
) {
    let tool = &mut span.facts.tool;
    if let Some(message) = event_inputs.first() {
        tool.arguments.fill(message.get("content"));
    }
    if let Some(&message) = event_outputs.first() {
        tool.result.fill(message);
    }
    if tool.arguments.is_some() && tool.result.is_some() {
        return;
    }

    for messages in [span.input_messages, span.output_messages] {
        for part in read_parts(messages.json(span.arena), Speaker::Model, span.arena) {
            match part {
                MessagePart::Call { arguments, .. } => tool.arguments.fill(arguments),
                MessagePart::Result { value, .. } => tool.result.fill(value),
                MessagePart::UserText(_) | MessagePart::ModelText(_) => {}
            }
        }
    }
}
