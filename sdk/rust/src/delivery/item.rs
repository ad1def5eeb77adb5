//! The items that wait in the export queue.

use std::time::SystemTime;

use opentelemetry::Value;
use opentelemetry::trace::{SpanContext, SpanId, TraceId};
use opentelemetry_sdk::trace::SpanData;

// Rough costs in memory, for the queue's limit on bytes.
const ITEM_OVERHEAD_BYTES: usize = 128;
const STRING_OVERHEAD_BYTES: usize = 32;
const OTHER_VALUE_BYTES: usize = 64;

/// Consequential items are sent first, and are dropped last when the queue is full.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Priority {
    Ordinary,
    Consequential {
        /// The decision that led to this item. If it is still queued, it becomes consequential too.
        decision: Option<SpanId>,
    },
}

/// The log record that holds a span's raw values, or one draw.
#[derive(Debug)]
pub(crate) struct PayloadRecord {
    pub(crate) event_name: &'static str,
    pub(crate) time: SystemTime,
    pub(crate) attributes: Vec<(&'static str, Value)>,
}

/// A span and its payload, which are kept or dropped together. Either may be absent.
#[derive(Debug)]
pub(crate) struct ExportItem {
    pub(crate) trace_id: TraceId,
    pub(crate) span_id: SpanId,
    /// The span of the run. If this item is dropped, the loss is reported under that span.
    pub(crate) run_span: SpanId,
    pub(crate) span: Option<SpanData>,
    pub(crate) payload: Option<PayloadRecord>,
    pub(crate) priority: Priority,
}

impl ExportItem {
    /// Creates an ordinary item that has no span data and no payload yet.
    pub(crate) fn new(span_context: &SpanContext, run_span: SpanId) -> Self {
        Self {
            trace_id: span_context.trace_id(),
            span_id: span_context.span_id(),
            run_span,
            span: None,
            payload: None,
            priority: Priority::Ordinary,
        }
    }

    pub(super) fn estimated_bytes(&self) -> usize {
        let mut bytes = ITEM_OVERHEAD_BYTES;
        if let Some(span) = &self.span {
            for attribute in &span.attributes {
                bytes += estimated_value_bytes(&attribute.value);
            }
        }
        if let Some(payload) = &self.payload {
            for (_, value) in &payload.attributes {
                bytes += estimated_value_bytes(value);
            }
        }
        bytes
    }
}

fn estimated_value_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.as_str().len() + STRING_OVERHEAD_BYTES,
        _ => OTHER_VALUE_BYTES,
    }
}
