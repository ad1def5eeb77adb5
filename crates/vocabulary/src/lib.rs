//! The words that Untaken's SDKs and its server share: closed sets, attribute names, their JSON Schema, and policies.

pub mod attribute;
mod candidate;
pub mod payload;
pub mod policy;
mod schema;
mod sets;

pub use candidate::Candidate;
pub use schema::json_schema;
pub use sets::*;

/// The value of [`attribute::SCHEMA`] that this crate describes.
pub const SCHEMA_VERSION: u32 = 1;

#[cfg(feature = "schemars")]
#[doc(hidden)]
pub use schemars;
