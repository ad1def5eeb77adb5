//! Decodes incoming telemetry, validates each record, and groups the valid records by run.
//!
//! - [`otlp`] reads OTLP requests, and writes the responses to them and Untaken's own exports.
//! - [`file`] reads every kind of file that `untaken import` accepts.
//! - Both fill a [`Batch`], which the store then appends.
//! - [`note_file`] reads the files of `untaken note`.
//!
//! A record is a span or a log record. This crate does not interpret its attributes: that is the
//! job of `untaken-dialects`. It knows nothing of storage or HTTP.

mod batch;
mod capped;
mod compression;
pub mod file;
mod limits;
pub mod note_file;
pub mod otlp;
mod rejection_counts;
mod signal;
mod validate;

pub use untaken_codec::Rejection;

pub use self::batch::{Batch, BatchRun};
pub use self::capped::{CappedReadError, read_capped};
pub use self::compression::Compression;
pub use self::limits::Limits;
pub use self::rejection_counts::RejectionCounts;
