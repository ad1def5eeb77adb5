//! The people in real runs cannot be read from the store, and can be found and erased.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::Value;

use super::{benchmark_file, data_path, read_transcripts, tool_calls};
use crate::harness::{Folder, Server, assert_hidden, everything, items, text};

/// Where the benchmarks' tool results have personal data, as JSON pointers.
const PERSONAL_FIELDS: [&str; 11] = [
    "/user_id",
    "/email",
    "/dob",
    "/date_of_birth",
    "/phone_number",
    "/full_name",
    "/name/last_name",
    "/address/address1",
    "/address/street",
    "/passengers/0/dob",
    "/passengers/0/last_name",
];

/// For each identifier, the sessions or the ids of the runs that contain it.
type RunsByIdentifier = BTreeMap<String, BTreeSet<String>>;

fn personal_values(transcript: &Value) -> Vec<String> {
    let tool_results = items(&transcript["messages"])
        .iter()
        .filter_map(|message| message["content"].as_str()?.parse::<Value>().ok());

    let mut values = Vec::new();
    for result in tool_results {
        for field in PERSONAL_FIELDS {
            // A very short surname would turn up in random bytes.
            if let Some(value) = result.pointer(field).map(text)
                && value.len() > 5
            {
                values.push(value.to_owned());
            }
        }
    }
    values
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_customers_in_real_runs_are_not_readable() {
    let folder = Folder::new();
    let mut values = BTreeSet::new();
    for benchmark in ["airline", "retail", "telecom-base"] {
        folder.run(&["import", &benchmark_file(benchmark)]).ok();
        values.extend(read_transcripts(benchmark).iter().flat_map(personal_values));
    }
    assert!(values.len() > 150);

    let secrets: Vec<&str> = values.iter().map(String::as_str).collect();
    assert_hidden(&everything(&folder, true), &secrets);
    for run_id in folder.rows("SELECT run_id FROM runs") {
        let fixture = folder.run(&["fixture", &run_id]).ok();
        assert_hidden(&fixture, &secrets);
    }
}

/// The content and the tool arguments of every message but the system prompt.
fn conversation_texts(transcript: &Value) -> Vec<&str> {
    let mut texts = Vec::new();
    for message in items(&transcript["messages"]) {
        if message["role"] == "system" {
            continue;
        }
        for call in tool_calls(message) {
            texts.extend(call["function"]["arguments"].as_str());
        }
        texts.extend(message["content"].as_str());
    }
    texts
}

/// Records that `run` contains each match of `pattern` in `content`.
fn add_matches(index: &mut RunsByIdentifier, pattern: &Regex, content: &str, run: &str) {
    for found in pattern.find_iter(content) {
        let runs = index.entry(found.as_str().to_owned()).or_default();
        runs.insert(run.to_owned());
    }
}

/// Every email address, user id and other id in the benchmarks, with the sessions that contain it.
fn sessions_by_identifier() -> RunsByIdentifier {
    let forms = [
        r"[\w.]+@\w+(\.\w+)+",
        r"[a-z]+_[a-z]+_\d{4,}",
        r"W\d{7}",
        r"[A-Z]\d{4}",
        r"[A-Z][A-Z0-9]{5}",
    ];
    let pattern = Regex::new(&format!(r"(?-u)\b({})\b", forms.join("|"))).unwrap();

    let mut index = RunsByIdentifier::new();
    for benchmark in ["airline", "retail", "telecom-base", "telecom-tuned"] {
        for transcript in read_transcripts(benchmark) {
            for content in conversation_texts(&transcript) {
                add_matches(&mut index, &pattern, content, text(&transcript["id"]));
            }
        }
    }
    // This word has the form of a reservation's id.
    index.remove("PLEASE");
    index
}

/// Searches for an identifier, and returns this field of each run that is found.
fn find_runs(server: &Server, identifier: &str, field: &str) -> BTreeSet<String> {
    let listed = server
        .get(&format!("/api/v1/runs?limit=1000&find={identifier}"))
        .json();
    items(&listed)
        .iter()
        .map(|run| text(&run[field]).to_owned())
        .collect()
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn every_identifier_finds_each_run_that_holds_it_and_erasure_leaves_none() {
    let index = sessions_by_identifier();
    assert!(index.len() > 400, "{}", index.len());
    let folder = Folder::new();
    folder.run(&["import", &data_path("runs")]).ok();
    let server = folder.serve();

    let mut missed = Vec::new();
    for (identifier, sessions) in &index {
        for session in sessions.difference(&find_runs(&server, identifier, "session")) {
            missed.push(format!("{identifier} in {session}"));
        }
    }
    println!("{} identifiers", index.len());
    assert!(missed.is_empty(), "{missed:?}");

    let emails_and_user_ids: Vec<&str> = index
        .keys()
        .map(String::as_str)
        .filter(|identifier| identifier.contains(['@', '_']))
        .collect();
    for &person in &emails_and_user_ids {
        folder.run(&["erase", "--person", person, "--yes"]).ok();
        let remaining = BTreeSet::from_iter(folder.rows("SELECT session FROM runs"));
        assert!(remaining.is_disjoint(&index[person]), "{person}");
    }
    drop(server);
    assert_hidden(&everything(&folder, true), &emails_and_user_ids);
}

/// Every email address and id in the demo's payloads, with the ids of the runs that contain it.
fn demo_runs_by_identifier(folder: &Folder, server: &Server) -> RunsByIdentifier {
    let pattern =
        Regex::new(r"(?-u)\b(?:[\w.]+@example\.com|(?:INV|T)-\d+|(?:cus|ch|re)_\w*\d\w*)").unwrap();
    let mut index = RunsByIdentifier::new();
    for run_id in folder.rows("SELECT run_id FROM runs") {
        let raw = server.get_with(&format!("/api/v1/runs/{run_id}/raw"), &[server.owner()]);
        add_matches(&mut index, &pattern, &raw.text(), &run_id);
    }
    index
}

/// This needs no reference data. It is here because it is slow.
#[test]
#[ignore = "runs with the reference tests"]
fn every_identifier_of_the_demo_is_found_and_can_be_erased() {
    const DEMO_RUNS: usize = 408;

    let folder = Folder::new();
    folder.run(&["demo", "--no-serve"]).ok();
    let server = folder.serve();
    let index = demo_runs_by_identifier(&folder, &server);
    assert!(index.len() > 1000, "{}", index.len());

    for (identifier, run_ids) in &index {
        let found = find_runs(&server, identifier, "run_id");
        assert!(found.is_superset(run_ids), "{identifier}");
    }

    let some_emails: Vec<&String> = index
        .keys()
        .filter(|identifier| identifier.contains('@'))
        .step_by(30)
        .collect();
    for &email in &some_emails {
        folder.run(&["erase", "--person", email, "--yes"]).ok();
        for run_id in &index[email] {
            folder.run(&["show", run_id, "--raw"]).fails(2, "erased");
        }
    }
    let remaining_count = DEMO_RUNS - some_emails.len();
    assert_eq!(
        folder.rows("SELECT count(*) FROM runs"),
        [remaining_count.to_string()]
    );
}
