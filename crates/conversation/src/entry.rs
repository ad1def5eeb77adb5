//! A run as a list of entries: each message, call, result and document once, in order.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_model::{RunId, SpanId};

use crate::message::Block;
use crate::missing::{MissingContent, MissingPart};

/// One run, or several runs of a session. Its parts refer to entries by their indexes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Conversation {
    pub entries: Vec<Entry>,
    pub model_calls: Vec<ModelCall>,
    /// Only the pages show these. Elsewhere a rationale is read from the run's rows, masked.
    #[serde(skip)]
    pub rationales: Vec<Rationale>,
}

/// The reason that an agent recorded for a decision or an action, as it was sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Rationale {
    pub run_id: RunId,
    pub span_id: SpanId,
    pub text: String,
}

impl Conversation {
    /// Adds the conversation of later runs, and renumbers its entries.
    pub fn append(&mut self, mut later: Self) {
        let offset = self.entries.len();
        let mut indexes: Vec<&mut usize> = Vec::new();
        for entry in &mut later.entries {
            match &mut entry.body {
                EntryBody::Call(call) => indexes.extend(
                    call.sources
                        .iter_mut()
                        .flat_map(|source| &mut source.entries),
                ),
                EntryBody::Result(result) => indexes.extend(&mut result.call),
                _ => {}
            }
        }
        for call in &mut later.model_calls {
            for range in &mut call.saw {
                indexes.extend([&mut range.start, &mut range.end]);
            }
            indexes.extend(call.altered.iter_mut().chain(&mut call.wrote));
            indexes.push(&mut call.position);
        }
        for index in indexes {
            *index += offset;
        }
        self.entries.append(&mut later.entries);
        self.model_calls.append(&mut later.model_calls);
        self.rationales.append(&mut later.rationales);
    }

    /// Whether the record has any message, argument, result or document's text.
    pub fn has_content(&self) -> bool {
        self.entries.iter().any(|entry| match &entry.body {
            EntryBody::Instructions { .. }
            | EntryBody::User { .. }
            | EntryBody::Reply { .. }
            | EntryBody::Result(_) => true,
            EntryBody::Call(call) => call.arguments.is_some(),
            EntryBody::Document(document) => document.text.is_some(),
            EntryBody::Missing { .. } => false,
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Entry {
    pub run_id: RunId,
    /// For a call or its result, the action's `span_id`. A call that did not run has the id of the
    /// decision that stopped it, or else of the model call that asked for it. For a document, the
    /// retrieval's `decision_id`. Otherwise the model call that first saw the entry, or wrote it.
    pub span_id: Option<SpanId>,
    pub agent: Option<String>,
    /// It is known from the history that a model was sent. Either it happened before the run began,
    /// or it retells earlier entries.
    pub is_history: bool,
    /// It belongs to a sub-agent, or to a model that a tool called. A `user` entry is then the
    /// task that the caller gave, and not a person's words.
    #[serde(default)]
    pub is_nested: bool,
    /// The values of which only a stretch is given. It is empty if the entry is whole.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cuts: Vec<Cut>,
    #[serde(flatten)]
    pub body: EntryBody,
}

impl Entry {
    /// A whole entry that belongs to no span and no agent.
    pub fn new(run_id: RunId, body: EntryBody) -> Self {
        Self {
            run_id,
            span_id: None,
            agent: None,
            is_history: false,
            is_nested: false,
            cuts: Vec::new(),
            body,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EntryBody {
    Instructions {
        blocks: Vec<Block>,
    },
    User {
        blocks: Vec<Block>,
    },
    Reply {
        blocks: Vec<Block>,
    },
    Call(Call),
    Result(CallResult),
    Document(Document),
    /// The record lacks something at this place.
    Missing {
        part: MissingPart,
    },
}

/// A long value, of which an entry holds only a stretch. JSON is cut as text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cut {
    /// Which of a message's blocks, or of a result's media, it is.
    pub block: Option<usize>,
    /// The bytes that are given. Pass the end as `offset` to get the next ones.
    pub bytes: Range<usize>,
    pub total_bytes: usize,
    /// The whole is JSON, and the stretch is a part of its text.
    pub is_json: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Call {
    pub name: String,
    /// `None` if they were not recorded.
    pub arguments: Option<Value>,
    pub state: CallState,
    /// One for each value in the arguments. A call in the history has none.
    pub sources: Vec<ArgumentSource>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallState {
    /// It has a row in `actions`, which says how it ended.
    Attempted,
    /// A policy or a person stopped it.
    Stopped,
    /// A model asked for it, and the record does not show that it ran. It may await an approval.
    Requested,
    /// It is known only from the history that a model was sent.
    Retold,
}

/// Where the value of one argument had appeared before the call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ArgumentSource {
    /// As in `influences.argument`, such as `items[0].sku`.
    pub argument: String,
    pub finding: SourceFinding,
    /// The entries that hold the value, the earliest first, but with any instructions last. It is
    /// empty unless the value was found.
    pub entries: Vec<usize>,
    /// So many entries hold the value that only the earliest and the latest are listed.
    #[serde(default)]
    pub is_capped: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SourceFinding {
    Found,
    /// Everything before the call was recorded, and none of it holds the value.
    NoSource,
    /// Nothing that the model had seen holds the value. It wrote it in its reply beside the call.
    WrittenByModel,
    /// The value is too short or too common for a match to mean anything, or only something like it
    /// had appeared. So nothing is claimed.
    TooCommon,
    /// Nothing that was recorded holds the value, but content before the call is missing.
    CannotTell,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallResult {
    /// The entry of the call, unless the call is not in the record.
    pub call: Option<usize>,
    pub name: Option<String>,
    /// Parsed, if it is JSON that parsing does not alter. For a failure, it is the error.
    pub value: Value,
    /// The images and files that came with it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Block>,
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
    /// The entries that it was sent, in the order in which it was sent them. A range may also
    /// include entries of the kind `missing`.
    pub saw: Vec<Range<usize>>,
    /// Those of them that it was sent in another form than an earlier call was, such as a result
    /// that has been shortened.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub altered: Vec<usize>,
    /// The entries that it wrote: its reply and the calls that it asked for.
    pub wrote: Vec<usize>,
    /// The index of the first entry after its prompt.
    pub position: usize,
    pub missing: Vec<MissingContent>,
}
