//! Experiments that a server runs with the endpoints under `[models]`, through its API and its forms.

use std::time::Duration;

use serde_json::{Value, json};
use untaken_testkit::mock_model::{Answer, MockModel, ModelRequest};

use crate::harness::{Folder, Reply, Server, eventually, token};

const KEY: &str = "sk-hunter3";
const STALE_RULE: &str = "Returns are accepted for 90 days.";

fn clerk(request: &ModelRequest) -> Answer {
    if !request.called_tools().is_empty() {
        return Answer::text("Done.");
    }
    if !request.contains("order 4417") {
        return Answer::text("Which order?");
    }
    if !request.contains("90 days") {
        return Answer::text("It is too late for that.");
    }
    Answer::call("issue_refund", json!({ "order": 4417 }))
}

/// It answers three calls, and keeps the others waiting.
fn stalling_clerk(request: &ModelRequest) -> Answer {
    if request.index >= 3 {
        std::thread::sleep(Duration::from_secs(60));
    }
    clerk(request)
}

fn transcript(id: &str) -> String {
    let function = json!({ "name": "issue_refund", "arguments": "{\"order\": 4417}" });
    let instructions = format!("You work in a shop.\n\n{STALE_RULE}\n\nBe brief.");
    let chat = json!({ "id": id, "model": "gpt-4o", "messages": [
        { "role": "system", "content": instructions },
        { "role": "user", "content": "Refund order 4417." },
        { "role": "assistant", "tool_calls": [{ "id": "c1", "function": function }] },
        { "role": "tool", "tool_call_id": "c1", "content": "done" },
        { "role": "assistant", "content": "That is done." },
    ] });
    chat.to_string()
}

struct Lab {
    server: Server,
    folder: Folder,
    model: MockModel,
    run_id: String,
}

impl Lab {
    fn new(script: impl Fn(&ModelRequest) -> Answer + Send + Sync + 'static) -> Self {
        let model = MockModel::start(script);
        let folder = Folder::with_config(&format!(
            "[models.shop]\nurl = '{url}?secret=hunter2'\nkey_env = 'SHOP_KEY'\nmax_calls = 300\n\
             tenants = ['default', 'other']\n\
             [models.keyless]\nurl = '{url}'\nkey_env = 'UNSET_KEY'",
            url = model.url()
        ));
        folder
            .run(&["import", &folder.write("chat.json", transcript("a"))])
            .ok();
        let run_id = folder.rows("SELECT run_id FROM runs").remove(0);
        let mut command = folder.command(&[
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--grpc-listen",
            "127.0.0.1:0",
        ]);
        command.env("SHOP_KEY", KEY);
        let server = folder.start(command).unwrap();
        Self {
            server,
            folder,
            model,
            run_id,
        }
    }

    fn request(&self, kind: &str) -> Value {
        json!({ "run": self.run_id, "endpoint": "shop", "kind": kind })
    }

    fn post_as(&self, authorization: &str, action: &str, body: &Value) -> Reply {
        let headers = [
            ("authorization", authorization),
            ("content-type", "application/json"),
        ];
        self.server.post(
            &format!("/api/v1/experiments/{action}"),
            &headers,
            body.to_string(),
        )
    }

    fn post(&self, action: &str, body: &Value) -> Reply {
        self.post_as(self.server.owner().1, action, body)
    }

    /// Returns the body by which the job is asked for.
    fn start(&self, request: &Value) -> Value {
        json!({ "id": self.post("start", request).says(200, "").json()["id"] })
    }

    fn wait_as(&self, authorization: &str, job: &Value) -> Value {
        let status = || {
            self.post_as(authorization, "status", job)
                .says(200, "")
                .json()
        };
        eventually(|| status()["state"] != "running");
        status()
    }

    fn wait(&self, job: &Value) -> Value {
        self.wait_as(self.server.owner().1, job)
    }

    fn page(&self, path: &str) -> String {
        self.server.get_with(path, &[self.server.owner()]).text()
    }

    fn ledger_count(&self, kind: &str) -> usize {
        self.folder
            .rows(&format!("SELECT kind FROM ledger WHERE kind = '{kind}'"))
            .len()
    }
}

