//! The requests of the captures and public runs that are not in the repository.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use untaken_providers::Api;
use untaken_testkit::import::Import;

use crate::captures::check_capture;
use crate::rules::{body, check_rules, items};

fn paths_in(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(&std::env::var("UNTAKEN_REFERENCE_DATA").unwrap()).join(folder);
    std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn each_coding_agents_requests_are_whole_or_say_that_they_are_not() {
    for folder in paths_in("captures-decisions")
        .iter()
        .chain(&paths_in("captures-more"))
    {
        let name = folder.file_name().unwrap().display().to_string();
        if ["claude", "codex", "gemini"]
            .iter()
            .any(|agent| name.starts_with(agent))
        {
            assert_eq!(check_capture(folder), name.starts_with("gemini"), "{name}");
        }
    }
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn each_files_requests_are_valid() {
    for path in paths_in("files").iter().chain(&paths_in("exports")) {
        let mut import = Import::new();
        import.try_add_content(std::fs::read(path).unwrap_or_default());
        for mut exchange in import.exchanges() {
            exchange.prompt.model = Some("small".into());
            check_rules(&exchange.prompt);
        }
    }
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_last_request_of_each_public_run_has_its_transcript_so_far() {
    let mut count = 0;
    for path in paths_in("runs")
        .iter()
        .filter(|path| path.extension().unwrap() == "jsonl")
    {
        for line in std::fs::read_to_string(path).unwrap().lines() {
            let transcript: Value = serde_json::from_str(line).unwrap();
            let messages = items(&transcript["messages"]);
            let end = messages
                .iter()
                .rposition(|message| message["role"] == "assistant")
                .unwrap();

            let mut prompt = Import::new()
                .add_content(line)
                .exchanges()
                .pop()
                .unwrap()
                .prompt;
            prompt.model = Some("small".into());
            check_rules(&prompt);
            let request = body(Api::Chat, &prompt);
            let rebuilt: Vec<Value> = items(&request["messages"])
                .iter()
                .filter_map(gist)
                .collect();
            let sent: Vec<Value> = messages[..end].iter().filter_map(gist).collect();
            for (rebuilt, sent) in rebuilt.iter().zip(&sent) {
                assert_eq!(rebuilt, sent, "{}", transcript["id"]);
            }
            assert_eq!(rebuilt.len(), sent.len());
            count += 1;
        }
    }
    assert_eq!(count, 191);
}

/// A message without its ids, which a transcript may repeat. Returns `None` if it says nothing.
fn gist(message: &Value) -> Option<Value> {
    let mut calls = Vec::new();
    for call in items(&message["tool_calls"]) {
        let arguments = &call["function"]["arguments"];
        let parsed = arguments
            .as_str()
            .and_then(|text| text.parse::<Value>().ok());
        calls.push(json!([
            call["function"]["name"],
            parsed.as_ref().unwrap_or(arguments)
        ]));
    }
    let text = message["content"].as_str().unwrap_or_default().trim();
    let says_something = !text.is_empty() || !calls.is_empty() || message["role"] == "tool";
    says_something.then(|| json!([message["role"], text, calls]))
}
