//! What a model answered.

use untaken_conversation::Message;

/// A whole reply. One that was refused, filtered or cut short is an error instead.
#[derive(Clone, Debug, PartialEq)]
pub struct Completion {
    /// Its blocks are text and calls. Each call has its tool's name as the prompt gave it.
    pub message: Message,
    pub usage: Usage,
    pub finish_reason: FinishReason,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FinishReason {
    /// The model ended its turn.
    Stop,
    ToolCalls,
}

/// Tokens, as the provider counted them. A count that it did not give is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    /// These tokens are also counted in `input`.
    pub cached: u64,
    /// The tokens that were written to a cache. These are also counted in `input`.
    pub cache_written: u64,
}
