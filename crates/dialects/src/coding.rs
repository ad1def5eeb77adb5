//! Claude Code, the Claude Agent SDK, Codex and Gemini CLI.
//!
//! These agents do not make one span for each step. They spread a step over log records, spans and
//! the lines of a session file, and any of the three may be absent. So their records are not read
//! one span at a time, as other dialects' are:
//!
//! 1. At ingest, [`filing`] puts the records of a session together, and [`prompts`] says where the
//!    session is split into runs.
//! 2. [`claude`], [`codex`] and [`gemini`] turn each record of a run into [`report`]s.
//! 3. [`merge`] finds the reports that are about the same step.
//! 4. [`tree`] makes a span for each step.

mod claude;
mod codex;
pub mod filing;
mod gemini;
mod merge;
pub(crate) mod prompts;
mod record;
mod report;
pub mod session_file;
mod tools;
mod tree;

use bumpalo::Bump;
use foldhash::HashSet;
use untaken_codec::Records;
use untaken_codec::proto::Span;
use untaken_model::SpanId;
use untaken_privacy::Raw;
use untaken_vocabulary::attribute::WORKFLOW;

use self::record::{Record, attribute};
use self::report::Reports;
use crate::facts::SpanFacts;

/// The Claude Agent SDK runs Claude Code, and sends the same records.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Agent {
    ClaudeCode,
    Codex,
    GeminiCli,
}

impl Agent {
    pub(crate) const ALL: [Self; 3] = [Self::ClaudeCode, Self::Codex, Self::GeminiCli];

    /// The name of the agent's dialect.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude_code",
            Self::Codex => "codex",
            Self::GeminiCli => "gemini_cli",
        }
    }

    /// The agent that uses an instrumentation scope of this name.
    fn of_scope(scope: &[u8]) -> Option<Self> {
        if let Some(name) = scope.strip_prefix(session_file::SCOPE_PREFIX.as_bytes()) {
            return Self::ALL
                .into_iter()
                .find(|agent| agent.name().as_bytes() == name);
        }
        if scope.starts_with(b"com.anthropic.claude_code") {
            Some(Self::ClaudeCode)
        } else if scope == b"gemini-cli" {
            Some(Self::GeminiCli)
        } else if scope.starts_with(b"codex") || scope.starts_with(b"Codex") {
            Some(Self::Codex)
        } else {
            None
        }
    }

    /// Codex names its scopes after the program that runs it, so another program may have such a
    /// name too. Its spans come from Rust's `tracing`, which gives each the time that it was busy.
    fn made_span(self, span: &Span) -> bool {
        self != Self::Codex || attribute(&span.attributes, "busy_ns").is_some()
    }

    fn report<'a>(self, records: &[Record<'a>], arena: &'a Bump) -> Reports<'a> {
        let mut reports = match self {
            Self::ClaudeCode => claude::report(records, arena),
            Self::Codex => codex::report(records, arena),
            Self::GeminiCli => gemini::report(records, arena),
        };
        reports.has_next_prompt = records
            .iter()
            .any(|record| record.is_mark(session_file::NEXT_PROMPT_EVENT));
        reports.lacks_steps |= has_unread_line(records);
        reports
    }
}

/// A file that was cut off has been made whole if a later import added a line after the cut.
fn has_unread_line(records: &[Record<'_>]) -> bool {
    let last_line = records.iter().rfind(|record| record.is_line());
    let is_last =
        |record: &Record<'_>| last_line.is_some_and(|last| last.order() <= record.order());
    records.iter().any(|record| {
        record.is_mark(session_file::UNREAD_EVENT)
            || (record.is_mark(session_file::CUT_OFF_EVENT) && is_last(record))
    })
}

/// The records of a run that come from coding agents.
pub(crate) struct CodingRecords<'a> {
    records: &'a Records,
    /// The agent of each of the records' origins.
    agents: Vec<Option<Agent>>,
}

impl<'a> CodingRecords<'a> {
    /// Returns `None` if the run has no such records.
    pub(crate) fn find(records: &'a Records, is_dialect_on: impl Fn(&str) -> bool) -> Option<Self> {
        let agents = records.origins.iter().map(|origin| {
            Agent::of_scope(&origin.scope.name).filter(|agent| is_dialect_on(agent.name()))
        });
        agents.clone().flatten().next()?;
        Some(Self {
            records,
            agents: agents.collect(),
        })
    }

