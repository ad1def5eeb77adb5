//! The conversations of the public runs, files and captures that are not in the repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use untaken_conversation::EntryBody;
use untaken_testkit::captures::{items, text};
use untaken_testkit::import::Import;

use crate::captures::{check_against_rows, check_capture};
use crate::messages::text_of;

fn reference(path: &str) -> PathBuf {
    Path::new(&std::env::var("UNTAKEN_REFERENCE_DATA").unwrap()).join(path)
}

fn paths_in(folder: &str) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(reference(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn every_capture_is_told_once_and_in_order() {
    for group in [
        "captures",
        "captures-decisions",
        "captures-long",
        "captures-more",
    ] {
        for folder in paths_in(group).iter().filter(|path| path.is_dir()) {
            check_capture(folder);
        }
    }
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn every_public_run_is_told_as_its_transcript_has_it() {
    let mut count = 0;
    for file in ["airline", "retail", "telecom-base", "telecom-tuned"] {
        let lines = std::fs::read_to_string(reference(&format!("runs/{file}.jsonl"))).unwrap();
        for line in lines.lines() {
            check_transcript(line);
            count += 1;
        }
    }
    assert_eq!(count, 191);
}

/// JSON in a text is compared as JSON, at any depth.
fn parsed(value: &Value) -> Value {
    match value {
        Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
            serde_json::from_str(text).map_or_else(|_| value.clone(), |inner| parsed(&inner))
        }
        Value::Array(items) => items.iter().map(parsed).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), parsed(field)))
            .collect(),
        Value::Null => json!(""),
        _ => value.clone(),
    }
}

/// Each result is put right after its call, which is where a transcript's spans have it.
fn steps_in_transcript(messages: &[Value]) -> Vec<Value> {
    let mut steps = Vec::new();
    for (position, message) in messages.iter().enumerate() {
        let role = text(&message["role"]);
        let content = message["content"].as_str().unwrap_or_default();
        if role != "tool" && !content.trim().is_empty() {
            steps.push(json!([role, content]));
        }
        let calls = message["tool_calls"].as_array().into_iter().flatten();
        for (call, answer) in calls.zip(position + 1..) {
            steps.push(json!([
                call["function"]["name"],
                parsed(&call["function"]["arguments"])
            ]));
            if let Some(result) = messages
                .get(answer)
                .filter(|result| result["role"] == "tool")
            {
                steps.push(json!(["tool", parsed(&result["content"])]));
            }
        }
    }
    steps
}

fn check_transcript(line: &str) {
    let transcript: Value = serde_json::from_str(line).unwrap();
    let name = text(&transcript["id"]);
    let mut import = Import::new();
    let conversation = import.add_content(line).conversation();

    let mut told = Vec::new();
    for entry in &conversation.entries {
        assert!(!entry.is_history && !entry.is_nested, "{name}");
        told.push(match &entry.body {
            EntryBody::Instructions { blocks } => json!(["system", text_of(blocks)]),
            EntryBody::User { blocks } => json!(["user", text_of(blocks)]),
            EntryBody::Reply { blocks } => json!(["assistant", text_of(blocks)]),
            EntryBody::Call(call) => json!([call.name, parsed(call.arguments.as_ref().unwrap())]),
            EntryBody::Result(result) => json!(["tool", parsed(&result.value)]),
            EntryBody::Document(_) | EntryBody::Missing { .. } => continue,
        });
    }
    let expected = steps_in_transcript(items(&transcript["messages"]));
    for (told, expected) in told.iter().zip(&expected) {
        assert_eq!(told, expected, "{name}");
    }
    assert_eq!(told.len(), expected.len(), "{name}");
    check_against_rows(name, &conversation, &import.runs());
}

/// Counts the texts of everything that looks like a user's or a model's message, at any depth.
fn collect_messages(value: &Value, texts: &mut BTreeMap<String, usize>) {
    match value {
        Value::Array(items) => {
            for item in items {
                collect_messages(item, texts);
            }
        }
        Value::Object(fields) => {
            let role = ["role", "source", "type"]
                .iter()
                .find_map(|key| fields.get(*key)?.as_str());
            if matches!(
                role,
                Some("user" | "assistant" | "model" | "agent" | "human" | "ai")
            ) {
                for content in ["content", "parts", "message"].map(|key| &value[key]) {
                    let blocks = content
                        .as_array()
                        .map_or(std::slice::from_ref(content), Vec::as_slice);
                    for block in blocks
                        .iter()
                        .filter(|block| block["type"].is_null() || block["type"] == "text")
                    {
                        let text = block
                            .as_str()
                            .or(block["text"].as_str())
                            .or(block["content"].as_str());
                        if let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) {
                            *texts.entry(text.into()).or_default() += 1;
                        }
                    }
                }
            }
            for field in fields.values() {
                collect_messages(field, texts);
            }
        }
        _ => {}
    }
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn every_message_in_an_exported_file_is_told_once() {
    let mut paths = [paths_in("files"), paths_in("exports")].concat();
    paths.retain(|path| path.extension().is_some_and(|extension| extension != "md"));
    for path in paths {
        let name = path.display().to_string();
        let content = std::fs::read_to_string(&path).unwrap();
        let mut expected = BTreeMap::new();
        for value in serde_json::Deserializer::from_str(&content).into_iter::<Value>() {
            collect_messages(&parsed(&value.unwrap()), &mut expected);
        }

        let mut import = Import::new();
        import.try_add_content(&content);
        let conversation = import.conversation();
        // These are the Python `repr`s of calls.
        expected.retain(|text, _| !text.starts_with("ResponseFunctionToolCall("));
        for (wanted, times) in &expected {
            let is_it = |body: &EntryBody| match body {
                EntryBody::User { blocks } | EntryBody::Reply { blocks } => {
                    text_of(blocks).trim() == wanted
                }
                EntryBody::Result(result) => result
                    .value
                    .as_str()
                    .is_some_and(|text| text.trim() == wanted),
                _ => false,
            };
            let count = conversation
                .entries
                .iter()
                .filter(|entry| is_it(&entry.body))
                .count();
            // A trajectory lists each message once, and a trace repeats its history.
            let expected_count = if name.ends_with("mini-swe-agent.json") {
                *times
            } else {
                1
            };
            assert_eq!(count, expected_count, "{name}: {wanted}");
        }
        check_against_rows(&name, &conversation, &import.runs());
    }
}
