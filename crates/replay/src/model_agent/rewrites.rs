//! Carries what a rollout has changed into the recorded prompts of its later model calls.

use serde_json::Value;
use untaken_conversation::{Block, Message, Prompt, Speaker};
use untaken_vocabulary::PromptEdit;

use super::replies::{ToolRequest, requests_in, text_of};
use crate::pasted::{MIN_PASTED_BYTES, edits_for_new_value};
use crate::protocol::StepResult;

#[derive(Clone, Default)]
pub(super) struct Rewrites(Vec<Rewrite>);

#[derive(Clone)]
enum Rewrite {
    /// Of the messages that are equal to `old`, replaces the one at the index `nth`.
    Message {
        old: Message,
        nth: usize,
        new: Message,
    },
    Edits(Vec<PromptEdit>),
}

impl Rewrites {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn apply(&self, prompt: &mut Prompt) {
        for rewrite in &self.0 {
            match rewrite {
                Rewrite::Message { old, nth, new } => {
                    let messages = prompt.messages.iter_mut();
                    if let Some(message) = messages.filter(|message| *message == old).nth(*nth) {
                        message.clone_from(new);
                    }
                }
                Rewrite::Edits(edits) => _ = prompt.apply(edits),
            }
        }
    }

    // Each of the following takes a later prompt, to which the rewrites so far have been applied.
    // It returns false if that prompt does not hold what is to be changed.

    /// Gives the recorded reply the words of `new`. Its calls stay, since results refer to their ids.
    pub(super) fn change_words(&mut self, later: &Prompt, old: &Message, new: &Message) -> bool {
        let old_text = text_of(old);
        let new_text = text_of(new);
        let ids = |message: &Message| -> Vec<Option<String>> {
            let requests = requests_in(message).into_iter();
            requests.map(|request| request.id).collect()
        };
        let position = later.messages.iter().rposition(|message| {
            message.role == Speaker::Assistant
                && text_of(message) == old_text
                && ids(message) == ids(old)
        });
        let Some(position) = position else {
            return old_text.len() >= MIN_PASTED_BYTES
                && self.change_value(later, &old_text.into(), &new_text.into());
        };

        let mut message = later.messages[position].clone();
        message
            .blocks
            .retain(|block| !matches!(block, Block::Text { .. }));
        if !new_text.is_empty() {
            message.blocks.insert(0, Block::Text { text: new_text });
        }
        self.replace_message(later, position, message);
        true
    }

    pub(super) fn change_result(
        &mut self,
        later: &Prompt,
        request: &ToolRequest,
        result: &StepResult,
    ) -> bool {
        let Some(place) = find_result(later, request) else {
            return false;
        };
        let mut message = later.messages[place.message].clone();
        message.blocks[place.block] = result_block(request, result);
        self.replace_message(later, place.message, message);
        true
    }

    /// Changes a value that the agent's code pasted into a text.
    pub(super) fn change_value(&mut self, later: &Prompt, old: &Value, new: &Value) -> bool {
        let Some(edits) = edits_for_new_value(later, old, new) else {
            return false;
        };
        self.0.push(Rewrite::Edits(edits));
        true
    }

    fn replace_message(&mut self, later: &Prompt, position: usize, new: Message) {
        let old = later.messages[position].clone();
        let earlier = later.messages[..position].iter();
        let nth = earlier.filter(|message| **message == old).count();
        self.0.push(Rewrite::Message { old, nth, new });
    }
}

pub(super) struct BlockPlace {
    pub(super) message: usize,
    pub(super) block: usize,
}

/// Finds the result of a request. It takes the last that fits, since some senders repeat ids.
pub(super) fn find_result(prompt: &Prompt, request: &ToolRequest) -> Option<BlockPlace> {
    let is_result = |block: &Block| match block {
        Block::ToolResult { id: Some(id), .. } if request.id.is_some() => {
            request.id.as_ref() == Some(id)
        }
        Block::ToolResult { name, .. } => name.as_ref() == Some(&request.name),
        _ => false,
    };
    for (message, candidate) in prompt.messages.iter().enumerate().rev() {
        if let Some(block) = candidate.blocks.iter().rposition(is_result) {
            return Some(BlockPlace { message, block });
        }
    }
    None
}

/// How a model is shown a result that the record does not show it being given.
pub(super) fn result_block(request: &ToolRequest, result: &StepResult) -> Block {
    let content = match (&result.error, &result.value) {
        (Some(error), _) => format!("Error: {}", error.message),
        (None, Value::String(text)) => text.clone(),
        (None, value) => value.to_string(),
    };
    Block::ToolResult {
        id: request.id.clone(),
        name: Some(request.name.clone()),
        content: content.into(),
        is_error: result.error.is_some(),
    }
}
