//! The Rust SDK against the real server. The agents are in `tests/agent`.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::docs::blocks;
use crate::harness::{
    Folder, Output, PROTOBUF, Server, agent, client, items, json_file, repository, text,
};

/// A path and a body.
type Request = (String, Vec<u8>);

/// A plain OTLP receiver, which keeps each request, and may pass it on as a relay does.
struct Receiver {
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
    _runtime: tokio::runtime::Runtime,
}

impl Receiver {
    fn new(onward: Option<&Server>) -> Self {
        let (runtime, requests) = (
            tokio::runtime::Runtime::new().unwrap(),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let (kept, onward) = (requests.clone(), onward.map(|server| server.url.clone()));
        let take = async move |uri: axum::http::Uri, body: bytes::Bytes| {
            kept.lock()
                .unwrap()
                .push((uri.path().into(), body.to_vec()));
            onward.map(|url| {
                client()
                    .post(format!("{url}{uri}"))
                    .header(PROTOBUF.0, PROTOBUF.1)
                    .send(&body[..])
                    .unwrap()
            });
        };
        let listener = runtime
            .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
            .unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(
            axum::serve(
                listener,
                axum::Router::new().route("/v1/{signal}", axum::routing::post(take)),
            )
            .into_future(),
        );
        Self {
            url,
            requests,
            _runtime: runtime,
        }
    }

    fn seen(&self) -> String {
        self.requests
            .lock()
            .unwrap()
            .iter()
            .map(|(path, body)| format!("{path} {}", String::from_utf8_lossy(body)))
            .collect()
    }
}

fn first_case() -> Command {
    agent(&[
        "script",
        &json_file("sdk/cases/wire.json")["cases"][0].to_string(),
    ])
}

#[test]
fn every_wire_case_gives_its_rows_and_shows_another_backend_no_secret() {
    let folder = Folder::new();
    let server = folder.serve();
    for case in items(&json_file("sdk/cases/wire.json")["cases"]) {
        let (other, script) = (Receiver::new(None), case.to_string());
        let play = |token: Option<&str>| {
            server.record(
                agent(&["script", &script])
                    .args(token)
                    .env("OTHER_BACKEND", &other.url),
            )
        };
        let printed = play(None);
        let (run, token) = printed.split_once('\n').unwrap();
        assert_eq!(
            case["resume"].is_null(),
            token.is_empty(),
            "{}",
            case["name"]
        );
        if !token.is_empty() {
            assert_eq!(
                folder.rows(&format!("SELECT status FROM runs WHERE run_id = '{run}'")),
                ["awaiting_approval"]
            );
            assert!(play(Some(token)).starts_with(run));
        }
        for expected in items(&case["expect"]) {
            let rows = folder.sql(&text(&expected["sql"]).replace("$run", run));
            let rows: Value = rows
                .iter()
                .map(|row| {
                    row.as_object()
                        .unwrap()
                        .values()
                        .cloned()
                        .collect::<Value>()
                })
                .collect();
            assert_eq!(
                rows, expected["rows"],
                "{}: {}",
                case["name"], expected["sql"]
            );
        }
        let seen = other.seen();
        assert!(seen.contains("untaken.kind"));
        items(&case["secrets"]).iter().for_each(|secret| {
            assert!(
                !seen.contains(text(secret)),
                "{secret} reached another backend"
            )
        });
    }
}

#[test]
fn a_state_reference_opens_the_state() {
    let folder = Folder::new();
    let run = folder.serve().record(&mut first_case());
    let reference = &folder.rows("SELECT state_ref FROM decisions WHERE name = 'find-charge'")[0];
    assert_eq!(
        folder
            .run(&["show", run.trim(), "--state", reference])
            .json()["state"]["open"],
        "charged twice"
    );
    folder
        .run(&["show", run.trim(), "--state", "state-1"])
        .fails(2, "is no span of this run");
}

#[test]
fn behind_a_relay_the_raw_channel_is_off_and_says_so_until_it_has_its_own_endpoint() {
    let folder = Folder::new();
    let server = folder.serve();
    let relay = Receiver::new(Some(&server));
    let behind_relay = || {
        let mut command = first_case();
        command
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", &relay.url)
            .env("OTHER_BACKEND", &relay.url);
        command
    };
    let unset = Output::of(&mut behind_relay());
    assert!(unset.stderr.contains("Set UNTAKEN_ENDPOINT"), "{unset:?}");
    assert!(
        folder
            .run(&["show", unset.stdout.trim()])
            .ok()
            .contains("raw channel is off. Set UNTAKEN_ENDPOINT")
    );
    assert_eq!(relay.seen().matches("execute_tool issue_refund").count(), 1);

    let run = server.record(&mut behind_relay());
    let story = folder.run(&["show", run.trim()]).ok();
    assert!(
        story.contains("2 actions")
            && story.contains("role:billing-lead")
            && !story.contains("Gaps"),
        "{story}"
    );
    assert!(!relay.seen().contains("/v1/logs"));
}

#[test]
fn a_thousand_interleaved_runs_keep_their_own_context() {
    let folder = Folder::new();
    let server = folder.serve();
    server.record(&mut agent(&["interleaved"]));
    let own = r#"SELECT count(DISTINCT runs.run_id), count(*) FROM runs JOIN actions USING (run_id)
                 WHERE args = '{"number":' || session || '}' AND runs.actions = 2"#;
    assert_eq!(folder.rows(own), ["1000 2000"]);
}

#[test]
fn a_run_crosses_a_thread_a_process_and_headers() {
    let folder = Folder::new();
    folder.serve().record(&mut agent(&["hops"]));
    assert_eq!(
        folder.rows("SELECT workflow, site FROM runs JOIN actions USING (run_id) ORDER BY actions.started_at"),
        ["hops hops/in_thread#1", "hops hops/hop#1/in_child#1", "hops hops/hop#2/behind_http#1", "apart apart/apart#1"]
    );
}

#[test]
fn the_apps_sampler_drops_no_run_and_one_run_joins_its_trace() {
    let folder = Folder::new();
    let traces = folder
        .serve()
        .record(agent(&["sampled"]).env("OTEL_TRACES_SAMPLER", "always_off"));
    let joined = format!("strpos('{traces}', runs.run_id) > 0");
    assert_eq!(
        folder.rows(&format!(
            "SELECT workflow, name, {joined} FROM runs JOIN actions USING (run_id) ORDER BY 1, 2"
        )),
        [
            "sampled first true",
            "sampled second false",
            "unsampled first false",
            "unsampled second false"
        ]
    );
}

#[test]
fn a_tools_faults_pass_through_and_are_recorded() {
    let folder = Folder::new();
    folder.serve().record(&mut agent(&["faults"]));
    assert_eq!(
        folder.rows("SELECT name, status, error_class, policy_record, mutation_id FROM actions ORDER BY position"),
        [
            "times_out failed transient - -",
            "unserialisable success - - -",
            "panics failed internal - -",
            "cancelled unknown - - -",
            "judged skipped policy PDP-100001 -",
            "annotated partial - - RE-50001"
        ]
    );
    assert_eq!(
        folder.rows("SELECT kind, detail FROM gaps"),
        ["cut_by_sdk gen_ai.tool.call.result"]
    );
}

#[test]
fn while_the_server_is_down_writes_are_dropped_last_and_the_rest_are_counted() {
    let [port] = crate::fleet::services::free_ports();
    let (folder, address) = (Folder::new(), format!("127.0.0.1:{port}"));
    let mut command = agent(&["flood"]);
    command
        .env("UNTAKEN_ENDPOINT", format!("http://{address}"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    let mut flood = command.spawn().unwrap();
    assert_eq!(
        BufReader::new(flood.stdout.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap(),
        "recorded"
    );
    let _server = folder.serve_at(&address);
    writeln!(flood.stdin.as_mut().unwrap()).unwrap();
    assert!(flood.wait().unwrap().success());

    folder.run(&["maintain"]).ok();
    assert_eq!(
        folder.rows("SELECT name FROM actions WHERE decision_id IS NOT NULL"),
        ["pay"]
    );
    let dropped = "SELECT sum(count) FROM gaps WHERE kind = 'dropped_by_sdk'";
    let [dropped, arrived] = [dropped, "SELECT count(*) FROM spans WHERE role <> 'loss'"]
        .map(|it| folder.rows(it)[0].parse::<u32>().unwrap());
    assert!(
        dropped > 60 && dropped + arrived == 204,
        "{dropped} dropped, {arrived} arrived"
    );
}

#[test]
fn an_agent_ends_well_though_the_server_never_answers() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let ended = Output::of(first_case().env(
        "UNTAKEN_ENDPOINT",
        format!("http://{}", silent.local_addr().unwrap()),
    ));
    assert!(
        ended.code == 0 && ended.stderr.contains("9 spans were not delivered"),
        "{ended:?}"
    );
}

#[test]
fn an_endpoint_with_no_scheme_is_one_warning_and_nothing_is_sent() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let ended = Output::of(first_case().env(
        "UNTAKEN_ENDPOINT",
        listener.local_addr().unwrap().to_string(),
    ));
    assert!(
        ended.code == 0 && ended.stderr.contains("not an http or https URL"),
        "{ended:?}"
    );
    assert_eq!(ended.stderr.lines().count(), 1, "{ended:?}");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}

/// The crates are packaged, unpacked outside the checkout, and built there.
#[test]
fn the_packaged_crate_runs_the_quick_start() {
    let (folder, target) = (
        Folder::new(),
        std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("quick-start"),
    );
    let cargo = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO"));
        command
            .args(arguments)
            .arg("--quiet")
            .env("CARGO_TARGET_DIR", &target)
            .env("CARGO_PROFILE_DEV_DEBUG", "0");
        command
    };
    let package = [
        "package",
        "--no-verify",
        "--allow-dirty",
        "-p",
        "untaken-vocabulary",
        "-p",
        "untaken-sdk",
    ];
    Output::of(cargo(&package).current_dir(repository(""))).ok();
    let [vocabulary, sdk] = ["vocabulary", "sdk"].map(|name| {
        let name = format!("untaken-{name}-{}", env!("CARGO_PKG_VERSION"));
        let archive = target.join(format!("package/{name}.crate"));
        Output::of(
            Command::new("tar")
                .arg("-xzf")
                .arg(archive)
                .current_dir(folder.path("")),
        )
        .ok();
        name
    });
    let manifest = format!(
        "package = {{ name = 'quick-start', edition = '2024' }}
         dependencies = {{ serde_json = '1', untaken-sdk.path = '../{sdk}' }}
         patch.crates-io.untaken-vocabulary.path = '../{vocabulary}'"
    );
    folder.write("app/Cargo.toml", manifest);
    folder.write(
        "app/Cargo.lock",
        std::fs::read(repository("Cargo.lock")).unwrap(),
    );
    folder.write("app/src/main.rs", &blocks("docs/rust.md", "rust")[0]);
    folder.write("app/support.toml", &blocks("docs/rust.md", "toml")[0]);
    let run = folder
        .serve()
        .record(cargo(&["run"]).current_dir(folder.path("app")));
    let story = folder.run(&["show", run.trim()]).ok();
    [
        "query_warehouse (too slow)",
        "role:billing-lead",
        "re_77TgH2m",
    ]
    .iter()
    .for_each(|fact| assert!(story.contains(fact), "{story}"));
}
