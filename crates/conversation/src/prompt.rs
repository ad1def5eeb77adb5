//! What one model call was sent, and what it answered.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use untaken_model::SpanId;

use crate::entry::Document;
use crate::message::Message;
use crate::missing::MissingContent;

/// One recorded model call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exchange {
    /// The model call's span, which is also the `decision_id` of its inferred decision.
    pub span_id: SpanId,
    pub prompt: Prompt,
    /// `None` if the reply was not recorded.
    pub reply: Option<Message>,
    /// The retrieved documents that the prompt holds, pasted into a text or as a tool's result.
    pub documents: Vec<Document>,
    /// Why `prompt` may be less than the model was sent. It is empty if the prompt is whole.
    pub missing: Vec<MissingContent>,
}

/// A request to a model, in no provider's form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Prompt {
    pub model: Option<String>,
    /// Instructions that were sent apart from the messages come first, as a `system` message.
    pub messages: Vec<Message>,
    /// `None` if the definitions were not recorded, which differs from offering no tools.
    pub tools: Option<Vec<ToolDefinition>>,
    /// Under the names of Chat Completions, such as `temperature` and `tool_choice`.
    pub parameters: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ToolDefinition {
    pub name: String,
    pub description: Option<String>,
    /// The JSON Schema of the arguments, or null if it was not recorded.
    pub parameters: Value,
    pub strict: Option<bool>,
    /// The provider runs this tool itself, as it does a web search or a remote MCP server.
    pub is_hosted: bool,
}
