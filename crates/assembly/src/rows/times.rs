//! Converts a span's times into the units of the tables.

use untaken_dialects::SpanFacts;
use untaken_model::Time;

/// Returns `None` if the time is too large for the tables.
pub(super) fn to_time(unix_nanos: u64) -> Option<Time> {
    i64::try_from(unix_nanos).ok().map(Time)
}

/// Converts a time that belongs to `span`. Returns `None` if the span has no real clock, as the
/// spans that are made from a transcript do not.
pub(super) fn clock_time(span: &SpanFacts<'_>, unix_nanos: u64) -> Option<Time> {
    if !span.has_real_times() {
        return None;
    }
    to_time(unix_nanos)
}

pub(super) fn started_at(span: &SpanFacts<'_>) -> Option<Time> {
    clock_time(span, span.start)
}

pub(super) fn duration_ns(span: &SpanFacts<'_>) -> Option<i64> {
    if !span.has_real_times() || span.has_only_logs {
        return None;
    }
    i64::try_from(span.end - span.start).ok()
}

pub(super) fn duration_ms(span: &SpanFacts<'_>) -> Option<f64> {
    duration_ns(span).map(to_milliseconds)
}

pub(super) fn to_milliseconds(nanoseconds: i64) -> f64 {
    nanoseconds as f64 / 1e6
}
