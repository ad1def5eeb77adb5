//! Tokens, tenants and TLS.

use std::process::Command;

use serde_json::{Value, json};
use untaken_store::Scope;

use crate::harness::{
    EXAMPLE, Folder, JSON, Output, Reply, Server, client, items, json_file, repository, text,
};
use crate::privacy::{assert_hidden, everything};
use crate::spans::*;
use crate::tiers::REFUND;

pub(crate) fn token(folder: &Folder, tenant: &str, scopes: &str) -> String {
    folder
        .run(&["token", "create", "--tenant", tenant, "--scope", scopes])
        .ok()
        .trim()
        .into()
}

fn ask(server: &Server, token: &str, route: &str, body: &Value) -> Reply {
    let (path, bearer) = (
        format!(
            "/api/v1/{}",
            route.replace("{id}", REFUND).replace("{other}", REFUND)
        ),
        format!("Bearer {token}"),
    );
    match route.starts_with("runs") || ["conversations", "workflows", "overview"].contains(&route) {
        true => Reply::of(
            client()
                .get(format!("{}{path}", server.url))
                .header("authorization", bearer)
                .call(),
        ),
        false => server.post(&path, &[JSON, ("authorization", &bearer)], body.to_string()),
    }
}

/// What a request to each route would have to say to read or change the example. A new route needs one.
fn bodies(route: &str, token_id: &str) -> Vec<Value> {
    let one = |body| vec![body];
    match route {
        "sql" => Vec::from_iter(
            untaken_model::public_tables()
                .map(|it| json!({ "sql": format!("SELECT * FROM {}", it.name) })),
        ),
        "whatif" => one(
            json!({ "policy": "version = 'v'\n[[constraint]]\nname = 'n'\nreason = 'too_slow'\nfield = 'score'\nmax = 0" }),
        ),
        "gate" => one(json!({ "rules": "[[rule]]\nnever = '*'" })),
        "diff" => one(json!({ "cohorts": ["status=success", "status=failed"] })),
        "notes" => one(json!({ "run": REFUND, "label": "wrong" })),
        "runs/{id}/diff/{other}" | "conversations" | "workflows" | "overview" => one(json!({})),
        "pin" | "unpin" => one(json!({ "run": REFUND })),
        "erase" => vec![json!({ "run": REFUND }), json!({ "person": "re_77TgH2m" })],
        "restore" | "export" => vec![json!({}), json!({ "runs": [REFUND] })],
        "export/otlp" => one(json!({ "runs": [REFUND] })),
        "maintain" => vec![
            json!({ "every_tenant": true }),
            json!({ "every_tenant": true, "keeping": { "retention": { "hot": "0s" } } }),
        ],
        "backup" => one(json!({ "to": concat!(env!("CARGO_TARGET_TMPDIR"), "/never") })),
        "tokens/create" => one(json!({ "scopes": ["ingest"], "other_tenants": ["acme-corp"] })),
        "tokens/revoke" => one(json!({ "id": token_id })),
        "runs" | "runs/{id}" | "runs/{id}/raw" | "runs/{id}/fixture" | "import" | "doctor"
        | "retention" | "pins" | "verify" | "tokens" | "rotate-key" | "repair" => one(json!({})),
        _ => panic!("{route} has no case"),
    }
}

