//! Who may have a page, and what comes with it. `tests/web` has what needs a browser.

use serde_json::json;
use untaken_testkit::spans::{
    RUN, Span, agent, calls, event, id, logs, own, own_run, request, span,
};

use super::{FORM, TwoTenants};
use crate::harness::{Folder, JSON, NO_HOT, REFUND, Reply, Server, assert_hidden, token};

const FOREIGN_HOST: (&str, &str) = ("host", "rebound.example");
const CROSS_SITE: (&str, &str) = ("sec-fetch-site", "cross-site");

/// The address of every kind of page, for a store that has the example run.
fn page_paths() -> Vec<String> {
    vec![
        format!("/runs/{REFUND}"),
        format!("/runs/{REFUND}/summary"),
        format!("/runs/{REFUND}/spans"),
        format!("/runs/{REFUND}/export"),
        format!("/runs/{REFUND}/steps/d85099095aa30016"),
        format!("/compare?a={REFUND}&b={REFUND}"),
        format!("/compare/export?a={REFUND}&b={REFUND}"),
        "/findings".into(),
        "/explain?selector=status%3Dsuccess".into(),
        "/runs".into(),
        "/overview".into(),
        "/whatif".into(),
        "/evidence".into(),
        "/sql?q=SELECT+*+FROM+actions".into(),
        "/sql/csv?q=SELECT+*+FROM+actions".into(),
    ]
}

#[test]
fn every_page_has_a_content_security_policy() {
    let folder = Folder::with_example();
    let server = folder.serve();
    for path in page_paths() {
        let reply = server.get(&path).says(200, "");
        let policy = reply.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'"), "{path}");
    }
}

#[test]
fn without_tokens_another_site_can_link_to_a_page_but_not_read_it() {
    let folder = Folder::with_example();
    let server = folder.serve();
    server.get("/metrics").says(200, "");

    let mut paths = page_paths();
    paths.push("/metrics".into());
    for path in paths {
        server
            .get_with(&path, &[FOREIGN_HOST])
            .says(403, "only requests made to localhost");
        server
            .get_with(&path, &[CROSS_SITE, ("sec-fetch-dest", "image")])
            .says(403, "");
    }

    server
        .get_with("/runs", &[CROSS_SITE, ("sec-fetch-dest", "document")])
        .says(200, "issue_refund");
}

#[test]
fn without_tokens_only_the_servers_own_pages_can_post_a_note() {
    let folder = Folder::with_example();
    let server = folder.serve();
    let notes = format!("/runs/{REFUND}/notes");

    for foreign_header in [
        ("origin", "http://other.example"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("sec-fetch-site", "same-site"),
    ] {
        server
            .post(&notes, &[FORM, foreign_header], "label=wrong")
            .says(403, "another site");
        server
            .post("/api/v1/notes", &[foreign_header], "{}")
            .says(403, "other sites");
    }
    assert_eq!(folder.rows("SELECT count(*) FROM notes"), ["0"]);

    server
        .post(
            &notes,
            &[FORM, ("origin", &server.url)],
            "label=wrong&score=&text=",
        )
        .says(303, "");
}

#[test]
fn without_tokens_an_exporter_can_send_under_another_host_name_but_a_browser_cannot() {
    let folder = Folder::with_example();
    let server = folder.serve();
    let body = request(&calls(1, &["pay"]));

    let browser = [JSON, FOREIGN_HOST, ("origin", "http://rebound.example")];
    server.post("/v1/traces", &browser, &body).says(403, "");
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["1"]);

    let exporter_in_container = [JSON, ("host", "host.docker.internal")];
    server
        .post("/v1/traces", &exporter_in_container, &body)
        .says(200, "");
}

/// Submits the sign-in form. The token has white space around it, as a pasted one often does.
fn sign_in(server: &Server, token: &str, next: &str) -> Reply {
    server.post(
        "/sign-in",
        &[FORM],
        format!("token=+{token}%0A&next={next}"),
    )
}

