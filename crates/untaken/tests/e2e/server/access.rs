//! What a token allows: its tenants and its scopes.

use serde_json::{Value, json};
use untaken_findings::{FindingId, SignalKind, Subject};
use untaken_store::Scope;
use untaken_testkit::spans::{Span, attributes, calls, run_id};

use super::{ACME, TwoTenants};
use crate::harness::{
    Folder, JSON, Output, PRIVATE_WORDS, REFUND, Reply, Server, assert_hidden, everything, items,
    talk, text, token,
};

/// Calls an API route with a token. Where the route names a run, it is the example run.
/// The finding of [`ACME`] once its example run has been labelled wrong.
fn wrong_runs_finding() -> FindingId {
    let subject = Subject {
        kind: SignalKind::LabelledWrong,
        name: "review".into(),
        detail: None,
    };
    FindingId::new(&ACME.parse().unwrap(), Some("support"), &subject)
}

fn call_route(server: &Server, token: &str, route: &str, body: &Value) -> Reply {
    let path = format!("/api/v1/{route}")
        .replace(
            "findings/{id}",
            &format!("findings/{}", wrong_runs_finding()),
        )
        .replace("{id}", REFUND)
        .replace("{other}", REFUND);
    let bearer = format!("Bearer {token}");
    let authorization = ("authorization", bearer.as_str());

    let is_get = route.starts_with("runs")
        || route.starts_with("findings")
        || [
            "checked-runs",
            "conversations",
            "finding-caveats",
            "totals",
            "workflows",
            "overview",
        ]
        .contains(&route);
    if is_get {
        server.get_with(&path, &[authorization])
    } else {
        server.post(&path, &[JSON, authorization], body.to_string())
    }
}

/// The bodies of requests to this route that would read or change the example run, or revoke the
/// token with this id. A new route fails the test until it is listed here.
fn request_bodies(route: &str, token_id: &str) -> Vec<Value> {
    const POLICY: &str =
        "version = 'v'\n[[constraint]]\nname = 'n'\nreason = 'too_slow'\nfield = 'score'\nmax = 0";

    match route {
        "sql" => untaken_model::public_tables()
            .map(|table| json!({ "sql": format!("SELECT * FROM {}", table.name) }))
            .collect(),
        "whatif" => vec![json!({ "policy": POLICY })],
        "gate" => vec![json!({ "rules": "[[rule]]\nnever = '*'" })],
        "explain" | "gate/draft" => vec![
            json!({ "selector": "labels=wrong" }),
            json!({ "selector": wrong_runs_finding() }),
        ],
        "finding-state" => vec![json!({ "id": wrong_runs_finding(), "state": "dismissed" })],
        "sample" => vec![json!({})],
        "diff" => vec![json!({ "cohorts": ["status=success", "status=failed"] })],
        "notes" => vec![json!({ "run": REFUND, "label": "wrong" })],
        "search" => vec![json!({ "text": "zeppelin" }), json!({ "text": "refund" })],
        "exchanges" => vec![json!({ "id": REFUND })],
        "model-sends" => vec![json!({ "runs": [REFUND], "host": "localhost", "max_calls": 1 })],
        "notes/bulk" => vec![json!({ "notes": [{ "run": REFUND, "label": "wrong" }] })],
        "experiments/plan" | "experiments/start" => {
            vec![json!({ "run": REFUND, "endpoint": "any", "kind": "blame" })]
        }
        "experiments/status" | "experiments/cancel" => vec![json!({ "id": "0" })],
        "pin" | "unpin" => vec![json!({ "run": REFUND })],
        "erase" => vec![json!({ "run": REFUND }), json!({ "person": "re_77TgH2m" })],
        "restore" | "export" => vec![json!({}), json!({ "runs": [REFUND] })],
        "export/otlp" | "read-runs" => vec![json!({ "runs": [REFUND] })],
        "maintain" => vec![
            json!({ "every_tenant": true }),
            json!({ "every_tenant": true, "keeping": { "retention": { "hot": "0s" } } }),
        ],
        "backup" => vec![json!({ "to": concat!(env!("CARGO_TARGET_TMPDIR"), "/never") })],
        "tokens/create" => vec![json!({ "scopes": ["ingest"], "other_tenants": [ACME] })],
        "tokens/revoke" => vec![json!({ "id": token_id })],
        "runs"
        | "runs/{id}"
        | "runs/{id}/raw"
        | "runs/{id}/conversation"
        | "runs/{id}/conversation/exists"
        | "runs/{id}/fixture"
        | "runs/{id}/may-lack-earlier-turn"
        | "runs/{id}/diff/{other}"
        | "conversations"
        | "findings"
        | "findings/{id}"
        | "checked-runs"
        | "finding-caveats"
        | "totals"
        | "workflows"
        | "overview"
        | "import"
        | "doctor"
        | "retention"
        | "pins"
        | "models"
        | "verify"
        | "tokens"
        | "rotate-key"
        | "repair" => vec![json!({})],
        _ => panic!("{route} has no case"),
    }
}

