//! The catalog and the objects together, which every other part of the store is built on.

mod collector;
mod fleet_connection;
mod maintenance_lock;
mod segment_walk;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

pub(crate) use self::collector::{BatchFence, ReadGuard, SweepOptions};
use self::collector::{Collector, FleetCollector, LocalCollector};
pub(crate) use self::fleet_connection::{FleetConnection, connect_to_fleet};
pub(crate) use self::maintenance_lock::MaintenanceLock;
pub(crate) use self::segment_walk::{IndexedSegment, SegmentWalk};
use crate::catalog::run_index::{self, RunIndexEntry};
use crate::catalog::segments::{self, TableFile};
use crate::catalog::sqlite::Sqlite;
use crate::catalog::{Catalog, Transaction, pending, retired, tenants};
use crate::error::{Error, Refusal, Result};
use crate::fleet::Fleet;
use crate::folder::{CATALOG_FILE, FolderLock, MOVED_FILE, OpenMode};
use crate::format::{RecentBatches, SegmentReader, TableFileCache};
use crate::objects::{Objects, SegmentId, folder_has_objects};

pub(crate) struct Storage {
    /// The data folder. A node of a fleet keeps only its key and its lock there.
    pub(crate) folder: PathBuf,
    pub(crate) catalog: Arc<dyn Catalog>,
    pub(crate) objects: Arc<Objects>,
    pub(crate) collector: Box<dyn Collector>,
    pub(crate) table_files: TableFileCache,
    pub(crate) recent_batches: RecentBatches,
    maintenance: Mutex<()>,
    /// This is the last field, so that the folder stays locked until the catalog has been closed.
    pub(crate) folder_lock: FolderLock,
}

impl Storage {
    pub(crate) fn open(folder: &Path, mode: OpenMode, fleet: Option<&Fleet>) -> Result<Self> {
        let folder_lock = FolderLock::acquire(folder, mode)?;
        let catalog: Arc<dyn Catalog>;
        let objects: Arc<Objects>;
        let collector: Box<dyn Collector>;
        match fleet {
            None => {
                catalog = open_embedded_catalog(folder, mode)?;
                objects = Arc::new(Objects::in_folder(folder));
                collector = Box::new(LocalCollector::new(catalog.clone(), objects.clone()));
            }
            Some(fleet) => {
                let connection = connect_to_fleet(fleet)?;
                catalog = connection.catalog;
                objects = Arc::new(connection.objects);
                if folder_has_objects(folder) && !catalog.read(tenants::any_exist)? {
                    return Err(Refusal::NotMigrated(folder.into()).into());
                }
                collector = Box::new(FleetCollector::new(
                    catalog.clone(),
                    objects.clone(),
                    fleet.grace_period(),
                ));
            }
        }
        Ok(Self {
            folder: folder.into(),
            catalog,
            objects,
            collector,
            table_files: TableFileCache::default(),
            recent_batches: RecentBatches::default(),
            maintenance: Mutex::default(),
            folder_lock,
        })
    }

    /// Waits for other threads and other nodes. Fails if another node stays busy for too long.
    pub(crate) fn lock_maintenance(&self) -> Result<MaintenanceLock<'_>> {
        MaintenanceLock::acquire(&self.maintenance, &self.catalog)
    }

    /// Waits for other threads. Returns `None` if another node is busy for all of `wait`.
    pub(crate) fn try_lock_maintenance(
        &self,
        wait: Duration,
    ) -> Result<Option<MaintenanceLock<'_>>> {
        MaintenanceLock::try_acquire(&self.maintenance, &self.catalog, wait)
    }

    /// Returns `None` at once if another thread or another node holds the lock.
    pub(crate) fn lock_maintenance_if_free(&self) -> Result<Option<MaintenanceLock<'_>>> {
        if self.maintenance.is_locked() {
            return Ok(None);
        }
        self.try_lock_maintenance(Duration::ZERO)
    }

    pub(crate) fn segment_reader(
        &self,
        segment: &SegmentId,
        files: Vec<TableFile>,
    ) -> SegmentReader<'_> {
        SegmentReader {
            objects: &self.objects,
            cache: &self.table_files,
            segment: segment.clone(),
            files,
        }
    }

    pub(crate) fn open_segment(
        &self,
        tx: &dyn Transaction,
        segment: &SegmentId,
    ) -> Result<SegmentReader<'_>> {
        Ok(self.segment_reader(segment, segments::files(tx, segment)?))
    }

    /// Opens a hot segment. Also returns the entries of the runs whose current version is in it.
    pub(crate) fn open_segment_with_entries(
        &self,
        segment: &SegmentId,
    ) -> Result<(SegmentReader<'_>, Vec<RunIndexEntry>)> {
        self.catalog.read(|tx| {
            Ok((
                self.open_segment(tx, segment)?,
                run_index::in_segment(tx, segment)?,
            ))
        })
    }

    /// Has the objects of a hot segment deleted. Call it after the catalog has dropped the segment.
    pub(crate) fn retire_segment(&self, segment: &SegmentId) {
        self.collector.retire(vec![
            self.objects.tables_path(segment),
            self.objects.payloads_path(segment),
        ]);
    }

    /// Drops the batches that have no pending chunk left, and returns their names. After the commit,
    /// pass those to [`Self::retire_batches`].
    pub(crate) fn drop_empty_batches(&self, tx: &dyn Transaction) -> Result<Vec<String>> {
        let names = pending::delete_empty_batches(tx)?;
        // In the same transaction, so that an erasure on another node cannot miss one of the objects.
        if self.catalog.is_shared() {
            retired::insert(tx, &self.batch_paths(&names))?;
        }
        Ok(names)
    }

    /// Has the objects of dropped batches deleted.
    pub(crate) fn retire_batches(&self, names: &[String]) {
        for name in names {
            self.recent_batches.forget(name);
        }
        if !self.catalog.is_shared() {
            self.collector.retire(self.batch_paths(names));
        }
    }

    fn batch_paths(&self, names: &[String]) -> Vec<PathBuf> {
        let paths = names.iter().map(|name| self.objects.batch_path(name));
        paths.collect()
    }
}

fn open_embedded_catalog(folder: &Path, mode: OpenMode) -> Result<Arc<dyn Catalog>> {
    // A command that reached the old copy would seem to have worked. For an erasure that is unsafe.
    let marker = folder.join(MOVED_FILE);
    if marker.exists() {
        return Err(Refusal::MovedToFleet { marker }.into());
    }
    // A new catalog would list none of the folder's objects, and they would all be deleted.
    let path = folder.join(CATALOG_FILE);
    let has_content = path.metadata().is_ok_and(|metadata| metadata.len() > 0);
    if !has_content && folder_has_objects(folder) {
        return Err(Error::damaged(
            &path,
            "it is missing or empty, though the folder holds data",
        ));
    }
    if mode == OpenMode::Read && !path.exists() {
        return Sqlite::open(None);
    }
    Sqlite::open(Some(&path))
}
