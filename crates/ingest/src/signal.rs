//! The kinds of telemetry that OTLP carries.

use std::fmt;

use untaken_codec::proto::RecordKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Traces,
    Logs,
    /// Metrics are accepted and discarded, because some instrumentations send them by default.
    Metrics,
}

impl Signal {
    /// The kind of record that is stored for this signal, or `None` if nothing is stored.
    pub(crate) fn record_kind(self) -> Option<RecordKind> {
        match self {
            Self::Traces => Some(RecordKind::Span),
            Self::Logs => Some(RecordKind::Log),
            Self::Metrics => None,
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Traces => "traces",
            Self::Logs => "logs",
            Self::Metrics => "metrics",
        })
    }
}
