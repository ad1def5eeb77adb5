//! Turns the rows of an assembled run into spans in OTLP's JSON form.
//!
//! Each column of a row becomes an attribute, named `untaken.summary.<kind of row>.<column>`, of
//! the span that the row was made from.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;
use serde_json::{Value as Json, json};
use untaken_codec::proto::Status;
use untaken_dialects::genai_names;
use untaken_model::table::{Kind, Row};
use untaken_model::{Role, Run, RunId, Span, SpanId};

const SPAN_KIND_INTERNAL: u8 = 1;
const SPAN_KIND_CLIENT: u8 = 3;

pub(super) struct SummarySpan<'a> {
    pub(super) service: Option<&'a str>,
    pub(super) json: Json,
}

pub(super) fn summary_spans(run: &Run) -> Vec<SummarySpan<'_>> {
    let mut row_attributes = row_attributes_by_span(run);
    let span_ids: HashSet<SpanId> = run.spans.iter().map(|span| span.span_id).collect();

    let trace_id = run.overview.trace_id.unwrap_or(run.run_id);

    let mut spans = Vec::with_capacity(run.spans.len());
    for span in &run.spans {
        let mut attributes = row_attributes.remove(&span.span_id).unwrap_or_default();
        add_span_attributes(&mut attributes, span);

        let has_parent_in_run = span
            .parent_span_id
            .is_some_and(|parent| span_ids.contains(&parent));
        if !has_parent_in_run {
            attributes.set_columns("run", &run.overview);
            attributes.set(genai_names::WORKFLOW_NAME, json!(run.overview.workflow));
        }
        spans.push(SummarySpan {
            service: span.service.as_deref(),
            json: span_json(trace_id, span, attributes),
        });
    }
    spans
}

/// Collects the attributes for the run's actions, decisions, approvals and observations.
fn row_attributes_by_span(run: &Run) -> HashMap<SpanId, Attributes> {
    let mut by_span: HashMap<SpanId, Attributes> = HashMap::default();
    for action in &run.actions {
        let attributes = by_span.entry(action.span_id).or_default();
        attributes.set_columns("action", action);
        attributes.set(genai_names::TOOL_NAME, json!(action.name));
    }

    let mut candidates_by_decision: HashMap<SpanId, Vec<_>> = HashMap::default();
    for candidate in &run.candidates {
        candidates_by_decision
            .entry(candidate.decision_id)
            .or_default()
            .push(candidate);
    }
    for decision in &run.decisions {
        let attributes = by_span.entry(decision.decision_id).or_default();
        attributes.set_columns("decision", decision);
        if let Some(candidates) = candidates_by_decision.get(&decision.decision_id) {
            let text = json!(candidates).to_string();
            attributes.set("untaken.summary.decision.candidates", text.into());
        }
    }

    for approval in &run.approvals {
        let attributes = by_span.entry(approval.span_id).or_default();
        attributes.set_columns("approval", approval);
    }
    for observation in &run.observations {
        let attributes = by_span.entry(observation.span_id).or_default();
        attributes.set_columns("observation", observation);
    }
    by_span
}

/// Uses the names of the GenAI conventions where they exist, so that other backends can tell a
/// model call from a tool call.
fn add_span_attributes(attributes: &mut Attributes, span: &Span) {
    let operation = match span.role {
        Role::Agent => Some(genai_names::INVOKE_AGENT),
        Role::Model => Some(genai_names::CHAT),
        Role::Tool => Some(genai_names::EXECUTE_TOOL),
        _ => None,
    };
    attributes.set(genai_names::OPERATION_NAME, json!(operation));
    attributes.set(genai_names::REQUEST_MODEL, json!(span.model));
    attributes.set(genai_names::INPUT_TOKENS, json!(span.input_tokens));
    attributes.set(genai_names::OUTPUT_TOKENS, json!(span.output_tokens));
    attributes.set("untaken.summary.role", json!(span.role));
    attributes.set("untaken.summary.attributes", json!(span.attributes));
}

fn span_json(trace_id: RunId, span: &Span, attributes: Attributes) -> Json {
    let parent_id = span
        .parent_span_id
        .map(|id| id.to_string())
        .unwrap_or_default();
    let kind = match span.role {
        Role::Model | Role::Upstream => SPAN_KIND_CLIENT,
        _ => SPAN_KIND_INTERNAL,
    };
    let start = span.started_at.map_or(0, |time| time.0);
    let end = start.saturating_add(span.duration_ns.unwrap_or(0));
    let status_code = if span.error {
        Status::ERROR
    } else {
        Status::UNSET
    };
    json!({
        "traceId": trace_id.to_string(),
        "spanId": span.span_id,
        "parentSpanId": parent_id,
        "name": span.name,
        "kind": kind,
        "startTimeUnixNano": start.max(0).to_string(),
        "endTimeUnixNano": end.max(0).to_string(),
        "attributes": attributes.into_json(),
        "status": { "code": status_code },
    })
}

/// The attributes of a span or a resource, in order of key. The values are in OTLP's JSON form.
#[derive(Default)]
pub(super) struct Attributes(BTreeMap<String, Json>);

impl Attributes {
    /// Sets an attribute, replacing any earlier value. Does nothing if `value` is null, an empty
    /// array or an object.
    pub(super) fn set(&mut self, key: impl Into<String>, value: Json) {
        if let Some(value) = typed_value(value) {
            self.0.insert(key.into(), value);
        }
    }

    /// Sets one attribute for each column of a row, except the columns that identify a person or
    /// hold a time.
    fn set_columns<R: Row + Serialize>(&mut self, row_kind: &str, row: &R) {
        let mut values = json!(row);
        for column in R::TABLE.columns {
            if !matches!(column.kind, Kind::Identity | Kind::Time) {
                let key = format!("untaken.summary.{row_kind}.{}", column.name);
                self.set(key, values[column.name].take());
            }
        }
    }

    pub(super) fn into_json(self) -> Json {
        self.0
            .into_iter()
            .map(|(key, value)| json!({ "key": key, "value": value }))
            .collect()
    }
}

/// Wraps a value in the object that states its type, as OTLP requires.
fn typed_value(value: Json) -> Option<Json> {
    match value {
        Json::String(text) => Some(json!({ "stringValue": text })),
        Json::Bool(boolean) => Some(json!({ "boolValue": boolean })),
        Json::Number(number) if number.is_f64() => Some(json!({ "doubleValue": number })),
        Json::Number(number) => Some(json!({ "intValue": number.to_string() })),
        Json::Array(items) if !items.is_empty() => {
            let values: Json = items.into_iter().filter_map(typed_value).collect();
            Some(json!({ "arrayValue": { "values": values } }))
        }
        Json::Null | Json::Array(_) | Json::Object(_) => None,
    }
}
