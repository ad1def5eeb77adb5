//! The messages between the engine and an SDK. `sdk/REPLAY.md` specifies each of them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use untaken_assembly::fixture::RecordedError;
use untaken_vocabulary::{Effect, Picker, PolicyOutcome, PromptEdit, Status};

pub(crate) const VERSION: u32 = 2;

/// A message from an SDK to the engine.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Message {
    /// The first message on each connection.
    Hello {
        protocol: u32,
        secret: String,
        /// True for the one process that starts rollouts, and false for its child processes.
        runner: bool,
    },
    /// The code has reached a boundary, and waits for an [`Answer`].
    Ask {
        site: String,
        #[serde(flatten)]
        question: Question,
    },
    /// A step that ran live or in a simulator has ended.
    Tell {
        site: String,
        #[serde(flatten)]
        result: StepResult,
    },
    /// The SDK has stopped the rollout by itself.
    Unsupported { site: Option<String>, why: String },
    /// The telemetry of the turn, as OTLP requests.
    Export {
        #[serde(deserialize_with = "deserialize_base64")]
        traces: Vec<u8>,
        #[serde(deserialize_with = "deserialize_base64")]
        logs: Vec<u8>,
    },
    /// The turn has ended.
    End {
        /// `None` if no workflow ran.
        status: Option<Status>,
        /// What the app's entry point raised, if anything.
        #[serde(default)]
        error: Value,
    },
}

fn deserialize_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    let encoded = String::deserialize(deserializer)?;
    BASE64_STANDARD.decode(encoded).map_err(de::Error::custom)
}

/// What the code is about to do at a boundary.
#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(
    clippy::large_enum_variant,
    reason = "only one question exists at a time"
)]
pub enum Question {
    Decision {
        picker: Picker,
        candidates: Vec<Value>,
    },
    Model {
        model: Option<String>,
        #[serde(default)]
        instructions: Value,
        #[serde(default)]
        messages: Value,
        #[serde(default)]
        tools: Value,
        #[serde(default)]
        parameters: Value,
    },
    Tool(ToolCall),
    Context {
        /// True if the app has declared a simulator for the observation.
        #[serde(default)]
        simulated: bool,
        /// The observation, if the app has already computed it.
        value: Option<Value>,
        /// What a retrieval searches for.
        query: Option<String>,
    },
    Approval {
        tool: String,
        arguments: Value,
    },
    Clock,
    Random,
}

impl Question {
    /// True if the answer `live` runs code that may need the network until its `tell`.
    pub(crate) fn may_connect(&self) -> bool {
        match self {
            Self::Model { .. } | Self::Context { .. } => true,
            Self::Tool(call) => !call.subagent && !call.denied,
            Self::Decision { picker, candidates } => {
                let has_picked = candidates
                    .iter()
                    .any(|candidate| candidate["selected"] == true);
                *picker == Picker::Chooser && !has_picked
            }
            Self::Approval { .. } | Self::Clock | Self::Random => false,
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ToolCall {
    pub arguments: Value,
    pub effect: Effect,
    pub outcome: Option<PolicyOutcome>,
    /// True if the app's policy has denied the call, which will not run whatever the answer is.
    pub denied: bool,
    /// True if the app has declared a simulator for the tool.
    pub simulated: bool,
    /// True if the tool only runs another agent, whose steps ask their own questions.
    pub subagent: bool,
}

/// How a step ended: with a value or with an error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepResult {
    pub value: Value,
    /// A model's reply, in the form of the GenAI conventions.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub messages: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<RecordedError>,
    /// For a model call that was answered with `edits`: how many of them found their target. An
    /// SDK that does not know edits leaves it out.
    #[serde(skip_serializing)]
    pub edits_applied: Option<usize>,
}

impl From<Value> for StepResult {
    fn from(value: Value) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }
}

impl From<RecordedError> for StepResult {
    fn from(error: RecordedError) -> Self {
        Self {
            error: Some(error),
            ..Self::default()
        }
    }
}

impl StepResult {
    /// The parts of a model's reply that call a tool.
    pub(crate) fn tool_calls(&self) -> impl Iterator<Item = &Value> {
        tool_calls_in(&self.messages)
    }

    /// The tools that a model called, or the candidates that a decision selected.
    pub(crate) fn chosen_names(&self) -> Vec<&str> {
        if self.messages.is_null() {
            items_of(&self.value)
                .iter()
                .filter_map(Value::as_str)
                .collect()
        } else {
            self.tool_calls()
                .filter_map(|call| call["name"].as_str())
                .collect()
        }
    }
}

/// The parts of these messages that call a tool.
pub(crate) fn tool_calls_in(messages: &Value) -> impl Iterator<Item = &Value> {
    items_of(messages)
        .iter()
        .flat_map(|message| items_of(&message["parts"]))
        .filter(|part| part["type"] == "tool_call")
}

/// The items of an array. Any other value has none.
pub(crate) fn items_of(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        _ => &[],
    }
}

/// What the engine tells the SDK to do at a boundary.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Answer {
    /// Return this value without running the app's code.
    Use {
        value: Value,
        #[serde(skip_serializing_if = "Value::is_null")]
        messages: Value,
    },
    /// Raise this error without running the app's code.
    Fail { error: RecordedError },
    /// Run the app's code. For a model call, first swap in the model and the instructions, if
    /// given, and then apply the edits.
    Live {
        #[serde(skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        instructions: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        edits: Vec<PromptEdit>,
    },
    /// Run the simulator that the app declared.
    Simulate,
    /// Leave an approval unanswered, or ask for the approval at which a recorded call stopped. It
    /// is also the answer to a denied call, for which the SDK ignores everything but `Stop`.
    Pause,
    /// End the rollout.
    Stop,
}

impl Answer {
    /// Run the app's code as it is.
    pub(crate) const LIVE: Self = Self::Live {
        model: None,
        instructions: None,
        edits: Vec::new(),
    };

    pub(crate) fn use_value(value: Value) -> Self {
        Self::Use {
            value,
            messages: Value::Null,
        }
    }

    /// The step's result, if this answer supplies it so that no code runs.
    pub(crate) fn supplied_result(&self) -> Option<StepResult> {
        match self {
            Self::Use { value, messages } => Some(StepResult {
                value: value.clone(),
                messages: messages.clone(),
                ..StepResult::default()
            }),
            Self::Fail { error } => Some(error.clone().into()),
            Self::Live { .. } | Self::Simulate | Self::Pause | Self::Stop => None,
        }
    }
}

impl From<StepResult> for Answer {
    fn from(result: StepResult) -> Self {
        match result.error {
            Some(error) => Self::Fail { error },
            None => Self::Use {
                value: result.value,
                messages: result.messages,
            },
        }
    }
}

/// The message with which the engine starts one turn of a rollout.
#[derive(Serialize)]
pub(crate) struct TurnStart<'a> {
    pub(crate) workflow: &'a str,
    pub(crate) input: &'a Value,
    pub(crate) state: &'a Value,
    pub(crate) messages: &'a [Value],
    pub(crate) session: Option<&'a str>,
    /// Counts from 1.
    pub(crate) turn: usize,
    /// The text of a policy that replaces all of the app's policies.
    pub(crate) policy: Option<&'a str>,
    /// True if the SDK must send its telemetry before it ends the turn.
    pub(crate) export: bool,
}
