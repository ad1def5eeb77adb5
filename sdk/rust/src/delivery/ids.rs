//! Generates trace ids and span ids.

use std::time::SystemTime;

use opentelemetry::trace::{SpanId, TraceId};
use opentelemetry_sdk::trace::IdGenerator;
use ulid::Ulid;

/// Makes trace ids that are ULIDs, so that they sort by time. Span ids are random.
#[derive(Debug)]
pub(super) struct UlidGenerator;

impl IdGenerator for UlidGenerator {
    fn new_trace_id(&self) -> TraceId {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let ulid = Ulid::from_parts(since_epoch.as_millis() as u64, rand::random());
        TraceId::from(u128::from(ulid))
    }

    fn new_span_id(&self) -> SpanId {
        // Zero is the invalid span id.
        SpanId::from(rand::random_range(1..=u64::MAX))
    }
}
