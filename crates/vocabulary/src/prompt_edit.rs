//! The changes to a model's request that a replay can ask an SDK to make.

use serde::{Deserialize, Serialize};

/// One change to a request. It names its target by content and not by position, so that an SDK can
/// apply it to its framework's own form of the request. `sdk/REPLAY.md` specifies it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum PromptEdit {
    /// Replaces `old` wherever it occurs in the instructions, a message's text or a tool's result.
    Text {
        old: String,
        new: String,
        /// If set, only one text changes: of those that are equal to `old` as a whole, the one at
        /// this index, in the order of the request.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        nth: Option<usize>,
    },
    /// Replaces the content of the result of the tool call that has this id.
    Result { call_id: String, content: String },
    /// Replaces a tool's description.
    Description { tool: String, text: String },
}
