//! One message to or from a model.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    pub role: Speaker,
    pub blocks: Vec<Block>,
}

impl Message {
    /// The message's blocks of text, with a line break between them.
    pub fn text(&self) -> String {
        let texts = self.blocks.iter().filter_map(|block| match block {
            Block::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    System,
    /// OpenAI's newer name for the author of instructions.
    Developer,
    User,
    Assistant,
    /// The message holds one result of a tool, followed by any media in that result.
    Tool,
}

/// A piece of a message. A model's private reasoning is never read, so it has no variant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Block {
    Text {
        text: String,
    },
    Media(Media),
    ToolCall {
        id: Option<String>,
        name: String,
        /// Parsed, unless the model wrote something that is not JSON.
        arguments: Value,
    },
    ToolResult {
        id: Option<String>,
        name: Option<String>,
        /// Exactly what the model was given, so JSON that was sent as text is still text.
        content: Value,
        is_error: bool,
    },
    /// A block of a kind that is not understood, as it was sent.
    Other {
        value: Value,
    },
}

/// An image, a sound or a file. It has neither `data` nor `url` if the sender left it out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Media {
    /// What the sender says that it is, such as `image/png`. It is not to be trusted.
    pub media_type: Option<String>,
    /// The bytes, in base64.
    pub data: Option<String>,
    pub url: Option<String>,
}
