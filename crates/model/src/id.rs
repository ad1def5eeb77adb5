//! The ids of runs and spans. They are OpenTelemetry's ids, and are written in lower-case hex.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Text;
use crate::table::{Cell, Kind, Value};

/// Declares an id of `$bytes` bytes.
macro_rules! hex_id {
    ($(#[$meta:meta])* $name:ident, $bytes:literal) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
        #[schemars(with = "String", extend("pattern" = concat!("^([0-9a-f]{2}){", $bytes, "}$")))]
        pub struct $name(pub [u8; $bytes]);

        impl $name {
            /// Returns `None` if the length is wrong, or if every byte is zero, which OpenTelemetry
            /// defines as "no id".
            pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
                let id = Self(bytes.try_into().ok()?);
                if id == Self::default() { None } else { Some(id) }
            }

            /// Parses a whole id from hex digits in either case. An id of all zeros is accepted.
            pub fn from_hex(text: &str) -> Option<Self> {
                let mut bytes = [0; $bytes];
                hex::decode_to_slice(text, &mut bytes).ok()?;
                Some(Self(bytes))
            }

            /// Calls `use_hex` with the id in hex. The callback lets the digits stay on the stack.
            pub(crate) fn with_hex<R>(&self, use_hex: impl FnOnce(&str) -> R) -> R {
                let mut digits = [0; 2 * $bytes];
                // Neither step can fail: the buffer has the right size, and hex digits are ASCII.
                let hex = match hex::encode_to_slice(self.0, &mut digits) {
                    Ok(()) => str::from_utf8(&digits).unwrap_or_default(),
                    Err(_) => "",
                };
                use_hex(hex)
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
                let text = Text::deserialize(deserializer)?;
                Self::from_hex(&text).ok_or_else(|| de::Error::custom("not a hex id"))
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
    /// The id of a run. It is the id of the run's trace, unless an earlier run of that trace has it.
    RunId,
    16
);
hex_id!(
    /// The id of a span. It is unique only within its run.
    SpanId,
    8
);
