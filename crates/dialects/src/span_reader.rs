//! The state that the dialects share while they read one span.

use std::ops::Range;

use bumpalo::Bump;
use untaken_model::Role;
use untaken_privacy::Raw;

use crate::attributes::Attributes;
use crate::documents::DocumentStep;
use crate::event::Event;
use crate::facts::SpanFacts;
use crate::judgements::{self, EvaluatedSubject};

/// A token count outside this range is ignored.
const PLAUSIBLE_TOKEN_COUNTS: Range<i64> = 0..1 << 40;

pub(crate) fn token_count(value: Raw<'_>) -> Option<i64> {
    let count = value.integer();
    count.filter(|count| PLAUSIBLE_TOKEN_COUNTS.contains(count))
}

/// A span that is being read. Dialects take from `attributes`, look at `events`, and write to the
/// fields below those.
pub(crate) struct SpanReader<'a> {
    /// Holds the values that are built or parsed while a run is read.
    pub(crate) arena: &'a Bump,
    /// The attributes that no dialect has taken yet.
    pub(crate) attributes: Attributes<'a>,
    /// The span's events, followed by its log records.
    pub(crate) events: Vec<Event<'a>>,
    pub(crate) facts: SpanFacts<'a>,
    /// `None` until a dialect recognises the span. It is copied to `facts.role` at the end.
    pub(crate) role: Option<Role>,
    /// The messages that a model was given, in any provider's form, as a list or as JSON text.
    /// Leave text unparsed: only the part that earlier calls did not have will be parsed.
    pub(crate) input_messages: Raw<'a>,
    /// The messages that a model replied with, in the same forms as `input_messages`.
    pub(crate) output_messages: Raw<'a>,
    /// The tools that a model was offered, in any provider's form, as a list or as JSON text.
    pub(crate) tool_definitions: Raw<'a>,
}

impl<'a> SpanReader<'a> {
    pub(crate) fn new(
        facts: SpanFacts<'a>,
        attributes: Attributes<'a>,
        events: Vec<Event<'a>>,
        arena: &'a Bump,
    ) -> Self {
        Self {
            arena,
            attributes,
            events,
            facts,
            role: None,
            input_messages: Raw::NULL,
            output_messages: Raw::NULL,
            tool_definitions: Raw::NULL,
        }
    }

    /// Whether any remaining attribute has a key that starts with `prefix`.
    #[inline]
    pub(crate) fn has_prefix(&self, prefix: &str) -> bool {
        self.attributes.has_prefix(prefix)
    }

    /// Removes an attribute and returns its value, or null if the span does not have it.
    #[inline]
    pub(crate) fn take(&mut self, key: &str) -> Raw<'a> {
        self.attributes.take(key)
    }

    /// Removes all of these attributes, and returns the first value that is not null or empty.
    pub(crate) fn take_any(&mut self, keys: &[&str]) -> Raw<'a> {
        let mut first_value = Raw::NULL;
        for key in keys {
            let value = self.take(key);
            first_value.fill(value.non_empty());
        }
        first_value
    }

    /// Like [`Self::take_any`], for a number of tokens.
    pub(crate) fn take_token_count(&mut self, keys: &[&str]) -> Option<i64> {
        token_count(self.take_any(keys))
    }

    /// Removes flattened attributes and returns their nested value. See
    /// [`Attributes::take_nested`].
    pub(crate) fn take_nested(&mut self, prefix: &str) -> Raw<'a> {
        self.attributes.take_nested(prefix, self.arena)
    }

    /// Removes attributes that are understood but not needed, so that they do not count as unknown.
    /// They remain in the payload archive.
    pub(crate) fn discard(&mut self, keys: &[&str]) {
        for key in keys {
            self.take(key);
        }
    }

    /// Takes the description and the schema of the tool that the span calls.
    pub(crate) fn take_tool_definition(&mut self, description_key: &str, schema_key: &str) {
        let description = self.take(description_key);
        let schema = self.take(schema_key);
        self.facts.tool_description.fill(description);
        self.facts.tool_schema.fill(schema);
    }

    /// Sets the span's role, unless an earlier dialect has set it.
    pub(crate) fn suggest_role(&mut self, role: Role) {
        self.role.get_or_insert(role);
    }

    /// What the span did with documents. An observation's documents are read from its result, so a
    /// dialect sets only the rest, such as the query.
    pub(crate) fn document_step(&mut self) -> &mut DocumentStep<'a> {
        self.facts.documents.get_or_insert_default()
    }

    /// Marks the span as a guardrail's, and reads the verdict from what the guardrail returned.
    pub(crate) fn report_guardrail(&mut self, output: Raw<'a>) {
        let error = self.facts.failure.text;
        let verdict = judgements::read_guardrail_verdict(output, error, self.arena);
        self.facts.guardrail = Some(self.arena.alloc(verdict));
    }

    /// Reads a score or a label from what an evaluator returned.
    pub(crate) fn report_evaluator(&mut self, output: Raw<'a>) {
        let subject = EvaluatedSubject::EnclosingCall;
        let evaluation = judgements::read_evaluation(self.facts.name, output, subject, self.arena);
        self.facts.evaluations.extend(evaluation);
    }

    pub(crate) fn has_role(&self, role: Role) -> bool {
        self.role == Some(role)
    }
}
