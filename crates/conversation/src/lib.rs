//! What was said and done in a run, with its real values, in one form for every framework.
//!
//! - A [`Conversation`] is for reading. It has each message, call, result and document once.
//! - A [`Prompt`] is exactly what one model call was sent, and an [`Exchange`] adds the reply.
//!
//! These values come from the payloads, and only credentials are masked in them. They are for a
//! reader who may open payloads, and must never be stored or logged.

mod edit;
mod entry;
mod json_text;
mod message;
mod missing;
mod part;
mod pointer;
mod prompt;

pub use self::entry::{
    ArgumentSource, Call, CallResult, CallState, Conversation, Cut, Document, Entry, EntryBody,
    ModelCall, Rationale, SourceFinding,
};
pub use self::json_text::{SentScalar, is_altered_by_parsing, sent_scalars};
pub use self::message::{Block, Media, Message, Speaker};
pub use self::missing::{MissingContent, MissingPart};
pub use self::part::{ConversationPart, PartLimits};
pub use self::pointer::{ResolvedPart, TextPlace};
pub use self::prompt::{Exchange, Prompt, ToolDefinition};
