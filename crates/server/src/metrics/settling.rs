//! The series that say how the work of a fleet is shared, and how much of it is serial.

use prometheus::Result;
use untaken_store::Store;

use super::registry::Registry;

pub(super) fn register(registry: &Registry, store: &Store) -> Result<()> {
    registry.add_counter(
        "settled_runs_total",
        "Runs that this process has settled. A run counts again when a late span reopens it.",
        store.engine.settled_run_count(),
    )?;
    registry.add_duration_counter(
        "catalog_lock_seconds_total",
        "Time for which this process has held the lock that all writers of the catalog share.",
        store.time_under_writers_lock(),
    )
}
