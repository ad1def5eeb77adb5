//! Facts in words, so that the terminal, the pages and MCP say the same. Nothing here escapes its text: whoever shows
//! it does.

mod answers;
pub mod cohorts;
pub mod diff;
mod facts;
mod figures;

pub mod retention;
mod story;
pub mod whatif;

pub use self::facts::*;
pub use self::figures::*;
pub use self::story::{Step, Story};
