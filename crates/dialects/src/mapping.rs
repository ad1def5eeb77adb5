//! Dialects as data: a `[[dialect]]` table says which attributes of a span hold which facts.
//!
//! Users write these tables in their configuration, and the simple built-in dialects are files in
//! the same form. `docs/dialects.md` is the reference.

mod conditions;
mod source;
mod table;

use serde::{Deserialize, Serialize};
use untaken_model::Role;
use untaken_privacy::Raw;

use self::source::Sources;
use self::table::MappingTable;
use crate::facts::{UnreadWork, Usage};
use crate::raw_values::new_map;
use crate::span_reader::{SpanReader, token_count};

/// Values of the attribute under `error` which say that there was no error.
const NO_ERROR_WORDS: &[&str] = &["false", "none", "null", "ok", "success", "succeeded"];

/// One `[[dialect]]` table that has been checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "MappingTable")]
pub(crate) struct Mapping(MappingTable);

/// Why a `[[dialect]]` table cannot be used.
#[derive(Debug, thiserror::Error)]
pub(crate) enum MappingError {
    #[error("a [[dialect]] with a `role` needs `when`, or it would give that role to every span")]
    RoleWithoutCondition,
    #[error("a [[dialect]] with a `name` needs a `role`, which says what the name is of")]
    NameWithoutRole,
}

impl TryFrom<MappingTable> for Mapping {
    type Error = MappingError;

    fn try_from(table: MappingTable) -> Result<Self, MappingError> {
        if table.role.is_some() && table.when.is_empty() {
            return Err(MappingError::RoleWithoutCondition);
        }
        if table.role.is_none() && !table.name.is_empty() {
            return Err(MappingError::NameWithoutRole);
        }
        Ok(Self(table))
    }
}

/// What some mappings found in one span. Where several give the same fact, the first one wins.
#[derive(Default)]
pub(crate) struct MappedFacts<'m, 'a> {
    matched: Vec<&'m MappingTable>,
    tool_name: Raw<'a>,
    call_id: Raw<'a>,
    arguments: Raw<'a>,
    result: Raw<'a>,
    has_failed: bool,
    error: Raw<'a>,
    error_type: Raw<'a>,
    model: Raw<'a>,
    response_id: Raw<'a>,
    instructions: Raw<'a>,
    input_messages: Raw<'a>,
    output_messages: Raw<'a>,
    tool_definitions: Raw<'a>,
    usage: Usage,
    agent: Raw<'a>,
    workflow: Raw<'a>,
    session: Raw<'a>,
    user: Raw<'a>,
}

/// Which value a fact keeps when both a mapping and another dialect have one for it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Winner {
    Mapping,
    OtherDialect,
}

impl<'m, 'a> MappedFacts<'m, 'a> {
    /// Reads a span through each mapping that matches it, and suggests its role. The attributes stay
    /// on the span until [`Self::apply`]. Returns `None` if no mapping matches.
    pub(crate) fn read(mappings: &'m [Mapping], span: &mut SpanReader<'a>) -> Option<Self> {
        let mut facts: Option<Self> = None;
        for Mapping(table) in mappings {
            if table.when.hold_for(span) {
                facts.get_or_insert_default().read_table(table, span);
            }
        }
        facts
    }

    fn read_table(&mut self, table: &'m MappingTable, span: &mut SpanReader<'a>) {
        self.matched.push(table);
        if let Some(role) = table.role {
            span.suggest_role(role.into());
            let name = table.when.read_name(&table.name, span);
            if span.has_role(Role::Tool) && !table.name.is_empty() && name.is_null() {
                span.facts.unread_work = Some(UnreadWork::UnnamedTool);
            }
            match role.into() {
                Role::Agent => self.agent.fill(name),
                Role::Model => self.model.fill(name),
                _ => self.tool_name.fill(name),
            }
        }
        self.read_call(table, span);
        self.read_model_call(table, span);
        self.agent.fill(table.agent.read(span));
        self.workflow.fill(table.workflow.read(span));
        self.session.fill(table.session.read(span));
        self.user.fill(table.user.read(span));
    }

