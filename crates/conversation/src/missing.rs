//! The kinds of content that a record may lack.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a conversation lacks at one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MissingPart {
    /// Both what a model was sent and what it answered.
    Messages,
    /// What a model was sent.
    Prompt,
    /// Some of what a model was sent.
    PartOfPrompt,
    Reply,
    /// The model call failed.
    FailedReply,
    PartOfArguments,
    PartOfResult,
    /// The result of the call that has the entry's `span_id`.
    Result,
    /// Records that were refused, lost or never sent. The run's gaps say which.
    Records,
    Expired,
    Erased,
    SampledOut,
}

impl MissingPart {
    /// Whether a later value could have come from what is missing.
    pub fn may_hide_content(self) -> bool {
        !matches!(self, Self::FailedReply | Self::PartOfArguments)
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Messages => "This model call's messages were not recorded.",
            Self::Prompt => "What this model call was sent was not recorded.",
            Self::PartOfPrompt => "Part of what this model call was sent was not recorded.",
            Self::Reply => "This model call's reply was not recorded.",
            Self::FailedReply => "This model call failed, and gave no reply.",
            Self::PartOfArguments => "The sender cut or hid these arguments.",
            Self::PartOfResult => "The sender cut or hid this result.",
            Self::Result => "No result was recorded.",
            Self::Records => "Some of this run's records are missing, so steps may be too.",
            Self::Expired => "This run's payloads have expired.",
            Self::Erased => "This run has been erased.",
            Self::SampledOut => "This run has been sampled out.",
        }
    }
}

/// What a prompt lacks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MissingContent {
    /// The sender did not record the messages.
    Messages,
    /// The sender cut the messages short.
    Truncated,
    /// The sender replaced the messages with a mark.
    Redacted,
    /// The provider keeps the earlier messages, and the record does not have them.
    History,
    /// The sender left out an image or a file.
    Media,
}
