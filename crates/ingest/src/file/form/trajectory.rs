//! Builds the spans of a trajectory: a record of an agent's steps that has no ids and no durations.
//!
//! The spans are those that a chat transcript gets, with sequence numbers in place of times.

use std::mem;

use serde_json::{Value as Json, json};
use untaken_dialects::genai_names;
use untaken_dialects::transcript::SCOPE;
use untaken_model::{RunId, SpanId};

use crate::file::draft::{DraftSpan, hashed_run_id, hashed_span_id, origin};
use crate::file::sink::Sink;

pub(super) struct Trajectory {
    run_id: RunId,
    spans: Vec<DraftSpan>,
    /// Something in the trajectory was not understood, or is in another file.
    pub(super) is_incomplete: bool,
}

/// An agent whose steps are being added.
pub(super) struct Agent {
    span_index: usize,
    pub(super) span_id: SpanId,
    /// The messages since the latest reply. They become the input of the next model call.
    pub(super) pending_inputs: Vec<Json>,
}

pub(super) struct ToolCall<'a> {
    pub(super) id: String,
    pub(super) name: &'a str,
    pub(super) arguments: Json,
}

impl Trajectory {
    /// The run's id is a hash of `content`, in which the order of the keys does not matter.
    pub(super) fn new(content: &Json) -> Self {
        let mut content = content.clone();
        content.sort_all_objects();
        Self {
            run_id: hashed_run_id(&[&content.to_string()]),
            spans: Vec::new(),
            is_incomplete: false,
        }
    }

    pub(super) fn start_agent(&mut self, name: &str, parent: Option<SpanId>) -> Agent {
        let span_index = self.spans.len();
        let span = self.add_span(genai_names::INVOKE_AGENT, parent);
        span.set_text("gen_ai.agent.name", name);
        Agent {
            span_index,
            span_id: span.id,
            pending_inputs: Vec::new(),
        }
    }

    /// Ends the agent's span after all that has been added, and returns it.
    pub(super) fn end_agent(&mut self, agent: Agent) -> &mut DraftSpan {
        let end = self.spans.len() as u64;
        let draft = &mut self.spans[agent.span_index];
        draft.span.end = end;
        if !agent.pending_inputs.is_empty() {
            draft.set(
                "transcript.last_messages",
                &Json::Array(agent.pending_inputs),
            );
        }
        draft
    }

    /// Adds a model call whose reply has this content and asks for these calls.
    pub(super) fn add_reply(
        &mut self,
        agent: &mut Agent,
        content: &Json,
        calls: &[ToolCall<'_>],
    ) -> &mut DraftSpan {
        let mut requests = Vec::new();
        for call in calls {
            requests.push(json!({ "id": call.id, "function": { "name": call.name, "arguments": call.arguments } }));
        }
        let reply = json!([{ "role": "assistant", "content": content, "tool_calls": requests }]);
        let inputs = Json::Array(mem::take(&mut agent.pending_inputs));

        let span = self.add_span(genai_names::CHAT, Some(agent.span_id));
        span.set(genai_names::INPUT_MESSAGES, &inputs);
        span.set(genai_names::OUTPUT_MESSAGES, &reply);
        span
    }

    /// `result` is null if the trajectory has none.
    pub(super) fn add_tool_call(
        &mut self,
        agent: &Agent,
        call: &ToolCall<'_>,
        result: &Json,
    ) -> &mut DraftSpan {
        let span = self.add_span(genai_names::EXECUTE_TOOL, Some(agent.span_id));
        span.set_text(genai_names::TOOL_NAME, call.name);
        span.set_text(genai_names::TOOL_CALL_ID, &call.id);
        span.set(genai_names::TOOL_CALL_ARGUMENTS, &call.arguments);
        span.set(genai_names::TOOL_CALL_RESULT, result);
        span
    }

    pub(super) fn add_span(&mut self, operation: &str, parent: Option<SpanId>) -> &mut DraftSpan {
        let index = self.spans.len();
        let sequence_number = index as u64 + 1;
        let id = hashed_span_id(&[&index.to_string()]);
        let mut span = DraftSpan::new(self.run_id, id, parent, operation);
        span.set_times(sequence_number, sequence_number);
        span.set_text(genai_names::OPERATION_NAME, operation);
        self.spans.push(span);
        &mut self.spans[index]
    }

    pub(super) fn add_to(self, sink: &mut Sink<'_>) {
        if self.is_incomplete {
            sink.add_gap(self.run_id);
        }
        let origin = origin(SCOPE, Vec::new());
        for span in &self.spans {
            sink.add_span(&origin, span);
        }
    }
}
