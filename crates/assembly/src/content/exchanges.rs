//! Puts together all that one model call was sent, with its reply.

use bumpalo::Bump;
use serde_json::{Map, Value};
use untaken_conversation::{Exchange, Prompt};
use untaken_dialects::content::read_parameters;

use super::documents::Documents;
use super::history::{Histories, History, without_repeats};
use super::reader::ContentReader;
use super::tools::Tools;

pub(super) struct ExchangeBuilder<'r, 'a> {
    pub(super) reader: &'r ContentReader<'r, 'a>,
    pub(super) histories: Histories<'r, 'a>,
    pub(super) documents: Documents,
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
        let mut history = self.histories.of_turn(turn_index);
        self.reader
            .add_instructions(turn_index, &mut history.messages);
        let quoted = self.documents.numbers_quoted_in(&history.messages);
        let known = self
            .documents
            .known_at(quoted, turn_index, self.reader.shape);
        Exchange {
            documents: known.into_iter().map(|(_, found)| found.clone()).collect(),
            ..self.without_documents(turn_index, history)
        }
    }

    pub(super) fn without_documents(&self, turn_index: usize, history: History) -> Exchange {
        let reader = self.reader;
        let messages = history.messages;
        let name = reader.shape.turns[turn_index].model.name;
        Exchange {
            span_id: reader.shape.turn_span(turn_index).id,
            documents: Vec::new(),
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
