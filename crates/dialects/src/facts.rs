//! What a span says, in terms that are the same for every dialect.
//!
//! A [`Raw`] field is null if the span does not have that fact.

use std::ops::RangeInclusive;

use untaken_model::{Effect, PolicyOutcome, PolicySource, Role, RunId, SpanId, Status};
use untaken_privacy::Raw;

use crate::documents::DocumentStep;
use crate::judgements::{GuardrailVerdict, ScoredChoice, SpanEvaluation};

/// The start times that can be real, in nanoseconds since the Unix epoch.
const REAL_TIMES: RangeInclusive<u64> = 1_000_000_000..=i64::MAX as u64;

/// The facts from one span and from the log records that belong to it.
#[derive(Default)]
pub struct SpanFacts<'a> {
    pub id: SpanId,
    pub parent: Option<SpanId>,
    /// The span itself has not arrived, so these facts come from its log records alone.
    pub has_only_logs: bool,
    /// In nanoseconds since the Unix epoch, but see [`Self::has_real_times`].
    pub start: u64,
    /// This is never before `start`.
    pub end: u64,
    pub name: Raw<'a>,
    pub role: Role,
    /// The name of the instrumentation scope, which is the library that made the span.
    pub scope: Raw<'a>,
    pub service: Raw<'a>,
    /// The version of the service.
    pub release: Raw<'a>,
    /// How many attributes and events the sender dropped because of its own limits.
    pub dropped_by_sender: u32,
    /// An Untaken SDK made the span, but the log record with its raw values has not arrived.
    pub lacks_payload: bool,
    /// How many other spans had the same id but different content.
    pub differing_copies: u32,
    /// The parent span is in another process.
    pub has_remote_parent: bool,
    /// The content that the sender redacted.
    pub redacted_sides: Vec<ContentSide>,
    /// The content that is truncated JSON.
    pub truncated_sides: Vec<ContentSide>,
    /// The workflow that the resource names, as `untaken import --workflow` makes it do.
    pub assigned_workflow: Raw<'a>,
    pub workflow: Raw<'a>,
    pub agent: Raw<'a>,
    pub session: Raw<'a>,
    pub thread: Raw<'a>,
    pub user: Raw<'a>,
    /// The input that an agent was started with, if it is not a list of messages.
    pub input: Raw<'a>,
    /// An agent's answer, where its model calls do not show it.
    pub reply: Raw<'a>,
    /// How the run stands, if this span was made for it from records that have no root span.
    pub run_status: Option<Status>,
    /// The records show that some of the steps below this span are not among them.
    pub lacks_steps: bool,
    /// The run that has the steps for which this span stands.
    pub duplicate_of: Option<RunId>,
    pub failure: SpanFailure<'a>,
    pub model: ModelCall<'a>,
    pub tool: ToolCall<'a>,
    /// The tool's result as it was sent, before it was parsed and taken out of its wrappers.
    pub sent_result: Raw<'a>,
    /// What the tool's own span says of its definition.
    pub tool_description: Raw<'a>,
    pub tool_schema: Raw<'a>,
    /// Set for a search, a reranker or a cut-off. It is boxed because most spans have none.
    pub documents: Option<Box<DocumentStep<'a>>>,
    /// The questions that a decision model answered.
    pub choices: &'a [ScoredChoice<'a>],
    pub guardrail: Option<&'a GuardrailVerdict<'a>>,
    pub evaluations: Vec<SpanEvaluation<'a>>,
    pub verdicts: Vec<PolicyVerdict<'a>>,
    pub approval_answers: Vec<ApprovalAnswer<'a>>,
    /// Set if the span's input answers the interrupt at which an earlier trace stopped.
    pub resume: Option<ResumeAnswer<'a>>,
    /// A map of the attributes in Untaken's own vocabulary.
    pub untaken_attributes: Raw<'a>,
    /// A map of the attributes of the span's payload record, as they were sent.
    pub payload_attributes: Raw<'a>,
    pub sdk_events: Vec<SdkEvent<'a>>,
    /// A map of the attributes that no dialect understands.
    pub unknown_attributes: Raw<'a>,
    /// What the span looks like, if no dialect recognised it.
    pub unread_work: Option<UnreadWork>,
}