#[test]
fn signing_in_needs_a_token_that_can_read() {
    let folder = Folder::new();
    let sender = token(&folder, "default", "ingest");
    let server = folder.serve();

    sign_in(&server, "untaken_0", "/runs").says(401, "unknown or revoked");
    sign_in(&server, &sender, "/runs").says(403, "lacks the scope");
}

#[test]
fn signing_in_redirects_only_within_the_server() {
    let folder = Folder::new();
    let reader = token(&folder, "default", "read");
    let server = folder.serve();
    for (next, expected) in [
        ("/sql%3Fq%3D1", "/sql?q=1"),
        ("//other.example", "/findings"),
        ("/%5Cother.example", "/findings"),
        ("/a%0D%0Ab", "/findings"),
    ] {
        assert_eq!(sign_in(&server, &reader, next).header("location"), expected);
    }
}

#[test]
fn the_cookie_is_hidden_from_scripts_and_is_secure_behind_tls() {
    let folder = Folder::new();
    let reader = token(&folder, "default", "read");
    let server = folder.serve();

    assert_eq!(
        sign_in(&server, &reader, "").header("set-cookie"),
        format!("untaken_token={reader}; HttpOnly; SameSite=Lax; Path=/")
    );

    let behind_tls = [
        FORM,
        ("origin", "https://untaken.example"),
        ("sec-fetch-site", "same-origin"),
    ];
    let reply = server.post("/sign-in", &behind_tls, format!("token={reader}"));
    assert!(reply.header("set-cookie").contains("; Secure"));
}

#[test]
fn a_cookie_has_only_its_tokens_tenant_and_scopes() {
    let tenants = TwoTenants::new();
    let server = tenants.folder.serve();
    let reader_cookies = format!("theme=dark; untaken_token={}", tenants.reader);
    let rival_cookies = format!("theme=dark; untaken_token={}", tenants.rival);
    let reader = ("cookie", reader_cookies.as_str());
    let rival = ("cookie", rival_cookies.as_str());

    for path in page_paths() {
        server.get(&path).says(401, "Sign in");

        let readers_page = server.get_with(&path, &[reader]).says(200, "").text();
        assert_hidden(&readers_page, &["billing-lead", "user:5521"]);

        let rivals_page = server.get_with(&path, &[rival]).text();
        assert_hidden(&rivals_page, &["issue_refund", "query_warehouse", "acme"]);
    }

    server
        .post("/findings/0/state", &[FORM, reader], "state=dismissed")
        .says(403, "lacks the scope");
    for path in ["/gate?selector=0", "/gate/cases.tar?selector=0"] {
        server
            .get_with(path, &[reader])
            .says(403, "lacks the scope");
    }
    for form in ["payloads", "notes"] {
        let path = format!("/runs/{REFUND}/{form}");
        server
            .post(&path, &[FORM, reader], "")
            .says(403, "lacks the scope");
    }
    // The API takes no cookie.
    server.get_with("/api/v1/runs", &[reader]).says(401, "");
}

#[test]
fn a_run_whose_payloads_have_expired_opens_on_its_summary_and_says_why() {
    let folder = Folder::with_example();
    folder.maintain(NO_HOT);
    let server = folder.serve();

    server
        .get_with(&format!("/runs/{REFUND}"), &[server.owner()])
        .says(200, "This is the summary.")
        .says(200, "have expired")
        .says(200, "issue_refund");
}

#[test]
fn a_part_that_a_conversation_lacks_is_refused() {
    let folder = Folder::with_example();
    let server = folder.serve();
    let check = |address: &str, status: u16, message: &str| {
        let path = format!("/runs/{REFUND}/{address}");
        server
            .get_with(&path, &[server.owner()])
            .says(status, message);
    };

    check("entries?part=0", 200, "issue_refund");
    check("entries?part=1", 404, "no such part");
    check("entries?entry=9999", 404, "no such part");
    check("entries?entry=0&path=x", 404, "no such part");
    check("entries?part=0&of=9999", 400, "has changed");
    check("session?first_run=50", 404, "fewer runs");
    check("session?first_run=x", 400, "whole number");
    check("model-calls/00000000000000ff", 404, "no such model call");
}

