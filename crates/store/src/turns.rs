//! Which conversations have lost a turn to sampling or expiry. A rule that looks back cannot be told on those.

use std::sync::Arc;

use foldhash::HashMap;
use untaken_model::{Run, Tenant, Text};
use untaken_privacy::{Keys, is_summary};

use crate::Store;
use crate::catalog::gone;
use crate::error::Result;

/// What the turns of one session share. One turn may have the id as it was sent, and another its pseudonym.
pub(crate) fn session_key(run: &Run, keys: Option<&Keys>) -> Option<Text> {
    let id = run.overview.thread()?;
    match keys {
        Some(keys) if !is_summary(id) => Some(keys.pseudonym(id)),
        _ => Some(id.into()),
    }
}

/// A short keyed hash of the run's session.
pub(crate) fn tag(run: &Run, keys: &Keys) -> Option<u32> {
    session_key(run, Some(keys)).map(|session| keys.hash(&session) as u32)
}

pub struct MissingTurns {
    keys: Option<Arc<Keys>>,
    /// By tag, when the session's first missing turn began.
    earliest: HashMap<u32, Option<i64>>,
}

impl MissingTurns {
    /// Whether a turn before this run is missing from its session.
    pub fn precede(&self, run: &Run) -> bool {
        let Some(keys) = &self.keys else {
            return !self.earliest.is_empty() && run.overview.thread().is_some();
        };
        let earliest = tag(run, keys).and_then(|tag| self.earliest.get(&tag));
        earliest.is_some_and(|&earliest| earliest <= run.overview.started_at.map(|time| time.0))
    }
}

impl Store {
    pub fn missing_turns(&self, tenant: &Tenant) -> Result<MissingTurns> {
        let mut earliest = HashMap::default();
        self.catalog.read(|catalog| {
            gone::each_residue(catalog, tenant, |residue| {
                if let Some(tag) = residue.session_tag {
                    let first = earliest.entry(tag).or_insert(residue.started_at);
                    *first = residue.started_at.min(*first);
                }
            })
        })?;
        Ok(MissingTurns {
            keys: self.keys_if_any(tenant)?,
            earliest,
        })
    }
}
