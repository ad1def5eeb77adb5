//! Ranks what sets a selection of runs apart from comparable runs.
//!
//! The caller goes through the runs twice. A [`Census`] counts them, and makes a [`Plan`] that says
//! which to read in full. A [`Sample`] takes those, and notes each one's factors. [`Sample::explain`]
//! then lays them out as a table, searches it, and words the result.
//!
//! This crate is pure. The same runs give the same result.

mod bits;
mod census;
mod columns;
mod command;
mod commitment;
mod contrast;
mod design;
mod factor;
mod facts;
mod question;
mod report;
mod sample;
mod search;
mod table;

pub use self::census::{Census, Plan};
pub use self::command::{Endpoint, shell_command};
pub use self::facts::inputs;
pub use self::question::{Question, Standing};
pub use self::sample::Sample;