/// The id of each token, the oldest first.
fn token_ids(folder: &Folder) -> Vec<String> {
    let listed = folder.run(&["token", "list", "--json"]).json();
    items(&listed)
        .iter()
        .map(|token| text(&token["id"]).to_owned())
        .collect()
}

/// The example run, the findings and the retention status of [`ACME`], as the commands print them.
fn describe_acme(folder: &Folder) -> String {
    let run = folder.run(&["show", REFUND, "--tenant", ACME]).ok();
    let retention = folder
        .run(&["doctor", "--retention", "--tenant", ACME])
        .ok();
    let findings = folder.run(&["findings", "--tenant", ACME]).ok();
    run + &retention + &findings
}

#[track_caller]
fn assert_reveals_nothing_of_acme(reply: &Reply, token_id: &str) {
    // An error repeats the id that was asked for, which reveals nothing.
    let body = reply.text().replace(&format!("starts with {REFUND}"), "");
    assert_hidden(
        &body.to_lowercase(),
        &["38b4e652", "\"support", "refund", ACME, "billing", token_id],
    );
}

#[test]
fn on_every_route_and_table_a_token_has_only_its_tenant_and_its_scopes() {
    let TwoTenants {
        folder,
        reader,
        sender,
        rival,
    } = TwoTenants::new();
    folder
        .run(&["note", REFUND, "--label", "wrong", "--tenant", ACME])
        .ok();
    folder.run(&["pin", REFUND, "--tenant", ACME]).ok();
    let reader_id = token_ids(&folder).remove(0);
    let server = folder.serve();
    let acme_before = describe_acme(&folder);

    let mut seen_by_reader = String::new();
    for (route, scope) in untaken_server::guarded_routes() {
        for body in request_bodies(route, &reader_id) {
            let call_with = |token: &str| call_route(&server, token, route, &body);
            assert_reveals_nothing_of_acme(&call_with(&rival), &reader_id);
            assert_eq!(call_with("untaken_0").status, 401, "{route}");

            let is_sender_forbidden = call_with(&sender).status == 403;
            assert_eq!(is_sender_forbidden, scope != Scope::Ingest, "{route}");

            let reply = call_with(&reader);
            let expected_status = if scope == Scope::Read { 200 } else { 403 };
            assert_eq!(reply.status, expected_status, "{route}: {}", reply.text());
            seen_by_reader += &reply.text();
        }
    }

    assert!(seen_by_reader.contains("issue_refund"));
    assert!(!seen_by_reader.contains("billing-lead"));
    assert!(!seen_by_reader.contains("user:5521"));
    assert_eq!(describe_acme(&folder), acme_before);
    assert_hidden(&everything(&folder, false), &[&reader, &sender, &rival]);
}

#[test]
fn a_header_cannot_pick_a_tenant_that_the_token_lacks() {
    let tenants = TwoTenants::new();
    let server = tenants.folder.serve();
    let bearer = format!("Bearer {}", tenants.rival);

    let headers = [("authorization", bearer.as_str()), ("untaken-tenant", ACME)];
    assert_eq!(server.post("/api/v1/doctor", &headers, "").status, 403);
}

