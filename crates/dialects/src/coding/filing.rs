//! Says, at ingest, which records belong with their session instead of with their trace.
//!
//! - A log record with no trace id has nothing else to go by.
//! - Gemini CLI starts a trace for each step, and Codex gives only some of its log records a trace
//!   id. Their records go by session whether they have a trace id or not.
//! - Claude Code makes one trace for each prompt, which stays a run under its own id. A *pointer* to
//!   it is filed under the session, so that the session's file does not count the prompt again.
//!
//! The ids that are made here are stored, so the hash must never change.

use bytes::Bytes;
use prost::Message;
use untaken_codec::proto::{KeyValue, LogRecord, Scope, Span, Value, encode, text_bytes};
use untaken_model::RunId;

use super::record::{TRACE_KEY, event_name, log_time, text_attribute};
use super::{Agent, claude, codex};

/// The attributes that name a session, with the most specific first.
pub(super) const SESSION_KEYS: &[&str] =
    &["session.id", "conversation.id", "gen_ai.conversation.id"];

/// Where a record is stored, if not simply under its trace id.
pub enum Filing {
    /// Under the id of its session.
    Session(RunId),
    /// Under its trace id. This encoded log record is stored too, under the session that it names.
    TraceWithPointer(Bytes),
}

/// Files the records of one instrumentation scope.
#[derive(Clone, Copy, Default)]
pub struct Filer {
    agent: Option<Agent>,
}

impl Filer {
    pub fn new(encoded_scope: &Bytes) -> Self {
        let scope = Scope::decode(encoded_scope.clone()).unwrap_or_default();
        Self {
            agent: Agent::of_scope(&scope.name),
        }
    }

    /// If not, every span of the scope stays in its trace.
    pub fn reads_spans(self) -> bool {
        self.agent.is_some()
    }

    pub fn file_span(self, span: &Span) -> Option<Filing> {
        let agent = self.agent?;
        if agent == Agent::ClaudeCode && span.name == claude::PROMPT_SPAN {
            return pointer(&span.trace_id, span.start, &span.attributes);
        }
        let session = session_of_span(agent, span)?;
        Some(Filing::Session(session_run_id(session)))
    }

    pub fn file_log(self, log: &LogRecord) -> Option<Filing> {
        let has_trace_id = log.trace_id.iter().any(|&byte| byte != 0);
        let name = || event_name(&log.attributes, &log.event_name);
        match self.agent {
            Some(Agent::ClaudeCode) if has_trace_id && claude::is_prompt_event(name()) => {
                pointer(&log.trace_id, log_time(log), &log.attributes)
            }
            Some(Agent::ClaudeCode) | None if has_trace_id => None,
            // A record with no event name is a line of some program's own log.
            None if name().is_empty() => None,
            agent => {
                // Claude Code can be told to leave out its session, and some of Codex's records do.
                let stand_in = match agent {
                    Some(Agent::ClaudeCode) => text_attribute(&log.attributes, "prompt.id"),
                    Some(Agent::Codex) => text_attribute(&log.attributes, "thread_id"),
                    Some(Agent::GeminiCli) | None => None,
                };
                let session = session(&log.attributes).or(stand_in)?;
                Some(Filing::Session(session_run_id(session)))
            }
        }
    }
}

/// The id under which a session's records are stored. The session's first run has it.
fn session_run_id(session: &[u8]) -> RunId {
    let mut hasher = blake3::Hasher::new();
    hasher.update(b"session\0").update(session);
    let mut id = RunId::default();
    hasher.finalize_xof().fill(&mut id.0);
    id
}

/// Returns `None` for a span that stays in its trace.
pub(super) fn session_of_span(agent: Agent, span: &Span) -> Option<&[u8]> {
    match agent {
        Agent::ClaudeCode => None,
        Agent::GeminiCli => session(&span.attributes),
        // Most of Codex's spans are about its internals, and do not name their session.
        Agent::Codex if !agent.made_span(span) || !codex::tells_of_step(span) => None,
        Agent::Codex => {
            let in_events = || {
                span.events
                    .iter()
                    .find_map(|event| session(&event.attributes))
            };
            session(&span.attributes)
                .or_else(in_events)
                .or_else(|| text_attribute(&span.attributes, "thread.id"))
        }
    }
}

fn session(attributes: &[KeyValue]) -> Option<&[u8]> {
    SESSION_KEYS
        .iter()
        .find_map(|key| text_attribute(attributes, key))
}

/// A pointer holds no content, so that erasing the trace's run leaves none behind.
fn pointer(trace_id: &Bytes, time: u64, attributes: &[KeyValue]) -> Option<Filing> {
    let text = |text: &[u8]| Some(Value::Text(Bytes::copy_from_slice(text)));
    let mut pointer = LogRecord {
        time,
        event_name: text_bytes("pointer"),
        ..LogRecord::default()
    };
    pointer.attributes = vec![
        KeyValue::new("session.id", text(session(attributes)?)),
        KeyValue::new(TRACE_KEY, Some(Value::Binary(trace_id.clone()))),
    ];
    if let Some(prompt_id) = text_attribute(attributes, "prompt.id") {
        pointer
            .attributes
            .push(KeyValue::new("prompt.id", text(prompt_id)));
    }
    Some(Filing::TraceWithPointer(encode(&pointer)))
}
