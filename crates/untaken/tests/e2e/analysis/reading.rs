//! `runs` and `show`, and that reading a folder gives the same as reading through its server.

use std::process::Command;

use serde_json::{Value, json};
use untaken_testkit::spans::{RUN, Span, agent, attributes, id, tool};

use crate::harness::{EXAMPLE, Folder, Output, items, text};

#[test]
fn a_stock_capture_is_told_as_a_story() {
    let story = Folder::with_three_runs().run(&["show", "93ea"]).ok();
    insta::assert_snapshot!(story);
}

#[track_caller]
fn assert_listed_workflows(folder: &Folder, filter: &[&str], expected: &[&str]) {
    let listed = folder.run(&[&["runs", "--json"], filter].concat()).json();
    let workflows: Vec<&str> = items(&listed)
        .iter()
        .map(|run| text(&run["workflow"]))
        .collect();
    assert_eq!(workflows, expected, "{filter:?}");
}

#[test]
fn runs_are_filtered() {
    let folder = Folder::with_three_runs();
    let check =
        |filter: &[&str], expected: &[&str]| assert_listed_workflows(&folder, filter, expected);

    check(&[], &["support_agent", "support", "clerk"]);
    check(&["--limit", "1"], &["support_agent"]);
    check(&["--workflow", "support"], &["support"]);
    check(&["--workflow", "x' OR '1' = '1"], &[]);
    check(&["--session", "sess-7f3a91"], &["support_agent"]);
    check(&["--status", "failed"], &["clerk"]);
    check(&["--action", "get_invoice"], &["support_agent"]);
    check(&["--reason", "too_slow"], &["support"]);

    let afternoon = "2026-12-25T14:00:00+01:00";
    check(
        &["--since", "2026-12-25", "--until", afternoon],
        &["support"],
    );
    check(
        &["--since", "100y", "--until", "2026-10-01T09:30"],
        &["clerk"],
    );

    check(&["--entity", "INV-20931"], &["support_agent", "support"]);
    check(&["--entity", "crm:4471"], &["support"]);
    check(&["--entity", "customer:cus_8842QK"], &["support_agent"]);
    check(&["--entity", "20931"], &[]);

    check(
        &["--find", "Dana.Whitfield@example.com"],
        &["support_agent"],
    );
    check(&["--find", "+1 (202) 555-0143"], &["support_agent"]);
    check(&["--find", "2025550143"], &["support_agent"]);
    check(
        &["--find", "re_77TgH2m", "--action", "search_billing"],
        &["support"],
    );
    check(&["--find", "nobody@example.com"], &[]);
}

#[test]
fn a_filter_that_cannot_be_read_is_explained() {
    let folder = Folder::with_example();
    folder
        .run(&["runs", "--status", "faild"])
        .fails(2, "a similar value exists: 'failed'");
    folder
        .run(&["runs", "--since", "01/02/2026"])
        .fails(2, "such as 2026-03-01");
}

#[test]
fn a_run_is_named_by_its_ulid_or_a_unique_prefix() {
    let folder = Folder::new();
    folder.import(&[agent(), agent().in_run(2)]);

    let by_ulid = folder
        .run(&["show", "014D2PF2DBSQQG000000000001", "--json"])
        .json();
    assert_eq!(by_ulid["run_id"], RUN);

    folder
        .run(&["show", "0123"])
        .fails(2, "the start of more than one run's id");
    folder
        .run(&["show", "ffff"])
        .fails(2, "no run's id starts with ffff");
    folder.run(&["show", "../x"]).fails(2, "is not a run id");
}

