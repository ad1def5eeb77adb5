use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use ulid::Ulid;

use crate::Text;
use crate::table::{Cell, Kind, Value};

macro_rules! hex_id {
    ($(#[$meta:meta])* $name:ident, $bytes:literal) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
        #[schemars(with = "String", extend("pattern" = concat!("^([0-9a-f]{2}){", $bytes, "}$")))]
        pub struct $name(pub [u8; $bytes]);

        impl $name {
            /// `None` for the wrong length or all zeros, which OpenTelemetry defines as "no id".
            pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().map(Self).filter(|id| *id != Self::default())
            }

            pub fn from_hex(text: &str) -> Option<Self> {
                let mut bytes = [0; $bytes];
                hex::decode_to_slice(text, &mut bytes).ok().map(|()| Self(bytes))
            }

            fn with_hex<R>(&self, use_it: impl FnOnce(&str) -> R) -> R {
                let mut digits = [0; 2 * $bytes];
                let encoded = hex::encode_to_slice(self.0, &mut digits).ok();
                use_it(encoded.and_then(|()| str::from_utf8(&digits).ok()).unwrap_or_default())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.with_hex(|hex| f.pad(hex))
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::from_hex(&Text::deserialize(deserializer)?).ok_or_else(|| de::Error::custom("not a hex id"))
            }
        }

        impl Cell for $name {
            const KIND: Kind = Kind::Id;

            fn write(&self, put: impl FnOnce(Value<'_>)) {
                self.with_hex(|hex| put(Value::Text(hex)));
            }

            fn read(value: Value<'_>) -> Option<Self> {
                Self::from_hex(value.text()?)
            }
        }
    };
}

hex_id!(
    /// A run is a trace, and this is the trace's id.
    RunId,
    16
);
hex_id!(
    /// Unique within its run only.
    SpanId,
    8
);

/// What a user typed to name a run: its ULID, its hex form, or a prefix of either.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(into = "Text", try_from = "Text")]
#[schemars(inline)]
pub struct RunPrefix {
    typed: Text,
    ranges: Vec<RangeInclusive<RunId>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a run id: give its 32 hex digits, its ULID, or the start of either")]
pub struct NotARunId(Text);

impl RunPrefix {
    /// The ids that fit. There are two ranges where the text reads both as hex and as a ULID.
    pub fn ranges(&self) -> &[RangeInclusive<RunId>] {
        &self.ranges
    }
}

impl FromStr for RunPrefix {
    type Err = NotARunId;

    fn from_str(text: &str) -> Result<Self, NotARunId> {
        let typed = text.trim();
        let hex = || {
            Some(
                RunId::from_hex(&format!("{typed:0<32}"))?
                    ..=RunId::from_hex(&format!("{typed:f<32}"))?,
            )
        };
        let from_ulid = |text: String| {
            Ulid::from_string(&text)
                .ok()
                .map(|ulid| RunId(ulid.to_bytes()))
        };
        let ulid =
            || Some(from_ulid(format!("{typed:0<26}"))?..=from_ulid(format!("{typed:Z<26}"))?);
        // A ULID's first character holds three bits, and the decoder would drop the rest in silence.
        let may_be_ulid = typed.starts_with(|first| ('0'..='7').contains(&first));
        let ranges: Vec<_> = hex()
            .into_iter()
            .chain(ulid().filter(|_| may_be_ulid))
            .collect();
        if typed.is_empty() || ranges.is_empty() {
            return Err(NotARunId(typed.into()));
        }
        Ok(Self {
            typed: typed.into(),
            ranges,
        })
    }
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

/// The owner of a run. Every read and write of the store names one.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "Text")]
pub struct Tenant(Text);

#[derive(Debug, thiserror::Error)]
#[error("a tenant's name is up to 64 lower-case letters, digits, `-` and `_`")]
pub struct NotATenant;

/// The name is also that of a folder, on any file system.
impl FromStr for Tenant {
    type Err = NotATenant;

    fn from_str(name: &str) -> Result<Self, NotATenant> {
        let is_plain = name
            .bytes()
            .all(|it| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
        (is_plain && (1..=64).contains(&name.len()))
            .then(|| Self::new(name))
            .ok_or(NotATenant)
    }
}

impl TryFrom<Text> for Tenant {
    type Error = NotATenant;

    fn try_from(name: Text) -> Result<Self, NotATenant> {
        name.parse()
    }
}

impl fmt::Display for Tenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Tenant {
    pub fn new(name: &str) -> Self {
        Self(name.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Default for Tenant {
    fn default() -> Self {
        Self::new("default")
    }
}

/// The name of an approver or a principal. It is stored encrypted, and revealed when read with the key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity(pub Text);

impl Identity {
    /// What the stored form starts with. The digit is its format version.
    pub const SEALED: &str = "sealed1:";

    pub fn is_sealed(&self) -> bool {
        self.0.starts_with(Self::SEALED)
    }
}

impl Cell for Identity {
    const KIND: Kind = Kind::Identity;

    fn write(&self, put: impl FnOnce(Value<'_>)) {
        put(Value::Text(&self.0));
    }

    fn read(value: Value<'_>) -> Option<Self> {
        value.text().map(|text| Self(text.into()))
    }

    fn texts_mut(&mut self) -> &mut [Text] {
        std::slice::from_mut(&mut self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_named_by_either_form_or_its_start() {
        let id = RunId::from_hex("01563e3ab5d3d6764c61efb99302bd5b").unwrap();
        let fits = |text: &str| {
            text.parse::<RunPrefix>()
                .unwrap()
                .ranges()
                .iter()
                .any(|range| range.contains(&id))
        };
        for text in [
            "01563E3AB5D3D6764C61EFB99302BD5B",
            "01563",
            "01ARZ3NDEKTSV4RRFFQ69G5FAV",
            "01arz3",
            " 0156 ",
        ] {
            assert!(fits(text), "{text}");
        }
        assert!(!fits("0157") && !fits("01ARZ4") && !fits("81"));
        for text in [
            "",
            "run!",
            "81ARZ3",
            "é",
            "01563e3ab5d3d6764c61efb99302bd5b0",
        ] {
            assert!(text.parse::<RunPrefix>().is_err(), "{text}");
        }
    }
}
