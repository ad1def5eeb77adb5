//! Summarises the span attributes that no dialect understands.
//!
//! They follow the same rules as any other value, except for a few standard attributes that are
//! known to be safe.

use untaken_model::Text;

use super::location::Location;
use super::value::SummaryLimits;
use super::{Context, Summariser};
use crate::raw::Raw;

const ATTRIBUTE_LIMITS: SummaryLimits = SummaryLimits {
    max_bytes: 4096,
    max_depth: 3,
};

/// Attributes for which OpenTelemetry's conventions allow only a small set of values.
const SAFE_ATTRIBUTES: &[&str] = &[
    "db.operation.name",
    "db.system",
    "db.system.name",
    "gen_ai.output.type",
    "gen_ai.provider.name",
    "gen_ai.response.finish_reasons",
    "gen_ai.system",
    "gen_ai.tool.type",
    "http.flavor",
    "http.method",
    "http.request.method",
    "http.response.status_code",
    "http.route",
    "http.scheme",
    "http.status_code",
    "llm.finish_reason",
    "llm.provider",
    "llm.system",
    "mcp.protocol.version",
    "messaging.operation.type",
    "messaging.system",
    "network.protocol.version",
    "rpc.method",
    "rpc.service",
    "rpc.system",
    "server.port",
    "url.scheme",
];

/// Attributes whose keys sound personal, but which name a machine. Learning their values as
/// sensitive would mask the host's name everywhere in the run.
const HOST_ATTRIBUTES: &[&str] = &["server.address", "network.local.address", "net.host.ip"];

impl Summariser<'_> {
    /// Learns the sensitive values and record ids in a map of attributes.
    pub fn notice_attributes(&mut self, attributes: Raw<'_>) {
        for &(key, value) in attributes.fields() {
            if SAFE_ATTRIBUTES.contains(&key) || HOST_ATTRIBUTES.contains(&key) {
                continue;
            }
            let root = Location::root("", self.rules);
            self.notice_at(value, &root.enter_field(key, self.rules));
        }
    }

    /// Returns the summary of a map of attributes, as JSON.
    pub fn attributes(&self, attributes: Raw<'_>) -> Option<Text> {
        let mut safe_fields = Vec::new();
        for &(key, _) in attributes.fields() {
            if SAFE_ATTRIBUTES.contains(&key) {
                safe_fields.push(Raw::from(key));
            }
        }
        let context = Context {
            safe_fields: &safe_fields,
            ..Context::default()
        };
        self.summary(attributes, context, ATTRIBUTE_LIMITS)
    }
}
