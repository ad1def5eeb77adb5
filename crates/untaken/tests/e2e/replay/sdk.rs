//! The Rust SDK against the real server. The agents are in `tests/agent`.

mod packaging;
mod receiver;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::Value;

use self::receiver::Receiver;
use crate::fleet::services::free_ports;
use crate::harness::{Folder, Output, agent, items, json_file, text};

const WIRE_CASES: &str = "sdk/cases/wire.json";

fn first_case() -> Command {
    agent(&["script", &json_file(WIRE_CASES)["cases"][0].to_string()])
}

fn assert_expected_rows(folder: &Folder, case: &Value, run_id: &str) {
    for expected in items(&case["expect"]) {
        let statement = text(&expected["sql"]).replace("$run", run_id);
        let rows: Value = folder
            .sql(&statement)
            .iter()
            .map(|row| Value::from_iter(row.as_object().unwrap().values().cloned()))
            .collect();
        assert_eq!(rows, expected["rows"], "{}: {statement}", case["name"]);
    }
}

#[test]
fn every_wire_case_gives_its_rows_and_shows_another_backend_no_secret() {
    let folder = Folder::new();
    let server = folder.serve();
    for case in items(&json_file(WIRE_CASES)["cases"]) {
        let other_backend = Receiver::backend();
        let play = |resume_token: Option<&str>| {
            let mut command = agent(&["script", &case.to_string()]);
            server.record(
                command
                    .args(resume_token)
                    .env("OTHER_BACKEND", &other_backend.url),
            )
        };

        let printed = play(None);
        let (run_id, resume_token) = printed.split_once('\n').unwrap();
        assert_eq!(
            case["resume"].is_null(),
            resume_token.is_empty(),
            "{}",
            case["name"]
        );
        if !resume_token.is_empty() {
            let status = folder.rows(&format!(
                "SELECT status FROM runs WHERE run_id = '{run_id}'"
            ));
            assert_eq!(status, ["awaiting_approval"]);
            assert!(play(Some(resume_token)).starts_with(run_id));
        }
        assert_expected_rows(&folder, case, run_id);

        let received = other_backend.received();
        assert!(received.contains("untaken.kind"));
        for secret in items(&case["secrets"]) {
            assert!(
                !received.contains(text(secret)),
                "{secret} reached another backend"
            );
        }
    }
}

#[test]
fn a_state_reference_opens_the_state() {
    let folder = Folder::new();
    let run_id = folder.serve().record(&mut first_case());
    let show_state = |reference: &str| folder.run(&["show", run_id.trim(), "--state", reference]);

    let references = folder.rows("SELECT state_ref FROM decisions WHERE name = 'find-charge'");
    assert_eq!(
        show_state(&references[0]).json()["state"]["open"],
        "charged twice"
    );
    show_state("state-1").fails(2, "is not a span of this run");
}

fn first_case_behind(relay: &Receiver) -> Command {
    let mut command = first_case();
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", &relay.url)
        .env("OTHER_BACKEND", &relay.url);
    command
}

#[test]
fn behind_a_relay_the_raw_channel_is_off_and_says_so_until_it_has_its_own_endpoint() {
    let folder = Folder::new();
    let server = folder.serve();
    let relay = Receiver::relay_to(&server);

    let without_endpoint =
        Output::of(&mut first_case_behind(&relay)).fails(0, "Set UNTAKEN_ENDPOINT");
    folder
        .run(&["show", without_endpoint.stdout.trim()])
        .prints(0, "raw channel is off. Set UNTAKEN_ENDPOINT");
    assert_eq!(
        relay
            .received()
            .matches("execute_tool issue_refund")
            .count(),
        1
    );

    let run_id = server.record(&mut first_case_behind(&relay));
    let story = folder
        .run(&["show", run_id.trim()])
        .prints(0, "2 actions")
        .prints(0, "role:billing-lead")
        .stdout;
    assert!(!story.contains("Gaps"), "{story}");
    assert!(!relay.received().contains("/v1/logs"));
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
    let [port] = free_ports();
    let address = format!("127.0.0.1:{port}");
    let mut flood = agent(&["flood"])
        .env("UNTAKEN_ENDPOINT", format!("http://{address}"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let first_line = BufReader::new(flood.stdout.as_mut().unwrap())
        .lines()
        .next();
    assert_eq!(first_line.unwrap().unwrap(), "recorded");

    // The agent waits for a line before it exits, so the server is up for its last flush.
    let folder = Folder::new();
    let _server = folder.serve_at(&address);
    writeln!(flood.stdin.as_mut().unwrap()).unwrap();
    assert!(flood.wait().unwrap().success());
    folder.run(&["maintain"]).ok();

    assert_eq!(
        folder.rows("SELECT name FROM actions WHERE decision_id IS NOT NULL"),
        ["pay"]
    );
    let count = |statement: &str| -> u32 { folder.rows(statement)[0].parse().unwrap() };
    let dropped = count("SELECT sum(count) FROM gaps WHERE kind = 'dropped_by_sdk'");
    let arrived = count("SELECT count(*) FROM spans WHERE role <> 'loss'");
    assert!(dropped > 60, "{dropped} dropped");
    assert_eq!(dropped + arrived, 204);
}

#[test]
fn an_agent_ends_well_though_the_server_never_answers() {
    let silent_server = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", silent_server.local_addr().unwrap());
    Output::of(first_case().env("UNTAKEN_ENDPOINT", endpoint))
        .fails(0, "9 spans were not delivered");
}

#[test]
fn an_endpoint_with_no_scheme_is_one_warning_and_nothing_is_sent() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = listener.local_addr().unwrap().to_string();
    let output = Output::of(first_case().env("UNTAKEN_ENDPOINT", endpoint))
        .fails(0, "not an http or https URL");
    assert_eq!(output.stderr.lines().count(), 1, "{output:?}");

    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
}
