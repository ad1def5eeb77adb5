//! What a coding agent's records say, in terms that are the same for each agent.
//!
//! A report is one record's account of a step. It is usually partial: one record has a call's
//! arguments, a second has the permission for it, and a third has its result.

use untaken_model::{PolicyOutcome, PolicySource, SpanId, Status};
use untaken_privacy::Raw;

use crate::facts::{Permission, Usage};

/// The ways in which an agent tells of a session, from the best timed to the most detailed. The
/// splitting of sessions stores their numbers.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Channel {
    #[default]
    Span,
    Log,
    File,
}

/// Where and when something was reported.
#[derive(Clone, Copy, Default)]
pub(super) struct Place<'a> {
    pub(super) channel: Channel,
    pub(super) start: u64,
    pub(super) end: u64,
    /// The span that stands for the step.
    pub(super) span_id: Option<SpanId>,
    /// That span's parent, if the agent's tree of spans is worth keeping.
    pub(super) parent: Option<SpanId>,
    /// The id of the sub-agent that took the step.
    pub(super) sub_agent: Raw<'a>,
}

impl Place<'_> {
    /// The place of a step that was reported when it ended, with its duration in milliseconds.
    pub(super) fn lasting(self, duration_ms: Raw<'_>) -> Self {
        let duration_ns = (duration_ms.float().unwrap_or(0.0) * 1e6) as u64;
        self.starting_at(self.end.saturating_sub(duration_ns))
    }

    pub(super) fn starting_at(self, start: u64) -> Self {
        Self {
            start: start.min(self.end),
            ..self
        }
    }

    /// Adds another report of the same step. The times come from the best timed channel.
    pub(super) fn merge(&mut self, other: Self) {
        if other.channel == self.channel {
            self.start = self.start.min(other.start);
            self.end = self.end.max(other.end);
        } else if other.channel < self.channel {
            self.channel = other.channel;
            self.start = other.start;
            self.end = other.end;
        }
        self.span_id = self.span_id.or(other.span_id);
        self.parent = self.parent.or(other.parent);
        self.sub_agent.fill(other.sub_agent);
    }
}

/// A person gave the agent something to do.
#[derive(Clone, Copy, Default)]
pub(super) struct PromptReport<'a> {
    pub(super) place: Place<'a>,
    pub(super) text: Raw<'a>,
}

/// The agent stopped working on a prompt.
#[derive(Clone, Copy)]
pub(super) struct EndReport {
    pub(super) time: u64,
    pub(super) status: Status,
    /// The total of the prompt's model calls.
    pub(super) usage: Usage,
}

#[derive(Clone, Default)]
pub(super) struct ModelReport<'a> {
    pub(super) place: Place<'a>,
    /// The reports of one channel that share this id are about one call.
    pub(super) id: Raw<'a>,
    pub(super) name: Raw<'a>,
    pub(super) usage: Usage,
    pub(super) tool_definitions: Raw<'a>,
    /// The instructions and the messages, as they were sent. Few agents record them.
    pub(super) instructions: Raw<'a>,
    pub(super) input: Raw<'a>,
    pub(super) texts: Vec<Raw<'a>>,
    /// The ids of the tool calls that the reply asks for, if the record lists them.
    pub(super) call_ids: Vec<Raw<'a>>,
    /// The reply is known not to be the last, although no call may have been seen yet.
    pub(super) expects_more: bool,
    /// The message of the error with which the call failed.
    pub(super) error: Option<Raw<'a>>,
}

/// How far a tool call had come when it was reported.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stage {
    #[default]
    Requested,
    Judged,
    Ended,
}

#[derive(Clone, Copy, Default)]
pub(super) struct ToolReport<'a> {
    pub(super) place: Place<'a>,
    pub(super) stage: Stage,
    pub(super) call_id: Raw<'a>,
    pub(super) name: Raw<'a>,
    pub(super) is_mcp: bool,
    pub(super) arguments: Raw<'a>,
    /// The record gives only some of the arguments.
    pub(super) has_partial_arguments: bool,
    pub(super) result: Raw<'a>,
    /// `None` unless the record shows how the call ended.
    pub(super) status: Option<Status>,
    pub(super) error_type: Raw<'a>,
    pub(super) error_text: Raw<'a>,
    pub(super) permission: Option<Permission>,
    /// The id of the sub-agent that the call started.
    pub(super) started_agent: Raw<'a>,
}

impl<'a> ToolReport<'a> {
    pub(super) fn new(place: Place<'a>, stage: Stage, call_id: Raw<'a>, name: Raw<'a>) -> Self {
        let mcp_name = mcp_tool_name(name);
        Self {
            place,
            stage,
            call_id: call_id.non_empty(),
            name: mcp_name.or(name).non_empty(),
            is_mcp: mcp_name.is_some(),
            ..Self::default()
        }
    }
}

/// The tool's own name in `mcp__SERVER__TOOL`, or null if the name has another form.
pub(super) fn mcp_tool_name(name: Raw<'_>) -> Raw<'_> {
    name.strip_prefix("mcp__").after_first("__")
}

/// Everything that the records of one agent report, in the order of the records.
#[derive(Default)]
pub(super) struct Reports<'a> {
    pub(super) prompts: Vec<PromptReport<'a>>,
    pub(super) ends: Vec<EndReport>,
    pub(super) model_calls: Vec<ModelReport<'a>>,
    pub(super) tool_calls: Vec<ToolReport<'a>>,
    /// The records show that some step is not among them.
    pub(super) lacks_steps: bool,
    /// The session went on to another prompt.
    pub(super) has_next_prompt: bool,
}

impl<'a> Reports<'a> {
    pub(super) fn add_prompt(&mut self, place: Place<'a>, text: Raw<'a>) {
        let text = if text.is_redacted() { Raw::NULL } else { text };
        self.prompts.push(PromptReport { place, text });
    }

    pub(super) fn add_end(&mut self, time: u64, status: Status) {
        self.ends.push(EndReport {
            time,
            status,
            usage: Usage::default(),
        });
    }
}

pub(super) fn status_of(has_succeeded: bool) -> Status {
    if has_succeeded {
        Status::Success
    } else {
        Status::Failed
    }
}

impl Permission {
    pub(super) fn new(is_allowed: bool, source: Option<PolicySource>) -> Self {
        let outcome = match (is_allowed, source) {
            (false, _) => PolicyOutcome::Deny,
            (true, Some(PolicySource::User)) => PolicyOutcome::Approve,
            (true, _) => PolicyOutcome::Allow,
        };
        Self {
            outcome,
            source,
            is_inferred: false,
        }
    }

    /// A denial that only the wording of a result shows.
    pub(super) fn inferred_denial(source: PolicySource) -> Self {
        Self::new(false, Some(source)).inferred()
    }

    pub(super) fn inferred(self) -> Self {
        Self {
            is_inferred: true,
            ..self
        }
    }

    pub(super) fn is_denial(self) -> bool {
        self.outcome == PolicyOutcome::Deny
    }
}

/// Reads a number of tokens, and ignores one that cannot be real.
pub(super) fn token_count(value: Raw<'_>) -> Option<i64> {
    value.integer().filter(|count| (0..1 << 40).contains(count))
}
