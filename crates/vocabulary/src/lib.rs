//! The definitions that Untaken's Rust SDK and its server share: the enums and attribute names of
//! the wire format, their JSON Schema, and policies.

pub mod attribute;
mod candidate;
mod closed_set;
pub mod payload;
pub mod policy;
mod prompt_edit;
mod schema;
mod sets;

pub use candidate::Candidate;
pub use closed_set::ClosedSet;
pub use prompt_edit::PromptEdit;
pub use schema::json_schema;
pub use sets::*;

/// The value of [`attribute::SCHEMA`] that this crate describes.
pub const SCHEMA_VERSION: u32 = 1;

// The code that `closed_set!` generates in other crates reaches `schemars` through here.
#[cfg(feature = "schemars")]
#[doc(hidden)]
pub use schemars;
