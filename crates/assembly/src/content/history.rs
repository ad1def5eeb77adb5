//! Rebuilds all the messages that a model call saw, where its span has only the latest or none.
//!
//! A transcript's model call has only what was said since the reply before it. A request to OpenAI's
//! Responses API may name an earlier response in place of the history. A coding agent records no
//! input at all. In each case the call saw what an earlier call saw, that call's reply, and the
//! results of the tools that it asked for.

use foldhash::HashMap;
use untaken_conversation::{Block, Message, MissingContent, Speaker};
use untaken_dialects::content::{Continuation, find_continuation};
use untaken_dialects::{MessagePart, transcript};
use untaken_privacy::Raw;

use super::reader::ContentReader;

/// The messages of a model call, apart from the instructions that were sent beside them.
#[derive(Default)]
pub(super) struct History {
    pub(super) messages: Vec<Message>,
    pub(super) missing: Vec<MissingContent>,
}

/// The messages that one model call's own spans have, with its instructions.
pub(super) struct OwnMessages {
    pub(super) messages: Vec<Message>,
    pub(super) missing: Vec<MissingContent>,
    /// The model call whose conversation they continue, unless they are the whole history.
    pub(super) earlier_turn: Option<usize>,
}

/// What one model call added to the conversation before it.
struct Increment {
    turn_index: usize,
    messages: Vec<Message>,
    /// The span does not have the results of the earlier call's tools.
    lacks_results: bool,
}

pub(super) struct Histories<'r, 'a> {
    reader: &'r ContentReader<'r, 'a>,
    /// For each model call, the one before it in the same agent's loop.
    previous_turns: Vec<Option<usize>>,
    /// For each model call, the indexes of the tool calls that it asked for.
    calls_by_turn: Vec<Vec<usize>>,
    /// The model calls that have each response id, in order. Local servers reuse their ids.
    turns_by_response_id: HashMap<Raw<'a>, Vec<usize>>,
}

impl<'r, 'a> Histories<'r, 'a> {
    pub(super) fn new(reader: &'r ContentReader<'r, 'a>) -> Self {
        let shape = reader.shape;
        let mut latest_by_owner: HashMap<Option<usize>, usize> = HashMap::default();
        let mut previous_turns = Vec::with_capacity(shape.turns.len());
        let mut turns_by_response_id: HashMap<Raw<'a>, Vec<usize>> = HashMap::default();
        for (turn_index, turn) in shape.turns.iter().enumerate() {
            let owner = shape.tree.nodes[turn.span_index].owner;
            previous_turns.push(latest_by_owner.insert(owner, turn_index));
            for report in reader.reports(turn_index) {
                let turns = turns_by_response_id.entry(report.model.response_id);
                turns.or_default().push(turn_index);
            }
        }

        let mut calls_by_turn = vec![Vec::new(); shape.turns.len()];
        for (call_index, call) in shape.calls.iter().enumerate() {
            if let Some(position) = call.chosen_by
                && !call.is_run_by_provider
            {
                calls_by_turn[position.turn_index].push(call_index);
            }
        }
        Self {
            reader,
            previous_turns,
            calls_by_turn,
            turns_by_response_id,
        }
    }

    pub(super) fn of_turn(&self, turn_index: usize) -> History {
        let mut history = History::default();
        let mut increments = Vec::new();
        let mut next = Some(turn_index);
        while let Some(turn_index) = next {
            let input = self.reader.recorded_input(turn_index);
            history.missing.extend(input.missing());
            let mut increment = Increment {
                turn_index,
                messages: input.messages,
                lacks_results: false,
            };
            next = self.find_earlier_turn(&mut increment, &mut history.missing);
            increments.push(increment);
        }

        let mut earlier_turn = None;
        for increment in increments.into_iter().rev() {
            if let Some(earlier_turn) = earlier_turn {
                self.add_reply(earlier_turn, increment.lacks_results, &mut history);
            }
            history.messages.extend(increment.messages);
            earlier_turn = Some(increment.turn_index);
        }
        history
    }

