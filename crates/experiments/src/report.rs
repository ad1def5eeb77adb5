//! Puts the result of an experiment into words.

mod blame;
mod context;
mod footer;
mod history;
mod replay;

pub use self::blame::of_blame;
pub use self::footer::{LabelledText, describe_caveats};
pub use self::history::{describe_instructions, history_notes, of_history};
pub use self::replay::of_replay;
