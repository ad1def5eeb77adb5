//! One small module for each way of describing an agent. Each takes the attributes that it understands and fills in
//! what the step still lacks, so a span may mix dialects, and an earlier one in `translate::DIALECTS` has the last word.

mod adk;
mod attributes;
pub mod conventions;
mod events;
mod genai;
mod history;
mod langchain;
mod mcp;
mod messages;
mod offers;
mod openinference;
mod openllmetry;
mod own;
mod pydantic;
mod reading;
mod results;
mod resume;
pub mod search;
mod step;
pub mod transcript;
mod translate;
mod vercel;

pub use self::events::{evaluations, is_evaluation};
pub use self::step::*;
pub use self::translate::{may_mark_interrupt, translate};
