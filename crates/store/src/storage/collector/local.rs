//! Garbage collection in an embedded store, where one process knows all the readers.
//!
//! Each reader holds a reference to the current *epoch*. Retiring objects ends the epoch and starts
//! a new one. The objects are deleted when that epoch, and every earlier one, has no reader left.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::{BatchFence, Collector, ReadGuard, SweepOptions, count_sweep, find_orphans};
use crate::catalog::{Catalog, listing};
use crate::error::Result;
use crate::objects::{Objects, files};
use crate::storage::maintenance_lock::MaintenanceLock;

const WAIT_FOR_READERS: Duration = Duration::from_millis(100);
const WAITS_FOR_READERS: usize = 20;

pub(in crate::storage) struct LocalCollector {
    catalog: Arc<dyn Catalog>,
    objects: Arc<Objects>,
    epochs: Mutex<Epochs>,
    /// Held while a batch is being written, and during a sweep.
    batch_or_sweep: Mutex<()>,
    /// Shared by the threads that are deleting objects, so that an erasure can wait for them.
    deleting: RwLock<()>,
}

#[derive(Default)]
struct Epochs {
    current: Arc<()>,
    /// The oldest first.
    ended: VecDeque<EndedEpoch>,
}

struct EndedEpoch {
    readers: Weak<()>,
    retired: Vec<PathBuf>,
}

impl LocalCollector {
    pub(in crate::storage) fn new(catalog: Arc<dyn Catalog>, objects: Arc<Objects>) -> Self {
        Self {
            catalog,
            objects,
            epochs: Mutex::default(),
            batch_or_sweep: Mutex::default(),
            deleting: RwLock::default(),
        }
    }

    /// A reader may use objects that were retired in any later epoch, so only the oldest can go.
    fn take_oldest_epoch_if_unused(&self) -> Option<EndedEpoch> {
        self.epochs
            .lock()
            .ended
            .pop_front_if(|epoch| epoch.readers.strong_count() == 0)
    }

    fn retire_orphans(&self) -> Result<()> {
        let _no_batch_is_half_written = self.batch_or_sweep.lock();
        let listed = self
            .catalog
            .read(|tx| listing::folder_entries(tx, &self.objects))?;
        let orphans = find_orphans(&self.objects, &listed.into_iter().collect(), |_folder| None)?;
        if orphans.is_empty() {
            return Ok(());
        }
        // A commit that reported failure may still be in SQLite's write-ahead log. After a crash it
        // would take effect, and list objects that have been deleted. Any new commit overwrites it.
        self.catalog.write(count_sweep)?;
        self.retire(orphans);
        Ok(())
    }
}

impl Collector for LocalCollector {
    fn begin_read(&self) -> ReadGuard {
        ReadGuard {
            _epoch: Some(self.epochs.lock().current.clone()),
        }
    }

    fn begin_batch(&self) -> Result<BatchFence<'_>> {
        Ok(BatchFence::BlocksSweeps {
            _guard: self.batch_or_sweep.lock(),
        })
    }

    fn retire(&self, paths: Vec<PathBuf>) {
        let mut epochs = self.epochs.lock();
        let readers = Arc::downgrade(&epochs.current);
        epochs.current = Arc::new(());
        epochs.ended.push_back(EndedEpoch {
            readers,
            retired: paths,
        });
        drop(epochs);
        self.collect();
    }

    fn collect(&self) {
        let _deleting = self.deleting.read();
        while let Some(epoch) = self.take_oldest_epoch_if_unused() {
            for path in &epoch.retired {
                files::delete(path);
            }
        }
    }

    /// There is no grace period here, but a reader keeps its files. This waits for the short reads.
    fn delete_retired_now(&self) -> Result<bool> {
        let last_epoch = self
            .epochs
            .lock()
            .ended
            .back()
            .map(|epoch| epoch.readers.clone());
        let last_epoch = last_epoch.unwrap_or_default();
        for _attempt in 0..WAITS_FOR_READERS {
            self.collect();
            let no_deletion_is_under_way = self.deleting.write();
            let epochs = self.epochs.lock();
            if !epochs
                .ended
                .iter()
                .any(|epoch| epoch.readers.ptr_eq(&last_epoch))
            {
                return Ok(true);
            }
            drop(epochs);
            drop(no_deletion_is_under_way);
            std::thread::sleep(WAIT_FOR_READERS);
        }
        Ok(false)
    }

    fn sweep(&self, _lock: &MaintenanceLock<'_>, _options: SweepOptions) -> Result<()> {
        self.retire_orphans()
    }

    fn clean_up_after_crash(&self) -> Result<()> {
        self.retire_orphans()
    }
}