#[test]
fn once_a_token_exists_only_the_health_check_is_open() {
    let folder = Folder::new();
    token(&folder, "default", "ingest");
    let server = folder.serve();

    assert_eq!(server.get("/api/v1/runs").status, 401);
    assert_eq!(
        server
            .post("/v1/traces", &[JSON], request_for_four_tenants())
            .status,
        401
    );
    assert_eq!(server.post("/logs", &[JSON], "[]").status, 401);
    assert_eq!(server.get("/healthz").status, 200);
}

/// Runs a command against the server, from a folder that has no store.
fn run_remotely(server: &Server, token: &str, arguments: &[&str]) -> Output {
    let remote_flags = ["--url", &server.url, "--token", token];
    Folder::new().run(&[arguments, &remote_flags].concat())
}

#[test]
fn a_token_without_the_raw_scope_gets_no_content_by_any_route() {
    let folder = Folder::new();
    let spans = talk("").into_iter().map(|span| span.set("traceId", REFUND));
    folder.import(&spans.collect::<Vec<_>>());
    let tokens = ["read", "audit", "raw"].map(|scope| token(&folder, "default", scope));
    let server = folder.serve();

    let [seen_by_reader, seen_by_auditor, seen_with_raw] = tokens.map(|token| {
        let mut seen = String::new();
        for (route, _scope) in untaken_server::guarded_routes() {
            for body in request_bodies(route, "none") {
                seen += &call_route(&server, &token, route, &body).text();
            }
        }
        seen
    });
    assert_hidden(&(seen_by_reader + &seen_by_auditor), &PRIVATE_WORDS);
    assert!(
        PRIVATE_WORDS
            .iter()
            .all(|word| seen_with_raw.contains(word))
    );
}

#[test]
fn names_need_the_audit_scope_and_payloads_the_raw_scope_and_the_ledger_notes_both() {
    let folder = Folder::with_example();
    let server = folder.serve();
    let reader = token(&folder, "default", "read");
    let auditor = token(&folder, "default", "audit");
    let raw_reader = token(&folder, "default", "raw");
    let rules = folder.write(
        "rules.toml",
        "[[rule]]\naction = 'issue_refund'\nrequire = 'action.approver != \"role:billing-lead\"'",
    );
    let run = |token: &str, arguments: &[&str]| run_remotely(&server, token, arguments);

    assert!(
        !run(&reader, &["show", REFUND])
            .ok()
            .contains("billing-lead")
    );
    run(&reader, &["runs", "--json", "--find", "role:billing-lead"]).prints(0, "[]");
    run(&reader, &["gate", &rules]).fails(2, "the scope `audit`");
    assert_eq!(run(&reader, &["gate", &rules, REFUND]).code, 2);

    run(&auditor, &["show", REFUND]).prints(0, "granted by role:billing-lead");
    run(&auditor, &["gate", &rules]).prints(1, "role:billing-lead");
    run(&auditor, &["show", REFUND, "--raw"]).fails(2, "lacks the scope `raw`");

    run(&raw_reader, &["show", REFUND, "--raw"]).ok();

    let ids = token_ids(&folder);
    let auditor_id = &ids[1];
    let raw_reader_id = &ids[2];
    assert_eq!(
        folder.rows("SELECT kind, asked_by FROM ledger WHERE kind LIKE '%read' ORDER BY line"),
        [
            format!("names_read {auditor_id}"),
            format!("names_read {auditor_id}"),
            format!("raw_read {raw_reader_id}"),
        ]
    );
}

#[test]
fn revoking_every_token_leaves_the_server_closed_to_all_but_its_data_folder() {
    let folder = Folder::with_example();
    let server = folder.serve();
    let secret = token(&folder, "default", "raw");
    run_remotely(&server, &secret, &["runs"]).ok();

    for id in token_ids(&folder) {
        folder.run(&["token", "revoke", &id]).ok();
    }

    run_remotely(&server, &secret, &["runs"]).fails(2, "unknown or revoked");
    assert_eq!(server.get("/api/v1/runs").status, 401);
    folder.run(&["runs"]).prints(0, "support");
}

fn create_token_for_a_and_b(folder: &Folder, scope: &str) -> Output {
    folder.run(&[
        "token",
        "create",
        "--scope",
        scope,
        "--tenant",
        "a",
        "--also-tenant",
        "b",
    ])
}