impl SpanFacts<'_> {
    /// Whether the input or the output cannot be read because it was redacted or truncated.
    pub fn is_redacted_or_truncated(&self, side: ContentSide) -> bool {
        self.redacted_sides.contains(&side) || self.truncated_sides.contains(&side)
    }

    /// Whether `start` and `end` are real times. The spans that are made from a transcript have
    /// small sequence numbers instead.
    pub fn has_real_times(&self) -> bool {
        REAL_TIMES.contains(&self.start)
    }
}

/// What a span that no dialect recognised looks like.
#[derive(Clone, Copy, PartialEq)]
pub enum UnreadWork {
    /// It has attributes of its own, whose keys suggest nothing.
    Unclear,
    /// A mapping made it a tool call, and the attribute that should name the tool is absent.
    UnnamedTool,
    Tool,
    Model,
    /// It has arguments and a result, or names an action, as any instrumented function might.
    PossibleTool,
    /// Its input or output has a model's messages or tokens, as a function that only passes them
    /// on might.
    PossibleModel {
        may_be_tool: bool,
    },
}

/// One of the two sides of a span's content.
#[derive(Clone, Copy, PartialEq)]
pub enum ContentSide {
    /// A tool's arguments, or the messages that a model was given.
    Input,
    /// A tool's result, or a model's reply.
    Output,
}

impl ContentSide {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Output => "output",
        }
    }
}

/// Whether a span failed, and how. The default value means that it did not.
#[derive(Clone, Copy, Default)]
pub struct SpanFailure<'a> {
    /// The span's OTLP status is an error.
    pub has_error_status: bool,
    /// The span failed, according to its status or to a marker in its dialect.
    pub has_failed: bool,
    /// The span was paused to wait for a person, which some dialects report as an error.
    pub is_interrupt: bool,
    /// The type of the error, such as the class of an exception.
    pub kind: Raw<'a>,
    /// The error's message.
    pub text: Raw<'a>,
}

/// The facts about a call to a model.
#[derive(Clone, Default)]
pub struct ModelCall<'a> {
    pub name: Raw<'a>,
    pub response_id: Raw<'a>,
    pub usage: Usage,
    /// The model made embeddings. Its tokens count, but it is not one of the run's model calls.
    pub is_embedding: bool,
    /// The span stands for all the model calls of an agent's loop, however many they were.
    pub covers_loop: bool,
    pub offered_tools: &'a [ToolDefinition<'a>],
    /// The instructions, if they were sent apart from the messages. Use
    /// [`Self::instruction_texts`] to get the instructions wherever they are.
    pub instructions: Raw<'a>,
    /// The input messages, as they were sent.
    pub input: Raw<'a>,
    /// The reply, as it was sent.
    pub output: Raw<'a>,
    /// The definitions of `offered_tools`, as they were sent.
    pub tool_definitions: Raw<'a>,
    /// A map of parameters such as the temperature, or its JSON text, if they were sent together.
    pub parameters: Raw<'a>,
    /// The whole body of the request, if it was sent.
    pub request: Raw<'a>,
    /// The parts of the input that were not in the input of any earlier span of the run.
    pub new_input_parts: Vec<MessagePart<'a>>,
    /// The parts of the model's reply, or `None` if the reply was not captured.
    pub output_parts: Option<Vec<MessagePart<'a>>>,
}

/// The tokens that a model call used, and its cost.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Usage {
    pub input: Option<i64>,
    pub output: Option<i64>,
    /// These tokens are also counted in `input`.
    pub cached: Option<i64>,
    /// The tokens that were written to a cache. These are also counted in `input`.
    pub cache_written: Option<i64>,
    /// These tokens are also counted in `output`.
    pub reasoning: Option<i64>,
    /// The sender's own total, which shows whether its other counts leave anything out.
    pub total: Option<i64>,
    pub cost: Option<f64>,
}

impl Usage {
    pub fn has_tokens(&self) -> bool {
        self.input.is_some() || self.output.is_some()
    }

