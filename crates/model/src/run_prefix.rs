//! Parses the text by which a user names a run.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ulid::Ulid;

use crate::Text;
use crate::id::RunId;

const HEX_LENGTH: usize = 32;
const ULID_LENGTH: usize = 26;

/// What a user typed to name a run: its id as a ULID or in hex, or the start of either.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(into = "Text", try_from = "Text")]
#[schemars(inline)]
pub struct RunPrefix {
    typed: Text,
    ranges: Vec<RangeInclusive<RunId>>,
}

/// The error for text that is not the start of a run's id in either form.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a run id: give its 32 hex digits, its ULID, or the start of either")]
pub struct NotARunId(Text);

impl RunPrefix {
    /// The ids that start with this prefix. There are two ranges if the prefix is valid both as hex
    /// and as a ULID.
    pub fn ranges(&self) -> &[RangeInclusive<RunId>] {
        &self.ranges
    }
}

impl FromStr for RunPrefix {
    type Err = NotARunId;

    fn from_str(text: &str) -> Result<Self, NotARunId> {
        let typed = text.trim();

        let mut ranges = Vec::new();
        ranges.extend(ids_with_hex_prefix(typed));
        ranges.extend(ids_with_ulid_prefix(typed));

        if typed.is_empty() || ranges.is_empty() {
            return Err(NotARunId(typed.into()));
        }
        Ok(Self {
            typed: typed.into(),
            ranges,
        })
    }
}

/// Pads the prefix with the lowest and the highest hex digit to find the ends of its range.
fn ids_with_hex_prefix(prefix: &str) -> Option<RangeInclusive<RunId>> {
    let lowest = RunId::from_hex(&format!("{prefix:0<HEX_LENGTH$}"))?;
    let highest = RunId::from_hex(&format!("{prefix:f<HEX_LENGTH$}"))?;
    Some(lowest..=highest)
}

/// Pads the prefix with the lowest and the highest character of a ULID.
fn ids_with_ulid_prefix(prefix: &str) -> Option<RangeInclusive<RunId>> {
    // A ULID's first character holds only three bits. The decoder would silently drop the other
    // bits of a higher character.
    if !prefix.starts_with(|first| matches!(first, '0'..='7')) {
        return None;
    }
    let lowest = Ulid::from_string(&format!("{prefix:0<ULID_LENGTH$}")).ok()?;
    let highest = Ulid::from_string(&format!("{prefix:Z<ULID_LENGTH$}")).ok()?;
    Some(RunId(lowest.to_bytes())..=RunId(highest.to_bytes()))
}

impl TryFrom<Text> for RunPrefix {
    type Error = NotARunId;

    fn try_from(text: Text) -> Result<Self, NotARunId> {
        text.parse()
    }
}

impl From<RunPrefix> for Text {
    fn from(prefix: RunPrefix) -> Self {
        prefix.typed
    }
}

impl From<RunId> for RunPrefix {
    fn from(id: RunId) -> Self {
        Self {
            typed: id.with_hex(|hex| hex.into()),
            ranges: vec![id..=id],
        }
    }
}

impl fmt::Display for RunPrefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.typed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// True if `text` names the run whose ULID is `01ARZ3NDEKTSV4RRFFQ69G5FAV`.
    fn names_the_run(text: &str) -> bool {
        let id = RunId::from_hex("01563e3ab5d3d6764c61efb99302bd5b").unwrap();
        let prefix: RunPrefix = text.parse().unwrap();
        prefix.ranges().iter().any(|range| range.contains(&id))
    }

    #[test]
    fn a_run_is_named_by_either_form_of_its_id_or_by_the_start_of_either() {
        let texts = [
            "01563E3AB5D3D6764C61EFB99302BD5B",
            "01563",
            "01ARZ3NDEKTSV4RRFFQ69G5FAV",
            "01arz3",
            " 0156 ",
        ];
        for text in texts {
            assert!(names_the_run(text), "{text}");
        }
    }

    #[test]
    fn a_run_is_not_named_by_the_start_of_another_id() {
        for text in ["0157", "01ARZ4", "81"] {
            assert!(!names_the_run(text), "{text}");
        }
    }

    #[test]
    fn text_that_starts_no_id_is_refused() {
        let texts = [
            "",
            "run!",
            "81ARZ3",
            "é",
            "01563e3ab5d3d6764c61efb99302bd5b0",
        ];
        for text in texts {
            assert!(text.parse::<RunPrefix>().is_err(), "{text}");
        }
    }
}
