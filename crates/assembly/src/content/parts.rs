//! Reads a run's model calls in order, each without the history that it has from an earlier one.
//!
//! Where the record does not repeat a history, as in a transcript or a chain of responses, this
//! takes time in step with the record. Building each call's whole history would take its square.

use std::collections::BTreeSet;
use std::rc::Rc;

use untaken_conversation::{Document, Exchange, Message};

use super::exchanges::ExchangeBuilder;
use super::history::History;
use super::reader::{count_instructions, is_instruction};

/// A model call, which may leave out what it shares with an earlier one.
pub(crate) struct ExchangePart<'d> {
    /// The index, among the run's model calls, of the one whose history and missing content come
    /// before this one's own.
    pub(crate) continues: Option<usize>,
    /// The messages of instructions with which the prompt begins.
    pub(crate) instructions: Vec<Message>,
    /// All that the prompt quotes, each with a number that stands for it throughout the run.
    pub(crate) documents: Vec<(usize, &'d Document)>,
    /// Without the instructions and the documents.
    pub(crate) exchange: Exchange,
}

/// What a later call needs to know of one that it may continue.
#[derive(Clone, Default)]
struct CallState {
    /// The instructions at the start of its messages. A later call has them unless it has its own.
    leading: Rc<[Message]>,
    /// Those, and any that were sent beside the messages.
    instructions: Rc<[Message]>,
    /// True if the rest of its messages include an instruction.
    has_later_instruction: bool,
    /// The numbers of the documents that the rest of its messages quote.
    quoted: Rc<BTreeSet<usize>>,
}

/// A call's messages after its instructions, or those of them that it adds to an earlier call's.
struct Draft {
    continues: Option<usize>,
    state: CallState,
    history: History,
}

pub(super) struct PartBuilder<'b, 'r, 'a> {
    builder: &'b ExchangeBuilder<'r, 'a>,
    /// One for each call so far.
    states: Vec<CallState>,
}

impl<'b, 'r, 'a> PartBuilder<'b, 'r, 'a> {
    pub(super) fn new(builder: &'b ExchangeBuilder<'r, 'a>) -> Self {
        let states = Vec::new();
        Self { builder, states }
    }

    /// Returns the run's next model call.
    pub(super) fn next_part(&mut self) -> ExchangePart<'b> {
        let turn_index = self.states.len();
        let draft = self.draft_addition(turn_index);
        let Draft {
            continues,
            mut state,
            history,
        } = draft.unwrap_or_else(|| self.draft_whole(turn_index));

        let documents = &self.builder.documents;
        let newly_quoted = documents.numbers_quoted_in(&history.messages);
        if !newly_quoted.is_subset(&state.quoted) {
            Rc::make_mut(&mut state.quoted).extend(newly_quoted);
        }
        state.has_later_instruction |= history.messages.iter().any(is_instruction);

        let mut quoted = documents.numbers_quoted_in(&state.instructions);
        quoted.extend(state.quoted.iter());
        let part = ExchangePart {
            continues,
            instructions: state.instructions.to_vec(),
            documents: documents.known_at(quoted, turn_index, self.builder.reader.shape),
            exchange: self.builder.without_documents(turn_index, history),
        };
        self.states.push(state);
        part
    }

    fn draft_whole(&self, turn_index: usize) -> Draft {
        let mut history = self.builder.histories.of_turn(turn_index);
        let messages = &mut history.messages;
        let leading = messages[..count_instructions(messages)].into();
        self.builder.reader.add_instructions(turn_index, messages);
        let instructions = messages.drain(..count_instructions(messages)).collect();
        Draft {
            continues: None,
            state: CallState {
                leading,
                instructions,
                ..CallState::default()
            },
            history,
        }
    }

    fn draft_addition(&self, turn_index: usize) -> Option<Draft> {
        let addition = self.builder.histories.addition(turn_index)?;
        let mut state = self.states.get(addition.earlier_turn)?.clone();
        if let Some(own) = addition.instructions {
            if !own.is_empty() {
                state.leading = own.into();
            }
            let mut instructions = state.leading.to_vec();
            let reader = self.builder.reader;
            reader.add_instructions(turn_index, &mut instructions);

            // Instructions that were sent beside the messages are left out if any message has them.
            let has_later_instruction =
                state.has_later_instruction || addition.added.messages.iter().any(is_instruction);
            if has_later_instruction && instructions.len() > state.leading.len() {
                return None;
            }
            state.instructions = instructions.into();
        }
        Some(Draft {
            continues: Some(addition.earlier_turn),
            state,
            history: addition.added,
        })
    }
}
