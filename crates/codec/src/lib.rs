//! The stored form of a run's OTLP records. A [`Bundle`] holds them encoded, as they were sent, and
//! [`Records`] is the same bundle decoded.

mod bundle;
pub mod loss;
pub mod proto;
mod raw_view;
mod records;
mod rejection;

pub use self::bundle::{Bundle, Group};
pub use self::loss::{Loss, id_bytes};
pub use self::records::{Records, SpanRecord};
pub use self::rejection::{MAX_NESTING, Rejection};
