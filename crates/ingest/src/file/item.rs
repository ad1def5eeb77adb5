//! Detects the format of one item of a JSON file, and adds the item's records to a batch.

use serde_json::value::RawValue;

use super::sink::Sink;
use super::{FileError, jaeger, transcript};
use crate::otlp::json::{ResourceList, add_resource_list};
use crate::otlp::json_fields::LazyObject;

/// Adds a chat transcript, a Jaeger trace or an OTLP request.
pub(super) fn add_item(json: &RawValue, sink: &mut Sink<'_>) -> Result<(), FileError> {
    let result = add_known_item(json, sink);
    if result.is_err() {
        sink.add_unread_item(json.get().as_bytes());
    }
    result
}

fn add_known_item(json: &RawValue, sink: &mut Sink<'_>) -> Result<(), FileError> {
    let object = LazyObject::new(json).ok_or(FileError::UnknownFormat)?;
    if let Some(result) = sink.add_to_form(&object, json.get()) {
        return result;
    }

    let batch = sink.batch();
    if object.has("messages") {
        if let Err(error) = transcript::add(json, batch) {
            batch.add_loss_if_transcript(json.get().as_bytes());
            return Err(FileError::InvalidTranscript(error));
        }
    } else if jaeger::is_trace(&object) {
        jaeger::add(&object, batch)?;
    } else if let Some(list) = ResourceList::all_in(&object).next() {
        add_resource_list(&object, list, batch)?;
    } else {
        return Err(FileError::UnknownFormat);
    }
    Ok(())
}

/// Whether the JSON is a single chat message, as opposed to a whole transcript.
pub(super) fn is_chat_message(json: &RawValue) -> bool {
    LazyObject::new(json).is_some_and(|object| object.has("role") && !object.has("messages"))
}
