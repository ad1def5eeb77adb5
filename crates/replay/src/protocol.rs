//! The messages between the engine and an SDK. `sdk/REPLAY.md` says what each means.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use untaken_vocabulary::{Effect, Picker, PolicyOutcome, Status};

use crate::fixture::Fault;

pub const VERSION: u32 = 2;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Message {
    Hello {
        protocol: u32,
        secret: String,
        runner: bool,
    },
    Ask {
        site: String,
        #[serde(flatten)]
        question: Question,
    },
    Tell {
        site: String,
        #[serde(flatten)]
        told: Told,
    },
    Unsupported {
        site: Option<String>,
        why: String,
    },
    Export {
        #[serde(deserialize_with = "base64")]
        traces: Vec<u8>,
        #[serde(deserialize_with = "base64")]
        logs: Vec<u8>,
    },
    End {
        status: Option<Status>,
        #[serde(default)]
        error: Value,
    },
}

fn base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    BASE64_STANDARD
        .decode(String::deserialize(deserializer)?)
        .map_err(de::Error::custom)
}

#[derive(Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "there is one at a time")]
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
        #[serde(default)]
        simulated: bool,
        value: Option<Value>,
    },
    Approval {
        tool: String,
        arguments: Value,
    },
    Clock,
    Random,
}

impl Question {
    /// Whether the answer `live` runs code of the app's that may need the network, until a `tell`.
    pub(crate) fn may_connect(&self) -> bool {
        match self {
            Self::Model { .. } | Self::Context { .. } => true,
            Self::Tool(call) => !call.subagent && !call.denied,
            Self::Decision { picker, candidates } => {
                *picker == Picker::Chooser
                    && !candidates
                        .iter()
                        .any(|candidate| candidate["selected"] == true)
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
    pub denied: bool,
    pub simulated: bool,
    pub subagent: bool,
}

/// How a boundary ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Told {
    pub value: Value,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub messages: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Fault>,
}

impl From<Value> for Told {
    fn from(value: Value) -> Self {
        Self {
            value,
            ..Self::default()
        }
    }
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub enum Answer {
    Use {
        value: Value,
        #[serde(skip_serializing_if = "Value::is_null")]
        messages: Value,
    },
    Fail {
        error: Fault,
    },
    Live {
        #[serde(skip_serializing_if = "Option::is_none")]
        model: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        instructions: Option<String>,
    },
    Simulate,
    Pause,
    Stop,
}

impl Answer {
    pub(crate) const LIVE: Self = Self::Live {
        model: None,
        instructions: None,
    };
}

impl From<Told> for Answer {
    fn from(
        Told {
            value,
            messages,
            error,
        }: Told,
    ) -> Self {
        error.map_or(Self::Use { value, messages }, |error| Self::Fail { error })
    }
}

#[derive(Serialize)]
pub(crate) struct Start<'s> {
    pub(crate) workflow: &'s str,
    pub(crate) input: &'s Value,
    pub(crate) state: &'s Value,
    pub(crate) messages: &'s [Value],
    pub(crate) session: Option<&'s str>,
    pub(crate) turn: usize,
    pub(crate) policy: Option<&'s str>,

    pub(crate) export: bool,
}
