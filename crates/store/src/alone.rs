//! One thread of one node moves runs at a time.

use std::time::Duration;

use parking_lot::MutexGuard;

use crate::Store;
use crate::catalog::postgres::{Lease, Work};
use crate::error::{Error, Result};

/// How long work that was asked for waits for another node's.
pub(crate) const PATIENCE: Duration = Duration::from_secs(600);

/// While it lives, no run moves between batches, segments and tiers but by its holder's hand. If its lease is lost, the
/// holder's transactions fail.
pub(crate) struct Alone<'s> {
    _among_nodes: Option<Lease>,
    _among_threads: MutexGuard<'s, ()>,
}

pub(crate) fn busy() -> Error {
    Error::Again(format!(
        "another node has been busy with the store for {} minutes",
        PATIENCE.as_secs() / 60
    ))
}

impl Store {
    pub(crate) fn alone(&self) -> Result<Alone<'_>> {
        self.alone_within(PATIENCE)?.ok_or_else(busy)
    }

    /// `None` if another node is at work for all that time.
    pub(crate) fn alone_within(&self, patience: Duration) -> Result<Option<Alone<'_>>> {
        let _among_threads = self.settling.lock();
        Ok(match self.catalog.postgres() {
            Some(postgres) => postgres.claim(Work::Upkeep, patience)?.map(|it| Alone {
                _among_nodes: Some(it),
                _among_threads,
            }),
            None => Some(Alone {
                _among_nodes: None,
                _among_threads,
            }),
        })
    }
}
