//! From bytes to steps. [`otlp`] and [`file`] check what arrives and group it by run; a run's [`Bundle`] is stored as
//! it was sent; and [`Records::steps`] reads each span, in whatever dialect, as a [`Step`].

mod batch;
mod capped;
pub mod file;
mod limits;
pub mod otlp;

pub use batch::{Batch, Rejections};
pub use capped::{CapError, Compression, read_capped};
pub use limits::Limits;
pub use untaken_codec::Rejection;
