//! Finds the definitions of the tools that each model call was offered.

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use untaken_conversation::ToolDefinition;
use untaken_dialects::content::{complete_definition, read_definitions};
use untaken_dialects::{MessagePart, SpanFacts};
use untaken_model::Role;
use untaken_privacy::Raw;

use super::reader::ContentReader;

pub(super) struct Tools<'r, 'a> {
    reader: &'r ContentReader<'r, 'a>,
    /// For each tool's name, the first span of a call that describes the tool.
    describing_spans: HashMap<String, &'r SpanFacts<'a>>,
    /// The libraries that put definitions on a model call's own span in this run.
    recording_scopes: HashSet<Raw<'a>>,
}

impl<'r, 'a> Tools<'r, 'a> {
    pub(super) fn new(reader: &'r ContentReader<'r, 'a>) -> Self {
        let mut describing_spans = HashMap::default();
        for span in &reader.shape.spans {
            if span.tool_description.or(span.tool_schema).is_some()
                && let Some(name) = reader.revealer.text(span.tool.name)
            {
                describing_spans.entry(name).or_insert(span);
            }
        }
        let reports = (0..reader.shape.turns.len()).flat_map(|index| reader.reports(index));
        let recording_scopes = reports
            .filter(|report| report.model.tool_definitions.is_some())
            .map(|report| report.span.scope)
            .collect();
        Self {
            reader,
            describing_spans,
            recording_scopes,
        }
    }

    /// Returns `None` if the record does not say which tools were offered.
    pub(super) fn offered_to(&self, turn_index: usize) -> Option<Vec<ToolDefinition>> {
        let Some(mut tools) = self.listed(turn_index) else {
            return self.was_offered_none(turn_index).then(Vec::new);
        };
        for tool in &mut tools {
            if let Some(span) = self.describing_spans.get(&tool.name) {
                complete_definition(tool, span, self.reader.revealer);
            }
        }
        Some(tools)
    }

    /// A library that lists the tools of other calls would have listed this call's too.
    fn was_offered_none(&self, turn_index: usize) -> bool {
        let turn = &self.reader.shape.turns[turn_index];
        let asks_for_tool = turn
            .output()
            .iter()
            .any(|part| matches!(part, MessagePart::Call { .. }));
        let mut reports = self.reader.reports(turn_index);
        turn.model.output_parts.is_some()
            && !asks_for_tool
            && reports.any(|report| {
                self.recording_scopes.contains(&report.span.scope)
                    && report.model.input.is_some()
                    && report.model.tool_definitions.is_null()
                    && report.span.dropped_by_sender == 0
            })
    }

    /// Takes the fullest list that any report of the call has, or else that of the call's agent.
    fn listed(&self, turn_index: usize) -> Option<Vec<ToolDefinition>> {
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
}
