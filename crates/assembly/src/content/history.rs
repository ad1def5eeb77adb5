//! Rebuilds all the messages that a model call saw, where its span has only the latest or none.
//!
//! A transcript's model call has only what was said since the reply before it. A request to OpenAI's
//! Responses API may name an earlier response in place of the history. Some senders put a mark in
//! place of each result, and most coding agents record no input at all. In each case the call saw
//! what an earlier call saw, that call's reply, and the results of the tools that it asked for.

use foldhash::{HashMap, HashSet};
use untaken_conversation::{Block, Message, MissingContent, Speaker};
use untaken_dialects::content::{Continuation, find_continuation};
use untaken_dialects::{MessagePart, conventions, transcript};
use untaken_privacy::Raw;

use super::reader::{ContentReader, count_instructions, is_instruction};

/// The messages of a model call, apart from the instructions that were sent beside them.
#[derive(Default)]
pub(super) struct History {
    pub(super) messages: Vec<Message>,
    pub(super) missing: Vec<MissingContent>,
}

impl History {
    fn note_unrecorded_results(&mut self) {
        let mut blocks = self.messages.iter().flat_map(|message| &message.blocks);
        if blocks.any(is_unrecorded_result) {
            self.missing.push(MissingContent::Messages);
        }
    }
}

/// What a model call saw beyond the history of an earlier call.
pub(super) struct Addition {
    pub(super) earlier_turn: usize,
    pub(super) added: History,
    /// For a request that continues a response, the instructions with which its own messages begin.
    /// They are not in `added`. `None` if the call has all the instructions of the earlier one.
    pub(super) instructions: Option<Vec<Message>>,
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
    calls_by_id: HashMap<Raw<'a>, usize>,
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
        let mut calls_by_id = HashMap::default();
        for (call_index, call) in shape.calls.iter().enumerate() {
            calls_by_id.insert(call.tool.call_id, call_index);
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
            calls_by_id,
            turns_by_response_id,
        }
    }

    pub(super) fn of_turn(&self, turn_index: usize) -> History {
        let mut history = History::default();
        let mut increments = Vec::new();
        let mut next = Some(turn_index);
        while let Some(turn_index) = next {
            let mut increment = Increment {
                turn_index,
                messages: Vec::new(),
                lacks_results: false,
            };
            next = self.read_increment(&mut increment, &mut history.missing);
            increments.push(increment);
        }

        let mut earlier_turn = None;
        for mut increment in increments.into_iter().rev() {
            if let Some(earlier_turn) = earlier_turn {
                self.add_reply(earlier_turn, increment.lacks_results, &mut history);
                if !increment.lacks_results {
                    replace_instructions(&mut history.messages, &mut increment.messages);
                }
            }
            history.messages.extend(increment.messages);
            earlier_turn = Some(increment.turn_index);
        }
        if !self
            .reader
            .shape
            .turn_span(turn_index)
            .scope
            .is(transcript::SCOPE)
        {
            self.restore_lost_results(&mut history);
        }
        history.note_unrecorded_results();
        history
    }

    /// If a model call's history is an earlier call's with more at its end, returns that call and
    /// what was added. Where the record lacks the call's input, it does so only if the instructions
    /// are the earlier call's too, or no longer matter, because the prompt is not whole.
    pub(super) fn addition(&self, turn_index: usize) -> Option<Addition> {
        let mut added = History::default();
        let mut increment = Increment {
            turn_index,
            messages: Vec::new(),
            lacks_results: false,
        };
        let earlier_turn = self.read_increment(&mut increment, &mut added.missing)?;
        let is_transcript = self
            .reader
            .shape
            .turn_span(turn_index)
            .scope
            .is(transcript::SCOPE);
        if !increment.lacks_results {
            return self.continuation(earlier_turn, increment.messages, added);
        }
        if !is_transcript && added.missing.is_empty() {
            return None;
        }
        self.add_reply(earlier_turn, true, &mut added);
        added.messages.extend(increment.messages);
        added.note_unrecorded_results();
        Some(Addition {
            earlier_turn,
            added,
            instructions: None,
        })
    }

    /// The addition of a request that continues a response, and that has these messages of its own.
    fn continuation(
        &self,
        earlier_turn: usize,
        mut messages: Vec<Message>,
        mut added: History,
    ) -> Option<Addition> {
        self.add_reply(earlier_turn, false, &mut added);
        let instructions = messages.drain(..count_instructions(&messages)).collect();
        added.messages.extend(messages);
        // Results that follow no reply belong with the end of the earlier history.
        if added.messages.first()?.role == Speaker::Tool {
            return None;
        }
        self.restore_lost_results(&mut added);
        added.note_unrecorded_results();
        Some(Addition {
            earlier_turn,
            added,
            instructions: Some(instructions),
        })
    }

    /// Some senders keep only the last result of the calls that a model made together. No API takes
    /// such a history, so the other results were sent, and their calls' own spans may have them.
    fn restore_lost_results(&self, history: &mut History) {
        let mut restored = Vec::with_capacity(history.messages.len());
        let mut messages = std::mem::take(&mut history.messages).into_iter().peekable();
        while let Some(message) = messages.next() {
            let mut results = Vec::new();
            while let Some(result) = messages.next_if(|next| next.role == Speaker::Tool) {
                results.push(result);
            }
            let mut lost_results = Vec::new();
            for id in ids_of_lost_results(&message, &results) {
                let call_index = self.calls_by_id.get(&Raw::from(id)).copied();
                let blocks = call_index
                    .map(|index| self.result_blocks(index))
                    .unwrap_or_default();
                if blocks.is_empty() {
                    history.missing.push(MissingContent::Messages);
                } else {
                    lost_results.push(Message {
                        role: Speaker::Tool,
                        blocks,
                    });
                }
            }
            restored.push(message);
            restored.extend(lost_results);
            restored.extend(results);
        }
        history.messages = restored;
    }

    /// Fills in what a model call added, and returns the model call whose conversation it added to.
    fn read_increment(
        &self,
        increment: &mut Increment,
        missing: &mut Vec<MissingContent>,
    ) -> Option<usize> {
        let turn_index = increment.turn_index;
        let model = &self.reader.shape.turns[turn_index].model;
        let asker =
            self.previous_turns[turn_index].filter(|&turn| !self.calls_by_turn[turn].is_empty());
        let has_user_text = model
            .new_input_parts
            .iter()
            .any(|part| matches!(part, MessagePart::UserText(_)));
        if asker.is_some() && !has_user_text && conventions::has_result_placeholder(model.input) {
            increment.lacks_results = true;
            return asker;
        }

        let input = self.reader.recorded_input(turn_index);
        missing.extend(input.missing());
        increment.messages = input.messages;
        let earlier_turn = self.find_earlier_turn(increment, missing);
        if earlier_turn.is_some() || !increment.messages.is_empty() {
            return earlier_turn;
        }

        // The input is missing, and is marked so. The steps before it are still part of what it was.
        increment.lacks_results = true;
        if asker.is_none() {
            increment.messages.extend(self.request_to_agent(turn_index));
        }
        asker
    }

    /// What the user asked of the agent, if this is the first model call of its loop.
    fn request_to_agent(&self, turn_index: usize) -> Option<Message> {
        if self.previous_turns[turn_index].is_some() {
            return None;
        }
        let parts = &self.reader.agent_span(turn_index)?.model.new_input_parts;
        let text = parts
            .iter()
            .rfind(|part| matches!(part, MessagePart::UserText(_)))?;
        Some(Message {
            role: Speaker::User,
            blocks: self.reader.blocks_of_parts(&[*text]),
        })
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
            None => {
                history.missing.push(MissingContent::Messages);
                history.messages.extend(self.calls_as_reply(turn_index));
            }
        }
        if !with_results {
            return;
        }
        for &call_index in &self.calls_by_turn[turn_index] {
            let blocks = self.result_blocks(call_index);
            if !blocks.is_empty() {
                history.messages.push(Message {
                    role: Speaker::Tool,
                    blocks,
                });
            } else if !self
                .reader
                .shape
                .turn_span(turn_index)
                .scope
                .is(transcript::SCOPE)
            {
                history.missing.push(MissingContent::Messages);
            }
        }
    }

    /// What the tools' own spans show of a reply that was not recorded.
    fn calls_as_reply(&self, turn_index: usize) -> Option<Message> {
        let mut parts = Vec::new();
        for &call_index in &self.calls_by_turn[turn_index] {
            let tool = self.reader.shape.calls[call_index].tool;
            parts.push(MessagePart::Call {
                id: tool.call_id,
                name: tool.name,
                arguments: tool.arguments,
            });
        }
        (!parts.is_empty()).then(|| Message {
            role: Speaker::Assistant,
            blocks: self.reader.blocks_of_parts(&parts),
        })
    }

    /// Returns no blocks if neither a result nor an error was recorded.
    fn result_blocks(&self, call_index: usize) -> Vec<Block> {
        let shape = self.reader.shape;
        let call = &shape.calls[call_index];
        let span = shape.call_span(call);
        let sent_result = span.map_or(Raw::NULL, |span| span.sent_result);
        self.reader.blocks_of_parts(&[MessagePart::Result {
            id: call.tool.call_id,
            name: call.tool.name,
            value: sent_result.or(call.tool.result).or(call.failure.text),
            is_error: span.is_some_and(|span| span.failure.has_error_status),
        }])
    }
}

