//! The cases in `sdk/cases` for checks, masking and the replay protocol, run on the Rust SDK.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};

use serde_json::{Map, Value, json};

use crate::harness::{Folder, Output, agent, items, json_file, text};

/// Returns `base` with the fields of `overrides` in place of its own.
fn with_overrides(base: &Value, overrides: &Value) -> Value {
    let mut merged = base.clone();
    if let Some(fields) = overrides.as_object() {
        for (key, value) in fields {
            merged[key] = value.clone();
        }
    }
    merged
}

/// The command that plays one case of a file, and logs each of its steps to stderr.
fn command_for_case(file: &Value, case: &Value) -> Command {
    let workflow = with_overrides(&file["workflow"], &case["workflow"]);
    let script = json!({ "workflow": workflow, "steps": case["steps"] });
    let mut command = agent(&["script", &script.to_string()]);
    command.env("LOG_STEPS", "1").env("PATIENT", "1");
    command
}

/// The list of what the script logged under this key.
fn logged(stderr: &str, key: &str) -> Value {
    stderr
        .lines()
        .filter_map(|line| line.parse::<Value>().ok())
        .filter_map(|entry| entry.get(key).cloned())
        .collect()
}

/// A row as the case files write it: its cells, without the column names.
fn cells_of(row: &Value) -> Value {
    row.as_object().unwrap().values().cloned().collect()
}

#[test]
fn checks_apply_in_the_shared_order() {
    let file = json_file("sdk/cases/checks.json");
    let folder = Folder::new();
    let server = folder.serve();
    for case in items(&file["cases"]) {
        // In this SDK a check is a finished verdict, so it cannot be evaluated a second time.
        if !case["steps"][0]["tool"]["recheck"].is_null() {
            continue;
        }
        let mut command = command_for_case(&file, case);
        let output = Output::of(command.env("UNTAKEN_ENDPOINT", &server.url));

        let statement = text(case.get("sql").unwrap_or(&file["sql"]));
        let rows = folder.sql(&statement.replace("$run", output.stdout.trim()));
        let rows: Value = rows.iter().map(cells_of).collect();
        let expected_asked = case.get("asked").cloned().unwrap_or(json!([]));
        let name = &case["name"];
        assert_eq!(logged(&output.stderr, "ran"), case["ran"], "{name}");
        assert_eq!(logged(&output.stderr, "asked"), expected_asked, "{name}");
        assert_eq!(rows, case["rows"], "{name}");
    }
}

/// Expands the shorthand of `masking.json`. A field `{"repeat": text, "times": count}` becomes that
/// long text, and `numbered_fields` null fields named `k0`, `k1` and so on are added.
fn expand_arguments(arguments: &Value, numbered_fields: u64) -> Value {
    let Some(fields) = arguments.as_object() else {
        return arguments.clone();
    };
    let mut expanded = Map::new();
    for (key, value) in fields {
        let value = match (value["repeat"].as_str(), value["times"].as_u64()) {
            (Some(piece), Some(times)) => piece.repeat(times as usize).into(),
            _ => value.clone(),
        };
        expanded.insert(key.clone(), value);
    }
    for number in 0..numbered_fields {
        expanded.insert(format!("k{number}"), Value::Null);
    }
    expanded.into()
}

/// An attribute of a raw span, parsed if it is JSON text.
fn parsed_attribute(span: &Value, key: &str) -> Value {
    let value = &span["attributes"][key];
    let parsed = value.as_str().and_then(|json| json.parse().ok());
    parsed.unwrap_or_else(|| value.clone())
}

#[test]
fn arguments_are_masked_as_in_every_sdk() {
    let file = json_file("sdk/cases/masking.json");
    let folder = Folder::new();
    let server = folder.serve();
    for case in items(&file["cases"]) {
        let numbered_fields = case["numbered"].as_u64().unwrap_or(0);
        let tool = json!({
            "name": "pay",
            "effect": "read",
            "arguments": expand_arguments(&case["arguments"], numbered_fields),
            "safe": case["safe"],
        });
        let workflow = json!({ "name": "masking", "policy": case["policy"] });
        let run_id = server.play(workflow, json!([{ "tool": tool }]));

        let raw = server
            .get_with(&format!("/api/v1/runs/{run_id}/raw"), &[server.owner()])
            .json();
        let action = items(&raw["spans"])
            .iter()
            .find(|span| span["attributes"]["untaken.kind"] == "action")
            .unwrap();
        let name = &case["name"];
        assert_eq!(
            parsed_attribute(action, "gen_ai.tool.call.arguments"),
            expand_arguments(&case["masked"], numbered_fields),
            "{name}"
        );
        if let Some(expected) = case.get("actual") {
            let checks = parsed_attribute(action, "untaken.policy.checks");
            let checked_values: Value = items(&checks)
                .iter()
                .map(|check| check["actual"].clone())
                .collect();
            assert_eq!(&checked_values, expected, "{name}");
        }
    }
}

/// True if `sent` has everything that `expected` has. A field named `answer` is left out, because
/// it holds the engine's reply to the message.
fn includes(sent: &Value, expected: &Value) -> bool {
    match (sent, expected) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(key, value)| key == "answer" || includes(&sent[key], value)),
        (Value::Array(sent), Value::Array(expected)) => {
            let mut pairs = sent.iter().zip(expected);
            sent.len() == expected.len() && pairs.all(|(sent, expected)| includes(sent, expected))
        }
        _ => sent == expected,
    }
}

/// Plays the replay engine's side of a case: checks each message that the agent sends, gives the
/// case's answer to it, and hangs up after the last one.
fn act_as_engine(mut connection: TcpStream, file: &Value, case: &Value) {
    let start = with_overrides(&file["start"], &case["start"]);
    let hello = with_overrides(
        &file["hello"],
        &json!({ "secret": "secret", "answer": start }),
    );
    let mut lines = BufReader::new(connection.try_clone().unwrap()).lines();
    for expected in std::iter::once(&hello).chain(items(&case["messages"])) {
        let line = lines.next().unwrap().unwrap();
        let sent: Value = line.parse().unwrap();
        assert!(
            includes(&sent, expected),
            "{}: sent {sent}, and not {expected}",
            case["name"]
        );
        let answer = &expected["answer"];
        if !answer.is_null() {
            writeln!(connection, "{answer}").unwrap();
        }
    }
}

#[test]
fn the_replay_protocol_is_spoken_as_in_every_sdk() {
    let file = json_file("sdk/cases/replay.json");
    for case in items(&file["cases"]) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let process = command_for_case(&file, case)
            .env("UNTAKEN_REPLAY", format!("{address}/secret"))
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();

        let (connection, _) = listener.accept().unwrap();
        act_as_engine(connection, &file, case);

        let output = process.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        let name = &case["name"];
        assert_eq!(logged(&stderr, "result"), case["results"], "{name}");
        assert_eq!(logged(&stderr, "ran"), case["ran"], "{name}");
    }
}