#[test]
fn a_read_token_cannot_cover_several_tenants() {
    create_token_for_a_and_b(&Folder::new(), "read").fails(2, "one tenant");
}

#[test]
fn a_tokens_tenant_must_have_a_valid_name() {
    Folder::new()
        .run(&["token", "create", "--scope", "read", "--tenant", "../x"])
        .fails(2, "a tenant's name is");
}

/// Runs 1 to 4, of two spans each. Their resources name no tenant, `b`, `c` and an invalid name.
fn request_for_four_tenants() -> String {
    let resources = [
        json!({}),
        json!({ "untaken.tenant": "b" }),
        json!({ "untaken.tenant": "c" }),
        json!({ "untaken.tenant": "../b" }),
    ];
    let mut resource_spans = Vec::new();
    for (resource, run) in resources.iter().zip(1..) {
        resource_spans.push(json!({
            "resource": { "attributes": attributes(resource) },
            "scopeSpans": [{ "spans": calls(run, &["pay"]) }],
        }));
    }
    json!({ "resourceSpans": resource_spans }).to_string()
}

/// The ids of a tenant's runs, without those of which every span was refused.
fn runs_with_spans(folder: &Folder, tenant: &str) -> Vec<String> {
    let listed = folder.run(&["runs", "--json", "--tenant", tenant]).json();
    items(&listed)
        .iter()
        .filter(|run| run["spans"] != 0)
        .map(|run| text(&run["run_id"]).to_owned())
        .collect()
}

#[test]
fn an_ingest_token_covers_the_tenants_that_it_names_and_no_other() {
    let folder = Folder::new();
    let secret = create_token_for_a_and_b(&folder, "ingest").ok();
    // The scheme's name is accepted in any case.
    let bearer = format!("bearer {}", secret.trim());
    let server = folder.serve();

    let headers = [JSON, ("authorization", &bearer)];
    server
        .post("/v1/traces", &headers, request_for_four_tenants())
        .says(200, "4 rejected because its resource's `untaken.tenant`");

    folder
        .run(&["runs", "--tenant", "c"])
        .fails(2, "It has: a, b");
    assert_eq!(runs_with_spans(&folder, "a"), [run_id(1)]);
    assert_eq!(runs_with_spans(&folder, "b"), [run_id(2)]);
    folder
        .run(&["show", &run_id(3), "--tenant", "a"])
        .prints(0, "refused by this server");
}

#[test]
fn a_statement_may_list_sealed_names_but_not_test_them() {
    let folder = Folder::with_example();
    let server = folder.serve();
    let reader = token(&folder, "default", "read");
    let run = |statement: &str| run_remotely(&server, &reader, &["sql", statement]);

    for statement in [
        "SELECT count(*) FROM approvals WHERE approver = 'x'",
        "SELECT CASE approver WHEN 'x' THEN 1 END FROM approvals",
        "SELECT CASE 'x' WHEN approver THEN 1 END FROM approvals",
        "SELECT approver->>'name' FROM approvals",
        "SELECT 1 FROM approvals WHERE CAST(approver AS TEXT) = 'x'",
        "SELECT 1 FROM approvals WHERE coalesce(approver, '') = 'x'",
        "SELECT 1 FROM (SELECT CASE WHEN true THEN approver END AS who FROM approvals) WHERE who = 'x'",
        "SELECT 1 FROM approvals HAVING max(approver) = 'x'",
        "SELECT 1 FROM runs WHERE workflow IN (SELECT approver FROM approvals)",
        "SELECT approver IN (SELECT workflow FROM runs) FROM approvals",
        "SELECT 1 FROM (SELECT name FROM actions UNION SELECT approver FROM approvals) WHERE name = 'x'",
    ] {
        run(statement).fails(2, "the scope `audit`");
    }
    for statement in [
        "SELECT approver, count(DISTINCT approver) > 0 FROM approvals GROUP BY 1",
        "SELECT CASE WHEN approver IS NULL THEN 'nobody' ELSE approver END FROM approvals",
        "SELECT 1 FROM actions WHERE approver IN (SELECT approver FROM approvals)",
        "SELECT * FROM runs",
    ] {
        run(statement).ok();
    }
}