/// A request that continues a response has its own instructions, and not those of the earlier one.
fn replace_instructions(history: &mut Vec<Message>, added: &mut Vec<Message>) {
    let added_count = count_instructions(added);
    if added_count > 0 {
        let earlier_count = count_instructions(history);
        history.splice(..earlier_count, added.drain(..added_count));
    }
}

/// The calls of a reply that have no result, if `results` answer its last call by its id.
fn ids_of_lost_results<'m>(reply: &'m Message, results: &[Message]) -> Vec<&'m str> {
    let mut answered_ids = HashSet::default();
    for block in results
        .iter()
        .chain([reply])
        .flat_map(|message| &message.blocks)
    {
        if let Block::ToolResult { id: Some(id), .. } = block {
            answered_ids.insert(id.as_str());
        }
    }
    let mut ids = Vec::new();
    for block in &reply.blocks {
        if let Block::ToolCall { id: Some(id), .. } = block {
            ids.push(id.as_str());
        }
    }
    if results.len() != 1 || !ids.last().is_some_and(|id| answered_ids.contains(id)) {
        return Vec::new();
    }
    ids.retain(|id| !answered_ids.contains(id));
    ids
}

fn is_unrecorded_result(block: &Block) -> bool {
    let Block::ToolResult { content, .. } = block else {
        return false;
    };
    content.is_null()
        || content
            .as_str()
            .is_some_and(|text| conventions::is_result_placeholder(text.into()))
}

/// If the messages open with the result of a call that they do not have, returns that call's id.
fn first_unasked_result(messages: &[Message]) -> Option<&str> {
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
