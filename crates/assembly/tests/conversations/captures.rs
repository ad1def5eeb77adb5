//! Finds each user's message, reply, argument and result of a capture exactly once and in order. The
//! truth is the capture's `expected.json`, and what the sender left out is known from its bytes.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use untaken_conversation::{Call, CallResult, CallState, Conversation, EntryBody};
use untaken_model::{Evidence, Origin, Run};
use untaken_testkit::captures::{Capture, items, text};
use untaken_testkit::import::{Import, repository};

use crate::messages::{plain, text_of};

/// The captures that have the text which came with a call only outside their messages: in a field
/// that is also used for private reasoning, in a Python `repr`, in the provider's raw response, and in a
/// write to memory.
const HIDE_TEXT_WITH_CALLS: &[&str] = &[
    "autogen-openinference",
    "dspy-openinference",
    "genkit",
    "voltagent",
];

#[test]
fn every_capture_is_told_once_and_in_order() {
    for group in ["agents", "approvals", "decisions", "long", "more", "refund"] {
        for name in Capture::names_in(group) {
            check_capture(&repository("tests/captures").join(name));
        }
    }
}

struct Told {
    name: String,
    expected: Value,
    /// All the requests, as text.
    sent: String,
    unreadable: Value,
    conversation: Conversation,
}

pub(crate) fn check_capture(folder: &Path) {
    let name = folder.file_name().unwrap().display().to_string();
    let read_json = |path| {
        std::fs::read(path).map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap())
    };
    let expected = read_json(folder.join("expected.json"));
    let mut import = Import::new();
    let mut sent = String::new();
    for request in items(&expected["requests"]) {
        let bytes = std::fs::read(folder.join(text(&request["file"]))).unwrap();
        sent.push_str(&String::from_utf8_lossy(&bytes));
        import.try_add_content(bytes);
    }
    let told = Told {
        expected,
        sent,
        unreadable: read_json(
            repository("tests/captures/more")
                .join(&name)
                .join("unreadable.json"),
        ),
        name,
        conversation: import.conversation(),
    };
    let call_indexes = told.check_calls();
    told.check_prompts(&call_indexes);
    told.check_replies(&call_indexes);
    check_against_rows(&told.name, &told.conversation, &import.runs());
}

impl Told {
    fn expected_calls(&self) -> Vec<&Value> {
        let calls = items(&self.expected["tool_calls"]).iter();
        calls
            .filter(|call| call["kind"] != "framework" && call["name"] != "final_answer")
            .collect()
    }

    fn carries(&self, fact: &str) -> bool {
        let note = &self.expected["present"][fact];
        let is_listed = |place: &str| note[place].as_array().is_some_and(|list| !list.is_empty());
        let is_readable =
            self.unreadable[if fact == "error_text" { "result" } else { fact }].is_null();
        is_readable && (note.is_null() || is_listed("on_tool_span") || is_listed("elsewhere"))
    }

    /// The calls with their indexes. One that was refused after a pause is counted where it was refused.
    fn calls(&self) -> Vec<(usize, &Call)> {
        let entries = &self.conversation.entries;
        let mut calls: Vec<(usize, &Call)> = Vec::new();
        for (index, entry) in entries.iter().enumerate() {
            let EntryBody::Call(call) = &entry.body else {
                continue;
            };
            let is_resumed = |(paused, earlier): &mut (usize, &Call)| {
                entries[*paused].run_id != entry.run_id
                    && earlier.name == call.name
                    && self.results_of(*paused).is_empty()
            };
            if self.expected["answer"] == "refused" {
                calls.pop_if(is_resumed);
            }
            calls.push((index, call));
        }
        calls
    }

    fn results_of(&self, call_index: usize) -> Vec<(usize, &CallResult)> {
        let entries = self.conversation.entries.iter().enumerate();
        let results = entries.filter_map(|(index, entry)| match &entry.body {
            EntryBody::Result(result) if result.call == Some(call_index) => Some((index, result)),
            _ => None,
        });
        results.collect()
    }

    /// Returns the entry of each expected call.
    fn check_calls(&self) -> Vec<usize> {
        let name = &self.name;
        let expected_calls = self.expected_calls();
        let mut calls = self.calls();
        assert_eq!(calls.len(), expected_calls.len(), "{name}: calls");
        let is_stray =
            |body: &EntryBody| matches!(body, EntryBody::Result(result) if result.call.is_none());
        assert!(
            !self
                .conversation
                .entries
                .iter()
                .any(|entry| is_stray(&entry.body)),
            "{name}"
        );

        let mut indexes = Vec::new();
        for expected in expected_calls {
            // Calls that ran side by side may have begun in either order.
            let reach = if expected["parallel"] == true { 3 } else { 1 };
            let position = calls
                .iter()
                .take(reach)
                .position(|(_, call)| self.is_call(call, expected));
            let position =
                position.unwrap_or_else(|| panic!("{name}: {expected} is not {:?}", calls[0]));
            let (index, _) = calls.remove(position);
            self.check_result(index, expected);
            indexes.push(index);
        }
        indexes
    }

    fn is_call(&self, call: &Call, expected: &Value) -> bool {
        let is_handoff = expected["kind"] == "handoff";
        let has_name = call.name.ends_with(text(&expected["name"])) || is_handoff;
        let has_arguments = match &call.arguments {
            Some(arguments) => is_handoff || holds(arguments, &expected["arguments"]),
            None => {
                !self.carries("arguments") || !self.was_sent(&expected["arguments"]) || is_handoff
            }
        };
        has_name && has_arguments
    }

