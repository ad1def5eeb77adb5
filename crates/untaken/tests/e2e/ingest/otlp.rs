//! The rules of OTLP, and inputs that have broken other trace stores.

mod accepted;
mod limits;
mod rejected;
mod repeats;

use serde_json::Value;
use untaken_testkit::spans::{RUN, request};

use crate::harness::{JSON, Reply, Server, repository};

const GZIP: (&str, &str) = ("content-encoding", "gzip");

/// One request body that a real framework sent, from `tests/captures/refund`.
fn captured_body(name: &str) -> Vec<u8> {
    std::fs::read(repository("tests/captures/refund").join(name)).unwrap()
}

/// Posts spans as JSON. Unlike [`Server::send`], it does not require that they are accepted.
fn post_spans(server: &Server, spans: &[Value]) -> Reply {
    server.post("/v1/traces", &[JSON], request(spans))
}

/// The records of the run [`RUN`], as they were sent.
fn read_raw_run(server: &Server) -> Value {
    let path = format!("/api/v1/runs/{RUN}/raw");
    server.get_with(&path, &[server.owner()]).json()
}
