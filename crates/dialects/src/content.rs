//! Reads messages, tool definitions and parameters in full, for a reader who may open payloads.
//!
//! Ingest does none of this. It keeps the values as they were sent in a [`crate::ModelCall`], and
//! takes only what it needs from them with the cheaper walk in `messages.rs`.

mod agent_values;
mod definitions;
mod media;
mod messages;
mod parameters;

pub use self::agent_values::find_messages;
pub use self::definitions::{complete_definition, read_definitions};
pub use self::media::has_media;
pub use self::messages::{read_blocks, read_messages};
pub use self::parameters::{Continuation, find_continuation, read_parameters};
