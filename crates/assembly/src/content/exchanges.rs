//! Puts together all that one model call was sent, with its reply.

use bumpalo::Bump;
use serde_json::{Map, Value};
use untaken_conversation::{Exchange, Prompt, ToolDefinition};
use untaken_dialects::content::{read_definitions, read_parameters};
use untaken_model::Role;
use untaken_privacy::Raw;

use super::documents::Documents;
use super::history::{Histories, without_repeats};
use super::reader::ContentReader;

pub(super) struct ExchangeBuilder<'r, 'a> {
    reader: &'r ContentReader<'r, 'a>,
    histories: Histories<'r, 'a>,
    documents: Documents,
}

impl<'r, 'a> ExchangeBuilder<'r, 'a> {
    pub(super) fn new(reader: &'r ContentReader<'r, 'a>) -> Self {
        Self {
            reader,
            histories: Histories::new(reader),
            documents: Documents::new(reader),
        }
    }

    /// The time that this takes grows with the size of that one call's history.
    pub(super) fn build(&self, turn_index: usize) -> Exchange {
        let reader = self.reader;
        let history = self.histories.of_turn(turn_index);
        let mut messages = history.messages;
        reader.add_instructions(turn_index, &mut messages);

        let span = reader.shape.turn_span(turn_index);
        let name = reader.shape.turns[turn_index].model.name;
        Exchange {
            span_id: span.id,
            documents: self
                .documents
                .quoted_in(&messages, span.start, reader.shape),
            prompt: Prompt {
                model: reader.revealer.text(name),
                messages,
                tools: self.tools(turn_index),
                parameters: self.parameters(turn_index),
            },
            reply: reader.reply(turn_index),
            missing: without_repeats(history.missing),
        }
    }

    /// Takes the fullest list that any report of the call has, or else that of the call's agent.
    fn tools(&self, turn_index: usize) -> Option<Vec<ToolDefinition>> {
        let arena = Bump::new();
        let read = |list| read_definitions(list, self.reader.revealer, &arena);
        let count_schemas = |tools: &Vec<ToolDefinition>| {
            tools
                .iter()
                .filter(|tool| !tool.parameters.is_null())
                .count()
        };
        let reports = self.reader.reports(turn_index);
        let own = reports
            .filter_map(|report| read(report.model.tool_definitions))
            .max_by_key(|tools| (count_schemas(tools), tools.len()));
        own.or_else(|| read(self.definitions_of_agent(turn_index)))
    }

    /// Returns null unless the tree says that the call was offered the tools of an agent above it.
    fn definitions_of_agent(&self, turn_index: usize) -> Raw<'a> {
        let shape = self.reader.shape;
        let mut node = &shape.tree.nodes[shape.turns[turn_index].span_index];
        while !node.agent_tools.is_empty()
            && let Some(owner) = node.owner
        {
            let span = &shape.spans[owner];
            if span.role == Role::Agent && !span.model.offered_tools.is_empty() {
                return span.model.tool_definitions;
            }
            node = &shape.tree.nodes[owner];
        }
        Raw::NULL
    }

    fn parameters(&self, turn_index: usize) -> Map<String, Value> {
        let arena = Bump::new();
        let mut parameters = Map::new();
        for report in self.reader.reports(turn_index) {
            for (name, value) in
                read_parameters(report.span, report.model, self.reader.revealer, &arena)
            {
                parameters.entry(name).or_insert(value);
            }
        }
        parameters
    }
}
