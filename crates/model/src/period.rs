//! A length of time in the configuration, such as `14d` or `forever`.

use std::fmt;
use std::str::FromStr;

use jiff::Span;
use jiff::fmt::friendly::{Designator, Spacing, SpanPrinter};
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::time::Time;

const FOREVER_TEXT: &str = "forever";

/// A length of time, or `forever`. Days, months and years follow the calendar, in UTC.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(rename = "Duration")]
pub struct Period(Option<Span>);

/// The reason that a text is not a [`Period`].
#[derive(Debug, thiserror::Error)]
pub enum PeriodError {
    #[error("give a length of time such as 90s, 12h, 14d, 6mo, 7y or forever")]
    Malformed,
    #[error("`m` could be minutes or months; write `min` or `mo`")]
    AmbiguousUnit,
}

impl Period {
    pub const FOREVER: Self = Self(None);

    pub fn hours(hours: i64) -> Self {
        Self(Some(Span::new().hours(hours)))
    }

    pub fn days(days: i64) -> Self {
        Self(Some(Span::new().days(days)))
    }

    pub fn years(years: i64) -> Self {
        Self(Some(Span::new().years(years)))
    }

    /// Returns the time that is this long before `time`. If the period is `forever` or the result
    /// is out of range, this returns a time in the distant past.
    pub fn before(self, time: Time) -> Time {
        if let Some(span) = self.0
            && let Ok(earlier) = time.in_utc().checked_add(span.negate())
        {
            return earlier.timestamp().into();
        }
        Time(-i64::MAX)
    }

    /// Returns the time that is this long after `time`. If the period is `forever` or the result is
    /// out of range, this returns the latest possible time.
    pub fn after(self, time: Time) -> Time {
        if let Some(span) = self.0
            && let Ok(later) = time.in_utc().checked_add(span)
        {
            return later.timestamp().into();
        }
        Time(i64::MAX)
    }

    /// Months and years vary in length, so both periods are measured from the Unix epoch.
    pub fn is_shorter_than(self, other: Self) -> bool {
        let epoch = Time(0);
        self.after(epoch) < other.after(epoch)
    }

    /// Deserialises a period in which `m` means minutes. Use this with `deserialize_with` for a
    /// setting that nobody would give in months.
    pub fn in_minutes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse_with_m_as_minutes(&text).map_err(de::Error::custom)
    }

    fn parse_with_m_as_minutes(text: &str) -> Result<Self, PeriodError> {
        let text = text.trim();
        if text == FOREVER_TEXT {
            return Ok(Self::FOREVER);
        }
        match text.parse::<Span>() {
            Ok(span) if !span.is_negative() => Ok(Self(Some(span))),
            _ => Err(PeriodError::Malformed),
        }
    }
}

impl FromStr for Period {
    type Err = PeriodError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // `6m` is refused. If six months of retention were read as six minutes, almost everything
        // in the store would be deleted.
        if let Some(number) = text.trim().strip_suffix(['m', 'M'])
            && number.trim().parse::<f64>().is_ok()
        {
            return Err(PeriodError::AmbiguousUnit);
        }
        Self::parse_with_m_as_minutes(text)
    }
}

impl TryFrom<String> for Period {
    type Error = PeriodError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

/// Writes the units in full, as in `14 days`.
impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(span) = self.0 else {
            return f.write_str(FOREVER_TEXT);
        };
        let printer = SpanPrinter::new()
            .designator(Designator::Verbose)
            .spacing(Spacing::BetweenUnitsAndDesignators);
        f.write_str(&printer.span_to_string(&span))
    }
}
