//! A trace of MLflow, as `Trace.to_json()` writes it in versions 2 and 3.

use serde_json::Value as Json;

use super::fields::{decoded, elements, first_of};
use super::span_dump::{add_span, convert_span};
use super::{Form, FormError};
use crate::file::sink::Sink;
use crate::otlp::json_fields::LazyObject;

/// MLflow keeps these in a trace's metadata, and sends them over OTLP as attributes of its root.
const ROOT_ATTRIBUTES: [(&str, &str); 2] = [
    ("mlflow.trace.session", "session.id"),
    ("mlflow.trace.user", "user.id"),
];

pub(super) struct MlflowTraces;

impl Form for MlflowTraces {
    fn name(&self) -> &'static str {
        "an MLflow trace"
    }

    fn recognises(&self, item: &LazyObject<'_>) -> bool {
        let data = item
            .get("info")
            .and(item.get("data"))
            .and_then(LazyObject::new);
        // A row of the table that `search_traces` returns has the whole trace as text.
        let is_row = item
            .get("trace")
            .is_some_and(|text| text.get().starts_with(r#""{\"info\""#));
        is_row || data.is_some_and(|data| data.has("spans"))
    }

    fn add(&mut self, item: Json, sink: &mut Sink<'_>) -> Result<(), FormError> {
        let trace = decoded(item.get("trace").unwrap_or(&item));
        let spans = elements(&trace["data"]["spans"]);
        if spans.is_empty() {
            return Err(FormError::BadField("spans"));
        }
        let metadata = first_of(&trace, &["info/traceMetadata", "info/requestMetadata"]);
        let stated_count = decoded(&metadata["mlflow.trace.sizeStats"])["num_spans"].as_u64();
        let lacks_spans = stated_count.is_some_and(|count| count > spans.len() as u64);

        // Nothing is stored unless every span can be converted.
        let drafts: Vec<_> = spans.iter().map(convert_span).collect::<Result<_, _>>()?;
        for (span, mut draft) in spans.iter().zip(drafts) {
            if draft.span.parent_span_id.is_empty() {
                for (metadata_key, attribute) in ROOT_ATTRIBUTES {
                    if span["attributes"][attribute].is_null() {
                        draft.set(attribute, &metadata[metadata_key]);
                    }
                }
            }
            if add_span(span, &draft, sink).is_err() || lacks_spans {
                sink.add_gap(draft.run_id);
            }
        }
        Ok(())
    }
}
