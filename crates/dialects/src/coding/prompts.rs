//! Finds where each prompt of a session begins.

use untaken_codec::proto::{LogRecord, Span};
use untaken_codec::{DecodedOrigin, Records};

use super::record::{channel_of_logs, event_name, log_time, pointed_trace, text_attribute};
use super::report::Channel;
use super::{Agent, claude, codex, gemini, session_file};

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

/// A [`Prompt`] before its key has been made.
struct Mark<'a> {
    time: u64,
    channel: Channel,
    id: Option<&'a [u8]>,
}

/// The prompts among the records that are filed under a session.
/// `records` may be any part of a session, so each record is judged alone.
pub fn find_prompts(records: &Records) -> Vec<Prompt> {
    let agent_of = |origin: &DecodedOrigin| Agent::of_scope(&origin.scope.name);
    if !records
        .origins
        .iter()
        .any(|origin| agent_of(origin).is_some())
    {
        return Vec::new();
    }

    let mut marks = Vec::new();
    for sent in &records.logs {
        let origin = &records.origins[sent.origin_index];
        if let Some(agent) = agent_of(origin) {
            marks.extend(mark_of_log(agent, channel_of_logs(origin), &sent.log));
        }
    }
    for sent in &records.spans {
        if let Some(agent) = agent_of(&records.origins[sent.origin_index]) {
            marks.extend(mark_of_span(agent, &sent.span, !records.logs.is_empty()));
        }
    }
    marks.into_iter().map(prompt_of_mark).collect()
}

fn mark_of_log(agent: Agent, mut channel: Channel, log: &LogRecord) -> Option<Mark<'_>> {
    let name = event_name(&log.attributes, &log.event_name);
    let id = text_attribute(&log.attributes, "prompt.id");
    let is_prompt = match agent {
        _ if channel == Channel::File => name == session_file::PROMPT_EVENT.as_bytes(),
        _ if pointed_trace(log).is_some() => {
            // Of the two records that a pointer can be made from, only the log record has an id.
            if id.is_none() {
                channel = Channel::Span;
            }
            true
        }
        Agent::ClaudeCode => {
            claude::is_prompt_event(name) && log.trace_id.iter().all(|&byte| byte == 0)
        }
        Agent::Codex => name == codex::PROMPT_EVENT.as_bytes(),
        Agent::GeminiCli => name == gemini::PROMPT_EVENT.as_bytes(),
    };
    is_prompt.then(|| Mark {
        time: log_time(log),
        channel,
        id,
    })
}

fn mark_of_span<'a>(agent: Agent, span: &Span, has_logs: bool) -> Option<Mark<'a>> {
    let is_prompt = match agent {
        Agent::ClaudeCode => false,
        Agent::Codex => span.name == codex::PROMPT_SPAN,
        Agent::GeminiCli => !has_logs && gemini::answers_a_prompt(span),
    };
    is_prompt.then_some(Mark {
        time: span.start,
        channel: Channel::Span,
        id: None,
    })
}

fn prompt_of_mark(mark: Mark<'_>) -> Prompt {
    let key = match mark.id {
        Some(id) => {
            let mut key = [0; 8];
            blake3::Hasher::new()
                .update(id)
                .finalize_xof()
                .fill(&mut key);
            u64::from_le_bytes(key)
        }
        None => mark.time,
    };
    Prompt {
        time: mark.time,
        key,
        source: 1 << mark.channel as u32,
    }
}
