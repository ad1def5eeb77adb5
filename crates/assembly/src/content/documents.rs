//! Finds which of a run's retrieved documents and observations a prompt holds.

use std::collections::BTreeSet;

use foldhash::HashSet;
use serde_json::Value;
use untaken_conversation::{Block, Document, Message};
use untaken_model::Role;
use untaken_privacy::{PassageIndex, Raw};
use untaken_vocabulary::attribute;

use super::reader::ContentReader;
use crate::shape::Shape;

/// A document, and when the agent first had it.
struct Known {
    document: Document,
    end: u64,
}

/// The documents of a run. Each text is there once.
pub(super) struct Documents {
    known: Vec<Known>,
    passages: PassageIndex,
}

impl Documents {
    pub(super) fn new(reader: &ContentReader<'_, '_>) -> Self {
        let mut all = retrieved_documents(reader);
        all.extend(observations(reader));
        all.sort_by_key(|known| known.end);

        let mut seen_texts = HashSet::default();
        let mut known = Vec::new();
        for candidate in all {
            if let Some(text) = &candidate.document.text
                && seen_texts.insert(text.clone())
            {
                known.push(candidate);
            }
        }
        let texts: Vec<Raw<'_>> = known.iter().map(|known| known.text().into()).collect();
        Self {
            passages: PassageIndex::new(&texts),
            known,
        }
    }

    /// The numbers of the documents that the messages quote. They rise in the order found.
    pub(super) fn numbers_quoted_in(&self, messages: &[Message]) -> BTreeSet<usize> {
        let mut quoted = BTreeSet::new();
        if self.known.is_empty() {
            return quoted;
        }
        for block in messages.iter().flat_map(|message| &message.blocks) {
            let arena = bumpalo::Bump::new();
            let text = match block {
                Block::Text { text }
                | Block::ToolResult {
                    content: Value::String(text),
                    ..
                } => text.clone(),
                Block::ToolResult { content: value, .. } | Block::Other { value } => {
                    value.to_string()
                }
                Block::Media(_) | Block::ToolCall { .. } => continue,
            };
            quoted.extend(
                self.passages
                    .quoted_in(Raw::from(&*text).parse_nested_json(&arena)),
            );
        }
        quoted
    }

    /// Those of these documents that were known when a model call began, each with its number.
    pub(super) fn known_at(
        &self,
        numbers: BTreeSet<usize>,
        turn_index: usize,
        shape: &Shape<'_>,
    ) -> Vec<(usize, &Document)> {
        let start = shape.turn_span(turn_index).start;
        numbers
            .into_iter()
            .filter(|&number| shape.is_known_by(self.known[number].end, start))
            .map(|number| (number, &self.known[number].document))
            .collect()
    }
}

impl Known {
    fn text(&self) -> &str {
        self.document.text.as_deref().unwrap_or_default()
    }
}

/// Dropped documents count too, since the rule that dropped one may have been wrong.
fn retrieved_documents(reader: &ContentReader<'_, '_>) -> Vec<Known> {
    let revealer = reader.revealer;
    let mut known = Vec::new();
    for retrieval in &reader.shape.retrievals.all {
        for (found, number) in retrieval.documents.iter().zip(1..) {
            let name = revealer.text(found.document.name());
            known.push(Known {
                document: Document {
                    name: name.unwrap_or_else(|| format!("document {number}")),
                    rank: found.rank,
                    text: revealer.text(found.document.text.non_empty()),
                },
                end: retrieval.end,
            });
        }
    }
    known
}

/// What the agent read without a tool or a search. A structure is written as JSON.
fn observations(reader: &ContentReader<'_, '_>) -> Vec<Known> {
    let shape = reader.shape;
    let mut known = Vec::new();
    for (span_index, span) in shape.spans.iter().enumerate() {
        let is_plain_observation = span.role == Role::Observation
            && !span.tool.is_summarised
            && !shape.retrievals.includes_span(span_index);
        if !is_plain_observation {
            continue;
        }
        let text = match reader.revealer.value(span.tool.result.non_empty()) {
            Value::String(text) => text,
            structure @ (Value::Array(_) | Value::Object(_)) => structure.to_string(),
            Value::Null | Value::Bool(_) | Value::Number(_) => continue,
        };
        let source = span.untaken_attributes.get(attribute::OBSERVATION_SOURCE);
        let name = reader
            .revealer
            .text(source.or(span.tool.name).or(span.name));
        known.push(Known {
            document: Document {
                name: name.unwrap_or_default(),
                rank: None,
                text: Some(text),
            },
            end: span.end,
        });
    }
    known
}
