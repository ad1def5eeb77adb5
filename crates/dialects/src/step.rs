//! What one span says, in terms that are the same for every dialect.

use untaken_model::{Effect, Role, SpanId};
use untaken_privacy::Raw;

/// A span, with the log records that are tied to it.
#[derive(Default)]
pub struct Step<'a> {
    pub id: SpanId,
    pub parent: Option<SpanId>,
    /// Only its log records have arrived.
    pub is_missing: bool,
    pub start: u64,
    pub end: u64,
    pub name: Raw<'a>,
    pub role: Role,
    /// The library that made the span.
    pub scope: Raw<'a>,
    pub service: Raw<'a>,
    pub release: Raw<'a>,
    /// Attributes and events that the sender's limits dropped.
    pub dropped: u32,
    /// An Untaken SDK made it, and the record with its raw values has not arrived.
    pub lacks_payload: bool,
    pub differing_copies: u32,
    pub has_remote_parent: bool,
    /// Which of its values the sender redacted.
    pub hidden: Vec<Withheld>,
    /// Which of its values are JSON that stops short.
    pub cut: Vec<Withheld>,
    pub workflow: Raw<'a>,
    pub agent: Raw<'a>,
    pub session: Raw<'a>,
    pub thread: Raw<'a>,
    pub user: Raw<'a>,
    /// What an agent was started with, where that is not a list of messages.
    pub input: Raw<'a>,
    pub fault: Fault<'a>,
    pub model: ModelCall<'a>,
    pub tool: ToolCall<'a>,
    pub verdicts: Vec<Verdict<'a>>,
    pub answers: Vec<Answer<'a>>,
    /// Its input answers the interrupt at which an earlier trace stopped.
    pub resume: Option<Resume<'a>>,
    /// The attributes in Untaken's own vocabulary, as a map.
    pub own: Raw<'a>,
    /// The attributes of its payload record as they were sent, as a map.
    pub payload: Raw<'a>,
    /// The SDK's draws and the experiments that are tied to it.
    pub notes: Vec<Note<'a>>,
    /// The attributes that no dialect understands, as a map.
    pub unknown: Raw<'a>,
}

/// The part of a span's content that is not there to be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Withheld {
    /// A tool's arguments, or a model's messages.
    Input,
    /// A tool's result, or a model's reply.
    Output,
}

impl Withheld {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
        }
    }
}

impl Step<'_> {
    pub fn withholds(&self, part: Withheld) -> bool {
        self.hidden.contains(&part) || self.cut.contains(&part)
    }

    /// A transcript's spans carry ticks in place of times.
    pub fn has_clock(&self) -> bool {
        (1_000_000_000..=i64::MAX as u64).contains(&self.start)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Fault<'a> {
    /// The span's status is an error.
    pub in_status: bool,
    /// The span failed, by its status or by a marker of its dialect.
    pub is_marked: bool,
    /// The span was paused to wait for a person, which some dialects report as an error.
    pub is_interrupt: bool,
    pub kind: Raw<'a>,
    pub text: Raw<'a>,
}

#[derive(Clone, Default)]
pub struct ModelCall<'a> {
    pub name: Raw<'a>,
    pub response_id: Raw<'a>,
    pub usage: Usage,
    pub offered: &'a [Offer<'a>],
    /// Its instructions and its input as they were sent. See [`ModelCall::instruction_texts`].
    pub instructions: Raw<'a>,
    pub input: Raw<'a>,
    /// The parts of its input that no earlier step of the run was given.
    pub heard: Vec<Part<'a>>,
    /// `None` if its output was not captured.
    pub said: Option<Vec<Part<'a>>>,
}

impl<'a> ModelCall<'a> {
    /// The system prompt, wherever its dialect puts it. This parses the whole input.
    pub fn instruction_texts(&self, arena: &'a bumpalo::Bump) -> Vec<Raw<'a>> {
        crate::messages::instruction_texts(self.instructions, self.input, arena)
    }
}

/// A log record in Untaken's own vocabulary.
#[derive(Clone, Copy)]
pub struct Note<'a> {
    pub event: &'static str,
    pub time: u64,
    /// As a map.
    pub attributes: Raw<'a>,
}

/// A note or a score, from a log record or a span's event.
#[derive(Clone, Copy)]
pub struct Evaluation<'a> {
    pub span: Option<SpanId>,
    pub time: u64,
    /// As a map.
    pub attributes: Raw<'a>,
}

/// Cached and reasoning tokens are parts of the input and the output.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Usage {
    pub input: Option<i64>,
    pub output: Option<i64>,
    pub cached: Option<i64>,
    pub reasoning: Option<i64>,
    pub cost: Option<f64>,
}

impl Usage {
    pub fn has_tokens(&self) -> bool {
        self.input.or(self.output).is_some()
    }

    /// Takes from `other` what this lacks.
    pub fn fill(&mut self, other: Self) {
        *self = Self {
            input: self.input.or(other.input),
            output: self.output.or(other.output),
            cached: self.cached.or(other.cached),
            reasoning: self.reasoning.or(other.reasoning),
            cost: self.cost.or(other.cost),
        };
    }
}

/// A tool that a model was offered.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub name: Raw<'a>,
    pub schema: Raw<'a>,
    /// From MCP's annotations.
    pub effect: Option<Effect>,
}

#[derive(Clone, Copy, Default)]
pub struct ToolCall<'a> {
    pub name: Raw<'a>,
    pub call_id: Raw<'a>,
    pub arguments: Raw<'a>,
    pub result: Raw<'a>,
    /// The arguments and result are what an Untaken SDK judged safe to put on a span.
    pub is_summarised: bool,
    /// This dialect reports a failed tool as if it had succeeded, so only the result can tell.
    pub hides_failure: bool,
    pub is_mcp: bool,
    pub is_handoff: bool,
}

/// A piece of a message.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part<'a> {
    User(Raw<'a>),
    /// The model's own words. Its private reasoning is never read.
    Reply(Raw<'a>),
    Call {
        id: Raw<'a>,
        name: Raw<'a>,
        arguments: Raw<'a>,
    },
    Result {
        id: Raw<'a>,
        name: Raw<'a>,
        value: Raw<'a>,
        is_error: bool,
    },
}

/// A `gen_ai.tool.call.decision` event: what a policy said of a proposed call.
#[derive(Clone, Copy)]
pub struct Verdict<'a> {
    pub time: u64,
    pub call_id: Raw<'a>,
    pub name: Raw<'a>,
    pub outcome: Raw<'a>,
}

/// A framework's record of the answer to a request for approval.
#[derive(Clone, Copy)]
pub struct Answer<'a> {
    pub call_id: Raw<'a>,
    pub name: Raw<'a>,
    pub is_granted: bool,
}

/// A person's answer, which does not say to what.
#[derive(Clone, Copy)]
pub struct Resume<'a> {
    pub is_granted: bool,
    pub approver: Raw<'a>,
    /// How many requests it answers alike.
    pub answers: usize,
}
