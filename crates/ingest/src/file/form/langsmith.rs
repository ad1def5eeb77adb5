//! LangSmith's runs, which are what other tools call spans. They are converted to the attributes
//! that LangSmith's own OpenTelemetry exporter sends.
//!
//! A run is either whole, as the API and the exports give it, or comes in two parts, as an SDK sends
//! it: a post when it starts, and a patch when it ends.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;

use serde_json::{Map, Value as Json};
use untaken_dialects::genai_names;
use untaken_model::{RunId, SpanId};
use untaken_privacy::big_int;

use super::fields::{decoded, elements, entries, first_of, is_blank, text_of};
use super::{Form, FormError};
use crate::file::draft::{DraftSpan, origin, parse_time};
use crate::file::evaluation::{DraftEvaluation, read_score};
use crate::file::ids::{read_run_id, read_span_id};
use crate::file::sink::Sink;
use crate::otlp::json_fields::LazyObject;

/// The parts that wait for their other half may take this many times the limit on one item.
const MAX_WAITING_ITEMS: usize = 4;

const UUID_LENGTH: usize = 36;

#[derive(Default)]
pub(super) struct LangSmithRuns {
    /// The runs of which only a part has been read, as JSON text.
    waiting: BTreeMap<RunKey, String>,
    waiting_bytes: usize,
    converted: BTreeSet<RunKey>,
    /// The runs that other runs list as their descendants.
    expected: BTreeSet<RunKey>,
    /// The traces whose root is not a model call but counts tokens, so that it must have children.
    traces_with_model_calls: BTreeSet<RunId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RunKey {
    trace: RunId,
    span: SpanId,
}

impl Form for LangSmithRuns {
    fn name(&self) -> &'static str {
        "a LangSmith run"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        let has_own_field = item.has("dottedOrder")
            || (item.has("runType") && item.has("startTime"))
            || item.text("operation") == Some("patch");
        has_own_field && (item.has("id") || item.has("runId")) && !item.has("messages")
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        let trace = read_trace_id(&item).ok_or(FormError::BadField("trace_id"))?;
        sink.note_loose_span(trace);
        let mut runs = vec![item];
        while let Some(mut run) = runs.pop() {
            if let Some(Json::Array(children)) = run.get_mut("child_runs") {
                runs.append(children);
            }
            self.add_part(run, trace, sink)?;
        }
        Ok(())
    }

    fn finish(&mut self, sink: &mut Sink<'_>) {
        self.give_up_waiting(sink);
        for key in self.expected.difference(&self.converted) {
            sink.add_missing_span(key.trace, key.span);
        }
        for &trace in &self.traces_with_model_calls {
            let first = RunKey {
                trace,
                span: SpanId([0; 8]),
            };
            let second_run = self.converted.range(first..).nth(1);
            if second_run.is_none_or(|key| key.trace != trace) {
                sink.add_gap(trace);
            }
        }
    }
}

impl LangSmithRuns {
    fn add_part(&mut self, part: Json, trace: RunId, sink: &mut Sink<'_>) -> Result<(), FormError> {
        let span =
            read_span_id(first_of(&part, &["id", "runId"])).ok_or(FormError::BadField("id"))?;
        let key = RunKey { trace, span };
        let run = self.join_with_waiting_part(key, part);
        let is_whole = ["runType", "startTime", "endTime"]
            .iter()
            .all(|field| !is_blank(first_of(&run, &[field])))
            && run["operation"] != "patch";
        if !is_whole {
            self.keep_waiting(key, &run, sink);
            return Ok(());
        }

        let draft = convert(&run, key)?;
        sink.add_span(&origin("langsmith", Vec::new()), &draft);
        add_feedback(&run, key, sink);
        self.converted.insert(key);
        self.note_descendants(&run, trace);
        Ok(())
    }

    /// The patch's fields win, whichever part came first.
    fn join_with_waiting_part(&mut self, key: RunKey, part: Json) -> Json {
        let Some(text) = self.waiting.remove(&key) else {
            return part;
        };
        self.waiting_bytes -= text.len();
        let earlier = big_int::parse(&text).unwrap_or_default();
        if is_blank(first_of(&earlier, &["endTime"])) {
            apply_patch(earlier, part)
        } else {
            apply_patch(part, earlier)
        }
    }

    fn keep_waiting(&mut self, key: RunKey, run: &Json, sink: &mut Sink<'_>) {
        let text = big_int::to_string(run);
        self.waiting_bytes += text.len();
        self.waiting.insert(key, text);
        if self.waiting_bytes > MAX_WAITING_ITEMS * sink.max_item_bytes() {
            self.give_up_waiting(sink);
        }
    }

    /// A run that never ended has no outcome, and must not read as a success.
    fn give_up_waiting(&mut self, sink: &mut Sink<'_>) {
        self.waiting_bytes = 0;
        for (key, text) in mem::take(&mut self.waiting) {
            // A part that follows the whole run is harmless, unless it says that the run failed.
            let has_error = big_int::parse(&text).is_some_and(|part| !is_blank(&part["error"]));
            if !self.converted.contains(&key) {
                sink.add_missing_span(key.trace, key.span);
            } else if has_error {
                sink.add_gap(key.trace);
            }
        }
    }

    /// An export often has only the roots, which must not pass for traces in which nothing happened.
    fn note_descendants(&mut self, run: &Json, trace: RunId) {
        let descendants = elements(first_of(run, &["childRunIds", "directChildRunIds"]));
        for span in descendants.iter().filter_map(read_span_id) {
            self.expected.insert(RunKey { trace, span });
        }
        let tokens = first_of(run, &["totalTokens", "tokenUsage/totalTokens"]).as_f64();
        let is_root = parent_id(run).is_none();
        let counts_tokens_of_others =
            tokens > Some(0.0) && !text_of(run, &["runType"]).eq_ignore_ascii_case("llm");
        if is_root && counts_tokens_of_others && descendants.is_empty() {
            self.traces_with_model_calls.insert(trace);
        }
    }
}

