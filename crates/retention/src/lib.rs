//! What is kept of a run, and for how long. Everything here is a pure function: the store carries the
//! decisions out.

pub mod aggregates;
mod config;
pub mod evidence;
mod pin;
pub mod sampling;
mod status;

pub use self::config::{Checkpoints, Keeping, PinRule, Retention, Sections};
pub use self::pin::Pin;
pub use self::status::{Counts, Holding, Position, Revised};