#[test]
fn on_every_route_and_table_a_token_has_only_its_tenant_and_its_scopes() {
    let folder = Folder::new();
    folder
        .run(&["import", EXAMPLE, "--tenant", "acme-corp"])
        .ok();
    folder.run(&["pin", REFUND, "--tenant", "acme-corp"]).ok();
    folder
        .run(&[
            "import",
            "--tenant",
            "rival",
            &folder.write("theirs.json", request(&calls(1, &["pay"]))),
        ])
        .ok();
    let [reader, sender, rival] = [
        ("acme-corp", "read"),
        ("acme-corp", "ingest"),
        ("rival", "admin,raw,audit"),
    ]
    .map(|(tenant, scopes)| token(&folder, tenant, scopes));
    let (id, server) = (
        folder.run(&["token", "list", "--json"]).json()[0]["id"].clone(),
        folder.serve(),
    );
    let acme = || {
        folder.run(&["show", REFUND, "--tenant", "acme-corp"]).ok()
            + &folder
                .run(&["doctor", "--retention", "--tenant", "acme-corp"])
                .ok()
    };
    let (before, mut seen_by_reader) = (acme(), String::new());
    for (route, scope) in untaken_server::guarded_routes() {
        for body in bodies(route, text(&id)) {
            let answer = ask(&server, &rival, route, &body).text();
            // An error repeats the id that was asked for.
            let answer = answer.replace(&format!("starts with {REFUND}"), "");
            assert_hidden(
                &answer.to_lowercase(),
                &[
                    "38b4e652",
                    "\"support",
                    "refund",
                    "acme-corp",
                    "billing",
                    text(&id),
                ],
            );
            assert_eq!(
                ask(&server, "untaken_0", route, &body).status,
                401,
                "{route}"
            );
            assert_eq!(
                ask(&server, &sender, route, &body).status == 403,
                scope != Scope::Ingest,
                "{route}"
            );
            let reply = ask(&server, &reader, route, &body);
            assert_eq!(
                reply.status,
                if scope == Scope::Read { 200 } else { 403 },
                "{route}: {}",
                reply.text()
            );
            seen_by_reader += &reply.text();
        }
    }
    assert!(
        seen_by_reader.contains("issue_refund")
            && !seen_by_reader.contains("billing-lead")
            && !seen_by_reader.contains("user:5521")
    );
    assert_eq!(acme(), before);
    let picked = server.post(
        "/api/v1/doctor",
        &[
            ("authorization", &format!("Bearer {rival}")),
            ("untaken-tenant", "acme-corp"),
        ],
        "",
    );
    assert_eq!(
        [
            picked.status,
            server.get("/api/v1/runs").status,
            server.get("/healthz").status
        ],
        [403, 401, 200]
    );
    assert_hidden(&everything(&folder, false), &[&reader, &sender, &rival]);
}

#[test]
fn an_audit_token_sees_names_and_the_ledger_notes_it() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    let server = folder.serve();
    let [reader, auditor, raw] =
        ["read", "audit", "raw"].map(|scope| token(&folder, "default", scope));
    let run = |token: &str, arguments: &[&str]| {
        Folder::new().run(&[arguments, &["--url", &server.url, "--token", token]].concat())
    };
    let rules = folder.write(
        "rules.toml",
        "[[rule]]\naction = 'issue_refund'\nrequire = 'action.approver != \"role:billing-lead\"'",
    );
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
    run(&raw, &["show", REFUND, "--raw"]).ok();

    let ids = folder.run(&["token", "list", "--json"]).json();
    let [auditors, raws] = [1, 2].map(|at| text(&ids[at]["id"]));
    let noted =
        folder.rows("SELECT kind, asked_by FROM ledger WHERE kind LIKE '%read' ORDER BY line");
    assert_eq!(
        noted,
        [
            format!("names_read {auditors}"),
            format!("names_read {auditors}"),
            format!("raw_read {raws}")
        ]
    );
    items(&ids)
        .iter()
        .for_each(|it| _ = folder.run(&["token", "revoke", text(&it["id"])]).ok());
    run(&raw, &["runs"]).fails(2, "unknown or revoked");
    assert_eq!(server.get("/api/v1/runs").status, 401);
    folder.run(&["runs"]).prints(0, "support");
}

#[test]
fn an_ingest_token_covers_the_tenants_that_it_names_and_no_other() {
    let folder = Folder::new();
    let create = |scope| {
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
    };
    create("read").fails(2, "one tenant");
    folder
        .run(&["token", "create", "--scope", "read", "--tenant", "../x"])
        .fails(2, "a tenant's name is");
    let (bearer, server) = (
        format!("bearer {}", create("ingest").ok().trim()),
        folder.serve(),
    );
    let sent = [
        json!({}),
        json!({ "untaken.tenant": "b" }),
        json!({ "untaken.tenant": "c" }),
        json!({ "untaken.tenant": "../b" }),
    ]
    .into_iter()
    .zip(1..);
    let sent = sent.map(|(resource, run)| json!({ "resource": { "attributes": attributes(&resource) }, "scopeSpans": [{ "spans": calls(run, &["pay"]) }] }));
    let body = json!({ "resourceSpans": sent.collect::<Value>() }).to_string();
    assert_eq!(
        [
            server.post("/v1/traces", &[JSON], &body).status,
            server.post("/logs", &[JSON], "[]").status
        ],
        [401; 2]
    );
    let reply = server.post("/v1/traces", &[JSON, ("authorization", &bearer)], &body);
    assert!(
        reply
            .text()
            .contains("4 rejected because its resource's `untaken.tenant`"),
        "{}",
        reply.text()
    );
    folder
        .run(&["runs", "--tenant", "c"])
        .fails(2, "It has: a, b");
    let runs = ["a", "b"].map(|tenant| {
        items(&folder.run(&["runs", "--json", "--tenant", tenant]).json())
            .iter()
            .filter(|it| it["spans"] != 0)
            .map(|it| it["run_id"].clone())
            .collect::<Value>()
    });
    assert_eq!(json!(runs), json!([[run_id(1)], [run_id(2)]]));
    folder
        .run(&["show", &run_id(3), "--tenant", "a"])
        .prints(0, "refused by this server");
}

