//! Who may have a page, and what comes with it. `tests/web` has what needs a browser.

use serde_json::json;

use crate::access::token;
use crate::harness::{EXAMPLE, Folder, JSON};
use crate::privacy::assert_hidden;
use crate::spans::*;
use crate::tiers::REFUND;

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

fn pages() -> Vec<String> {
    let of_run = ["", "/spans", "/export", "/steps/d85099095aa30016"]
        .map(|page| format!("/runs/{REFUND}{page}"));
    let pair = ["", "/export"].map(|page| format!("/compare{page}?a={REFUND}&b={REFUND}"));
    let others = [
        "/runs",
        "/overview",
        "/whatif",
        "/evidence",
        "/sql?q=SELECT+*+FROM+actions",
        "/sql/csv?q=SELECT+*+FROM+actions",
        "/metrics",
    ];
    of_run
        .into_iter()
        .chain(pair)
        .chain(others.map(String::from))
        .collect()
}

#[test]
fn without_tokens_a_foreign_host_or_site_is_refused() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    let (server, notes) = (folder.serve(), format!("/runs/{REFUND}/notes"));
    for page in pages() {
        let reply = server.get(&page).says(200, "");
        assert!(
            page == "/metrics"
                || reply
                    .header("content-security-policy")
                    .starts_with("default-src 'none'"),
            "{page}"
        );
        server
            .get_with(&page, &[("host", "rebound.example")])
            .says(403, "only requests made to localhost");
        server
            .get_with(
                &page,
                &[
                    ("sec-fetch-site", "cross-site"),
                    ("sec-fetch-dest", "image"),
                ],
            )
            .says(403, "");
    }
    server
        .get_with(
            "/runs",
            &[
                ("sec-fetch-site", "cross-site"),
                ("sec-fetch-dest", "document"),
            ],
        )
        .says(200, "issue_refund");
    for foreign in [
        ("origin", "http://other.example"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("sec-fetch-site", "same-site"),
    ] {
        server
            .post(&notes, &[FORM, foreign], "label=wrong")
            .says(403, "another site");
        server
            .post("/api/v1/notes", &[foreign], "{}")
            .says(403, "other sites");
    }
    // An exporter in a container has another name for the server, and is no browser.
    let spans = request(&calls(1, &["pay"]));
    server
        .post(
            "/v1/traces",
            &[
                JSON,
                ("host", "rebound.example"),
                ("origin", "http://rebound.example"),
            ],
            &spans,
        )
        .says(403, "");
    assert_eq!(
        folder.rows("SELECT count(*) FROM notes UNION ALL SELECT count(*) - 1 FROM runs"),
        ["0", "0"]
    );
    server
        .post(
            "/v1/traces",
            &[JSON, ("host", "host.docker.internal")],
            &spans,
        )
        .says(200, "");
    server
        .post(
            &notes,
            &[FORM, ("origin", &server.url)],
            "label=wrong&score=&text=",
        )
        .says(303, "");
}

