//! The SDKs of Langfuse and LangSmith reach the server with only their host and their key changed.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::harness::{Capture, Folder, JSON, PROTOBUF, items, token};

const LANGFUSE_PATH: &str = "/api/public/otel/v1/traces";
const LANGSMITH_PATH: &str = "/otel/v1/traces";

fn basic(secret_key: &str) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("pk-lf-any:{secret_key}"))
    )
}

#[test]
fn each_sdk_sends_to_its_own_path_with_its_own_header() {
    let folder = Folder::with_empty_store();
    let secret = token(&folder, "default", "ingest");
    let server = folder.serve();

    let senders = [
        (
            "more/langfuse-openai",
            LANGFUSE_PATH,
            "authorization",
            basic(&secret),
            basic("sk-lf-old"),
        ),
        (
            "more/langgraph-langsmith",
            LANGSMITH_PATH,
            "x-api-key",
            secret.clone(),
            "lsv2_old".into(),
        ),
    ];
    for (name, path, header, right_key, wrong_key) in &senders {
        let capture = Capture::named(name);
        for request in items(&capture.expected["requests"]) {
            let post =
                |key: &str| server.post(path, &[PROTOBUF, (header, key)], capture.body(request));
            post(wrong_key).says(401, "unknown or revoked");
            post(right_key).says(200, "");
        }
    }
    assert_eq!(
        folder.rows("SELECT actions, failed_actions, model_calls FROM runs"),
        ["5 1 5", "5 1 5"]
    );
}

#[test]
fn the_sdks_headers_allow_nothing_but_ingest() {
    let folder = Folder::with_empty_store();
    let secret = token(&folder, "default", "ingest,read");
    let server = folder.serve();

    let credentials = basic(&secret);
    let langfuse = [("authorization", credentials.as_str())];
    server
        .get_with("/api/public/projects", &langfuse)
        .says(200, "organization");
    server
        .get("/api/public/projects")
        .says(401, "needs a token");
    server
        .get_with("/api/v1/runs", &langfuse)
        .says(401, "needs a token");
    server
        .get_with("/api/v1/runs", &[("x-api-key", &secret)])
        .says(401, "needs a token");
}

#[test]
fn langsmiths_question_at_start_up_is_answered() {
    let folder = Folder::new();
    folder.serve().get("/info").says(200, "{}");
}

#[test]
fn the_rest_of_their_apis_is_refused_with_the_reason() {
    let folder = Folder::new();
    let server = folder.serve();
    server
        .post("/api/public/scores", &[JSON], "{}")
        .says(404, "prompts, scores");
    server
        .post("/runs/multipart", &[JSON], "{}")
        .says(404, "LANGSMITH_TRACING_MODE=otel");
}