    fn read_call(&mut self, table: &MappingTable, span: &SpanReader<'a>) {
        self.call_id.fill(table.call_id.read(span));
        self.arguments
            .fill(table.arguments.read_even_if_empty(span));
        self.result.fill(table.result.read_even_if_empty(span));

        let error = table.error.read(span);
        let has_failed = if table.failed_when.is_empty() {
            is_error(error)
        } else {
            table.failed_when.hold_for(span)
        };
        if has_failed {
            self.has_failed = true;
            self.error.fill(error_message(error, span));
        }
        self.error_type.fill(table.error_type.read(span));
    }

    fn read_model_call(&mut self, table: &MappingTable, span: &SpanReader<'a>) {
        self.model.fill(table.model.read(span));
        self.response_id.fill(table.response_id.read(span));
        self.tool_definitions.fill(table.tools.read(span));

        let messages = &table.messages;
        self.instructions.fill(messages.instructions.read(span));
        self.input_messages.fill(messages.input.read(span));
        self.output_messages
            .fill(read_reply(&messages.output, &messages.calls, span));

        let tokens = &table.tokens;
        self.usage.fill(Usage {
            input: token_count(tokens.input.read(span)),
            output: token_count(tokens.output.read(span)),
            cached: token_count(tokens.cached.read(span)),
            cache_written: token_count(tokens.cache_written.read(span)),
            reasoning: token_count(tokens.reasoning.read(span)),
            total: token_count(tokens.total.read(span)),
            cost: table.cost.read(span).float(),
        });
    }

    /// Writes the facts to the span, and removes the attributes that the mappings name.
    pub(crate) fn apply(self, span: &mut SpanReader<'a>, winner: Winner) {
        for table in &self.matched {
            for source in table.all_sources() {
                source.remove_from(span);
            }
            span.facts.tool.hides_failure |= table.hides_failure;
        }
        let set = |fact: &mut Raw<'a>, value: Raw<'a>| match winner {
            Winner::Mapping => *fact = value.or(*fact),
            Winner::OtherDialect => fact.fill(value),
        };
        let is_agent = span.has_role(Role::Agent);
        set(&mut span.input_messages, self.input_messages);
        set(&mut span.output_messages, self.output_messages);
        set(&mut span.tool_definitions, self.tool_definitions);

        let facts = &mut span.facts;
        if is_agent {
            set(&mut facts.input, self.arguments);
        } else {
            set(&mut facts.tool.arguments, self.arguments);
        }
        set(&mut facts.tool.name, self.tool_name);
        set(&mut facts.tool.call_id, self.call_id);
        set(&mut facts.tool.result, self.result);
        facts.failure.has_failed |= self.has_failed;
        set(&mut facts.failure.text, self.error);
        set(&mut facts.failure.kind, self.error_type);
        set(&mut facts.model.name, self.model);
        set(&mut facts.model.response_id, self.response_id);
        set(&mut facts.model.instructions, self.instructions);
        set(&mut facts.agent, self.agent);
        set(&mut facts.workflow, self.workflow);
        set(&mut facts.session, self.session);
        set(&mut facts.user, self.user);

        match winner {
            Winner::Mapping => {
                let mut usage = self.usage;
                usage.fill(facts.model.usage);
                facts.model.usage = usage;
            }
            Winner::OtherDialect => facts.model.usage.fill(self.usage),
        }
    }
}

fn is_error(value: Raw<'_>) -> bool {
    value.is_some()
        && value.boolean() != Some(false)
        && value.integer() != Some(0)
        && value.among(NO_ERROR_WORDS).is_none()
}

/// An error may be sent as its message, as an object that has a message, or as a bare flag.
fn error_message<'a>(error: Raw<'a>, span: &SpanReader<'a>) -> Raw<'a> {
    let message = error.json(span.arena).get("message").or(error);
    if message.is_text() {
        message
    } else {
        Raw::NULL
    }
}

/// A reply is either sent as messages, or as plain text with its tool calls in another attribute.
fn read_reply<'a>(output: &Sources, calls: &Sources, span: &SpanReader<'a>) -> Raw<'a> {
    let reply = output.read_even_if_empty(span);
    if calls.is_empty() {
        let messages = reply.json(span.arena);
        if !messages.is_text() || messages.is_cut_json() {
            return messages;
        }
    }
    let tool_calls = calls.read(span).json(span.arena);
    if reply.is_null() && tool_calls.is_null() {
        return Raw::NULL;
    }
    new_map([("content", reply), ("tool_calls", tool_calls)], span.arena)
}
