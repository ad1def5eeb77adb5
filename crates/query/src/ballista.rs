//! Runs statements on Apache DataFusion Ballista.
//!
//! A node plans a statement as it always does, against one tenant's snapshot. It sends the plan with
//! its list of files and its unsettled rows. The cluster gets no key and no catalog.

mod client;
mod codec;
mod processes;

pub(crate) use self::client::try_execute;
pub use self::processes::{Executor, run_scheduler};

/// Large, because a plan carries the rows that have not settled.
const MAX_MESSAGE_BYTES: u32 = 256 << 20;
