//! The OTLP messages that Untaken reads, with the field numbers of `opentelemetry-proto`.
//!
//! Strings are declared as `Bytes`. Decoding them then copies nothing, and a string that the sender
//! truncated in the middle of a character does not make its whole record invalid.
//!
//! Records stay encoded inside their request, so that each record can be validated separately and
//! stored exactly as it arrived, including any fields that are not declared here.

use bytes::Bytes;
use prost::{Message, Oneof};

pub const TRACE_ID_BYTES: usize = 16;
pub const SPAN_ID_BYTES: usize = 8;

/// The two kinds of record that a run is made of.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RecordKind {
    Span,
    Log,
}

/// An export request for traces, logs or metrics. The three differ only inside their records.
#[derive(Message)]
#[prost(skip_debug)]
pub struct Request {
    #[prost(message, repeated, tag = "1")]
    pub resources: Vec<ResourceRecords>,
}

/// OTLP's `ResourceSpans`, `ResourceLogs` or `ResourceMetrics`.
#[derive(Message)]
#[prost(skip_debug)]
pub struct ResourceRecords {
    /// An encoded [`Resource`].
    #[prost(bytes = "bytes", tag = "1")]
    pub resource: Bytes,
    #[prost(message, repeated, tag = "2")]
    pub scopes: Vec<ScopeRecords>,
}