#[test]
fn blame_keeps_to_its_plan_and_lights_the_paragraph() {
    let lab = Lab::new(clerk);
    let plan = lab.post("plan", &lab.request("blame")).json();
    assert_eq!(plan["max_calls"], 300);
    assert!(lab.model.url().contains(plan["host"].as_str().unwrap()));
    assert!(lab.model.requests().is_empty());
    assert_eq!(lab.ledger_count("model_send"), 0);

    let job = lab.wait(&lab.start(&lab.request("blame")));
    assert_eq!(job["result"]["context"][0]["text"], STALE_RULE, "{job}");
    assert_eq!(job["model_calls"], lab.model.requests().len());
    assert_eq!(
        lab.model.requests()[0].headers["authorization"],
        format!("Bearer {KEY}")
    );
    assert_eq!(lab.ledger_count("model_send"), 1);

    let earlier_readings = lab.ledger_count("raw_read");
    let page = lab.page(&format!("/runs/{}", lab.run_id));
    assert_eq!(lab.ledger_count("raw_read"), earlier_readings + 1);
    for markup in [
        format!("class=\"blamed cause\" data-passage=\"{STALE_RULE}\""),
        "class=\"blamed needed\" data-passage=\"Refund order 4417.\"".into(),
        "<details class=\"fold\" open>".into(),
    ] {
        assert!(page.contains(&markup), "{markup} is not in {page}");
    }
}

#[test]
fn a_change_is_tried_on_the_run_and_on_history() {
    let lab = Lab::new(clerk);
    let mut request = lab.request("change");
    request["instructions"] = "Returns are accepted for 30 days.".into();
    let job = lab.wait(&lab.start(&request));
    assert_eq!(
        job["result"]["comparison"]["effect"]["value"], -1.0,
        "{job}"
    );
    assert_eq!(
        lab.folder.rows("SELECT measure FROM experiments"),
        ["effect"]
    );

    request["kind"] = "history".into();
    let job = lab.wait(&lab.start(&request));
    assert_eq!(
        job["report"]["lines"][0]["text"], "The change flips 1 of 1 run.",
        "{job}"
    );
    assert_eq!(lab.ledger_count("model_send"), 2);
}

#[test]
fn a_request_that_cannot_be_meant_sends_nothing() {
    let lab = Lab::new(clerk);
    for (field, value, message) in [
        (
            "endpoint",
            json!(lab.model.url()),
            "one of the names under [models]",
        ),
        ("endpoint", json!("keyless"), "is not set for the server"),
        ("url", json!(lab.model.url()), "unknown field"),
        ("kind", json!("change"), "say what to try"),
        ("tries", json!(0), "from 1 to 1000"),
        ("step", json!("00000000000000ff"), "no model call"),
    ] {
        let mut request = lab.request("ask_again");
        request[field] = value;
        lab.post("start", &request).says(400, message);
    }

    let path = format!("/runs/{}/experiments", lab.run_id);
    let form = ("content-type", "application/x-www-form-urlencoded");
    let headers = [lab.server.owner(), form, ("sec-fetch-site", "cross-site")];
    let fields = "endpoint=shop&kind=blame&start=10";
    lab.server
        .post(&path, &headers, fields)
        .says(403, "another site");
    lab.server
        .post(&path, &[form], fields)
        .says(403, "needs the link");
    assert!(lab.model.requests().is_empty());
}

#[test]
fn a_failure_has_the_providers_message_and_no_secret() {
    let lab = Lab::new(|_| Answer::error(401, &format!("Incorrect API key {KEY}")));
    let job = lab.wait(&lab.start(&lab.request("ask_again")));
    assert_eq!(job["state"], "failed");
    assert_eq!(lab.model.requests().len(), 1);

    let page = lab.page(&format!("/experiments/{}", job["id"].as_str().unwrap()));
    assert!(page.contains("Incorrect API key") && page.contains("[models.shop]"));
    let forms = lab.page(&format!("/runs/{}/experiments", lab.run_id));
    for shown in [job.to_string(), page, forms, lab.folder.log()] {
        assert!(!shown.contains("hunter"), "{shown}");
    }
}

#[test]
fn two_jobs_run_at_once_beside_ingest_and_cancelling_keeps_what_was_measured() {
    let lab = Lab::new(stalling_clerk);
    let request = lab.request("ask_again");
    let first = lab.start(&request);
    eventually(|| lab.model.requests().len() == 7);
    let second = lab.start(&request);
    lab.post("start", &request)
        .says(503, "2 experiments already");
    lab.folder
        .run(&["import", &lab.folder.write("other.json", transcript("b"))])
        .ok();

    lab.post("cancel", &first).says(200, "");
    assert_eq!(lab.wait(&first)["state"], "cancelled");
    assert_eq!(lab.folder.rows("SELECT rollouts FROM experiments"), ["3"]);
    assert_eq!(lab.post("status", &second).json()["state"], "running");

    lab.folder.run(&["erase", &lab.run_id, "--yes"]).ok();
    for job in [first, second] {
        lab.post("status", &job).says(404, "no such experiment");
    }
}

