//! Carries a run to another process.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::context::{Context, current_context};
use crate::propagation::{self, HEADER_NAMES, Headers};

/// The current place in a run, to send to another process as HTTP headers, as a message's fields
/// or as MCP's `_meta`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, serde_json::Value>")]
pub struct Carrier(Headers);

impl Carrier {
    /// Captures the context of the calling code. Make a new carrier for each request or message,
    /// because each carrier takes its own site.
    pub fn current() -> Self {
        Self(propagation::inject(current_context()))
    }

    /// Returns the entries as header names and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// Returns the entries for [`Command::envs`](std::process::Command::envs). A child process
    /// that uses an Untaken SDK reads them automatically.
    pub fn environment(&self) -> impl Iterator<Item = (String, &str)> {
        // A missing entry is set to the empty string, or the child would inherit the value that
        // this process was started with.
        HEADER_NAMES.into_iter().map(|name| {
            let value = self.0.get(name).map_or("", String::as_str);
            (name.to_uppercase(), value)
        })
    }

    /// Returns the context that the carrier describes. A broken or empty carrier gives a context
    /// that is in no run.
    pub fn context(&self) -> Context {
        Context(propagation::extract(&self.0))
    }
}

/// Keeps `traceparent`, `tracestate` and `baggage`, in upper or lower case, and ignores the rest.
impl<K: AsRef<str>, V: AsRef<str>> FromIterator<(K, V)> for Carrier {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        Self(propagation::collect_headers(entries))
    }
}

impl From<BTreeMap<String, serde_json::Value>> for Carrier {
    fn from(fields: BTreeMap<String, serde_json::Value>) -> Self {
        fields
            .iter()
            .filter_map(|(name, value)| Some((name, value.as_str()?)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_headers_are_joined_into_one_list() {
        let headers = [("baggage", "a=1"), ("Baggage", "b=2")];
        let carrier: Carrier = headers.into_iter().collect();
        assert_eq!(carrier.0["baggage"], "a=1,b=2");
    }
}
