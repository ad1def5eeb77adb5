//! What a server with no tokens allows only to whoever has the link that it printed.

use serde_json::json;
use untaken_testkit::spans::{RUN, agent, calls, tool};

use super::FORM;
use crate::harness::{Folder, JSON, Server};

/// What a refusal tells the caller to run.
const HINT: &str = "untaken open";

fn serve_one_run(folder: &Folder) -> Server {
    let server = folder.serve();
    let arguments = json!({ "email": "dana@example.com" });
    server.send(&[tool(2, "get_customer", arguments, json!("ok")), agent()]);
    server
}

#[test]
fn summaries_and_notes_do_not_need_the_link() {
    let folder = Folder::new();
    let server = serve_one_run(&folder);

    server
        .get(&format!("/api/v1/runs/{RUN}"))
        .says(200, "get_customer");
    let note = json!({ "run": RUN, "label": "wrong" });
    server
        .post("/api/v1/notes", &[JSON], note.to_string())
        .says(200, "");
}

#[test]
fn payloads_need_the_link() {
    let folder = Folder::new();
    let server = serve_one_run(&folder);

    for part in ["raw", "fixture"] {
        let path = format!("/api/v1/runs/{RUN}/{part}");
        server.get(&path).says(403, HINT);
        server
            .get_with(&path, &[("authorization", "Bearer guessed")])
            .says(403, HINT);
        server
            .get_with(&path, &[server.owner()])
            .says(200, "get_customer");
    }
}

#[test]
fn deletion_and_tokens_need_the_link_until_the_first_token_ends_it() {
    let folder = Folder::new();
    let server = serve_one_run(&folder);

    for (path, body) in [
        ("/api/v1/maintain", json!({})),
        ("/api/v1/erase", json!({ "run": RUN })),
        (
            "/api/v1/tokens/create",
            json!({ "scopes": ["read"], "name": "first" }),
        ),
    ] {
        server.post(path, &[JSON], body.to_string()).says(403, HINT);
        server
            .post(path, &[JSON, server.owner()], body.to_string())
            .says(200, "");
    }

    assert_eq!(
        server.get_with("/api/v1/runs", &[server.owner()]).status,
        401
    );
}

#[test]
fn open_needs_a_running_server() {
    Folder::new()
        .import(&calls(1, &["get_order"]))
        .run(&["open"])
        .fails(2, "no server is serving");
}

#[test]
fn open_with_a_url_links_to_that_server_and_signs_nobody_in() {
    let folder = Folder::new();
    folder.import(&calls(1, &["get_order"]));
    let run_id = folder.rows("SELECT run_id FROM runs").remove(0);
    let server = folder.serve();

    let link = Folder::new()
        .run(&["open", &run_id, "--url", &server.url, "--print"])
        .ok();
    assert_eq!(link.trim(), format!("{}/runs/{run_id}", server.url));
}

#[test]
fn open_prints_a_link_that_signs_a_browser_in() {
    let folder = Folder::new();
    let server = folder.import(&calls(1, &["get_order"])).serve();
    let home_link = folder.run(&["open", "--print"]).ok();
    assert!(server.greeting.contains(home_link.trim()));

    let run_link = folder.run(&["open", &RUN[..20]]).ok();
    let redirect = server.get(run_link.trim().strip_prefix(&server.url).unwrap());
    assert_eq!(redirect.status, 303);
    assert_eq!(redirect.header("location"), format!("/runs/{RUN}"));

    let cookie = redirect.header("set-cookie").split(';').next().unwrap();
    let payloads = format!("/runs/{RUN}/payloads");
    server.post(&payloads, &[FORM], "").says(403, HINT);
    server
        .post(&payloads, &[FORM, ("cookie", cookie)], "")
        .says(200, "get_order");

    let raw_reads = folder.rows("SELECT * FROM ledger WHERE kind = 'raw_read'");
    assert!(raw_reads[0].contains("link"));
}