    /// Whether [`Self::translate`] reads this span, so that no other dialect should.
    pub(crate) fn has_span(&self, origin_index: usize, span: &Span) -> bool {
        self.agents[origin_index].is_some_and(|agent| agent.made_span(span))
    }

    pub(crate) fn has_log(&self, origin_index: usize) -> bool {
        self.agents[origin_index].is_some()
    }

    pub(crate) fn translate(&self, arena: &'a Bump) -> Vec<SpanFacts<'a>> {
        let mut spans = Vec::new();
        for agent in Agent::ALL {
            let is_own = |origin_index: usize| self.agents[origin_index] == Some(agent);
            let records = record::read_all(self.records, agent, is_own, arena);
            spans.extend(translate_agent(agent, &records, arena));
        }
        spans
    }
}

fn translate_agent<'a>(
    agent: Agent,
    records: &[Record<'a>],
    arena: &'a Bump,
) -> Vec<SpanFacts<'a>> {
    let mut spans = tree::build(agent.report(records, arena), arena);
    if spans.is_empty() {
        spans.extend(duplicate_of_trace(records));
    }
    add_sent_spans(agent, records, &mut spans);

    let first_value = |read: fn(&Record<'a>) -> Raw<'a>| {
        let value = records
            .iter()
            .find_map(|record| read(record).non_empty().some());
        value.unwrap_or_default()
    };
    let session = first_value(|record| record.attributes.any(filing::SESSION_KEYS));
    let user = first_value(|record| {
        record
            .attributes
            .any(&["user.email", "user.id", "user.account_id"])
    });
    let service = first_value(|record| record.resource.get("service.name"));
    let assigned_workflow = first_value(|record| record.resource.get(WORKFLOW));
    let release = match agent {
        Agent::ClaudeCode | Agent::Codex => {
            first_value(|record| record.resource.get("service.version"))
        }
        // It sends the version of Node.js instead of its own.
        Agent::GeminiCli => Raw::NULL,
    };
    for span in &mut spans {
        span.scope = agent.name().into();
        span.session = session;
        span.user = user;
        span.service = service;
        span.assigned_workflow = assigned_workflow;
        span.release = release;
    }
    spans
}

/// Adds what OTLP itself says of the spans that were sent. A span that stands for no step is kept
/// if it is still in its own trace, where other spans may hang from it. Its attributes are left out,
/// because they are the agent's internals, and include paths and prompts.
fn add_sent_spans<'a>(agent: Agent, records: &[Record<'a>], spans: &mut Vec<SpanFacts<'a>>) {
    let step_ids: HashSet<SpanId> = spans.iter().map(|span| span.id).collect();
    let mut dropped_by_sender = 0_u32;
    for record in records {
        dropped_by_sender = dropped_by_sender.saturating_add(record.dropped_by_sender);
        if let Some(sent) = record.span
            && !step_ids.contains(&sent.id)
            && filing::session_of_span(agent, &sent.span).is_none()
        {
            spans.push(SpanFacts {
                id: sent.id,
                parent: SpanId::from_bytes(&sent.span.parent_span_id),
                start: record.place.start,
                end: record.place.end,
                name: record.name.into(),
                has_remote_parent: sent.has_remote_parent,
                ..SpanFacts::default()
            });
        }
    }
    if let Some(root) = spans.first_mut() {
        root.dropped_by_sender = dropped_by_sender;
    }
}

/// The lines of a session file are not read for a prompt that was also sent as a trace. This span
/// takes their place, and says which run has the steps.
fn duplicate_of_trace<'a>(records: &[Record<'a>]) -> Option<SpanFacts<'a>> {
    let trace_id = records.iter().find_map(|record| record.points_to)?;
    let first_line = records.iter().find(|record| record.is_line())?;
    Some(SpanFacts {
        id: SpanId(first_line.place.start.to_be_bytes()),
        start: first_line.place.start,
        end: first_line.place.end,
        name: "duplicate".into(),
        duplicate_of: Some(trace_id),
        ..SpanFacts::default()
    })
}
