//! Counts towards the queries' memory limit what is held for them outside DataFusion.

use std::sync::{Arc, LazyLock};

use datafusion::execution::memory_pool::{
    GreedyMemoryPool, MemoryConsumer, MemoryPool, MemoryReservation,
};
use untaken_store::Store;

use crate::MEMORY_LIMIT_MIB;

pub(super) static POOL: LazyLock<Arc<dyn MemoryPool>> =
    LazyLock::new(|| Arc::new(GreedyMemoryPool::new(MEMORY_LIMIT_MIB << 20)));

/// Every query shares the rows of the open runs, so they are counted once.
static OPEN_RUNS: LazyLock<std::sync::Mutex<MemoryReservation>> =
    LazyLock::new(|| new_reservation("open runs").into());

pub(crate) fn new_reservation(name: &str) -> MemoryReservation {
    MemoryConsumer::new(name).register(&POOL)
}

/// Call this after taking a snapshot, which is when the store's cache grows.
pub(crate) fn count_open_runs(store: &Store) {
    if let Ok(reservation) = OPEN_RUNS.lock() {
        reservation.resize(store.engine.open_run_usage().bytes as usize);
    }
}
