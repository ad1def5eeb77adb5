use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, civil};
use serde::{Deserialize, Serialize};

use crate::table::{Cell, Kind, Value};

/// Nanoseconds since the Unix epoch.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(from = "Timestamp", into = "Timestamp")]
#[schemars(with = "String", description = "A time, as RFC 3339 has it.", extend("format" = "date-time"))]
pub struct Time(pub i64);

impl Time {
    /// A run that says it began after this, if this is now, has a sender whose clock is wrong.
    pub fn latest_credible(self) -> Self {
        const DAY: i64 = 86_400_000_000_000;
        Self(self.0.saturating_add(DAY))
    }

    /// A length of time before `now`, or a date or time, which is in UTC unless it has an offset.
    pub fn parse(text: &str, now: Self) -> Result<Self, &'static str> {
        let now = jiff::ZonedDateTime::new(now.into(), TimeZone::UTC);
        let ago = || {
            Some(
                now.checked_sub(text.parse::<Span>().ok()?.abs())
                    .ok()?
                    .timestamp(),
            )
        };
        let in_utc = || {
            TimeZone::UTC
                .to_timestamp(text.parse::<civil::DateTime>().ok()?)
                .ok()
        };
        let moment = text.parse::<Timestamp>().ok().or_else(in_utc).or_else(ago);
        moment
            .map(Self::from)
            .ok_or("give a length of time such as 90m, 2h or 7d, or a date such as 2026-03-01 or 2026-03-01T09:30")
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(
            timestamp
                .as_nanosecond()
                .clamp(i64::MIN.into(), i64::MAX.into()) as i64,
        )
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
