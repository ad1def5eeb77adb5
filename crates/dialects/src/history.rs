//! Finds what is new in each model call's input, since every call repeats the conversation so far.
//!
//! Usually the input is the JSON text of a recent input with more messages appended, and only those
//! messages are parsed. Otherwise the whole input is parsed, and its parts are compared with all
//! the parts that the run has seen.

use std::collections::VecDeque;

use bumpalo::Bump;
use foldhash::HashMap;
use untaken_privacy::Raw;

use crate::conventions::is_result_placeholder;
use crate::facts::MessagePart;
use crate::messages::{Speaker, read_parts};
use crate::tool_values::{UnwrappedResult, unwrap_result};

/// How many inputs are remembered. This many conversations, such as those of sub-agents, can be
/// interleaved before their inputs have to be parsed in full.
const MAX_RECENT_INPUTS: usize = 8;

const MAX_CACHED_RESULTS: usize = 8;

/// What the models of one run have been given so far.
#[derive(Default)]
pub(crate) struct History<'a> {
    /// The latest input of each recent conversation, as JSON text. The newest is at the front.
    recent_inputs: VecDeque<Raw<'a>>,
    /// How many times each part has occurred. A set would not do, because a retry can repeat a tool
    /// call and its result exactly.
    seen_counts: HashMap<MessagePart<'a>, u32>,
    /// The latest tool results that were sent as text. The newest is at the front.
    cached_results: VecDeque<CachedResult<'a>>,
}

struct CachedResult<'a> {
    text: Raw<'a>,
    unwrapped: UnwrappedResult<'a>,
}

impl<'a> History<'a> {
    /// Records a model call's input, and returns the parts that earlier inputs did not have. The
    /// model's own earlier text is left out.
    pub(crate) fn add_input(&mut self, input: Raw<'a>, arena: &'a Bump) -> Vec<MessagePart<'a>> {
        if input.is_null() {
            return Vec::new();
        }
        let mut new_parts = match self.continue_conversation(input, arena) {
            Some(appended_messages) => self.add_appended_messages(appended_messages, arena),
            None => self.add_whole_input(input, arena),
        };
        if input.is_text() {
            self.recent_inputs.push_front(input);
            self.recent_inputs.truncate(MAX_RECENT_INPUTS);
        }

        new_parts.retain(|&part| match part {
            MessagePart::ModelText(_) => false,
            // A list that was truncated does not parse, so all of it comes back as a single text.
            // That text is not something that the user wrote.
            MessagePart::UserText(text) => !(text == input && input.starts_with("[")),
            MessagePart::Call { .. } | MessagePart::Result { .. } => true,
        });
        for part in &mut new_parts {
            if let MessagePart::Result {
                value, is_error, ..
            } = part
            {
                let unwrapped = self.unwrap_result_cached(*value, arena);
                *value = unwrapped.value;
                *is_error |= unwrapped.is_error;
            }
        }
        new_parts.retain(|part| {
            !matches!(*part, MessagePart::Result { value, .. } if is_result_placeholder(value))
        });
        new_parts
    }

    /// Calls [`unwrap_result`] through a small cache. A result appears on its tool's span and again
    /// in the next model call's input, and the cache saves parsing it twice.
    pub(crate) fn unwrap_result_cached(
        &mut self,
        result: Raw<'a>,
        arena: &'a Bump,
    ) -> UnwrappedResult<'a> {
        for cached in &self.cached_results {
            if cached.text == result {
                return cached.unwrapped;
            }
        }
        let unwrapped = unwrap_result(result, arena);
        if result.is_text() {
            self.cached_results.truncate(MAX_CACHED_RESULTS - 1);
            self.cached_results.push_front(CachedResult {
                text: result,
                unwrapped,
            });
        }
        unwrapped
    }

    /// If `input` extends a recent input, forgets that input and returns the appended messages.
    fn continue_conversation(&mut self, input: Raw<'a>, arena: &'a Bump) -> Option<Raw<'a>> {
        for (index, &earlier_input) in self.recent_inputs.iter().enumerate() {
            if let Some(appended_messages) = input.items_after(earlier_input, arena) {
                self.recent_inputs.remove(index);
                return Some(appended_messages.into());
            }
        }
        None
    }

    /// Returns all the parts of messages that are known to be new.
    fn add_appended_messages(
        &mut self,
        messages: Raw<'a>,
        arena: &'a Bump,
    ) -> Vec<MessagePart<'a>> {
        let parts = read_parts(messages, Speaker::User, arena);
        for &part in &parts {
            *self.seen_counts.entry(part).or_default() += 1;
        }
        parts
    }

    /// Returns the new parts of a whole input. If a part has been seen twice before, its first two
    /// occurrences in this input are old and any others are new.
    fn add_whole_input(&mut self, input: Raw<'a>, arena: &'a Bump) -> Vec<MessagePart<'a>> {
        let mut parts = read_parts(input.json(arena), Speaker::User, arena);
        let mut counts_in_input: HashMap<MessagePart<'a>, u32> = HashMap::default();

        // The new parts are moved to the front of `parts`, which saves allocating a second list.
        let mut new_count = 0;
        for index in 0..parts.len() {
            let part = parts[index];
            let count_in_input = counts_in_input.entry(part).or_default();
            *count_in_input += 1;
            let seen_count = self.seen_counts.entry(part).or_default();
            if *count_in_input > *seen_count {
                *seen_count += 1;
                parts[new_count] = part;
                new_count += 1;
            }
        }
        parts.truncate(new_count);
        parts
    }
}