    pub(super) fn own_messages(&self, turn_index: usize) -> OwnMessages {
        let input = self.reader.recorded_input(turn_index);
        let mut missing = input.missing();
        let mut increment = Increment {
            turn_index,
            messages: input.messages,
            lacks_results: false,
        };
        let earlier_turn = self.find_earlier_turn(&mut increment, &mut missing);
        self.reader
            .add_instructions(turn_index, &mut increment.messages);
        OwnMessages {
            messages: increment.messages,
            missing: without_repeats(missing),
            earlier_turn,
        }
    }

    /// Returns the model call whose conversation this one continues, unless it has its whole history.
    fn find_earlier_turn(
        &self,
        increment: &mut Increment,
        missing: &mut Vec<MissingContent>,
    ) -> Option<usize> {
        let turn_index = increment.turn_index;
        let shape = self.reader.shape;
        let previous_turn = self.previous_turns[turn_index];
        if shape.turn_span(turn_index).scope.is(transcript::SCOPE) {
            increment.lacks_results = true;
            return previous_turn;
        }
        if increment.messages.is_empty() {
            if missing.is_empty() {
                missing.push(MissingContent::Messages);
            }
            return None;
        }

        let mut reports = self.reader.reports(turn_index);
        let continuation =
            reports.find_map(|report| find_continuation(report.span, report.model, shape.arena));
        let unasked_id = first_unasked_result(&increment.messages);
        let earlier_turn = match continuation {
            Some(Continuation::Response(id)) => self.turn_with_response_id(id, turn_index),
            Some(Continuation::Stored) => {
                missing.push(MissingContent::History);
                None
            }
            None if unasked_id.is_none() => return None,
            None => None,
        };
        let asker =
            previous_turn.filter(|&turn| unasked_id.is_some_and(|id| self.asks_for(turn, id)));
        let earlier_turn = earlier_turn.or(asker);
        if earlier_turn.is_none() {
            missing.push(MissingContent::History);
        }
        earlier_turn
    }

    fn turn_with_response_id(&self, id: Raw<'a>, later_turn: usize) -> Option<usize> {
        let turns = self.turns_by_response_id.get(&id)?;
        let earlier_count = turns.partition_point(|&turn| turn < later_turn);
        turns[..earlier_count].last().copied()
    }

    fn asks_for(&self, turn_index: usize, call_id: &str) -> bool {
        let mut parts = self.reader.shape.turns[turn_index].output().iter();
        parts.any(|part| matches!(part, MessagePart::Call { id, .. } if id.is(call_id)))
    }

    fn add_reply(&self, turn_index: usize, with_results: bool, history: &mut History) {
        match self.reader.reply(turn_index) {
            Some(reply) if reply.blocks.is_empty() => {}
            Some(reply) => history.messages.push(reply),
            None => history.missing.push(MissingContent::History),
        }
        if !with_results {
            return;
        }
        for &call_index in &self.calls_by_turn[turn_index] {
            let call = &self.reader.shape.calls[call_index];
            let span = self.reader.shape.call_span(call);
            let blocks = self.reader.blocks_of_parts(&[MessagePart::Result {
                id: call.tool.call_id,
                name: call.tool.name,
                value: span.map_or(call.tool.result, |span| span.sent_result),
                is_error: span.is_some_and(|span| span.failure.has_error_status),
            }]);
            if !blocks.is_empty() {
                history.messages.push(Message {
                    role: Speaker::Tool,
                    blocks,
                });
            }
        }
    }
}

/// If the messages open with the result of a call that they do not have, returns that call's id.
fn first_unasked_result(messages: &[Message]) -> Option<&str> {
    let is_instruction =
        |message: &&Message| matches!(message.role, Speaker::System | Speaker::Developer);
    let first = messages.iter().find(|message| !is_instruction(message))?;
    match first.blocks.first()? {
        Block::ToolResult { id, .. } => Some(id.as_deref().unwrap_or_default()),
        _ => None,
    }
}

pub(super) fn without_repeats(all: Vec<MissingContent>) -> Vec<MissingContent> {
    let mut distinct = Vec::new();
    for missing in all {
        if !distinct.contains(&missing) {
            distinct.push(missing);
        }
    }
    distinct
}
