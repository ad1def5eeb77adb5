//! Adds what the agent read without a tool: retrieved documents, observations, and the options that
//! a decision model chose.

use serde_json::Value;
use untaken_conversation::{Document, EntryBody};
use untaken_privacy::Raw;
use untaken_vocabulary::attribute;

use super::{Place, RunWriter};
use crate::content::conversation::draft::EntryId;
use crate::data_flow::DocumentSource;
use crate::shape::choice_id;

impl RunWriter<'_, '_> {
    /// The documents that were dropped never reached the agent, and are left to the run's rows.
    pub(super) fn add_retrieval(&mut self, retrieval_index: usize) {
        let retrieval = &self.shape.retrievals.all[retrieval_index];
        if let Some(call_index) = retrieval.call_index {
            self.add_call(call_index);
        }
        let place = self.place_of_span(retrieval.span_index);
        for (document_index, found) in retrieval.documents.iter().enumerate() {
            if found.is_dropped {
                continue;
            }
            let name = self
                .reader
                .revealer
                .text(found.document.source.or(found.document.id));
            let document = Document {
                name: name.unwrap_or_else(|| format!("document {}", document_index + 1)),
                rank: found.rank,
                text: self.text_or_json(found.document.text),
            };
            let id = self.add(place, EntryBody::Document(document));
            // A search that a tool runs is the calling agent's own.
            if let Some(call_index) = retrieval.call_index {
                let call = self.calls.entries[call_index];
                self.draft[id].entry.is_nested = self.draft[call].entry.is_nested;
            }
            let source = DocumentSource {
                retrieval_index,
                document_index,
            };
            self.documents.insert(source, id);
        }
    }

    pub(super) fn add_observation(&mut self, span_index: usize) {
        let span = &self.shape.spans[span_index];
        let source = span.untaken_attributes.get(attribute::OBSERVATION_SOURCE);
        let name = source.or(span.tool.name).or(span.name);
        let value = if span.tool.is_summarised {
            Raw::NULL
        } else {
            span.tool.result
        };
        self.add_named_value(self.place_of_span(span_index), name, value);
    }

    pub(super) fn add_choices(&mut self, span_index: usize) {
        let span = &self.shape.spans[span_index];
        for (choice_index, choice) in span.choices.iter().enumerate() {
            if choice.choice.is_some() {
                let place = Place {
                    span_index,
                    span_id: choice_id(span.id, choice_index),
                };
                self.add_named_value(place, choice.question.or(span.name), choice.choice);
            }
        }
    }

    fn add_named_value(&mut self, place: Place, name: Raw<'_>, value: Raw<'_>) -> EntryId {
        let document = Document {
            name: self.reader.revealer.text(name).unwrap_or_default(),
            rank: None,
            text: self.text_or_json(value),
        };
        let id = self.add(place, EntryBody::Document(document));
        self.observations.insert(place.span_id, id);
        id
    }

    fn text_or_json(&self, value: Raw<'_>) -> Option<String> {
        match self.reader.revealer.value(value) {
            Value::Null => None,
            Value::String(text) => Some(text),
            other => Some(other.to_string()),
        }
    }
}