#[test]
fn a_payload_with_no_name_is_headed_by_its_kind() {
    let folder = Folder::new();
    let nameless_span = span(2, 1, "", json!({})).set("events", event("", json!({})));
    folder.import(&[agent(), nameless_span]);
    let nameless_log = logs(&[json!({ "traceId": RUN, "spanId": id(1) })]);
    folder
        .run(&["import", &folder.write("logs.json", nameless_log)])
        .ok();
    let server = folder.serve();

    let page = server
        .post(
            &format!("/runs/{RUN}/payloads"),
            &[FORM, server.owner()],
            "",
        )
        .says(200, "")
        .text();

    let headings: Vec<&str> = page
        .split("<h4>")
        .skip(1)
        .filter_map(|rest| rest.split_once(" <"))
        .map(|(heading, _)| heading)
        .collect();
    assert_eq!(headings, ["invoke_agent", "span", "event", "log record"]);
}

#[test]
fn a_mistake_gets_a_page_that_says_what_to_do() {
    let folder = Folder::new();
    let server = folder.import(&calls(1, &["pay"])).serve();
    let check = |path: &str, status: u16, advice: &str| {
        let reply = server
            .get_with(path, &[("accept", "text/html")])
            .says(status, advice);
        assert!(
            reply.header("content-type").starts_with("text/html"),
            "{path}"
        );
    };

    check("/nowhere", 404, "no page at this address");
    check("/runs/ffff", 404, "no run");
    check("/runs/run!", 400, "is not a run id");
    check(
        "/runs?since=soon",
        400,
        "for `since`, give a length of time",
    );
    check("/runs?status=fine", 400, "expected one of");
    check(
        "/compare?a=release%3D1&b=0123",
        400,
        "two runs, or else two cohorts",
    );
    check("/compare?a=relase%3D1&b=release%3D2", 400, "relase");
    check("/whatif?policy=version%3D", 400, "line 1");
    check("/sql?q=SELECT+*+FROM+nowhere", 400, "The tables are");

    let huge = "SELECT+*+FROM+generate_series(1,1000000000)";
    check(&format!("/sql?q={huge}"), 200, "The first 1,000 rows");
    check(
        &format!("/sql/csv?q={huge}"),
        413,
        "untaken sql --format csv",
    );
}

#[test]
fn each_example_on_the_sql_page_runs() {
    let folder = Folder::with_example();
    let row_counts =
        untaken_pages::sql::EXAMPLES.map(|(_, statement)| folder.rows(statement).len());
    assert_eq!(row_counts, [2, 0, 2, 3, 0, 1]);
}

#[test]
fn compare_takes_the_ids_and_versions_that_pages_show() {
    let mut spans = Vec::new();
    for (run, session, version) in [(1, "chat-a", "0"), (2, "chat-a", "0"), (3, "chat-b", "v2")] {
        let root = own_run(json!({ "gen_ai.conversation.id": session }));
        let decision = own(2, 1, "decision", json!({ "policy.version": version }));
        spans.extend([root.in_run(run), decision.in_run(run)]);
    }
    let folder = Folder::new();
    let server = folder.import(&spans).serve();

    server
        .get("/compare?a=0123%E2%80%A6000001&b=0123...000003")
        .says(200, "Save as HTML");
    server
        .get("/compare?a=chat-a&b=chat-b")
        .says(200, "0123…000002");
    server
        .get("/compare/export?a=chat-a&b=chat-b")
        .says(200, RUN);
    server.get("/compare?a=0&b=v2").says(200, "2 runs");
    server
        .get("/compare?a=chat-a&b=chat-c")
        .says(400, "`chat-c` is no run");
}

#[test]
fn a_damaged_ledger_leaves_the_rest_of_the_evidence_page() {
    let folder = Folder::with_example();
    let server = folder.serve();
    let path = folder.path("data/ledger/default/entries.jsonl");
    std::fs::write(path, "").unwrap();

    server
        .get("/evidence")
        .says(200, "They cannot be read")
        .says(200, "Retention");
}
