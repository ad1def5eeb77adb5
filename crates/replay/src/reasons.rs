//! Why a single rollout left its recording, stopped or crashed, and the wording of each reason. In
//! JSON, a reason is its text.

use std::fmt;
use std::process::ExitStatus;

use serde::Serializer;
use untaken_conversation::MissingContent;
use untaken_model::advice;
use untaken_vocabulary::Status;

use crate::protocol::VERSION;
use crate::sandbox_denial::SandboxDenial;

/// How the code first behaved differently from its recording.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DepartureReason {
    #[error("the record has no such step")]
    UnrecordedStep,
    #[error("the code never reached this step")]
    StepNotReached,
    #[error("the open candidates are [{}], and were [{}]", .now.join(", "), .recorded.join(", "))]
    CandidatesChanged {
        now: Vec<String>,
        recorded: Vec<String>,
    },
    #[error("the query changed")]
    QueryChanged,
    #[error("it chose {now}, not {recorded}")]
    ChoiceChanged { now: String, recorded: String },
    #[error("the {part} changed")]
    ModelRequestChanged { part: &'static str },
    #[error("the record has no such call of {tool}")]
    UnrecordedCall { tool: String },
    #[error("the record has this call of {tool} only as a request for approval")]
    CallWasOnlyRequested { tool: String },
    #[error("the call is now denied")]
    CallNowDenied,
    #[error("the call is no longer denied")]
    CallNoLongerDenied,
    #[error("its argument `{name}` changed")]
    ArgumentChanged { name: String },
    #[error("its arguments changed")]
    ArgumentsChanged,
    #[error("this call of {tool} needs an approval that the record does not have")]
    UnrecordedApproval { tool: String },
    #[error(transparent)]
    Raised(RaisedError),
    #[error("it ended as {now}, not {recorded}")]
    StatusChanged { now: Status, recorded: Status },
}

/// Why the engine could not play a rollout to its end.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum UnsupportedReason {
    #[error("the fixture lacks the value of {site}")]
    ValueNotRecorded { site: String },
    #[error("{name} is not open at {site}")]
    SubstituteNotOpen { name: String, site: String },
    #[error("{NEEDS_MODEL_CALL}; raise --model-calls")]
    OutOfModelCalls,
    #[error("the live model call failed: {message}")]
    ModelCallFailed { message: String },
    #[error("{name} is not in the record; give it a simulator, or allow --live-reads")]
    UnrecordedObservation { name: String },
    #[error(
        "this query of {name} is not in the record; give it a simulator, or allow --live-reads"
    )]
    UnrecordedQuery { name: String },
    #[error(
        "this call of {tool} is not in the record; give it a simulator or a --stub{}",
        if *.suggest_live_reads { ", or allow --live-reads" } else { "" }
    )]
    UnrecordedCall {
        tool: String,
        suggest_live_reads: bool,
    },
    #[error("it took ten times as many steps as the record, and a thousand more")]
    TooManySteps,
    #[error("it never reached {site}, which the intervention changes")]
    InterventionNotReached { site: String },
    #[error("the SDK is too old to take parts out of a model's request; upgrade it")]
    EditsNotKnown,
    #[error("a part that was to be taken out of the model's request was not found in it")]
    EditNotApplied,
    #[error("--bad failed: {0}")]
    JudgeFailed(JudgeError),

    // Only a rollout without the agent's code stops for these.
    #[error(
        "this call of {tool} is not in the record; give it a --stub to play on: --stub '{tool}=JSON'"
    )]
    CallNeedsStub { tool: String },
    #[error("its call was not sent, because the endpoint had failed too often in a row")]
    EndpointIsDown,
    #[error("the model called a tool that it was not offered")]
    ToolNotOffered,
    #[error("the model went on calling tools, and never replied")]
    ModelNeverReplied,
    #[error(
        "the model gave another reply than the recorded one, and what the user or the code would \
         have done next is not known"
    )]
    RecordGoesOn,
    #[error(
        "the recorded run failed in the agent's code, which is not run; say what is bad with --repeats or --bad"
    )]
    FailedInCode,
    #[error("the new value of {site} could not be put into the next prompt")]
    ChangeNotInPrompt { site: String },
    #[error(transparent)]
    PromptNotRecorded(MissingPrompt),

    /// The SDK stopped the rollout by itself, and gave this reason.
    #[error("{0}")]
    StoppedBySdk(String),
    #[error("{why} (at {site})")]
    StoppedBySdkAt { why: String, site: String },

    #[error(transparent)]
    SandboxDenied(SandboxDenial),
    #[error("{error}. Before that, {denial}")]
    RaisedAfterSandboxDenied {
        error: RaisedError,
        denial: SandboxDenial,
    },
    #[error(
        "{0}. The sandbox's throw-away view cannot make that rename. Move it into a tool, skip it \
         under replay, or let it really happen with --allow-write"
    )]
    SandboxCannotRename(RaisedError),
}