/// OTLP's `ScopeSpans`, `ScopeLogs` or `ScopeMetrics`.
#[derive(Message)]
#[prost(skip_debug)]
pub struct ScopeRecords {
    /// An encoded [`Scope`].
    #[prost(bytes = "bytes", tag = "1")]
    pub scope: Bytes,
    /// Each is an encoded [`Span`], [`LogRecord`] or [`Metric`].
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub records: Vec<Bytes>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Resource {
    #[prost(message, repeated, tag = "1")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Scope {
    #[prost(bytes = "bytes", tag = "1")]
    pub name: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub version: Bytes,
    #[prost(message, repeated, tag = "3")]
    pub attributes: Vec<KeyValue>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Span {
    #[prost(bytes = "bytes", tag = "1")]
    pub trace_id: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub span_id: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    pub trace_state: Bytes,
    #[prost(bytes = "bytes", tag = "4")]
    pub parent_span_id: Bytes,
    #[prost(bytes = "bytes", tag = "5")]
    pub name: Bytes,
    #[prost(int32, tag = "6")]
    pub kind: i32,
    #[prost(fixed64, tag = "7")]
    pub start: u64,
    #[prost(fixed64, tag = "8")]
    pub end: u64,
    #[prost(message, repeated, tag = "9")]
    pub attributes: Vec<KeyValue>,
    #[prost(uint32, tag = "10")]
    pub dropped_attributes: u32,
    #[prost(message, repeated, tag = "11")]
    pub events: Vec<Event>,
    #[prost(uint32, tag = "12")]
    pub dropped_events: u32,
    #[prost(message, repeated, tag = "13")]
    pub links: Vec<Link>,
    #[prost(uint32, tag = "14")]
    pub dropped_links: u32,
    #[prost(message, optional, tag = "15")]
    pub status: Option<Status>,
    #[prost(fixed32, tag = "16")]
    pub flags: u32,
}

impl Span {
    /// The names of the values of `kind`. A name's index is its number.
    pub const KIND_NAMES: [&str; 6] = [
        "UNSPECIFIED",
        "INTERNAL",
        "SERVER",
        "CLIENT",
        "PRODUCER",
        "CONSUMER",
    ];

    /// The span's status, if the status is an error.
    pub fn error_status(&self) -> Option<&Status> {
        self.status
            .as_ref()
            .filter(|status| status.code == Status::ERROR)
    }
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Event {
    #[prost(fixed64, tag = "1")]
    pub time: u64,
    #[prost(bytes = "bytes", tag = "2")]
    pub name: Bytes,
    #[prost(message, repeated, tag = "3")]
    pub attributes: Vec<KeyValue>,
    #[prost(uint32, tag = "4")]
    pub dropped_attributes: u32,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Link {
    #[prost(bytes = "bytes", tag = "1")]
    pub trace_id: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    pub span_id: Bytes,
    #[prost(bytes = "bytes", tag = "3")]
    pub trace_state: Bytes,
    #[prost(message, repeated, tag = "4")]
    pub attributes: Vec<KeyValue>,
    #[prost(uint32, tag = "5")]
    pub dropped_attributes: u32,
    #[prost(fixed32, tag = "6")]
    pub flags: u32,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Status {
    #[prost(bytes = "bytes", tag = "2")]
    pub message: Bytes,
    #[prost(int32, tag = "3")]
    pub code: i32,
}

impl Status {
    pub const UNSET: i32 = 0;
    pub const ERROR: i32 = 2;

    /// The names of the values of `code`. A name's index is its number.
    pub const CODE_NAMES: [&str; 3] = ["UNSET", "OK", "ERROR"];
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct LogRecord {
    #[prost(fixed64, tag = "1")]
    pub time: u64,
    #[prost(int32, tag = "2")]
    pub severity_number: i32,
    #[prost(bytes = "bytes", tag = "3")]
    pub severity_text: Bytes,
    #[prost(message, optional, tag = "5")]
    pub body: Option<AnyValue>,
    #[prost(message, repeated, tag = "6")]
    pub attributes: Vec<KeyValue>,
    #[prost(uint32, tag = "7")]
    pub dropped_attributes: u32,
    #[prost(fixed32, tag = "8")]
    pub flags: u32,
    #[prost(bytes = "bytes", tag = "9")]
    pub trace_id: Bytes,
    #[prost(bytes = "bytes", tag = "10")]
    pub span_id: Bytes,
    #[prost(fixed64, tag = "11")]
    pub observed_time: u64,
    #[prost(bytes = "bytes", tag = "12")]
    pub event_name: Bytes,
}

impl LogRecord {
    pub fn body_value(&self) -> Option<&Value> {
        self.body.as_ref()?.value.as_ref()
    }
}

/// Only the fields that are needed to tell a metric from a span or a log record.
#[derive(Message)]
#[prost(skip_debug)]
pub struct Metric {
    #[prost(string, tag = "1")]
    pub name: String,
    /// Field 2 of a log record is its severity, which has another wire type. A log record that has
    /// a severity therefore fails to decode as a metric.
    #[prost(string, tag = "2")]
    description: String,
    /// Field 7 of a span is its start time, which has another wire type. Declaring this field
    /// therefore makes a span fail to decode as a metric.
    #[prost(bytes = "bytes", tag = "7")]
    sum: Bytes,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct KeyValue {
    #[prost(bytes = "bytes", tag = "1")]
    pub key: Bytes,
    #[prost(message, optional, tag = "2")]
    pub value: Option<AnyValue>,
}

impl KeyValue {
    pub fn new(key: &str, value: Option<Value>) -> Self {
        Self {
            key: text_bytes(key),
            value: Some(AnyValue { value }),
        }
    }

    pub fn value(&self) -> Option<&Value> {
        self.value.as_ref()?.value.as_ref()
    }
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct AnyValue {
    #[prost(oneof = "Value", tags = "1, 2, 3, 4, 5, 6, 7")]
    pub value: Option<Value>,
}

#[derive(Oneof)]
#[prost(skip_debug)]
pub enum Value {
    #[prost(bytes = "bytes", tag = "1")]
    Text(Bytes),
    #[prost(bool, tag = "2")]
    Boolean(bool),
    #[prost(int64, tag = "3")]
    Integer(i64),
    #[prost(double, tag = "4")]
    Float(f64),
    #[prost(message, tag = "5")]
    Array(Array),
    #[prost(message, tag = "6")]
    Map(Map),
    #[prost(bytes = "bytes", tag = "7")]
    Binary(Bytes),
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Array {
    #[prost(message, repeated, tag = "1")]
    pub values: Vec<AnyValue>,
}

#[derive(Message)]
#[prost(skip_debug)]
pub struct Map {
    #[prost(message, repeated, tag = "1")]
    pub values: Vec<KeyValue>,
}

/// Copies text into the form that string fields have here.
pub fn text_bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

pub fn encode(message: &impl Message) -> Bytes {
    message.encode_to_vec().into()
}