#[test]
fn every_command_gives_the_same_through_a_server() {
    let filtered_runs = [
        "runs",
        "--json",
        "--entity",
        "INV-20931",
        "--since",
        "2026-01-01",
        "--status",
        "success",
        "--find",
        "a&b=c+d",
    ];
    let failing_cast = "SELECT CAST(name AS INT) FROM actions WHERE position = 5";
    let exit_codes_and_commands: [(i32, &[&str]); 11] = [
        (0, &["runs"]),
        (0, &filtered_runs),
        (0, &["show", "38b4"]),
        (0, &["show", "93ea", "--raw", "--json"]),
        (2, &["show", "ffff"]),
        (
            0,
            &["sql", "SELECT * FROM actions ORDER BY run_id, position"],
        ),
        (
            0,
            &[
                "sql",
                "--format",
                "csv",
                "SELECT * FROM runs ORDER BY run_id",
            ],
        ),
        (0, &["sql", "--format", "json", "SELECT * FROM gaps"]),
        (2, &["sql", "SELECT nam FROM actions"]),
        (2, &["sql", failing_cast]),
        (0, &["import", "--json", EXAMPLE]),
    ];
    let folder = Folder::with_three_runs();
    let mut direct_outputs = Vec::new();
    for (exit_code, command) in exit_codes_and_commands {
        let output = folder.run(command);
        assert_eq!(output.code, exit_code, "{command:?}: {output:#?}");
        direct_outputs.push(output);
    }

    let server = folder.serve();
    for ((_, command), direct) in exit_codes_and_commands.iter().zip(&direct_outputs) {
        assert_eq!(&folder.run(command), direct, "{command:?}");
    }

    let mut without_folder = Command::new(env!("CARGO_BIN_EXE_untaken"));
    without_folder
        .args(["runs", "--url", &server.url])
        .env_clear();
    assert_eq!(Output::of(&mut without_folder), direct_outputs[0]);

    folder
        .run(&["serve"])
        .fails(2, &format!("is already served, at {}", server.url));
}

/// One service's log record, as an entry of OTLP's `resourceLogs`.
fn sent_log(service: &str, time: u64) -> Value {
    let record = json!({
        "traceId": RUN,
        "spanId": id(1),
        "timeUnixNano": time.to_string(),
        "observedTimeUnixNano": "7",
        "severityNumber": 17,
        "severityText": "ERROR",
        "body": { "stringValue": "boom" },
    });
    json!({
        "resource": { "attributes": attributes(&json!({ "service.name": service })) },
        "scopeLogs": [{ "scope": { "name": "app" }, "logRecords": [record] }],
    })
}

/// The same record as `show --raw --json` gives it.
fn shown_log(service: &str, time: u64) -> Value {
    json!({
        "span_id": id(1),
        "name": "",
        "time_unix_nano": time.to_string(),
        "observed_time_unix_nano": "7",
        "severity_number": 17,
        "severity_text": "ERROR",
        "body": "boom",
        "attributes": {},
        "scope": "app",
        "scope_version": "",
        "resource": { "service.name": service },
    })
}

#[test]
fn the_raw_view_has_a_log_records_times_severity_and_sender() {
    let folder = Folder::new();
    folder.import(&[agent()]);
    let logs = json!({ "resourceLogs": [sent_log("later", u64::MAX), sent_log("earlier", 5)] });
    folder
        .run(&["import", &folder.write("logs.json", logs.to_string())])
        .ok();

    let run = folder.run(&["show", RUN, "--raw", "--json"]).json();

    assert_eq!(
        run["raw"]["logs"],
        json!([shown_log("earlier", 5), shown_log("later", u64::MAX)])
    );
}

/// A formula, a terminal escape, a change of writing direction, and the characters that CSV quotes.
const UNSAFE_SESSION: &str = "=1+1\u{1b}[2J\u{202e},\"x\"";

fn store_with_unsafe_text() -> Folder {
    let folder = Folder::new();
    folder.import(&[
        agent().with(json!({ "session.id": UNSAFE_SESSION })),
        tool(2, "get\u{1b}]0;x\u{7}", json!({}), json!({})),
    ]);
    folder
}

#[test]
fn control_characters_from_a_trace_are_escaped_for_the_terminal() {
    let folder = store_with_unsafe_text();
    let commands: [&[&str]; 3] = [
        &["runs"],
        &["show", RUN, "--raw"],
        &["sql", "SELECT session FROM runs"],
    ];
    for command in commands {
        let printed = folder.run(command).ok();
        assert!(printed.contains(r"=1+1\u{1b}[2J\u{202e}"), "{printed}");
        assert!(!printed.contains(['\u{1b}', '\u{7}']), "{printed}");
    }
}

#[test]
fn a_formula_from_a_trace_is_escaped_in_csv_and_left_alone_in_json() {
    let folder = store_with_unsafe_text();

    let statement = "SELECT session, -1 AS n FROM runs";
    let csv = folder.run(&["sql", "--format", "csv", statement]).ok();
    assert_eq!(csv, "session,n\n\"'=1+1\u{1b}[2J\u{202e},\"\"x\"\"\",-1\n");

    assert_eq!(
        folder.sql("SELECT session FROM runs")[0]["session"],
        UNSAFE_SESSION
    );
}