const NEEDS_MODEL_CALL: &str = "it needs a live model call";

impl UnsupportedReason {
    /// The reason as a gate words it. A gate has one more way to get model calls: `--record`.
    pub fn text_for_gate(&self) -> String {
        match self {
            Self::OutOfModelCalls => {
                format!("{NEEDS_MODEL_CALL}; give --record, or raise --model-calls")
            }
            _ => self.to_string(),
        }
    }
}

/// Why a model call cannot be sent again, and what would record it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the prompt of {site} cannot be sent again: {}", describe_missing(*.content))]
pub struct MissingPrompt {
    pub site: String,
    /// `None` if the fixture has no prompts at all.
    pub content: Option<MissingContent>,
}

fn describe_missing(content: Option<MissingContent>) -> String {
    let (lack, fix) = match content {
        None => (
            "the fixture has no prompts",
            "make it again with `untaken fixture`",
        ),
        Some(MissingContent::Messages) => {
            ("its messages were not recorded", advice::RECORD_CONTENT)
        }
        Some(MissingContent::Truncated) => {
            ("the sender cut its messages short", advice::RAISE_LIMITS)
        }
        Some(MissingContent::Redacted) => ("the sender hid its messages", advice::STOP_HIDING),
        Some(MissingContent::History) => (
            "the provider kept its earlier messages",
            "have the agent send the whole history, and not `previous_response_id`",
        ),
        Some(MissingContent::Media) => {
            ("an image or a file in it was left out", advice::KEEP_MEDIA)
        }
    };
    format!("{lack}. To record it, {fix}")
}

/// How the user's code broke down during a rollout.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum CrashReason {
    #[error(transparent)]
    Raised(RaisedError),
    #[error("the entry point failed: {}", .error.as_deref().unwrap_or("it ran no workflow"))]
    NoWorkflowRan { error: Option<String> },
    #[error(transparent)]
    Process(ProcessFault),
    #[error("{fault}\nBefore that, {denial}")]
    ProcessAfterSandboxDenied {
        fault: ProcessFault,
        denial: SandboxDenial,
    },
}

/// The type and the message of an error that the app's entry point raised.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("it raised {0}")]
pub struct RaisedError(pub(crate) String);

/// What went wrong with a child process, or with the connection to it.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ProcessFault {
    #[error("no loopback port could be opened: {0}")]
    CannotOpenPort(String),
    #[error("it could not be started: {0}")]
    CannotStart(String),
    #[error("it did not finish in time; see --timeout{output}")]
    TimedOut { output: OutputTail },
    #[error("it ended with {status}{output}")]
    Exited {
        status: ExitStatus,
        output: OutputTail,
    },
    #[error("it hung up")]
    Disconnected,
    #[error("its SDK speaks protocol {sdk_version}, and this release speaks {VERSION}")]
    ProtocolMismatch { sdk_version: u32 },
    #[error("its SDK sent a message that cannot be read: {0}")]
    UnreadableMessage(MessageError),
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum MessageError {
    #[error("it is over {max_mebibytes} MiB")]
    TooLong { max_mebibytes: usize },
    /// The message is the JSON parser's.
    #[error("{0}")]
    Malformed(String),
}

/// The last lines that a child process printed. They are quoted below the description of a fault.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputTail(pub(crate) Vec<String>);

impl fmt::Display for OutputTail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for line in &self.0 {
            write!(f, "\n    | {line}")?;
        }
        Ok(())
    }
}

/// Why the expression that defines a bad outcome is neither true nor false of a rollout.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum JudgeError {
    #[error("it does not give true or false")]
    NotBoolean,
    /// The message is the CEL evaluator's.
    #[error("{0}")]
    Evaluation(String),
}

/// For `#[serde(serialize_with)]`.
pub(crate) fn serialize_as_text<S: Serializer>(
    reason: &impl fmt::Display,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_str(reason)
}
