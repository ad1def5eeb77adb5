//! Finds the prompts in a coding agent's session, each of which begins a run.

use untaken_codec::Records;

/// One record's claim that a prompt begins.
pub struct Prompt {
    /// When the prompt's run begins, in nanoseconds.
    pub time: u64,
    /// Equal for two records of the same prompt, if they have its id or come from the same source.
    /// The run's id is made from it, so it never depends on the prompt's text.
    pub key: u64,
    /// One bit, which says whether the record is a span, a log record or a line of a file. Each of
    /// these sources gives a prompt a slightly different time.
    pub source: u32,
}

/// `records` may be any part of a session, so each record is judged alone.
pub fn find_prompts(records: &Records) -> Vec<Prompt> {
    crate::coding::prompts::find(records)
}
