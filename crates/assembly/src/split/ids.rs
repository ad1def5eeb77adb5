//! The ids of the runs that are split off a trace. They are stored, so none of this may change.
//!
//! | Bytes | Hold | So that |
//! |---|---|---|
//! | 0 to 7 | A hash of the trace's id and the run's key | A short prefix tells the runs apart |
//! | 8 to 11 | The start of the trace's id | A run can be found before it has settled |
//! | 12 to 15 | A hash of the bytes before | Such an id can be told from a trace's |

use std::ops::RangeInclusive;

use untaken_model::RunId;

const HASH_END: usize = 8;
const TRACE_PREFIX_BYTES: usize = 4;
const CHECK_START: usize = HASH_END + TRACE_PREFIX_BYTES;

/// `key` is a span's id or a prompt's. It is never a session or a user, which could be guessed.
pub(super) fn split_off(trace_id: RunId, key: u64) -> RunId {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&trace_id.0);
    hasher.update(&key.to_le_bytes());

    let mut id = [0; 16];
    id[..HASH_END].copy_from_slice(&hasher.finalize().as_bytes()[..HASH_END]);
    id[HASH_END..CHECK_START].copy_from_slice(&trace_id.0[..TRACE_PREFIX_BYTES]);
    let check = check_bytes(&id);
    id[CHECK_START..].copy_from_slice(&check);
    RunId(id)
}

/// True for a run that was split off a trace. It is also true of one trace in four billion, which is
/// then never split.
pub fn is_split_off(run_id: RunId) -> bool {
    run_id.0[CHECK_START..] == check_bytes(&run_id.0)
}

/// A narrow range of ids that holds the id of the run's trace. It is the same for all of its runs.
pub fn possible_traces(run_id: RunId) -> RangeInclusive<RunId> {
    let start = if is_split_off(run_id) { HASH_END } else { 0 };
    let with_rest = |filler| {
        let mut id = [filler; 16];
        id[..TRACE_PREFIX_BYTES].copy_from_slice(&run_id.0[start..start + TRACE_PREFIX_BYTES]);
        RunId(id)
    };
    with_rest(0)..=with_rest(u8::MAX)
}

fn check_bytes(id: &[u8; 16]) -> [u8; 4] {
    let mut check = [0; 4];
    check.copy_from_slice(&blake3::hash(&id[..CHECK_START]).as_bytes()[..4]);
    check
}
