//! A length of time in the configuration.

use std::fmt;
use std::str::FromStr;

use jiff::Span;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::Time;

const FOREVER: &str = "forever";

/// Days, months and years are the calendar's, in UTC. `None` is for ever.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
#[schemars(rename = "Duration")]
pub struct Period(Option<Span>);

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

    fn from(self, time: Time, sign: i64) -> Time {
        let moved = self.0.and_then(|span| {
            jiff::ZonedDateTime::new(time.into(), TimeZone::UTC)
                .checked_add(span * sign)
                .ok()
        });
        moved.map_or(Time(i64::MAX * sign), |it| it.timestamp().into())
    }

    pub fn before(self, time: Time) -> Time {
        self.from(time, -1)
    }

    pub fn after(self, time: Time) -> Time {
        self.from(time, 1)
    }

    pub fn is_shorter_than(self, other: Self) -> bool {
        self.after(Time(0)) < other.after(Time(0))
    }

    fn parse(text: &str) -> Result<Self, &'static str> {
        match text.trim() {
            FOREVER => Ok(Self(None)),
            text => text
                .parse()
                .ok()
                .filter(|it: &Span| !it.is_negative())
                .map(Some)
                .map(Self)
                .ok_or("give a length of time such as 90s, 12h, 14d, 6mo, 7y or forever"),
        }
    }

    /// For a setting that nobody would give in months.
    pub fn in_minutes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

impl FromStr for Period {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Six months read as six minutes would delete a store.
        match text
            .trim()
            .strip_suffix(['m', 'M'])
            .is_some_and(|number| number.trim().parse::<f64>().is_ok())
        {
            true => Err("`m` could be minutes or months; write `min` or `mo`"),
            false => Self::parse(text),
        }
    }
}

impl TryFrom<String> for Period {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use jiff::fmt::friendly::{Designator, Spacing, SpanPrinter};
        let printer = SpanPrinter::new()
            .designator(Designator::Verbose)
            .spacing(Spacing::BetweenUnitsAndDesignators);
        f.write_str(
            &self
                .0
                .map_or(FOREVER.into(), |span| printer.span_to_string(&span)),
        )
    }
}
