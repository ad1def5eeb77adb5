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

/// What a user typed to name a run: its id as a ULID or in hex, or the start of either, or
/// the start and the end of the hex with `…` between them, as the pages show it.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(into = "Text", try_from = "Text")]
#[schemars(inline)]
pub struct RunPrefix {
    typed: Text,
    ranges: Vec<RangeInclusive<RunId>>,
    /// The hex digits after `…`, in lower case.
    ending: Option<Text>,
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

    /// True if only some of the ids in [`Self::ranges`] are meant.
    pub fn has_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// True if the id ends as it was typed, or if no ending was typed.
    pub fn allows_ending_of(&self, id: RunId) -> bool {
        let ending = self.ending.as_deref();
        ending.is_none_or(|ending| id.with_hex(|hex| hex.ends_with(ending)))
    }
}

impl FromStr for RunPrefix {
    type Err = NotARunId;

    fn from_str(text: &str) -> Result<Self, NotARunId> {
        let typed = text.trim();
        if let Some((start, ending)) = typed.split_once('…').or_else(|| typed.split_once("...")) {
            return parse_shortened(typed, start, ending).ok_or_else(|| NotARunId(typed.into()));
        }

        let mut ranges = Vec::new();
        ranges.extend(ids_with_hex_prefix(typed));
        ranges.extend(ids_with_ulid_prefix(typed));

        if typed.is_empty() || ranges.is_empty() {
            return Err(NotARunId(typed.into()));
        }
        Ok(Self {
            typed: typed.into(),
            ranges,
            ending: None,
        })
    }
}

fn parse_shortened(typed: &str, start: &str, ending: &str) -> Option<RunPrefix> {
    let is_hex = ending.bytes().all(|byte| byte.is_ascii_hexdigit());
    if start.is_empty() || !is_hex || start.len() + ending.len() >= HEX_LENGTH {
        return None;
    }
    Some(RunPrefix {
        typed: typed.into(),
        ranges: vec![ids_with_hex_prefix(start)?],
        ending: Some(ending.to_ascii_lowercase().into()),
    })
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
            ending: None,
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
        prefix.ranges().iter().any(|range| range.contains(&id)) && prefix.allows_ending_of(id)
    }

    #[test]
    fn a_run_is_named_by_either_form_of_its_id_or_by_the_start_of_either() {
        let texts = [
            "01563E3AB5D3D6764C61EFB99302BD5B",
            "01563",
            "01ARZ3NDEKTSV4RRFFQ69G5FAV",
            "01arz3",
            " 0156 ",
            "0156…02bd5b",
            "0156...02BD5B",
        ];
        for text in texts {
            assert!(names_the_run(text), "{text}");
        }
    }

    #[test]
    fn a_run_is_not_named_by_the_start_of_another_id() {
        for text in ["0157", "01ARZ4", "81", "0156…02bd5c"] {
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
            "…02bd5b",
            "0156…xyz",
            "01563e3ab5d3d6764c61efb99302bd5b0",
        ];
        for text in texts {
            assert!(text.parse::<RunPrefix>().is_err(), "{text}");
        }
    }
}
