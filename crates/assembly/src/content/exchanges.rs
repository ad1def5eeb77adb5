//! Puts together all that one model call was sent, with its reply.

use bumpalo::Bump;
use serde_json::{Map, Value};
use untaken_conversation::{Exchange, Prompt};
use untaken_dialects::content::read_parameters;

use super::documents::Documents;
use super::history::{Histories, History, without_repeats};
use super::reader::ContentReader;
use super::tools::Tools;

/// A model call, which may leave out what it shares with an earlier one.
pub(crate) struct ExchangePart {
    /// The index, among the run's model calls, of the one whose messages, documents and missing
    /// content come before this one's own.
    pub(crate) continues: Option<usize>,
    pub(crate) exchange: Exchange,
}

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
        let mut history = self.histories.of_turn(turn_index);
        self.reader
            .add_instructions(turn_index, &mut history.messages);
        self.with_history(turn_index, history)
    }

    /// Like [`Self::build`], but without what an earlier call's prompt has, if the record itself
    /// does not repeat that. Building all of a run's calls then takes time in step with the record.
    pub(super) fn build_without_repeats(&self, turn_index: usize) -> ExchangePart {
        match self.histories.addition(turn_index) {
            Some(addition) => ExchangePart {
                continues: Some(addition.earlier_turn),
                exchange: self.with_history(turn_index, addition.added),
            },
            None => ExchangePart {
                continues: None,
                exchange: self.build(turn_index),
            },
        }
    }

    fn with_history(&self, turn_index: usize, history: History) -> Exchange {
        let reader = self.reader;
        let messages = history.messages;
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
