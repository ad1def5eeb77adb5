use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::table::{Cell, Kind, Value};

/// Nanoseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "Timestamp", into = "Timestamp")]
pub struct Time(pub i64);

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(timestamp.as_nanosecond().clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        // 64 bits of nanoseconds span six centuries, well inside what a `Timestamp` holds.
        Self::from_nanosecond(time.0.into()).unwrap_or_default()
    }
}

impl Cell for Time {
    const KIND: Kind = Kind::Time;

    fn write(&self, put: impl FnOnce(Value<'_>)) {
        put(Value::Integer(self.0));
    }

    fn read(value: Value<'_>) -> Option<Self> {
        i64::read(value).map(Self)
    }
}
