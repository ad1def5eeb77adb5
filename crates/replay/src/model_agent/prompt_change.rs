//! What an intervention changes in each request to a model.

use untaken_conversation::{Block, Message, Prompt, Speaker};
use untaken_vocabulary::PromptEdit;

#[derive(Clone, Debug, Default)]
pub struct PromptChange {
    pub model: Option<String>,
    /// Takes the place of all the instructions. If it is empty, the prompt has none.
    pub instructions: Option<String>,
    pub edits: Vec<PromptEdit>,
}

impl PromptChange {
    /// Returns how many of the edits found their target.
    pub(super) fn apply(&self, prompt: &mut Prompt) -> usize {
        if self.model.is_some() {
            prompt.model.clone_from(&self.model);
        }
        if let Some(text) = &self.instructions {
            let first = prompt
                .messages
                .iter()
                .find(|&message| is_instruction(message));
            let role = first.map_or(Speaker::System, |message| message.role);
            prompt.messages.retain(|message| !is_instruction(message));
            if !text.trim().is_empty() {
                let blocks = vec![Block::Text { text: text.clone() }];
                prompt.messages.insert(0, Message { role, blocks });
            }
        }
        prompt.apply(&self.edits)
    }
}

pub(super) fn is_instruction(message: &Message) -> bool {
    matches!(message.role, Speaker::System | Speaker::Developer)
}
