//! Decides whether one encoded span or log record may be stored.

use bytes::Bytes;
use prost::Message;
use serde::de::IgnoredAny;
use untaken_codec::proto::{AnyValue, KeyValue, LogRecord, SPAN_ID_BYTES, Span, Value};
use untaken_codec::{MAX_NESTING, Rejection, SpanOutline};
use untaken_model::{RunId, SpanId};
use untaken_vocabulary::attribute;

use crate::limits::Limits;

/// What a batch needs to know about a valid span.
pub(crate) struct ValidSpan {
    pub(crate) run_id: RunId,
    pub(crate) is_root: bool,
}

/// Validates an ordinary span without decoding it. Returns `None` if [`validate_span`] must decide.
pub(crate) fn validate_outline(encoded: &[u8]) -> Option<ValidSpan> {
    let outline = SpanOutline::read(encoded, attribute::DECISION_CANDIDATES)?;
    validate_ids(&outline).ok()
}

/// Validates any span. It is decoded into `span`, so that the caller can reuse the same buffers for
/// every span.
pub(crate) fn validate_span(
    encoded: Bytes,
    span: &mut Span,
    limits: &Limits,
) -> Result<ValidSpan, Rejection> {
    span.clear();
    span.merge(encoded).map_err(rejection_of_decode_error)?;

    let valid_span = validate_ids(&SpanOutline {
        trace_id: &span.trace_id,
        span_id: &span.span_id,
        parent_span_id: &span.parent_span_id,
    })?;

    check_attribute_nesting(&span.attributes)?;
    for event in &span.events {
        check_attribute_nesting(&event.attributes)?;
    }
    if has_more_candidates_than(span, limits.candidates) {
        return Err(Rejection::TooManyCandidates(limits.candidates));
    }
    Ok(valid_span)
}

fn validate_ids(span: &SpanOutline<'_>) -> Result<ValidSpan, Rejection> {
    let run_id = RunId::from_bytes(span.trace_id).ok_or(Rejection::InvalidTraceId)?;
    if SpanId::from_bytes(span.span_id).is_none() {
        return Err(Rejection::InvalidSpanId);
    }
    if !matches!(span.parent_span_id.len(), 0 | SPAN_ID_BYTES) {
        return Err(Rejection::InvalidParentId);
    }
    // A parent id that is all zeros also means that there is no parent.
    let is_root = SpanId::from_bytes(span.parent_span_id).is_none();
    Ok(ValidSpan { run_id, is_root })
}

pub(crate) fn validate_log(encoded: Bytes) -> Result<LogRecord, Rejection> {
    let log = LogRecord::decode(encoded).map_err(rejection_of_decode_error)?;
    check_attribute_nesting(&log.attributes)?;
    check_nesting(log.body.as_ref())?;
    Ok(log)
}

pub(crate) fn trace_of_log(log: &LogRecord) -> Result<RunId, Rejection> {
    if let Some(run_id) = RunId::from_bytes(&log.trace_id) {
        return Ok(run_id);
    }
    // A record that was logged outside any trace has an id that is empty or all zeros.
    if log.trace_id.iter().all(|&byte| byte == 0) {
        Err(Rejection::LogWithoutTraceId)
    } else {
        Err(Rejection::InvalidTraceId)
    }
}

fn rejection_of_decode_error(error: prost::DecodeError) -> Rejection {
    // prost keeps the kind of its errors private, so only the text can tell them apart.
    if error.to_string().ends_with("recursion limit reached") {
        Rejection::TooDeep
    } else {
        Rejection::Malformed
    }
}

/// A decision's candidates are sent either as an array or as the JSON text of an array.
fn has_more_candidates_than(span: &Span, limit: usize) -> bool {
    let candidates = span
        .attributes
        .iter()
        .find(|attribute| attribute.key == attribute::DECISION_CANDIDATES.as_bytes());
    match candidates.and_then(KeyValue::value) {
        Some(Value::Array(array)) => array.values.len() > limit,
        // Each candidate takes at least one byte, so shorter text does not have to be parsed.
        Some(Value::Text(json)) if json.len() > limit => {
            serde_json::from_slice::<Vec<IgnoredAny>>(json).is_ok_and(|items| items.len() > limit)
        }
        _ => false,
    }
}

fn check_attribute_nesting(attributes: &[KeyValue]) -> Result<(), Rejection> {
    for attribute in attributes {
        check_nesting(attribute.value.as_ref())?;
    }
    Ok(())
}

fn check_nesting(value: Option<&AnyValue>) -> Result<(), Rejection> {
    match value {
        Some(value) if nesting_depth(value) > MAX_NESTING => Err(Rejection::TooDeep),
        _ => Ok(()),
    }
}

/// A scalar has a depth of 0, and an array of scalars has a depth of 1.
fn nesting_depth(value: &AnyValue) -> usize {
    let deepest_member = match &value.value {
        Some(Value::Array(array)) => array.values.iter().map(nesting_depth).max(),
        Some(Value::Map(map)) => {
            let members = map.values.iter().filter_map(|field| field.value.as_ref());
            members.map(nesting_depth).max()
        }
        _ => return 0,
    };
    1 + deepest_member.unwrap_or(0)
}
