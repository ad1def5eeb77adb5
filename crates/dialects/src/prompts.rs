//! Finds the prompts in a coding agent's session, each of which begins a run.

use untaken_codec::Records;

pub struct Prompt {
    /// When the prompt's run begins, in nanoseconds.
    pub time: u64,
    /// Equal for two records of the same prompt. The run's id is made from it, so it never depends on
    /// the prompt's text.
    pub key: u64,
}

/// `records` may be any part of a session, so each record is judged alone.
pub fn find_prompts(_records: &Records) -> Vec<Prompt> {
    Vec::new()
}