#[test]
fn a_server_that_stops_stores_what_was_measured() {
    let lab = Lab::new(stalling_clerk);
    lab.start(&lab.request("ask_again"));
    eventually(|| lab.model.requests().len() == 7);
    lab.server.signal_stop();
    lab.server.wait();
    assert_eq!(lab.folder.rows("SELECT rollouts FROM experiments"), ["3"]);
}

#[test]
fn a_job_belongs_to_its_token_and_is_stored_only_with_the_scope_ingest() {
    let lab = Lab::new(clerk);
    let bearer = |tenant, scopes| format!("Bearer {}", token(&lab.folder, tenant, scopes));
    let request = lab.request("ask_again");
    lab.post_as(&bearer("default", "read,ingest"), "start", &request)
        .says(403, "`raw`");
    let stranger = bearer("other", "raw,ingest");
    lab.post_as(&stranger, "start", &request).says(404, "");

    let colleague = bearer("default", "raw");
    for (scopes, is_stored) in [("raw", false), ("raw,ingest", true)] {
        let starter = bearer("default", scopes);
        let started = lab.post_as(&starter, "start", &request).json();
        assert_eq!(started["plan"]["will_store"], is_stored);
        let job = json!({ "id": started["id"] });
        for (other, action) in [
            (&stranger, "status"),
            (&stranger, "cancel"),
            (&colleague, "status"),
        ] {
            lab.post_as(other, action, &job)
                .says(404, "no such experiment");
        }
        assert_eq!(lab.wait_as(&starter, &job)["is_stored"], is_stored);
        assert_eq!(
            lab.folder.rows("SELECT value FROM experiments").len(),
            usize::from(is_stored)
        );
    }
}

#[test]
fn a_tenant_sees_and_uses_only_the_endpoints_that_name_it() {
    let lab = Lab::new(clerk);
    for (tenant, expected) in [
        ("default", &["keyless", "shop"][..]),
        ("other", &["shop"]),
        ("third", &[]),
    ] {
        let bearer = format!("Bearer {}", token(&lab.folder, tenant, "raw"));
        let headers = [
            ("authorization", bearer.as_str()),
            ("content-type", "application/json"),
        ];
        let listed = lab.server.post("/api/v1/models", &headers, "{}").json();
        let endpoints = listed.as_array().unwrap().iter();
        let names = Vec::from_iter(endpoints.map(|endpoint| endpoint["name"].as_str().unwrap()));
        assert_eq!(names, expected);

        if expected.is_empty() {
            for action in ["plan", "start"] {
                lab.post_as(&bearer, action, &lab.request("ask_again"))
                    .says(400, "must include this tenant");
            }
        }
    }
    assert!(lab.model.requests().is_empty());
}

#[test]
fn a_mistake_under_models_stops_the_server_and_is_not_quoted() {
    for (setting, message) in [
        ("url = 'hunter2'", "URL must look like"),
        (
            "url = 'http://127.0.0.1'\ntenants = ['hunter 2']",
            "a list of names",
        ),
        (
            "url = 'http://127.0.0.1'\napi_key = 'hunter2'",
            "name that in `key_env`",
        ),
    ] {
        let folder = Folder::with_config(&format!("[models.shop]\n{setting}"));
        let arguments = [
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--grpc-listen",
            "127.0.0.1:0",
        ];
        let output = folder.run(&arguments).fails(2, message);
        assert!(!output.stderr.contains("hunter"));
    }
}

#[test]
fn with_no_models_the_page_shows_the_commands() {
    let folder = Folder::new();
    folder
        .run(&["import", &folder.write("chat.json", transcript("a"))])
        .ok();
    let run_id = folder.rows("SELECT run_id FROM runs").remove(0);
    let server = folder.serve();
    let page = server.get_with(&format!("/runs/{run_id}/experiments"), &[server.owner()]);
    let page = page.says(200, &format!("untaken blame {run_id} --model-url URL"));
    assert!(!page.text().contains("name=\"endpoint\""));
}
