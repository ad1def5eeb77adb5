//! Detects the form of one item of a JSON file, and adds the item's records to a batch.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};

use super::guess::Guess;
use super::pages::Page;
use super::sink::Sink;
use super::{FileError, Location, jaeger, transcript};
use crate::otlp::json::{ResourceList, add_resource_list};
use crate::otlp::json_fields::LazyObject;

/// The keys under which an export wraps its content. Most APIs use `data`, version 2 of Tempo's
/// uses `trace`, and version 3 of Jaeger's uses `result`.
pub(super) const WRAPPER_KEYS: [&str; 3] = ["data", "trace", "result"];

/// The keys under which an export may list its items. Other things are listed under them too, so
/// the first element decides.
pub(super) const LIST_KEYS: [&str; 9] = [
    "items", "spans", "runs", "traces", "logs", "events", "results", "post", "patch",
];

/// A Langfuse trace lists its observations under this key. They are read apart from it only if the
/// object turns out to have no trace.
const OBSERVATIONS_KEY: &str = "observations";

/// How many lists and wrappers may be around an item. Each one has its content scanned again.
const MAX_WRAPPING: usize = 4;

/// Adds an item, or each of the items that it wraps, and reports what is wrong with them.
pub(super) fn add_item(json: &RawValue, location: Location, sink: &mut Sink<'_>) {
    add_wrapped_item(json, location, 0, sink);
}

fn add_wrapped_item(json: &RawValue, location: Location, depth: usize, sink: &mut Sink<'_>) {
    let object = LazyObject::new(json);
    if let Some(object) = &object
        && let Some(result) = add_object(object, json, sink)
    {
        sink.finish_json_item(location, json.get(), result);
        return;
    }

    let contents = match &object {
        _ if depth == MAX_WRAPPING => Vec::new(),
        Some(object) => wrapped_values(object, sink),
        None => elements(json),
    };
    if contents.is_empty() {
        let error = FileError::UnknownForm(Guess::from_json(json));
        sink.finish_json_item(location, json.get(), Err(error));
    } else if object.is_none() && contents.iter().any(|element| is_chat_message(element)) {
        add_message_list(&contents, location, sink);
    } else {
        let outer_runs = sink.start_page();
        for content in contents {
            add_wrapped_item(content, location, depth + 1, sink);
        }
        // `LazyObject` hides a null cursor, which marks the last page.
        let fields: BTreeMap<String, &RawValue> =
            serde_json::from_str(json.get()).unwrap_or_default();
        sink.finish_page(Page::read(|key| fields.get(key).copied()), outer_runs);
    }
}

/// Returns `None` if the object is of no known form.
fn add_object(
    object: &LazyObject<'_>,
    json: &RawValue,
    sink: &mut Sink<'_>,
) -> Option<Result<(), FileError>> {
    if let Some(result) = sink.add_to_form(object, json.get()) {
        return Some(result);
    }

    let batch = sink.batch();
    if object.has("messages") {
        let result = transcript::add(json, batch);
        if result.is_err() {
            batch.add_loss_if_transcript(json.get().as_bytes());
        }
        return Some(result.map_err(FileError::InvalidTranscript));
    }
    let result = if jaeger::is_trace(object) {
        jaeger::add(object, batch)
    } else {
        add_resource_list(object, ResourceList::all_in(object).next()?, batch)
    };
    Some(result.map_err(FileError::from))
}

/// Adds a bare list of messages, which is one transcript.
pub(super) fn add_message_list(messages: &[&RawValue], location: Location, sink: &mut Sink<'_>) {
    match to_raw_value(&BTreeMap::from([("messages", messages)])) {
        Ok(transcript) => add_item(&transcript, location, sink),
        Err(error) => sink.report(location, FileError::InvalidJson(error)),
    }
}

fn keys_of_contents() -> impl Iterator<Item = &'static str> {
    WRAPPER_KEYS
        .into_iter()
        .chain(LIST_KEYS)
        .chain([OBSERVATIONS_KEY])
}

fn wrapped_values<'a>(object: &LazyObject<'a>, sink: &Sink<'_>) -> Vec<&'a RawValue> {
    let mut values = Vec::new();
    for key in keys_of_contents() {
        if let Some(value) = object.get(key)
            && holds_known_item(value, sink)
        {
            values.push(value);
        }
    }
    values
}

/// Whether the JSON is an item of a known form, or is a list or a wrapper that starts with one.
pub(super) fn holds_known_item(json: &RawValue, sink: &Sink<'_>) -> bool {
    holds_known_item_within(json, MAX_WRAPPING, sink)
}

fn holds_known_item_within(json: &RawValue, depth: usize, sink: &Sink<'_>) -> bool {
    let Some(depth) = depth.checked_sub(1) else {
        return false;
    };
    let holds_item = |inner: &RawValue| holds_known_item_within(inner, depth, sink);
    let Some(object) = LazyObject::new(json) else {
        return elements(json).into_iter().next().is_some_and(holds_item);
    };
    sink.recognises(&object)
        || object.has("messages")
        || jaeger::is_trace(&object)
        || ResourceList::all_in(&object).next().is_some()
        || keys_of_contents()
            .filter_map(|key| object.get(key))
            .any(holds_item)
}

/// Anything but an array has no elements.
fn elements(json: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(json.get()).unwrap_or_default()
}

/// Whether the JSON is a single chat message, as opposed to a whole transcript.
pub(super) fn is_chat_message(json: &RawValue) -> bool {
    let Some(object) = LazyObject::new(json) else {
        return false;
    };
    let is_message = object.has("role")
        // OpenAI's Responses API lists calls and their results as items that have no role.
        || (object.has("callId") && object.has("type"))
        // LangChain gives the role under `type`.
        || (matches!(object.text("type"), Some("human" | "ai" | "system")) && object.has("content"));
    is_message && !object.has("messages")
}