    fn check_result(&self, call_index: usize, expected: &Value) {
        let name = &self.name;
        let results = self.results_of(call_index);
        let (fact, value) = if expected["error"].is_string() {
            ("error_text", &expected["error"])
        } else {
            ("result", &expected["result"])
        };
        match results[..] {
            [] => assert!(
                value.is_null()
                    || !self.carries(fact)
                    || !self.was_sent(value)
                    || expected["kind"] == "handoff",
                "{name}: no result for {expected}"
            ),
            [(index, result)] => {
                assert!(index > call_index, "{name}");
                let is_checked = self.carries(fact) && self.was_sent(value);
                assert!(
                    !is_checked || holds(&result.value, value),
                    "{name}: {result:?} is not {value}"
                );
            }
            _ => panic!("{name}: several results for {expected}"),
        }
    }

    fn was_sent(&self, value: &Value) -> bool {
        leaves(value)
            .iter()
            .all(|leaf| self.sent.contains(leaf.as_str()))
    }

    /// The messages of the main agents that have this text.
    fn find(&self, wanted: &str, is_reply: bool) -> Vec<usize> {
        let mut indexes = Vec::new();
        for (index, entry) in self.conversation.entries.iter().enumerate() {
            let blocks = match &entry.body {
                EntryBody::User { blocks } if !is_reply && !entry.is_nested => blocks,
                EntryBody::Reply { blocks } if is_reply => blocks,
                _ => continue,
            };
            if text_of(blocks).contains(wanted) {
                assert!(!entry.is_history, "{}: {wanted}", self.name);
                indexes.push(index);
            }
        }
        indexes
    }

    fn check_prompts(&self, call_indexes: &[usize]) {
        let single = std::slice::from_ref(&self.expected["prompt"]);
        let prompts = self.expected["prompt_texts"]
            .as_array()
            .map_or(single, Vec::as_slice);
        for (prompt, number) in prompts.iter().filter_map(Value::as_str).zip(1..) {
            let found = self.find(prompt, false);
            assert_eq!(
                found.len(),
                usize::from(self.sent.contains(prompt)),
                "{}: {prompt}",
                self.name
            );
            for (call, &call_index) in self.expected_calls().iter().zip(call_indexes) {
                let is_later = call["prompt"].as_i64().unwrap_or(1) >= number;
                assert!(
                    found.iter().all(|&index| (index < call_index) == is_later),
                    "{}: {prompt}",
                    self.name
                );
            }
        }
    }

    fn check_replies(&self, call_indexes: &[usize]) {
        let name = &self.name;
        for model_call in self.expected["model_calls"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let Some(reply) = model_call["text"]
                .as_str()
                .filter(|reply| self.sent.contains(reply))
            else {
                continue;
            };
            let found = self.find(reply, true);
            let has_calls = !items(&model_call["chosen"]).is_empty();
            if found.is_empty() && has_calls && HIDE_TEXT_WITH_CALLS.contains(&name.as_str()) {
                continue;
            }
            assert_eq!(found.len(), 1, "{name}: {reply}");
            for (call, &call_index) in self.expected_calls().iter().zip(call_indexes) {
                if call["agent"] == model_call["agent"] && call["turn"].is_i64() {
                    let is_later = call["turn"].as_i64() >= model_call["turn"].as_i64();
                    assert_eq!(found[0] < call_index, is_later, "{name}: {reply}");
                }
            }
        }
    }
}

fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::Null | Value::Bool(_) => Vec::new(),
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        Value::String(text) if text.starts_with(['{', '[']) => {
            serde_json::from_str(text).map_or_else(|_| vec![text.clone()], |parsed| leaves(&parsed))
        }
        Value::String(_) | Value::Number(_) => vec![plain(value)],
    }
}

/// A framework may wrap a value, reword an error around its text, or give the model a result with
/// headings that the tool did not return. So this asks for the last line of each text.
fn holds(told: &Value, expected: &Value) -> bool {
    let told = leaves(told).join("\n");
    leaves(expected)
        .iter()
        .all(|leaf| told.contains(leaf.trim().lines().last().unwrap_or_default()))
}

/// The calls are the rows of `actions`, and every inferred influence is among the sources.
pub(crate) fn check_against_rows(name: &str, conversation: &Conversation, runs: &[Run]) {
    let entries = &conversation.entries;
    for run in runs {
        let mut action_ids = Vec::new();
        let mut sources = BTreeSet::new();
        for entry in entries.iter().filter(|entry| entry.run_id == run.run_id) {
            let EntryBody::Call(call) = &entry.body else {
                continue;
            };
            if call.state == CallState::Attempted {
                action_ids.push(entry.span_id.unwrap());
            }
            for source in &call.sources {
                for holder in source.entries.iter().map(|&index| &entries[index]) {
                    let from = match holder.body {
                        EntryBody::Result(_) | EntryBody::Document(_)
                            if !holder.is_history && holder.run_id == run.run_id =>
                        {
                            holder.span_id
                        }
                        _ => None,
                    };
                    sources.insert((entry.span_id, source.argument.as_str(), from));
                }
            }
        }
        let rows: Vec<_> = run.actions.iter().map(|action| action.span_id).collect();
        assert_eq!(action_ids, rows, "{name}");

        for row in run
            .influences
            .iter()
            .filter(|row| row.evidence == Evidence::Inferred && row.source != Origin::History)
        {
            let argument = row.argument.as_deref().unwrap();
            assert!(
                sources.contains(&(Some(row.to_span_id), argument, row.from_span_id)),
                "{name}: {argument} from {:?}",
                row.source
            );
        }
    }
}
