//! Reports about stored runs, as plain data.
//!
//! [`diff`], [`cohort`], [`whatif`] and [`doctor`] compute their reports from assembled runs. The
//! other modules only define types, which the store and the query engine fill in.

pub mod cohort;
pub mod diff;
pub mod doctor;
pub mod experiment;
pub mod explanation;
mod list;
pub mod overview;
mod restrictions;
pub mod search;
mod sheet;
mod verify;
pub mod whatif;

pub use self::list::{
    Conversation, Direction, FilterNames, ListPosition, ListTotals, ListedRun, RunFilter,
    UnknownName,
};
pub use self::sheet::{Sheet, SheetColumn, SheetLimit, escape_formula};
pub use self::verify::VerifyReport;
