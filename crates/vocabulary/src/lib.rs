//! The words that Untaken's SDKs and its server share: closed sets, attribute names and their JSON Schema.

pub mod attribute;
mod schema;
mod sets;

pub use schema::json_schema;
pub use sets::*;

/// The value of [`attribute::SCHEMA`] that this crate describes.
pub const SCHEMA_VERSION: u32 = 1;
