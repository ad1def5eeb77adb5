//! Exports assembled runs as OTLP, for other backends. Each span keeps its ids and its times, but
//! has summaries in place of its content.

mod spans;

use std::collections::BTreeMap;

use prost::Message;
use serde_json::{Value as Json, json};
use untaken_codec::Rejection;
use untaken_codec::proto::{Request, ResourceRecords, ScopeRecords, encode};
use untaken_model::{Run, Tenant};
use untaken_vocabulary::attribute;

use self::spans::{Attributes, SummarySpan, summary_spans};
use super::json_fields::list_field;
use super::json_messages;

/// The Collector's own batches have about this many spans.
const SPANS_PER_REQUEST: usize = 512;

/// One export request for traces, in OTLP's JSON form.
pub struct SummaryRequest(pub Json);

impl SummaryRequest {
    /// Builds as many requests as the runs' spans need. Approvers and principals are left out.
    pub fn for_runs(tenant: &Tenant, runs: &[Run]) -> Vec<Self> {
        let spans: Vec<SummarySpan<'_>> = runs.iter().flat_map(summary_spans).collect();
        spans
            .chunks(SPANS_PER_REQUEST)
            .map(|chunk| Self::new(tenant, chunk))
            .collect()
    }

    /// The request has one resource for each service, and each resource has a single scope.
    fn new(tenant: &Tenant, spans: &[SummarySpan<'_>]) -> Self {
        let mut spans_by_service: BTreeMap<Option<&str>, Vec<&Json>> = BTreeMap::new();
        for span in spans {
            spans_by_service
                .entry(span.service)
                .or_default()
                .push(&span.json);
        }

        let mut resources = Vec::new();
        for (service, spans) in spans_by_service {
            let mut attributes = Attributes::default();
            attributes.set("service.name", json!(service));
            attributes.set(attribute::TENANT, json!(tenant));
            let scope = json!({ "name": "untaken", "version": env!("CARGO_PKG_VERSION") });
            resources.push(json!({
                "resource": { "attributes": attributes.into_json() },
                "scopeSpans": [{ "scope": scope, "spans": spans }],
            }));
        }
        Self(json!({ "resourceSpans": resources }))
    }

    pub fn span_count(&self) -> u64 {
        let Some(resources) = self.0["resourceSpans"].as_array() else {
            return 0;
        };
        let mut count = 0;
        for resource in resources {
            if let Some(spans) = resource["scopeSpans"][0]["spans"].as_array() {
                count += spans.len() as u64;
            }
        }
        count
    }

    /// Encodes the request as protobuf, because not every backend accepts JSON.
    pub fn to_protobuf(&self) -> Vec<u8> {
        let resources = list_field(&self.0, "resourceSpans", resource_records).unwrap_or_default();
        Request { resources }.encode_to_vec()
    }
}

fn resource_records(entry: &Json) -> Result<ResourceRecords, Rejection> {
    let resource = json_messages::resource(&entry["resource"])?;
    Ok(ResourceRecords {
        resource: encode(&resource),
        scopes: list_field(entry, "scopeSpans", scope_records)?,
    })
}

fn scope_records(entry: &Json) -> Result<ScopeRecords, Rejection> {
    let records = list_field(entry, "spans", |json| {
        let span = json_messages::span(json)?;
        Ok(encode(&span))
    })?;
    let scope = json_messages::scope(&entry["scope"])?;
    Ok(ScopeRecords {
        scope: encode(&scope),
        records,
    })
}
