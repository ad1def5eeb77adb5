//! A run as a list of entries: each message, call, result and document once, in order.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_model::{RunId, SpanId};

use crate::message::Block;
use crate::prompt::MissingContent;

/// One run, or several runs of a session. Its parts refer to entries by their indexes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    pub entries: Vec<Entry>,
    pub model_calls: Vec<ModelCall>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub run_id: RunId,
    /// For a call or its result, the action's `span_id`. For a document, the retrieval's
    /// `decision_id`. Otherwise the model call that first saw the entry, or that wrote it.
    pub span_id: Option<SpanId>,
    pub agent: Option<String>,
    /// It happened before the run began, and is known from the history that a model was sent.
    pub is_history: bool,
    #[serde(flatten)]
    pub body: EntryBody,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EntryBody {
    Instructions { blocks: Vec<Block> },
    User { blocks: Vec<Block> },
    Reply { blocks: Vec<Block> },
    Call(Call),
    Result(CallResult),
    Document(Document),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub name: String,
    /// `None` if they were not recorded.
    pub arguments: Option<Value>,
    /// One for each value in the arguments that can be traced.
    pub sources: Vec<ArgumentSource>,
}

/// Where the value of one argument had appeared before the call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArgumentSource {
    /// As in `influences.argument`, such as `items[0].sku`.
    pub argument: String,
    /// The entries that hold the value, the earliest first. It is empty if none does.
    pub entries: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallResult {
    /// The entry of the call, unless the call is not in the record.
    pub call: Option<usize>,
    pub name: Option<String>,
    /// Parsed, if it is JSON. For a failure, it is the error.
    pub value: Value,
    pub is_error: bool,
}

/// A retrieved document, or something else that the agent observed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Document {
    pub name: String,
    /// Its `rank` among the retrieval's candidates.
    pub rank: Option<i64>,
    /// `None` if it was not recorded.
    pub text: Option<String>,
}

/// Where one model call stands in the conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ModelCall {
    pub run_id: RunId,
    pub span_id: SpanId,
    pub model: Option<String>,
    /// The entries that it was sent, in the order in which it was sent them.
    pub saw: Vec<Range<usize>>,
    /// The entries that it wrote: its reply and the calls that it asked for.
    pub wrote: Vec<usize>,
    /// How many entries there were when it began.
    pub position: usize,
    pub missing: Vec<MissingContent>,
}