#[test]
fn stock_exporters_and_commands_reach_it_over_tls_with_a_token() {
    let folder = Folder::new();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let [certificate, key] = [
        ("cert.pem", made.cert.pem()),
        ("key.pem", made.signing_key.serialize_pem()),
    ]
    .map(|(name, pem)| folder.write(name, pem));
    folder
        .run(&["serve", "--tls-cert", &key, "--tls-key", &key])
        .fails(2, "key.pem: it is not");
    let (token, server) = (
        token(&folder, "default", "admin"),
        folder.serve_with(&[
            "--listen",
            "127.0.0.1:0",
            "--tls-cert",
            &certificate,
            "--tls-key",
            &key,
        ]),
    );
    assert!(
        server.url.starts_with("https://")
            && server.greeting.contains("OTEL_EXPORTER_OTLP_HEADERS")
    );
    let _idle = std::net::TcpStream::connect(server.url.trim_start_matches("https://")).unwrap();
    for (protocol, endpoint) in [
        ("http/protobuf", server.url.clone()),
        ("grpc", server.grpc.replace("http", "https")),
    ] {
        let mut sender: Command = crate::exporters::python();
        sender
            .arg(repository("tests/exporters/python/send.py"))
            .args(["stock", "0"])
            .env("no_proxy", "127.0.0.1")
            .env_remove("REQUESTS_CA_BUNDLE")
            .env_remove("CURL_CA_BUNDLE");
        sender
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
            .env("OTEL_EXPORTER_OTLP_CERTIFICATE", &certificate);
        Output::of(sender.env(
            "OTEL_EXPORTER_OTLP_HEADERS",
            format!("authorization=Bearer%20{token}"),
        ))
        .ok();
    }
    assert_eq!(folder.rows("SELECT count(*) FROM runs"), ["2"]);
    let remote = |flags: &[&str]| {
        Folder::new().run(&[&["runs", "--url", &server.url, "--token", &token], flags].concat())
    };
    let short = folder.write("short.toml", crate::tiers::NO_HOT);
    let maintain = [
        "maintain",
        "--url",
        &server.url,
        "--token",
        &token,
        "--ca-file",
        &certificate,
        "--config",
        &short,
    ];
    folder
        .run(&maintain)
        .fails(2, "the configuration is the server's");
    folder
        .run(&[&maintain[..], &["--dry-run"]].concat())
        .prints(0, "Would delete 2 runs");
    remote(&["--ca-file", &certificate]).prints(0, "stock");
    remote(&[]).fails(3, "certificate");
}

#[test]
fn a_rotation_that_a_crash_cut_off_is_finished_and_a_served_store_goes_on_under_a_new_key() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    let (key, old) = (
        folder.path("data/key"),
        std::fs::read(folder.path("data/key")).unwrap(),
    );
    let public_key = folder.run(&["verify", "--json"]).json()["public_key"].clone();
    let server = folder.serve();
    let link = server.owner().1.trim_start_matches("Bearer ");
    Folder::new()
        .run(&[
            "maintain",
            "--rotate-key",
            "--url",
            &server.url,
            "--token",
            link,
        ])
        .fails(2, "given the data folder");
    folder.run(&["maintain", "--rotate-key"]).ok();
    assert_eq!(
        server
            .post(
                "/v1/traces",
                &[JSON, ("untaken-tenant", "new")],
                json_file(EXAMPLE).to_string()
            )
            .status,
        200
    );
    drop(server);
    std::fs::rename(&key, folder.path("data/key.new")).unwrap();
    std::fs::write(&key, old).unwrap();
    ["default", "new"].iter().for_each(|tenant| {
        _ = folder
            .run(&["show", REFUND, "--raw", "--tenant", tenant])
            .prints(0, "role:billing-lead")
    });
    assert_eq!(
        folder.run(&["verify", "--json"]).json()["public_key"],
        public_key
    );
}
