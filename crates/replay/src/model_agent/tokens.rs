//! Estimates how many tokens a call will take, before it is made.

use serde_json::{Map, Value, json};
use untaken_assembly::fixture::RecordedPrompts;
use untaken_conversation::{Block, Message, Prompt, ToolDefinition};

/// English has about four bytes to a token, and JSON and other scripts have fewer.
const BYTES_PER_TOKEN: u64 = 3;
const TOKENS_PER_MEDIA: u64 = 2000;
/// What is allowed for a reply, unless the prompt sets a lower limit.
const REPLY_TOKENS: u64 = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TokenCount {
    pub input: u64,
    pub output: u64,
}

impl TokenCount {
    /// It errs on the high side.
    pub fn estimate(prompt: &Prompt) -> Self {
        let message_tokens = prompt.messages.iter().map(tokens_in).sum();
        Self::of_parts(
            message_tokens,
            prompt.tools.as_deref(),
            Some(&prompt.parameters),
        )
    }

    /// The estimate for the largest of these recorded calls.
    pub(super) fn of_largest(
        prompts: &RecordedPrompts,
        calls: impl Iterator<Item = usize>,
    ) -> Self {
        let sizes = prompts.sizes(tokens_in);
        calls
            .map(|call| Self::of_parts(sizes[call], prompts.tools(call), prompts.parameters(call)))
            .fold(Self::default(), Self::max)
    }

    fn of_parts(
        message_tokens: u64,
        tools: Option<&[ToolDefinition]>,
        parameters: Option<&Map<String, Value>>,
    ) -> Self {
        let limits = ["max_tokens", "max_completion_tokens"].iter();
        let limits = limits.filter_map(|&name| parameters?.get(name)?.as_u64());
        let mut count = Self {
            input: message_tokens,
            output: limits.fold(REPLY_TOKENS, u64::min),
        };
        count.add_input_bytes(json!(tools).to_string().len());
        count
    }

    pub fn add_input_bytes(&mut self, bytes: usize) {
        self.input += (bytes as u64).div_ceil(BYTES_PER_TOKEN);
    }

    pub fn total(self) -> u64 {
        self.input.saturating_add(self.output)
    }

    #[must_use]
    pub fn max(self, other: Self) -> Self {
        Self {
            input: self.input.max(other.input),
            output: self.output.max(other.output),
        }
    }

    #[must_use]
    pub fn times(self, calls: u32) -> Self {
        Self {
            input: self.input.saturating_mul(calls.into()),
            output: self.output.saturating_mul(calls.into()),
        }
    }
}

fn tokens_in(message: &Message) -> u64 {
    let mut count = TokenCount::default();
    for block in &message.blocks {
        match block {
            Block::Media(_) => count.input += TOKENS_PER_MEDIA,
            block => count.add_input_bytes(json!(block).to_string().len()),
        }
    }
    count.input
}
