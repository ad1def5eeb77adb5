//! Reads a run's content with its real values, for a reader who may open payloads.

mod conversation;

pub use self::conversation::{ConversationBuilder, conversation, first_words, has_content};