    /// Sets each field that has no value yet to its value in `other`.
    pub fn fill(&mut self, other: Self) {
        self.input = self.input.or(other.input);
        self.output = self.output.or(other.output);
        self.cached = self.cached.or(other.cached);
        self.reasoning = self.reasoning.or(other.reasoning);
        self.cache_written = self.cache_written.or(other.cache_written);
        self.total = self.total.or(other.total);
        self.cost = self.cost.or(other.cost);
    }
}

/// A tool that a model was offered.
#[derive(Clone, Copy)]
pub struct ToolDefinition<'a> {
    pub name: Raw<'a>,
    pub description: Raw<'a>,
    /// The JSON Schema of the tool's arguments.
    pub schema: Raw<'a>,
    /// The effect that the tool declares in its MCP annotations.
    pub effect: Option<Effect>,
}

/// The facts about a call to a tool.
#[derive(Clone, Copy, Default)]
pub struct ToolCall<'a> {
    pub name: Raw<'a>,
    pub call_id: Raw<'a>,
    pub arguments: Raw<'a>,
    pub result: Raw<'a>,
    /// The arguments and the result are not raw values. They are the summaries that an Untaken SDK
    /// judged safe to put on a span.
    pub is_summarised: bool,
    /// The dialect reports a failed tool as a success, so only the result can show a failure.
    pub hides_failure: bool,
    pub is_mcp: bool,
    /// The framework itself read or wrote the agent's memory. No model asked for that.
    pub is_memory: bool,
    /// The call hands the conversation over to another agent.
    pub is_handoff: bool,
    /// The call starts a sub-agent, whose steps may not be below it.
    pub is_sub_agent: bool,
    /// The sender withheld the tool's name, so `name` is a stand-in.
    pub is_unidentified: bool,
    /// The sender left out some or all of the arguments.
    pub lacks_arguments: bool,
    /// How the call ended, if the sender says so. The result is then not searched for an error.
    pub status: Option<Status>,
    /// The effect of this call, if the dialect can judge it better than the tool's name can.
    pub guessed_effect: Option<Effect>,
    pub permission: Option<Permission>,
}

/// What an agent's own guards said of a call.
#[derive(Clone, Copy)]
pub struct Permission {
    pub outcome: PolicyOutcome,
    pub source: Option<PolicySource>,
    /// The source was not recorded, and was worked out from the wording or from the circumstances.
    pub is_inferred: bool,
}

/// A piece of a message.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum MessagePart<'a> {
    UserText(Raw<'a>),
    /// Text that the model wrote in its reply. The model's private reasoning is never read.
    ModelText(Raw<'a>),
    /// The model's request to call a tool.
    Call {
        id: Raw<'a>,
        name: Raw<'a>,
        arguments: Raw<'a>,
    },
    /// A tool's result, as it was given to the model.
    Result {
        id: Raw<'a>,
        name: Raw<'a>,
        value: Raw<'a>,
        is_error: bool,
    },
}

/// What a policy decided about a proposed tool call, from a `gen_ai.tool.call.decision` event.
#[derive(Clone, Copy)]
pub struct PolicyVerdict<'a> {
    pub time: u64,
    pub call_id: Raw<'a>,
    /// The tool's name.
    pub name: Raw<'a>,
    pub outcome: Raw<'a>,
}

/// A framework's record that a particular tool call was approved or refused.
#[derive(Clone, Copy)]
pub struct ApprovalAnswer<'a> {
    pub call_id: Raw<'a>,
    /// The tool's name.
    pub name: Raw<'a>,
    pub is_granted: bool,
}

/// The answer with which a person resumed a paused run. It does not say which calls it is about.
#[derive(Clone, Copy)]
pub struct ResumeAnswer<'a> {
    pub is_granted: bool,
    pub approver: Raw<'a>,
    /// How many requests for approval were given this same answer.
    pub request_count: usize,
}

/// A log record in Untaken's own vocabulary. It holds either a draw, which is a clock reading or a
/// random number, or the result of an experiment.
#[derive(Clone, Copy)]
pub struct SdkEvent<'a> {
    /// The event's name.
    pub event: &'static str,
    pub time: u64,
    /// A map of the record's attributes.
    pub attributes: Raw<'a>,
}
