//! Files that are damaged, missing or not telemetry at all.

use serde_json::json;
use untaken_testkit::spans::{agent, request};

use super::transcript;
use crate::harness::{Folder, Output, gzip};

/// Imports a file in which lines 2 and 8 are good, line 7 has a good span and a bad one, and every
/// other line is bad in its own way.
fn import_a_file_with_bad_lines() -> (Folder, Output) {
    let long_message = json!({ "role": "user", "content": "x".repeat(1 << 20) });
    let lines = [
        r#"{"id": "dana@example.com", "messages": [{"role": "us"#.into(),
        transcript("chat-1").to_string(),
        r#"{"id": "x", "messages": "dana@example.com"}"#.into(),
        r#"{"messages": [{"content": "hello"}]}"#.into(),
        r#"{"something": "else"}"#.into(),
        json!({ "messages": [long_message] }).to_string(),
        request(&[agent(), json!({ "name": "no ids" })]),
        transcript("chat-2").to_string(),
    ];
    let folder = Folder::with_config("[limits]\nbody_mib = 1");
    let file = folder.write("chats.jsonl", lines.join("\n"));
    let output = folder.run(&["import", &file]);
    (folder, output)
}

#[test]
fn each_bad_line_is_reported_with_its_reason_and_without_its_content() {
    let (_folder, output) = import_a_file_with_bad_lines();
    let output = output.prints(2, "6 rejected");
    for reason in [
        "chats.jsonl, line 1: it is not valid JSON",
        "line 3: it is not a chat transcript: `messages` is not a list",
        "line 4: it is not a chat transcript: message 1 has no `role`",
        "line 5: it is not OTLP",
        "line 6: it is over the limit of 1 MiB",
        "line 7: 1 record(s) rejected because its trace id is missing",
    ] {
        assert!(output.stderr.contains(reason), "{reason}: {output:?}");
    }
    assert!(!output.stderr.contains("dana"), "{output:?}");
}

#[test]
fn a_bad_line_costs_only_that_line() {
    let (folder, _output) = import_a_file_with_bad_lines();
    assert_eq!(
        folder.rows("SELECT session FROM runs WHERE spans > 0 ORDER BY 1"),
        ["chat-1", "chat-2", "-"]
    );
    let refused_transcripts =
        "SELECT count(*) FROM gaps WHERE kind = 'refused' AND detail LIKE '%transcript%'";
    assert_eq!(folder.rows(refused_transcripts), ["2"]);
    let report = folder.run(&["maintain", "--json"]).json();
    assert_eq!(report["records"]["rejected"], 1);
}

#[test]
fn a_first_line_that_is_cut_anywhere_costs_only_that_line() {
    let folder = Folder::new();
    let first_line = transcript("chat-1").to_string();
    let second_line = transcript("chat-2").to_string();
    // Each cut comes after a character that leaves a value open. The brace that starts the line is
    // skipped, because a file of indented JSON starts with that line too.
    for (index, _) in first_line.match_indices(['[', '{', ':']).skip(1).take(7) {
        let cut_line = &first_line[..=index];
        let file = folder.write("cut.jsonl", format!("{cut_line}\n{second_line}\n"));
        let output = folder
            .run(&["import", &file])
            .fails(2, "cut.jsonl, line 1: it is not valid JSON")
            .prints(2, " 1 rejected");
        assert!(output.stdout.starts_with("Read 1 trace."), "{output:?}");
    }
}

fn indented_array_of_two_transcripts() -> String {
    format!("{:#}", json!([transcript("chat-1"), transcript("chat-2")]))
}

#[test]
fn an_array_that_is_cut_is_named_and_keeps_its_whole_items() {
    let folder = Folder::new();
    let whole = indented_array_of_two_transcripts();
    let file = folder.write("cut.json", &whole[..whole.len() - 99]);

    folder.run(&["import", &file]).fails(2, "cut.json, line ");

    assert_eq!(
        folder.rows("SELECT session, spans > 0 FROM runs ORDER BY 1"),
        ["chat-1 true", "- false"]
    );
}

#[test]
fn a_gzip_file_that_is_cut_is_named() {
    let folder = Folder::new();
    let whole = gzip(indented_array_of_two_transcripts().as_bytes());
    let file = folder.write("cut.gz", &whole[..whole.len() / 2]);
    folder.run(&["import", &file]).fails(2, "cut.gz");
}

#[test]
fn a_file_that_is_missing_empty_or_not_telemetry_is_named() {
    let folder = Folder::new();
    let empty_file = folder.write("empty.json", "");
    for (file, message) in [
        ("no/such.json", "no/such.json: No such file"),
        (empty_file.as_str(), "empty.json: it is empty"),
        (
            "LICENSE",
            "LICENSE: it is not OTLP or any other known form: it seems to be text that is not JSON",
        ),
    ] {
        folder.run(&["import", file]).fails(2, message);
    }
}

#[test]
fn a_closed_stdout_does_not_change_the_exit_code() {
    let folder = Folder::new();
    let file = folder.write("input.jsonl", format!("{}\n{{broken\n", transcript("a")));
    for (arguments, exit_code) in [
        (&["import", "--show", &file][..], 2),
        (&["doctor"], 1),
        (&["doctor", "--json"], 1),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = folder.command(arguments).stdout(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(exit_code), "{arguments:?}");
    }
}
