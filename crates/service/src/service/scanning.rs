//! Runs the operations that read a whole tenant: a few at a time, and only while someone waits.

use std::sync::Arc;

use tokio::sync::Semaphore;
use tracing::Instrument;
use untaken_store::{ScanMonitor, ScanOptions};

use super::Service;
use crate::Failure;

/// Each scan has a few threads of its own. With this many at once, appending and settling still get
/// their share of the cores, the threads and the catalog's connections.
const MAX_SCANS: usize = 2;

pub(super) fn new_scan_slots() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(MAX_SCANS))
}

struct CancelOnDrop(Option<ScanMonitor>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        if let Some(monitor) = &self.0 {
            monitor.cancel();
        }
    }
}

impl Service {
    /// The same service, whose scans report their progress to `monitor`.
    #[must_use]
    pub fn with_monitor(&self, monitor: ScanMonitor) -> Self {
        Self {
            monitor: Some(monitor),
            ..self.clone()
        }
    }

    /// Like [`Service::blocking`], for work that scans. It waits for its turn. If the future is
    /// dropped, the scans that `work` makes with [`Service::scan_options`] stop.
    pub(crate) async fn scanning<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let monitor = self.monitor();
        monitor.set_queued(true);
        let turn = self.scan_slots.clone().acquire_owned();
        let slot = turn.instrument(tracing::info_span!("scan.wait")).await;
        monitor.set_queued(false);

        let mut cancel = CancelOnDrop(Some(monitor.clone()));
        let service = self.with_monitor(monitor);
        let result = service
            .blocking(move |service| {
                let _slot = slot;
                work(service)
            })
            .await;
        // The monitor may go on to another scan.
        cancel.0 = None;
        result
    }

    /// Options that read the whole of every run, for use inside [`Service::scanning`].
    pub(crate) fn scan_options<'a>(&self) -> ScanOptions<'a> {
        ScanOptions {
            monitor: self.monitor(),
            ..ScanOptions::default()
        }
    }

    pub(crate) fn monitor(&self) -> ScanMonitor {
        self.monitor.clone().unwrap_or_default()
    }
}
