//! Remembers which of the app's traces already hold a run.
//!
//! The server treats each trace as one run. If a worker handles many tickets under a single span,
//! only the first workflow may join that span's trace, or the tickets would merge into one run.

use std::collections::{HashSet, VecDeque};
use std::sync::LazyLock;

use opentelemetry::trace::TraceId;
use parking_lot::Mutex;

const MAX_REMEMBERED_TRACES: usize = 10_000;

static JOINED_TRACES: LazyLock<Mutex<JoinedTraces>> = LazyLock::new(Mutex::default);

#[derive(Default)]
struct JoinedTraces {
    ids: HashSet<TraceId>,
    oldest_first: VecDeque<TraceId>,
}

/// Marks a trace as joined. Returns false if another run of this process has already joined it.
pub(super) fn try_join_trace(trace_id: TraceId) -> bool {
    let mut joined = JOINED_TRACES.lock();
    let is_new = joined.ids.insert(trace_id);
    if !is_new {
        return false;
    }
    joined.oldest_first.push_back(trace_id);
    if joined.oldest_first.len() > MAX_REMEMBERED_TRACES
        && let Some(oldest) = joined.oldest_first.pop_front()
    {
        joined.ids.remove(&oldest);
    }
    true
}
