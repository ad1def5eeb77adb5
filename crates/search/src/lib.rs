//! Finds words in what was said and done in a run. There is no index, so each run is tested.
//!
//! A [`TextQuery`] decides on the run's conversation, in which credentials are masked. That is
//! costly to build, so a [`Prefilter`] first rules out most runs by the bytes of their records.

mod fold;
mod passages;
mod prefilter;
mod query;
mod snippet;

pub use self::prefilter::Prefilter;
pub use self::query::{InvalidQuery, TextQuery};
