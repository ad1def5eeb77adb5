//! Langfuse's traces and observations, from its pages, its API or its exports to a bucket. They are
//! converted to the attributes that Langfuse's own SDKs send.

use serde_json::{Value as Json, json};
use untaken_codec::proto::KeyValue;
use untaken_dialects::genai_names;
use untaken_model::RunId;

use super::fields::{
    decoded, elements, entries, first_of, is_blank, text_of, to_attribute_value, to_attributes,
};
use super::{Form, FormError};
use crate::batch::Origin;
use crate::file::draft::{DraftSpan, hashed_span_id, origin, parse_time};
use crate::file::evaluation::{DraftEvaluation, read_score};
use crate::file::ids::{read_run_id, read_span_id};
use crate::file::sink::Sink;
use crate::otlp::json_fields::LazyObject;

/// The attribute for each field of an observation that is copied as it is.
const COPIED_FIELDS: [(&str, &[&str]); 7] = [
    ("langfuse.observation.input", &["input"]),
    ("langfuse.observation.output", &["output"]),
    ("langfuse.observation.level", &["level"]),
    ("langfuse.observation.status_message", &["statusMessage"]),
    (
        "langfuse.observation.model.name",
        &["model", "providedModelName"],
    ),
    (
        "langfuse.observation.model.parameters",
        &["modelParameters"],
    ),
    ("langfuse.observation.cost_details", &["costDetails"]),
];

/// Under these keys of its metadata, an observation that arrived over OTLP keeps parts of its span.
const SPAN_METADATA_KEYS: [&str; 3] = ["attributes", "resourceAttributes", "scope"];

/// A trace with its observations.
pub(super) struct LangfuseTraces;

impl Form for LangfuseTraces {
    fn name(&self) -> &'static str {
        "a Langfuse trace"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        let is_trace = item.has("trace") || (item.has("id") && item.has("timestamp"));
        is_trace && item.has("observations") && !item.has("messages")
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        // A download also lists the observations inside the trace, but without their content.
        let trace = item.get("trace").unwrap_or(&item);
        let observations = elements(&item["observations"]);
        if !observations.iter().any(Json::is_object) {
            return Err(FormError::NoObservations);
        }
        let run_id = read_run_id(&trace["id"]).ok_or(FormError::BadField("id"))?;
        let mut converted = Vec::new();
        for observation in observations {
            converted.push(Observation::convert(observation, run_id)?);
        }
        if elements(&trace["observations"]).len() > observations.len() {
            sink.add_gap(run_id);
        }

        let root_count = converted
            .iter()
            .filter(|observation| observation.is_root())
            .count();
        if root_count > 1 {
            add_common_root(&mut converted, trace, run_id);
        }
        for mut observation in converted {
            if observation.is_root() {
                describe_trace(trace, &trace["name"], &mut observation.draft);
            }
            observation.add_to(sink);
        }
        add_scores(trace, run_id, sink);
        Ok(())
    }
}

/// Observations that are listed without their traces.
pub(super) struct LangfuseObservations;

impl Form for LangfuseObservations {
    fn name(&self) -> &'static str {
        "a Langfuse observation"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        let has_own_field = ["parentObservationId", "level", "projectId"]
            .iter()
            .any(|key| item.has(key));
        has_own_field
            && ["id", "traceId", "startTime"]
                .iter()
                .all(|key| item.has(key))
            && item
                .text("type")
                .is_some_and(|name| name.bytes().all(|byte| byte.is_ascii_uppercase()))
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        let run_id =
            read_run_id(first_of(&item, &["traceId"])).ok_or(FormError::BadField("traceId"))?;
        let mut observation = Observation::convert(&item, run_id)?;
        if observation.is_root() {
            describe_trace(
                &item,
                first_of(&item, &["traceName"]),
                &mut observation.draft,
            );
        }
        // The API leaves out the groups of fields that were not asked for, such as a span's level.
        if item.get("level").is_none() {
            sink.add_gap(run_id);
        }
        sink.note_loose_span(run_id);
        observation.add_to(sink);
        Ok(())
    }
}

struct Observation {
    draft: DraftSpan,
    origin: Origin,
    /// It is a call that has neither an end nor an outcome.
    is_unfinished_call: bool,
}

impl Observation {
    fn convert(item: &Json, run_id: RunId) -> Result<Self, FormError> {
        let id = read_span_id(&item["id"]).ok_or(FormError::BadField("id"))?;
        let parent = read_span_id(first_of(item, &["parentObservationId"]));
        let mut draft = DraftSpan::new(run_id, id, parent, text_of(item, &["name"]));
        let start =
            parse_time(first_of(item, &["startTime"])).ok_or(FormError::BadField("startTime"))?;
        let end = parse_time(first_of(item, &["endTime"]));
        draft.set_times(start, end.unwrap_or(start));

        let observation_type = text_of(item, &["type"]).to_ascii_lowercase();
        draft.set_text("langfuse.observation.type", &observation_type);
        for (attribute, paths) in COPIED_FIELDS {
            let value = first_of(item, paths);
            // An export to a bucket has empty text in place of null.
            if value != "" {
                draft.set(attribute, value);
            }
        }
        draft.set("langfuse.observation.usage_details", &usage_details(item));
        let metadata = decoded(&item["metadata"]);
        add_metadata(&metadata, observation_type == "generation", &mut draft);

        let is_call = matches!(observation_type.as_str(), "tool" | "generation");
        let has_outcome = !is_blank(&item["output"]) || item["level"] == "ERROR";
        let resource = to_attributes(&decoded(&metadata["resourceAttributes"]));
        Ok(Self {
            draft,
            origin: origin(text_of(&decoded(&metadata["scope"]), &["name"]), resource),
            is_unfinished_call: is_call && end.is_none() && !has_outcome,
        })
    }

