//! Tracks how much has been appended and has not settled.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;

use crate::catalog::Volume;

const LIMIT_FOR_ONE_NODE: Volume = Volume {
    records: 200_000,
    bytes: 512 << 20,
};
/// More nodes than this do not raise the limit. A node that answers a query has the rows of all the
/// fleet's pending runs, and they must leave room within the queries' memory limit.
const MAX_COUNTED_NODES: u64 = 3;

/// The most that may be pending while this many nodes settle. An embedded store has none.
pub(super) fn limit_for(shard_count: usize) -> Volume {
    let nodes = (shard_count as u64).clamp(1, MAX_COUNTED_NODES);
    Volume {
        records: nodes * LIMIT_FOR_ONE_NODE.records,
        bytes: nodes * LIMIT_FOR_ONE_NODE.bytes,
    }
}

/// In a fleet this is an estimate, since other nodes append and settle too.
#[derive(Default)]
pub(super) struct Backlog {
    volume: Mutex<Volume>,
    shard_count: AtomicUsize,
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        *self.volume.lock() == Volume::default()
    }

    pub(super) fn is_full(&self) -> bool {
        self.volume.lock().reaches(self.limit())
    }

    /// True while there is still room for what arrives during one step of some long work.
    pub(super) fn is_filling(&self) -> bool {
        self.volume.lock().reaches(self.limit().divided_by(4))
    }

    fn limit(&self) -> Volume {
        limit_for(self.shard_count.load(Ordering::Relaxed))
    }

    pub(super) fn set(&self, volume: Volume, shard_count: usize) {
        self.shard_count.store(shard_count, Ordering::Relaxed);
        *self.volume.lock() = volume;
    }

    pub(super) fn add(&self, volume: Volume) {
        *self.volume.lock() += volume;
    }

    pub(super) fn subtract(&self, volume: Volume) {
        let mut backlog = self.volume.lock();
        *backlog = backlog.saturating_sub(volume);
    }
}