#[test]
fn a_cookie_has_only_its_tokens_tenant_and_scopes() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE, "--tenant", "acme"]).ok();
    folder
        .run(&[
            "import",
            "--tenant",
            "rival",
            &folder.write("theirs.json", request(&calls(1, &["pay"]))),
        ])
        .ok();
    let [reader, sender, rival] = [
        ("acme", "read"),
        ("acme", "ingest"),
        ("rival", "admin,raw,audit"),
    ]
    .map(|(tenant, scopes)| token(&folder, tenant, scopes));
    let server = folder.serve();
    let sign_in = |token: &str, next| {
        server.post(
            "/sign-in",
            &[FORM],
            format!("token=+{token}%0A&next={next}"),
        )
    };
    sign_in("untaken_0", "/runs").says(401, "unknown or revoked");
    sign_in(&sender, "/runs").says(403, "lacks the scope");
    for (next, taken) in [
        ("/sql%3Fq%3D1", "/sql?q=1"),
        ("//other.example", "/runs"),
        ("/%5Cother.example", "/runs"),
        ("/a%0D%0Ab", "/runs"),
    ] {
        assert_eq!(sign_in(&reader, next).header("location"), taken);
    }
    let set = sign_in(&reader, "").header("set-cookie").to_owned();
    assert_eq!(
        set,
        format!("untaken_token={reader}; HttpOnly; SameSite=Lax; Path=/")
    );
    let by_tls = server.post(
        "/sign-in",
        &[
            FORM,
            ("origin", "https://untaken.example"),
            ("sec-fetch-site", "same-origin"),
        ],
        format!("token={reader}"),
    );
    assert!(by_tls.header("set-cookie").contains("; Secure"));

    let [reader, rival] = [reader, rival].map(|token| format!("theme=dark; untaken_token={token}"));
    for page in pages().iter().filter(|&it| it != "/metrics") {
        server.get(page).says(401, "Sign in");
        assert_hidden(
            &server
                .get_with(page, &[("cookie", &reader)])
                .says(200, "")
                .text(),
            &["billing-lead", "user:5521"],
        );
        let theirs = server
            .get_with(page, &[("cookie", &rival)])
            .text()
            .replace("Irreversible writes", "");
        assert_hidden(&theirs, &["issue_refund", "query_warehouse", "acme"]);
    }
    for form in ["payloads", "notes"] {
        server
            .post(
                &format!("/runs/{REFUND}/{form}"),
                &[FORM, ("cookie", &reader)],
                "",
            )
            .says(403, "lacks the scope");
    }
    server
        .get_with("/api/v1/runs", &[("cookie", &reader)])
        .says(401, "");
}

#[test]
fn a_payload_with_no_name_is_headed_by_its_kind() {
    let folder = Folder::new();
    let log = logs(&[json!({ "traceId": RUN, "spanId": id(1) })]);
    folder.import(&[
        agent(),
        span(2, 1, "", json!({})).set("events", event("", json!({}))),
    ]);
    folder
        .run(&["import", &folder.write("logs.json", log)])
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
    let headings = page
        .split("<h4>")
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(" <")?.0));
    assert_eq!(
        Vec::from_iter(headings),
        ["invoke_agent", "span", "event", "log record"]
    );
}

#[test]
fn a_fault_is_a_page_that_says_what_to_do() {
    let folder = Folder::new();
    let server = folder.import(&calls(1, &["pay"])).serve();
    let cases = [
        ("/runs/ffff", 404, "no run"),
        ("/runs/run!", 400, "is not a run id"),
        (
            "/runs?since=soon",
            400,
            "for `since`, give a length of time",
        ),
        ("/runs?status=fine", 400, "expected one of"),
        (
            "/compare?a=release%3D1&b=0123",
            400,
            "two runs, or else two cohorts",
        ),
        ("/compare?a=relase%3D1&b=release%3D2", 400, "relase"),
        ("/whatif?policy=version%3D", 400, "line 1"),
        ("/sql?q=SELECT+*+FROM+nowhere", 400, "The tables are"),
        (
            "/sql?q=SELECT+*+FROM+generate_series(1,1000000000)",
            200,
            "The first 1,000 rows",
        ),
        (
            "/sql/csv?q=SELECT+*+FROM+generate_series(1,1000000000)",
            413,
            "untaken sql --format csv",
        ),
        ("/nowhere", 404, "no page at this address"),
    ];
    for (page, status, words) in cases {
        assert!(
            server
                .get_with(page, &[("accept", "text/html")])
                .says(status, words)
                .header("content-type")
                .starts_with("text/html")
        );
    }
}

#[test]
fn each_example_on_the_sql_page_runs() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    let rows = untaken_pages::sql::EXAMPLES.map(|(_, statement)| folder.rows(statement).len());
    assert_eq!(rows, [2, 0, 2, 3, 0, 1]);
}
