//! What a server with no tokens keeps for whoever has its link.

use serde_json::json;

use crate::harness::{Folder, JSON};
use crate::spans::*;

#[test]
fn payloads_deletion_and_tokens_need_the_link() {
    let folder = Folder::new();
    let server = folder.serve();
    server.send(&[
        tool(
            2,
            "get_customer",
            json!({ "email": "dana@example.com" }),
            json!("ok"),
        ),
        agent(),
    ]);
    server
        .get(&format!("/api/v1/runs/{RUN}"))
        .says(200, "get_customer");
    server
        .post(
            "/api/v1/notes",
            &[JSON],
            json!({ "run": RUN, "label": "wrong" }).to_string(),
        )
        .says(200, "");
    for path in ["raw", "fixture"].map(|part| format!("/api/v1/runs/{RUN}/{part}")) {
        server.get(&path).says(403, "untaken open");
        server
            .get_with(&path, &[("authorization", "Bearer guessed")])
            .says(403, "untaken open");
        server
            .get_with(&path, &[server.owner()])
            .says(200, "get_customer");
    }
    for (route, body) in [
        ("maintain", json!({})),
        ("erase", json!({ "run": RUN })),
        (
            "tokens/create",
            json!({ "scopes": ["read"], "name": "first" }),
        ),
    ] {
        let path = format!("/api/v1/{route}");
        server
            .post(&path, &[JSON], body.to_string())
            .says(403, "untaken open");
        server
            .post(&path, &[JSON, server.owner()], body.to_string())
            .says(200, "");
    }
    assert_eq!(
        server.get_with("/api/v1/runs", &[server.owner()]).status,
        401,
        "the first token ends the link"
    );
}

#[test]
fn open_prints_a_link_that_signs_a_browser_in() {
    let folder = Folder::new();
    folder
        .import(&calls(1, &["get_order"]))
        .run(&["open"])
        .fails(2, "no server is serving");
    let server = folder.serve();
    assert!(
        server
            .greeting
            .contains(folder.run(&["open", "--print"]).ok().trim())
    );

    let link = folder.run(&["open", &RUN[..20]]).ok();
    let signed_in = server.get(link.trim().strip_prefix(&server.url).unwrap());
    assert_eq!(
        (signed_in.status, signed_in.header("location")),
        (303, &*format!("/runs/{RUN}"))
    );
    let cookie = signed_in.header("set-cookie").split(';').next().unwrap();
    let (payloads, form) = (
        format!("/runs/{RUN}/payloads"),
        ("content-type", "application/x-www-form-urlencoded"),
    );
    server
        .post(&payloads, &[form], "")
        .says(403, "untaken open");
    server
        .post(&payloads, &[form, ("cookie", cookie)], "")
        .says(200, "get_order");
    assert!(folder.rows("SELECT * FROM ledger WHERE kind = 'raw_read'")[0].contains("link"));
}
