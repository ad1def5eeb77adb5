//! Says which runs are turns of one session.

use untaken_model::{Run, Text};
use untaken_privacy::{Keys, is_summary};

/// One turn of a session may have its id as it was sent, and another may have the id's pseudonym.
/// So turns are compared by the pseudonym.
pub(crate) fn session_key(run: &Run, keys: Option<&Keys>) -> Option<Text> {
    let id = run.overview.thread()?;
    match keys {
        Some(keys) if !is_summary(id) => Some(keys.pseudonym(id)),
        _ => Some(id.into()),
    }
}

/// A short keyed hash of the run's session.
pub(crate) fn session_tag(run: &Run, keys: &Keys) -> Option<u32> {
    let session = session_key(run, Some(keys))?;
    Some(keys.hash(&session) as u32)
}
