//! The marker that a bundle holds when its run is one of several in a trace.

use prost::Message;
use untaken_model::RunId;

/// What a run cannot learn about its trace from its own records. It holds no content.
///
/// A bundle may hold several, of which the one with the highest revision counts.
#[derive(Clone, PartialEq, Eq, Hash, Message)]
pub struct TracePart {
    #[prost(bytes = "vec", tag = "1")]
    pub trace_id: Vec<u8>,
    #[prost(uint32, tag = "2")]
    pub revision: u32,
    /// The run is an agent's invocation, which is complete without the spans above it.
    #[prost(bool, tag = "3")]
    pub is_invocation: bool,
    /// The trace had records that may be this run's, and that could not be given to it.
    #[prost(bool, tag = "4")]
    pub may_lack_records: bool,
    /// The keyed hashes of the session and the user that the spans above the run name.
    #[prost(int64, optional, tag = "5")]
    pub session_above: Option<i64>,
    #[prost(int64, optional, tag = "6")]
    pub user_above: Option<i64>,
}

impl TracePart {
    pub fn trace(&self) -> Option<RunId> {
        RunId::from_bytes(&self.trace_id)
    }
}
