//! Reads an OTLP request that is encoded as JSON.
//!
//! The request's outer layers are split without parsing what they hold. Each record is then parsed
//! and converted to protobuf separately, so that an invalid record is the only one to be rejected.

use bytes::Bytes;
use prost::Message;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use untaken_codec::Rejection;
use untaken_codec::proto::{RecordKind, encode};

use super::json_fields::{LazyObject, key_matches, parse_json};
use super::{DecodeError, json_messages};
use crate::batch::{Batch, Origin};
use crate::signal::Signal;

/// A key under which a request lists its resources.
#[derive(Clone, Copy)]
pub(crate) struct ResourceList {
    key: &'static str,
    pub(crate) signal: Signal,
}

const RESOURCE_LISTS: [ResourceList; 4] = [
    ResourceList {
        key: "resourceSpans",
        signal: Signal::Traces,
    },
    // Tempo uses this key in its downloads.
    ResourceList {
        key: "batches",
        signal: Signal::Traces,
    },
    ResourceList {
        key: "resourceLogs",
        signal: Signal::Logs,
    },
    ResourceList {
        key: "resourceMetrics",
        signal: Signal::Metrics,
    },
];

impl ResourceList {
    /// Returns the list that a key of a request stands for, if any.
    pub(crate) fn with_key(sent_key: &str) -> Option<Self> {
        RESOURCE_LISTS
            .into_iter()
            .find(|list| key_matches(sent_key, list.key))
    }

    /// Yields the lists that a request has.
    pub(crate) fn all_in(request: &LazyObject<'_>) -> impl Iterator<Item = Self> {
        RESOURCE_LISTS
            .into_iter()
            .filter(|list| request.has(list.key))
    }
}

pub(super) fn decode(expected: Signal, body: &[u8], batch: &mut Batch) -> Result<(), DecodeError> {
    // This removes a byte order mark and replaces any bytes that are not valid UTF-8.
    let (text, ..) = encoding_rs::UTF_8.decode(body);
    if text.trim().is_empty() {
        return Ok(());
    }
    let json: &RawValue = serde_json::from_str(&text).map_err(DecodeError::InvalidJson)?;
    let request = LazyObject::new(json).ok_or(DecodeError::NotAnObject("the request"))?;

    if let Some(list) = ResourceList::all_in(&request).find(|list| list.signal == expected) {
        return add_resource_list(&request, list, batch);
    }
    match ResourceList::all_in(&request).next() {
        Some(list) => Err(DecodeError::WrongSignal {
            expected,
            found: list.signal,
        }),
        None => Ok(()),
    }
}

/// Adds the records of every resource in one of a request's lists.
pub(crate) fn add_resource_list(
    request: &LazyObject<'_>,
    list: ResourceList,
    batch: &mut Batch,
) -> Result<(), DecodeError> {
    for resource_entry in request.array(&[list.key])? {
        add_resource_entry(list.signal, resource_entry, batch)?;
    }
    Ok(())
}

/// Adds the records of one item of `resourceSpans` or `resourceLogs`.
pub(crate) fn add_resource_entry(
    signal: Signal,
    json: &RawValue,
    batch: &mut Batch,
) -> Result<(), DecodeError> {
    let Some(kind) = signal.record_kind() else {
        return Ok(());
    };
    let entry = LazyObject::new(json).ok_or(DecodeError::NotAnObject("a resource's entry"))?;
    let resource = to_protobuf(entry.get("resource"), json_messages::resource);

    // Early versions of OTLP called a scope an instrumentation library.
    let scope_list_keys = match kind {
        RecordKind::Span => ["scopeSpans", "instrumentationLibrarySpans"],
        RecordKind::Log => ["scopeLogs", "instrumentationLibraryLogs"],
    };
    for scope_entry in entry.array(&scope_list_keys)? {
        add_scope_entry(kind, &resource, scope_entry, batch)?;
    }
    Ok(())
}

/// Adds the records of one item of `scopeSpans` or `scopeLogs`. If the resource or the scope is
/// invalid, all the records are rejected for that reason.
fn add_scope_entry(
    kind: RecordKind,
    resource: &Result<Bytes, Rejection>,
    json: &RawValue,
    batch: &mut Batch,
) -> Result<(), DecodeError> {
    let entry = LazyObject::new(json).ok_or(DecodeError::NotAnObject("a scope's entry"))?;
    let scope_json = entry.get("scope").or(entry.get("instrumentationLibrary"));
    let scope = to_protobuf(scope_json, json_messages::scope);
    let records = match kind {
        RecordKind::Span => entry.array(&["spans"])?,
        RecordKind::Log => entry.array(&["logRecords"])?,
    };

    match (resource.clone(), scope) {
        (Ok(resource), Ok(scope)) => {
            let origin = Origin { resource, scope };
            for record in records {
                add_record(kind, &origin, record, batch);
            }
        }
        (Err(rejection), _) | (_, Err(rejection)) => {
            for record in records {
                batch.reject_record(kind, &Origin::default(), record.get().as_bytes(), rejection);
            }
        }
    }
    Ok(())
}

fn add_record(kind: RecordKind, origin: &Origin, record: &RawValue, batch: &mut Batch) {
    let encoded = match kind {
        RecordKind::Span => to_protobuf(Some(record), json_messages::span),
        RecordKind::Log => to_protobuf(Some(record), json_messages::log_record),
    };
    match encoded {
        Ok(encoded) => batch.add_record(kind, origin, encoded),
        Err(rejection) => batch.reject_record(kind, origin, record.get().as_bytes(), rejection),
    }
}

/// Parses JSON, converts it to a message and encodes the message. Absent JSON gives empty bytes,
/// which is how protobuf encodes a message that has no fields.
fn to_protobuf<M: Message>(
    json: Option<&RawValue>,
    convert: fn(&Json) -> Result<M, Rejection>,
) -> Result<Bytes, Rejection> {
    let Some(json) = json else {
        return Ok(Bytes::new());
    };
    let parsed = parse_json(json.get())?;
    let message = convert(&parsed)?;
    Ok(encode(&message))
}
