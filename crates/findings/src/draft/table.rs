//! Writes one `[[rule]]` table. Names come from telemetry, so each is quoted for where it stands.

use std::fmt;

use crate::subject_text::with_wildcards;

pub(super) struct RuleTable(String);

impl RuleTable {
    pub(super) fn named(name: &str) -> Self {
        Self("[[rule]]\n".into()).text("name", name)
    }

    pub(super) fn text(self, key: &str, text: &str) -> Self {
        self.raw(key, toml::Value::from(text))
    }

    /// Sets a key that takes a glob, so that it matches this tool alone, whatever its name has
    /// in the place of a mask.
    pub(super) fn tool(self, key: &str, name: &str) -> Self {
        let glob = globset::escape(name).replace('\\', r"\\");
        self.text(key, &with_wildcards(&glob))
    }

    /// `value` is TOML already.
    pub(super) fn raw(mut self, key: &str, value: impl fmt::Display) -> Self {
        self.0 += &format!("{key} = {value}\n");
        self
    }
}

impl fmt::Display for RuleTable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A string literal of CEL, whose escapes include JSON's.
pub(super) fn cel_text(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
