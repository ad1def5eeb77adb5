//! The lock under which runs are moved. One thread of one node holds it at a time.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use crate::catalog::{Catalog, Job, Lease};
use crate::error::Result;

/// While this lock is held, only its holder may change, move or delete a run that has settled. A
/// function that needs the lock takes a reference to it.
///
/// In a fleet the lock includes a lease. If that expires and another node takes over, the holder's
/// transactions fail. The nodes go on settling new runs, so new segments may appear at any time.
pub(crate) struct MaintenanceLock<'a> {
    _among_nodes: Lease,
    _among_threads: MutexGuard<'a, ()>,
}

impl<'a> MaintenanceLock<'a> {
    pub(super) fn acquire(mutex: &'a Mutex<()>, catalog: &Arc<dyn Catalog>) -> Result<Self> {
        let _span = tracing::info_span!("maintenance.wait").entered();
        let guard = mutex.lock();
        let lease = catalog.clone().claim(Job::Maintenance)?;
        Ok(Self {
            _among_nodes: lease,
            _among_threads: guard,
        })
    }

    pub(super) fn try_acquire(
        mutex: &'a Mutex<()>,
        catalog: &Arc<dyn Catalog>,
        wait: Duration,
    ) -> Result<Option<Self>> {
        let guard = mutex.lock();
        let Some(lease) = catalog.clone().try_claim(Job::Maintenance, wait)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            _among_nodes: lease,
            _among_threads: guard,
        }))
    }
}
