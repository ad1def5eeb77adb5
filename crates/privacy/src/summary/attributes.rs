//! Attributes that no dialect understands. They are values like any other, but for a few standard ones.

use untaken_model::Text;

use super::place::Place;
use super::{Context, Summariser};
use crate::Raw;

/// Keys that OpenTelemetry's conventions give a small set of values.
const STANDARD: &[&str] = &[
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

/// Keys that sound personal and name a machine. Masking their values would hide every mention of the host.
const MACHINES: &[&str] = &["server.address", "network.local.address", "net.host.ip"];

impl Summariser<'_> {
    pub fn notice_attributes(&mut self, attributes: Raw<'_>) {
        for &(key, value) in attributes
            .fields()
            .iter()
            .filter(|(key, _)| !STANDARD.contains(key) && !MACHINES.contains(key))
        {
            self.notice_at(value, &Place::top("", self.rules).field(key, self.rules));
        }
    }

    pub fn attributes(&self, attributes: Raw<'_>) -> Option<Text> {
        let keys = attributes.fields().iter().map(|&(key, _)| key);
        let safe_fields: Vec<_> = keys
            .filter(|key| STANDARD.contains(key))
            .map(Raw::from)
            .collect();
        self.summary(
            attributes,
            Context {
                safe_fields: &safe_fields,
                ..Context::default()
            },
            (4096, 3),
        )
    }
}
