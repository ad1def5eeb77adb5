//! The cases in `sdk/cases` for checks, masking and the replay protocol, on the Rust SDK.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Folder, Output, agent, items, json_file, text};

/// `base`, with the fields of `changes` in place of its own.
fn amended(base: &Value, changes: &Value) -> Value {
    let mut amended = base.clone();
    for (key, value) in changes.as_object().into_iter().flatten() {
        amended[key] = value.clone();
    }
    amended
}

fn script(workflow: Value, steps: &Value) -> Command {
    let mut command = agent(&[
        "script",
        &json!({ "workflow": workflow, "steps": steps }).to_string(),
    ]);
    command.env("LOG_STEPS", "1").env("PATIENT", "1");
    command
}

/// What the script logged under this key.
fn logged(stderr: &str, key: &str) -> Value {
    let entries = stderr.lines().filter_map(|line| line.parse::<Value>().ok());
    entries
        .filter_map(|entry| entry.get(key).cloned())
        .collect()
}

#[test]
fn checks_apply_in_the_shared_order() {
    let (folder, file) = (Folder::new(), json_file("sdk/cases/checks.json"));
    let server = folder.serve();
    // This SDK's check is a verdict, which cannot be asked again.
    for case in items(&file["cases"])
        .iter()
        .filter(|case| case["steps"][0]["tool"]["recheck"].is_null())
    {
        let mut command = script(
            amended(&file["workflow"], &case["workflow"]),
            &case["steps"],
        );
        let Output {
            stdout: run,
            stderr,
            ..
        } = Output::of(command.env("UNTAKEN_ENDPOINT", &server.url));
        let rows =
            folder.sql(&text(case.get("sql").unwrap_or(&file["sql"])).replace("$run", run.trim()));
        let rows: Value = rows
            .iter()
            .map(|row| Value::from_iter(row.as_object().unwrap().values().cloned()))
            .collect();
        let asked = case.get("asked").cloned().unwrap_or(json!([]));
        let found = [logged(&stderr, "ran"), logged(&stderr, "asked"), rows];
        assert_eq!(
            found,
            [case["ran"].clone(), asked, case["rows"].clone()],
            "{}",
            case["name"]
        );
    }
}

fn expanded(object: &Value, numbered: u64) -> Value {
    let Some(fields) = object.as_object() else {
        return object.clone();
    };
    let long = |value: &Value| {
        Some(
            value["repeat"]
                .as_str()?
                .repeat(value["times"].as_u64()? as usize)
                .into(),
        )
    };
    let given = fields
        .iter()
        .map(|(key, value)| (key.clone(), long(value).unwrap_or(value.clone())));
    given
        .chain((0..numbered).map(|number| (format!("k{number}"), Value::Null)))
        .collect()
}

#[test]
fn arguments_are_masked_as_in_every_sdk() {
    let folder = Folder::new();
    let server = folder.serve();
    for case in items(&json_file("sdk/cases/masking.json")["cases"]) {
        let numbered = case["numbered"].as_u64().unwrap_or(0);
        let arguments = expanded(&case["arguments"], numbered);
        let tool = json!({ "name": "pay", "effect": "read", "arguments": arguments, "safe": case["safe"] });
        let run = server.play(
            json!({ "name": "masking", "policy": case["policy"] }),
            json!([{ "tool": tool }]),
        );
        let raw = server
            .get_with(&format!("/api/v1/runs/{run}/raw"), &[server.owner()])
            .json();
        let span = items(&raw["spans"])
            .iter()
            .find(|span| span["attributes"]["untaken.kind"] == "action")
            .unwrap();
        let attribute = |key: &str| {
            let value = &span["attributes"][key];
            value
                .as_str()
                .and_then(|json| json.parse().ok())
                .unwrap_or(value.clone())
        };
        assert_eq!(
            attribute("gen_ai.tool.call.arguments"),
            expanded(&case["masked"], numbered),
            "{}",
            case["name"]
        );
        if let Some(expected) = case.get("actual") {
            let checks = attribute("untaken.policy.checks");
            let actual: Value = items(&checks)
                .iter()
                .map(|check| check["actual"].clone())
                .collect();
            assert_eq!(&actual, expected, "{}", case["name"]);
        }
    }
}

/// Whether `sent` has all that `expected` has.
fn covers(sent: &Value, expected: &Value) -> bool {
    match (sent, expected) {
        (Value::Object(_), Value::Object(fields)) => fields
            .iter()
            .all(|(key, value)| key == "answer" || covers(&sent[key], value)),
        (Value::Array(sent), Value::Array(expected)) => {
            sent.len() == expected.len()
                && sent
                    .iter()
                    .zip(expected)
                    .all(|(sent, expected)| covers(sent, expected))
        }
        _ => sent == expected,
    }
}

#[test]
fn the_replay_protocol_is_spoken_as_in_every_sdk() {
    let file = json_file("sdk/cases/replay.json");
    for case in items(&file["cases"]) {
        let engine = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut command = script(
            amended(&file["workflow"], &case["workflow"]),
            &case["steps"],
        );
        command.env(
            "UNTAKEN_REPLAY",
            format!("{}/secret", engine.local_addr().unwrap()),
        );
        let runner = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();

        let (mut stream, _) = engine.accept().unwrap();
        let mut lines = BufReader::new(stream.try_clone().unwrap()).lines();
        let start = amended(&file["start"], &case["start"]);
        let hello = amended(
            &file["hello"],
            &json!({ "secret": "secret", "answer": start }),
        );
        for expected in [&hello].into_iter().chain(items(&case["messages"])) {
            let sent: Value = lines.next().unwrap().unwrap().parse().unwrap();
            assert!(
                covers(&sent, expected),
                "{}: sent {sent}, and not {expected}",
                case["name"]
            );
            if let Some(answer) = expected.get("answer").filter(|answer| !answer.is_null()) {
                writeln!(stream, "{answer}").unwrap();
            }
        }
        drop((lines, stream));
        let stderr = String::from_utf8(runner.wait_with_output().unwrap().stderr).unwrap();
        let found = [logged(&stderr, "result"), logged(&stderr, "ran")];
        assert_eq!(
            found,
            [case["results"].clone(), case["ran"].clone()],
            "{}",
            case["name"]
        );
    }
}
