//! Requests to a server that may be failing, or dead.

use serde_json::{Value, json};

use crate::harness::{Address, JSON, Server};

/// Posts JSON, and returns whether the server acknowledged it. The only failures that are allowed
/// are no answer at all, and a 503 that says when to retry.
pub(crate) fn try_post(address: &Address, path: &str, body: &str) -> bool {
    let Ok(mut reply) = address.post(path).header(JSON.0, JSON.1).send(body) else {
        return false;
    };
    let status = reply.status().as_u16();
    let text = reply.body_mut().read_to_string().unwrap_or_default();
    let asks_for_retry = status == 503 && reply.headers().contains_key("retry-after");
    assert!(status == 200 || asks_for_retry, "{path}: {status} {text}");
    status == 200
}

/// Posts to a route of the API as the server's owner, asserts success, and returns the reply.
#[track_caller]
pub(crate) fn call_api(server: &Server, route: &str, body: Value) -> Value {
    let path = format!("/api/v1/{route}");
    let reply = server.post(&path, &[JSON, server.owner()], body.to_string());
    reply.says(200, "").json()
}

/// Runs upkeep on a server that must be sound, and returns the report.
#[track_caller]
pub(crate) fn maintain(server: &Server) -> Value {
    call_api(server, "maintain", json!({}))
}
