//! A point in time, as it is stored and as a user types it.

use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime, civil};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::table::{Cell, Kind, Value};

pub const NANOS_PER_HOUR: i64 = 3_600_000_000_000;
const NANOS_PER_DAY: i64 = 24 * NANOS_PER_HOUR;

/// Nanoseconds since the Unix epoch.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(from = "Timestamp", into = "Timestamp")]
#[schemars(with = "String", description = "A time in the format of RFC 3339.", extend("format" = "date-time"))]
pub struct Time(pub i64);

/// The error for text that is neither a date nor a length of time.
#[derive(Debug, thiserror::Error)]
#[error(
    "give a length of time such as 90m, 2h or 7d, or a date such as 2026-03-01 or 2026-03-01T09:30"
)]
pub struct NotATime;

impl Time {
    /// Given the current time, returns the latest start time that can be believed, which is one day
    /// later. If a run claims to have started after that, its sender's clock is wrong.
    pub fn latest_credible(self) -> Self {
        Self(self.0.saturating_add(NANOS_PER_DAY))
    }

    /// Rounds this time down to a whole hour.
    pub fn start_of_hour(self) -> Self {
        Self(self.0.saturating_sub(self.0.rem_euclid(NANOS_PER_HOUR)))
    }

    /// Parses a date with an optional time, which is in UTC unless it has an offset. A length of
    /// time such as `2h` is accepted too, and means that long before `now`. So are `now`, and
    /// `today` and `yesterday`, which mean the start of that day in UTC.
    pub fn parse(text: &str, now: Self) -> Result<Self, NotATime> {
        let today = now.0.saturating_sub(now.0.rem_euclid(24 * NANOS_PER_HOUR));
        match text.trim().to_ascii_lowercase().as_str() {
            "now" => return Ok(now),
            "today" => return Ok(Self(today)),
            "yesterday" => return Ok(Self(today.saturating_sub(24 * NANOS_PER_HOUR))),
            _ => {}
        }
        if let Ok(timestamp) = text.parse::<Timestamp>() {
            return Ok(timestamp.into());
        }
        if let Ok(date_time) = text.parse::<civil::DateTime>()
            && let Ok(timestamp) = TimeZone::UTC.to_timestamp(date_time)
        {
            return Ok(timestamp.into());
        }
        if let Ok(span) = text.parse::<Span>()
            && let Ok(earlier) = now.in_utc().checked_sub(span.abs())
        {
            return Ok(earlier.timestamp().into());
        }
        Err(NotATime)
    }

    /// Returns this time in a form to which days, months and years can be added.
    pub(crate) fn in_utc(self) -> ZonedDateTime {
        ZonedDateTime::new(self.into(), TimeZone::UTC)
    }
}

/// A timestamp that is out of range becomes the earliest or the latest time.
impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        let nanoseconds = timestamp.as_nanosecond();
        Self(nanoseconds.clamp(i64::MIN.into(), i64::MAX.into()) as i64)
    }
}

impl From<Time> for Timestamp {
    fn from(time: Time) -> Self {
        // This cannot fail. A `Time` spans six centuries, and a `Timestamp` spans far more.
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
