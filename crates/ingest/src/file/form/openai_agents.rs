//! The traces and spans of the OpenAI Agents SDK, as their `export()` gives them. They are converted
//! to the GenAI conventions.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use untaken_dialects::genai_names;
use untaken_model::{RunId, SpanId};

use super::fields::{first_of, text_of};
use super::{Form, FormError};
use crate::batch::Origin;
use crate::file::draft::{DraftSpan, hashed_span_id, origin, parse_time};
use crate::file::ids::{read_run_id, read_span_id};
use crate::file::sink::Sink;
use crate::otlp::json_fields::LazyObject;

/// The types of span that are neither a model's nor a tool's work.
const PLAIN_TYPES: [&str; 8] = [
    "custom",
    "task",
    "turn",
    "mcp_tools",
    "guardrail",
    "speech",
    "speech_group",
    "transcription",
];

/// The SDK's trace is not a span and has no times. It becomes the root at the end of the file, when
/// the times of the spans under it are known.
#[derive(Default)]
pub(super) struct AgentsSdkSpans {
    roots: BTreeMap<RunId, Root>,
}

#[derive(Default)]
struct Root {
    workflow: Json,
    conversation: Json,
    /// `None` until a span directly under the trace has been read.
    start: Option<u64>,
    end: u64,
    /// The error of the span under the trace that ended last.
    error: Option<String>,
}

impl Form for AgentsSdkSpans {
    fn name(&self) -> &'static str {
        "a span of the OpenAI Agents SDK"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        matches!(item.text("object"), Some("trace" | "trace.span"))
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        if item["object"] == "trace.span" {
            return self.add_span(&item, sink);
        }
        let run_id = read_run_id(&item["id"]).ok_or(FormError::BadField("id"))?;
        let root = self.roots.entry(run_id).or_default();
        root.workflow = item["workflow_name"].clone();
        root.conversation = item["group_id"].clone();
        Ok(())
    }

    fn finish(&mut self, sink: &mut Sink<'_>) {
        for (&run_id, root) in &self.roots {
            let Some(start) = root.start else {
                continue;
            };
            let mut draft = DraftSpan::new(run_id, root_id(), None, "invoke_workflow");
            draft.set_times(start, root.end);
            draft.set_text(genai_names::OPERATION_NAME, "invoke_workflow");
            draft.set(genai_names::WORKFLOW_NAME, &root.workflow);
            draft.set(genai_names::CONVERSATION_ID, &root.conversation);
            if let Some(error) = &root.error {
                draft.fail(error);
            }
            sink.add_span(&sdk_origin(), &draft);
        }
    }
}

impl AgentsSdkSpans {
    fn add_span(&mut self, item: &Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        let run_id = read_run_id(&item["trace_id"]).ok_or(FormError::BadField("trace_id"))?;
        let id = read_span_id(&item["id"]).ok_or(FormError::BadField("id"))?;
        let start = parse_time(&item["started_at"]).ok_or(FormError::BadField("started_at"))?;
        sink.note_loose_span(run_id);
        let Some(end) = parse_time(&item["ended_at"]) else {
            sink.add_missing_span(run_id, id);
            return Ok(());
        };

        let error = error_message(&item["error"]);
        let parent = read_span_id(&item["parent_id"]);
        if parent.is_none() {
            self.roots
                .entry(run_id)
                .or_default()
                .cover(start, end, error.clone());
        }

        let data = &item["span_data"];
        let name = text_of(data, &["name", "type"]);
        let mut draft = DraftSpan::new(run_id, id, parent.or(Some(root_id())), name);
        draft.set_times(start, end);
        if let Some(error) = error {
            draft.fail(&error);
        }
        match text_of(data, &["type"]) {
            "agent" => describe_agent(data, &mut draft),
            "generation" | "response" => describe_model_call(data, &mut draft),
            "function" => describe_tool_call(data, &mut draft),
            "handoff" => describe_handoff(data, &mut draft),
            span_type if PLAIN_TYPES.contains(&span_type) => {}
            _ => sink.add_gap(run_id),
        }
        sink.add_span(&sdk_origin(), &draft);
        Ok(())
    }
}

impl Root {
    fn cover(&mut self, start: u64, end: u64, error: Option<String>) {
        self.start = Some(self.start.unwrap_or(start).min(start));
        if end >= self.end {
            self.end = end;
            self.error = error;
        }
    }
}

fn root_id() -> SpanId {
    hashed_span_id(&["trace"])
}

fn sdk_origin() -> Origin {
    origin("openai-agents", Vec::new())
}

/// For a tool, the message is a fixed phrase, and the exception's own text is under `data`.
fn error_message(error: &Json) -> Option<String> {
    if error.is_null() {
        return None;
    }
    Some(text_of(error, &["data/error", "message"]).to_owned())
}

fn describe_agent(data: &Json, draft: &mut DraftSpan) {
    draft.set_text(genai_names::OPERATION_NAME, genai_names::INVOKE_AGENT);
    draft.set("gen_ai.agent.name", &data["name"]);
}

/// A call of the Responses API is exported without its messages, unless the JavaScript SDK's private
/// fields were kept.
fn describe_model_call(data: &Json, draft: &mut DraftSpan) {
    draft.set_text(genai_names::OPERATION_NAME, genai_names::CHAT);
    draft.set(
        genai_names::REQUEST_MODEL,
        first_of(data, &["model", "_response/model"]),
    );
    draft.set("gen_ai.response.id", &data["response_id"]);
    draft.set(
        genai_names::INPUT_MESSAGES,
        first_of(data, &["input", "_input"]),
    );
    draft.set(genai_names::TOOL_DEFINITIONS, &data["tools"]);
    // A streamed call, and any call in JavaScript, has a whole response as its only output.
    let output = first_of(data, &["output", "_response/output"]);
    let response = &output[0];
    let messages = response
        .get("output")
        .or(response["choices"][0].get("message"));
    draft.set(genai_names::OUTPUT_MESSAGES, messages.unwrap_or(output));

    let usage = match first_of(data, &["usage", "_response/usage"]) {
        Json::Null => &response["usage"],
        usage => usage,
    };
    for (attribute, paths) in [
        (
            genai_names::INPUT_TOKENS,
            &["inputTokens", "promptTokens"][..],
        ),
        (
            genai_names::OUTPUT_TOKENS,
            &["outputTokens", "completionTokens"],
        ),
        (
            "gen_ai.usage.cache_read.input_tokens",
            &["inputTokensDetails/cachedTokens"],
        ),
        (
            "gen_ai.usage.reasoning.output_tokens",
            &["outputTokensDetails/reasoningTokens"],
        ),
    ] {
        draft.set(attribute, first_of(usage, paths));
    }
}

fn describe_tool_call(data: &Json, draft: &mut DraftSpan) {
    draft.set_text(genai_names::OPERATION_NAME, genai_names::EXECUTE_TOOL);
    draft.set(genai_names::TOOL_NAME, &data["name"]);
    draft.set(genai_names::TOOL_CALL_ARGUMENTS, &data["input"]);
    draft.set(genai_names::TOOL_CALL_RESULT, &data["output"]);
}

fn describe_handoff(data: &Json, draft: &mut DraftSpan) {
    draft.set_text(genai_names::OPERATION_NAME, "agent_handoff");
    draft.set("gen_ai.handoff.from_agent", &data["from_agent"]);
    draft.set("gen_ai.handoff.to_agent", &data["to_agent"]);
}