/// An export has each run's feedback summed up by its key, with no time and no author.
fn add_feedback(run: &Json, key: RunKey, sink: &mut Sink<'_>) {
    for (name, summary) in entries(&decoded(first_of(run, &["feedbackStats"]))) {
        let comments = elements(&summary["comments"]).iter();
        let mut evaluation = DraftEvaluation {
            span_id: Some(key.span),
            name: name.clone(),
            score: read_score(&summary["avg"]),
            text: comments
                .filter_map(Json::as_str)
                .collect::<Vec<_>>()
                .join(" "),
            ..DraftEvaluation::default()
        };
        // If the reviewers disagree, nothing says whose label is the later one.
        let labels: Vec<&String> = entries(&summary["values"])
            .map(|(label, _)| label)
            .collect();
        if let [label] = labels[..] {
            evaluation.label = label.clone();
        }
        evaluation.add_to(key.trace, sink.batch());
    }
}

fn apply_patch(post: Json, patch: Json) -> Json {
    let mut fields = into_fields(post);
    for (key, value) in into_fields(patch) {
        if key != "operation" && !is_blank(&value) {
            fields.insert(key, value);
        }
    }
    Json::Object(fields)
}

fn into_fields(json: Json) -> Map<String, Json> {
    match json {
        Json::Object(fields) => fields,
        _ => Map::new(),
    }
}

/// Version 2 of the API lists all the ancestors, from the root down.
fn parent_id(run: &Json) -> Option<SpanId> {
    let last_ancestor = elements(&run["parent_run_ids"]).last();
    read_span_id(first_of(run, &["parentRunId"])).or(last_ancestor.and_then(read_span_id))
}

/// `dotted_order` is the path from the root, in which each step is a time and then a run's id.
fn read_trace_id(run: &Json) -> Option<RunId> {
    if let Some(run_id) = read_run_id(first_of(run, &["traceId"])) {
        return Some(run_id);
    }
    let first_step = text_of(run, &["dottedOrder"]).split('.').next()?;
    if let Some(id_start) = first_step.len().checked_sub(UUID_LENGTH) {
        return read_run_id(&first_step.get(id_start..)?.into());
    }
    if parent_id(run).is_none() && run["operation"] != "patch" {
        return read_run_id(first_of(run, &["id", "runId"]));
    }
    None
}

fn convert(run: &Json, key: RunKey) -> Result<DraftSpan, FormError> {
    let name = text_of(run, &["name"]);
    let parent = parent_id(run);
    let mut draft = DraftSpan::new(key.trace, key.span, parent, name);
    let start =
        parse_time(first_of(run, &["startTime"])).ok_or(FormError::BadField("start_time"))?;
    let end = parse_time(first_of(run, &["endTime"])).ok_or(FormError::BadField("end_time"))?;
    draft.set_times(start, end);

    let run_type = text_of(run, &["runType"]).to_ascii_lowercase();
    draft.set_text("langsmith.span.kind", &run_type);
    draft.set_text("langsmith.trace.name", name);
    draft.set("gen_ai.prompt", &run["inputs"]);
    draft.set("gen_ai.completion", &run["outputs"]);
    let extra = decoded(&run["extra"]);
    let metadata = extra
        .get("metadata")
        .unwrap_or(first_of(run, &["metadata", "customMetadata"]));
    for (key, value) in entries(metadata) {
        draft.set(&format!("langsmith.metadata.{key}"), value);
    }

    match run_type.as_str() {
        "llm" => describe_model_call(run, &extra, &mut draft),
        "tool" => {
            draft.set_text(genai_names::TOOL_NAME, name);
            let call_id = first_of(&extra, &["toolCallId", "metadata/toolCallId"]);
            draft.set(genai_names::TOOL_CALL_ID, call_id);
        }
        _ => {}
    }
    let error = text_of(run, &["error", "errorPreview"]);
    let status = text_of(run, &["status"]).to_ascii_lowercase();
    if matches!(status.as_str(), "cancelled" | "interrupted") {
        draft.set_text("langsmith.metadata.ls_run_status", &status);
    }
    if !error.is_empty() || status == "error" {
        draft.fail(error);
    }
    Ok(draft)
}

/// Only a model's run gets its tokens, because any other run has the sum of those under it.
fn describe_model_call(run: &Json, extra: &Json, draft: &mut DraftSpan) {
    let model = first_of(extra, &["metadata/lsModelName", "invocationParams/model"]);
    draft.set(genai_names::REQUEST_MODEL, model);
    draft.set(
        genai_names::TOOL_DEFINITIONS,
        first_of(extra, &["invocationParams/tools"]),
    );

    let outputs = decoded(&run["outputs"]);
    let generation = &outputs["generations"][0];
    let message = &generation.get(0).unwrap_or(generation)["message"];
    let from_message = first_of(message, &["kwargs/usageMetadata", "usageMetadata"]);
    let from_outputs = first_of(
        &outputs,
        &["usageMetadata", "usage", "llmOutput/tokenUsage"],
    );
    for usage in [from_message, from_outputs, run, &run["token_usage"]] {
        let input = first_of(usage, &["inputTokens", "promptTokens"]);
        let output = first_of(usage, &["outputTokens", "completionTokens"]);
        // The API gives zero for both if they were not reported.
        if input.as_f64() > Some(0.0) || output.as_f64() > Some(0.0) {
            draft.set(genai_names::INPUT_TOKENS, input);
            draft.set(genai_names::OUTPUT_TOKENS, output);
            return;
        }
    }
}
