//! Puts together all that one model call was sent, with its reply.

use bumpalo::Bump;
use serde_json::{Map, Value};
use untaken_conversation::{Exchange, Prompt};
use untaken_dialects::content::read_parameters;

use super::documents::Documents;
use super::history::{Histories, without_repeats};
use super::reader::ContentReader;
use super::tools::Tools;

pub(super) struct ExchangeBuilder<'r, 'a> {
    reader: &'r ContentReader<'r, 'a>,
    histories: Histories<'r, 'a>,
    documents: Documents,
    tools: Tools<'r, 'a>,
}

impl<'r, 'a> ExchangeBuilder<'r, 'a> {
    pub(super) fn new(reader: &'r ContentReader<'r, 'a>) -> Self {
        Self {
            reader,
            histories: Histories::new(reader),
            documents: Documents::new(reader),
            tools: Tools::new(reader),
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
                tools: self.tools.offered_to(turn_index),
                parameters: self.parameters(turn_index),
            },
            reply: reader.reply(turn_index),
            missing: without_repeats(history.missing),
        }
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
