//! Writes one `[[rule]]` table. Names come from telemetry, so each is quoted for where it stands.

use std::fmt;

pub(super) struct RuleTable(String);

impl RuleTable {
    pub(super) fn named(name: &str) -> Self {
        Self("[[rule]]\n".into()).text("name", name)
    }

    pub(super) fn text(self, key: &str, text: &str) -> Self {
        self.raw(key, toml::Value::from(text))
    }

    /// Sets a key that takes a glob, so that it matches this tool alone.
    pub(super) fn tool(self, key: &str, name: &str) -> Self {
        self.text(key, &globset::escape(name).replace('\\', r"\\"))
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
