//! Runs as OTLP again: each span with its own ids and times, and summaries where its content was.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use prost::Message;
use serde::Serialize;
use serde_json::{Value as Json, json};
use untaken_codec::proto::{Request, Resource, ResourceRecords, ScopeRecords, Status, encoded};
use untaken_model::table::{Kind, Row};
use untaken_model::{Role, Run, Span, SpanId, Tenant};
use untaken_vocabulary::attribute;

use super::json::{attributes, list, scope, span};

/// The Collector's own batches have about as many.
const SPANS_A_REQUEST: usize = 512;
/// Kinds of span, by OTLP's numbers.
const INTERNAL: u8 = 1;
const CLIENT: u8 = 3;

/// One request of traces, as OTLP's JSON has it.
pub struct Summary(pub Json);

impl Summary {
    /// Approvers and principals are left out.
    pub fn of(tenant: &Tenant, runs: &[Run]) -> Vec<Self> {
        let spans = Vec::from_iter(runs.iter().flat_map(spans_of));
        let request = |spans: &[(Option<&str>, Json)]| {
            let mut services = BTreeMap::<_, Vec<_>>::new();
            spans
                .iter()
                .for_each(|(service, span)| services.entry(service).or_default().push(span));
            let resources = services.into_iter().map(|(service, spans)| {
                let attributes =
                    tagged([("service.name".into(), json!(service)), (attribute::TENANT.into(), json!(tenant))]);
                let scope = json!({ "name": "untaken", "version": env!("CARGO_PKG_VERSION") });
                json!({ "resource": { "attributes": attributes }, "scopeSpans": [{ "scope": scope, "spans": spans }] })
            });
            Self(json!({ "resourceSpans": resources.collect::<Json>() }))
        };
        spans.chunks(SPANS_A_REQUEST).map(request).collect()
    }

    pub fn spans(&self) -> u64 {
        let resources = self.0["resourceSpans"].as_array().into_iter().flatten();
        resources
            .filter_map(|resource| resource["scopeSpans"][0]["spans"].as_array())
            .map(|spans| spans.len() as u64)
            .sum()
    }

    /// Not every backend takes JSON.
    pub fn to_protobuf(&self) -> Vec<u8> {
        let of_scope = |json: &Json| {
            let records = list(json, "spans", |it| span(it).map(|it| encoded(&it)))?;
            Ok(ScopeRecords {
                scope: encoded(&scope(&json["scope"])?),
                records,
            })
        };
        let of_resource = |json: &Json| {
            let resource = encoded(&Resource {
                attributes: attributes(&json["resource"], "attributes")?,
            });
            Ok(ResourceRecords {
                resource,
                scopes: list(json, "scopeSpans", of_scope)?,
            })
        };
        Request {
            resources: list(&self.0, "resourceSpans", of_resource).unwrap_or_default(),
        }
        .encode_to_vec()
    }
}

type Attribute = (String, Json);

fn columns<R: Row + Serialize>(noun: &str, row: &R) -> impl Iterator<Item = Attribute> {
    let mut row = json!(row);
    let shown = R::TABLE
        .columns
        .iter()
        .filter(|column| !matches!(column.kind, Kind::Identity | Kind::Time));
    shown.map(move |column| {
        (
            format!("untaken.summary.{noun}.{}", column.name),
            row[column.name].take(),
        )
    })
}

/// Each after its service.
fn spans_of(run: &Run) -> impl Iterator<Item = (Option<&str>, Json)> {
    let mut rows = HashMap::<SpanId, Vec<Attribute>>::default();
    for action in &run.actions {
        let of_span = rows.entry(action.span_id).or_default();
        of_span.extend(
            columns("action", action).chain([("gen_ai.tool.name".into(), json!(action.name))]),
        );
    }
    let mut candidates = HashMap::<_, Vec<_>>::default();
    run.candidates
        .iter()
        .for_each(|it| candidates.entry(it.decision_id).or_default().push(it));
    for decision in &run.decisions {
        let candidates = candidates
            .get(&decision.decision_id)
            .map(|it| json!(it).to_string());
        let all = columns("decision", decision).chain([(
            "untaken.summary.decision.candidates".into(),
            json!(candidates),
        )]);
        rows.entry(decision.decision_id).or_default().extend(all);
    }
    run.approvals.iter().for_each(|it| {
        rows.entry(it.span_id)
            .or_default()
            .extend(columns("approval", it))
    });
    run.observations.iter().for_each(|it| {
        rows.entry(it.span_id)
            .or_default()
            .extend(columns("observation", it))
    });
    let known = HashSet::from_iter(run.spans.iter().map(|span| span.span_id));
    run.spans.iter().map(move |span| {
        let is_outermost = span.parent_span_id.is_none_or(|parent| !known.contains(&parent));
        let of_run = is_outermost.then(|| {
            columns("run", &run.overview).chain([("gen_ai.workflow.name".into(), json!(run.overview.workflow))])
        });
        let attributes =
            own(span).chain(rows.remove(&span.span_id).into_iter().flatten()).chain(of_run.into_iter().flatten());
        let start = span.started_at.map_or(0, |it| it.0);
        let json = json!({
            "traceId": run.run_id.to_string(),
            "spanId": span.span_id,
            "parentSpanId": span.parent_span_id.map(|it| it.to_string()).unwrap_or_default(),
            "name": span.name,
        "kind": if matches!(span.role, Role::Model | Role::Upstream) { CLIENT } else { INTERNAL },
            "startTimeUnixNano": start.max(0).to_string(),
            "endTimeUnixNano": start.saturating_add(span.duration_ns.unwrap_or(0)).max(0).to_string(),
            "attributes": tagged(attributes),
            "status": { "code": if span.error { Status::ERROR } else { 0 } },
        });
        (span.service.as_deref(), json)
    })
}

/// In the GenAI conventions where they have a name, so that other backends know a model call from a tool's.
fn own(span: &Span) -> impl Iterator<Item = Attribute> {
    let operation = match span.role {
        Role::Agent => Some("invoke_agent"),
        Role::Model => Some("chat"),
        Role::Tool => Some("execute_tool"),
        _ => None,
    };
    let all = [
        ("gen_ai.operation.name", json!(operation)),
        ("gen_ai.request.model", json!(span.model)),
        ("gen_ai.usage.input_tokens", json!(span.input_tokens)),
        ("gen_ai.usage.output_tokens", json!(span.output_tokens)),
        ("untaken.summary.role", json!(span.role)),
        ("untaken.summary.attributes", json!(span.attributes)),
    ];
    all.into_iter().map(|(key, value)| (key.into(), value))
}

/// A key is given once, and not at all without a value.
fn tagged(attributes: impl IntoIterator<Item = Attribute>) -> Json {
    fn any(value: Json) -> Option<Json> {
        match value {
            Json::String(text) => Some(json!({ "stringValue": text })),
            Json::Bool(boolean) => Some(json!({ "boolValue": boolean })),
            Json::Number(number) if number.is_f64() => Some(json!({ "doubleValue": number })),
            Json::Number(number) => Some(json!({ "intValue": number.to_string() })),
            Json::Array(items) if !items.is_empty() => Some(
                json!({ "arrayValue": { "values": items.into_iter().filter_map(any).collect::<Json>() } }),
            ),
            _ => None,
        }
    }
    let all = BTreeMap::from_iter(
        attributes
            .into_iter()
            .filter_map(|(key, value)| Some((key, any(value)?))),
    );
    all.into_iter()
        .map(|(key, value)| json!({ "key": key, "value": value }))
        .collect()
}
