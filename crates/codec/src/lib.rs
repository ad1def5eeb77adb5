//! The stored form of a run's OTLP records. A record is a span or a log record.
//!
//! - [`Bundle`] holds the records of one run, each still encoded as it was sent. It converts to and
//!   from the bytes that the store encrypts.
//! - [`Records`] is a bundle decoded, with duplicates removed and in a fixed order.
//! - [`Loss`] takes the place of a record that was rejected or lost, and [`Rejection`] gives the
//!   reason for a rejection.
//! - [`TracePart`] marks a run that is one of several in its trace.
//! - [`SpanOutline`] checks a span without decoding it.
//! - [`proto`] declares the OTLP messages.
//! - [`id_scan`] finds trace and span ids in bytes that cannot be decoded.
//!
//! Archives that were written long ago must stay readable, so the field numbers and the byte layout
//! in this crate must not change. The crate does no I/O and knows no framework's attributes.

mod bundle;
pub mod id_scan;
mod loss;
mod numbers;
mod outline;
mod part;
pub mod proto;
mod raw_view;
mod records;
mod rejection;

pub use self::bundle::{Bundle, Group, RecordHead};
pub use self::loss::{ExportPage, Loss};
pub use self::outline::SpanOutline;
pub use self::part::TracePart;
pub use self::records::{DecodedLog, DecodedOrigin, DecodedSpan, Records};
pub use self::rejection::{MAX_NESTING, Rejection};
