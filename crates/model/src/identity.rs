//! The names of approvers and principals, which are stored encrypted.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::table::{Cell, Kind, Value};

/// The name of an approver or a principal. It is stored encrypted, and is decrypted when it is read
/// with the key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Identity(pub Text);

impl Identity {
    /// The prefix of the encrypted form. The digit is the version of the format.
    pub const SEALED: &str = "sealed1:";

    /// True if the name is in its encrypted form.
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