    fn is_root(&self) -> bool {
        self.draft.span.parent_span_id.is_empty()
    }

    fn add_to(&self, sink: &mut Sink<'_>) {
        if self.is_unfinished_call {
            sink.add_missing_span(self.draft.run_id, self.draft.id);
        } else {
            sink.add_span(&self.origin, &self.draft);
        }
    }
}

/// A list of traces has only the ids of their scores, which say nothing.
fn add_scores(trace: &Json, run_id: RunId, sink: &mut Sink<'_>) {
    for score in elements(&trace["scores"]) {
        let mut evaluation = DraftEvaluation {
            span_id: read_span_id(first_of(score, &["observationId"])),
            time: parse_time(&score["timestamp"]).unwrap_or(0),
            name: text_of(score, &["name"]).into(),
            text: text_of(score, &["comment"]).into(),
            is_by_person: score["source"] == "ANNOTATION",
            ..DraftEvaluation::default()
        };
        let string_value = text_of(score, &["stringValue", "value"]);
        match text_of(score, &["dataType"]) {
            // A category's number means nothing without its configuration.
            "CATEGORICAL" => evaluation.label = string_value.into(),
            "TEXT" => evaluation.text = string_value.into(),
            // This is the reply that the model should have given, which is content and no verdict.
            "CORRECTION" => continue,
            _ => evaluation.score = read_score(&score["value"]),
        }
        evaluation.add_to(run_id, sink.batch());
    }
}

/// Older versions have only the totals, and give zero for both if they were not reported.
fn usage_details(item: &Json) -> Json {
    let details = decoded(first_of(item, &["usageDetails"]));
    if !is_blank(&details) {
        return details.into_owned();
    }
    let input = first_of(item, &["usage/input", "inputUsage", "promptTokens"]);
    let output = first_of(item, &["usage/output", "outputUsage", "completionTokens"]);
    let is_in_tokens = matches!(text_of(item, &["usage/unit", "unit"]), "" | "TOKENS");
    if !is_in_tokens || (input.as_u64().unwrap_or(0) == 0 && output.as_u64().unwrap_or(0) == 0) {
        return Json::Null;
    }
    json!({ "input": input, "output": output })
}

/// Restores the attributes that the span was sent with. A generation gets back only its tools: its
/// own fields have the rest, with the tokens counted once where calls are nested.
fn add_metadata(metadata: &Json, is_generation: bool, draft: &mut DraftSpan) {
    for (key, value) in entries(metadata) {
        if !SPAN_METADATA_KEYS.contains(&key.as_str()) {
            draft.set(&format!("langfuse.observation.metadata.{key}"), value);
        }
    }
    let attributes = decoded(&metadata["attributes"]);
    if is_generation {
        let tools = first_of(
            &attributes,
            &[genai_names::TOOL_DEFINITIONS, "ai.prompt.tools"],
        );
        draft.set(genai_names::TOOL_DEFINITIONS, tools);
        return;
    }
    for (key, value) in entries(&attributes) {
        if !key.starts_with("langfuse.") {
            draft
                .span
                .attributes
                .push(KeyValue::new(key, to_attribute_value(value)));
        }
    }
}

fn describe_trace(trace: &Json, name: &Json, root: &mut DraftSpan) {
    for (attribute, value) in [
        ("langfuse.trace.name", name),
        ("langfuse.session.id", first_of(trace, &["sessionId"])),
        ("langfuse.user.id", first_of(trace, &["userId"])),
        ("langfuse.release", &trace["release"]),
    ] {
        if !is_blank(value) {
            root.set(attribute, value);
        }
    }
}

/// In Langfuse's older SDKs the trace is not an observation, and the observations under it have no
/// parent. This gives them one.
fn add_common_root(observations: &mut Vec<Observation>, trace: &Json, run_id: RunId) {
    let mut root = DraftSpan::new(
        run_id,
        hashed_span_id(&["trace"]),
        None,
        text_of(trace, &["name"]),
    );
    root.set_times(u64::MAX, 0);
    root.set_text("langfuse.observation.type", "span");
    root.set("langfuse.observation.input", &trace["input"]);
    root.set("langfuse.observation.output", &trace["output"]);
    for observation in observations.iter_mut() {
        if observation.is_root() {
            observation.draft.span.parent_span_id = root.span.span_id.clone();
        }
        let span = &observation.draft.span;
        root.set_times(root.span.start.min(span.start), root.span.end.max(span.end));
    }
    observations.push(Observation {
        draft: root,
        origin: origin("", Vec::new()),
        is_unfinished_call: false,
    });
}
