//! Answers about stored runs, as plain data. [`diff`], [`cohort`], [`whatif`] and [`doctor`] compute
//! theirs from assembled runs. The store and the query engine fill in the others.

pub mod cohort;
pub mod diff;
pub mod doctor;
mod list;
pub mod overview;
mod sheet;
mod verified;
pub mod whatif;

pub use self::list::{Conversation, Filter, Listed};
pub use self::sheet::{Heading, Room, Sheet, spreadsheet_text};
pub use self::verified::Verified;
