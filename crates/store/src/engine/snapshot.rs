//! A snapshot: what the query engine needs to read a tenant's hot tables as they were at one moment.

use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashSet;
use object_store::path::Path as ObjectKey;
use parking_lot::Mutex;
use untaken_model::table::Table;
use untaken_model::{Run, RunId, Tenant};
use untaken_privacy::Keys;

use super::Engine;
use crate::catalog::segments::{self, TableFile};
use crate::catalog::{Transaction, run_index};
use crate::error::{Error, Result};
use crate::format::columns::RunBuffer;
use crate::objects::{self, Bucket, ObjectKeyVersions, SegmentId};
use crate::storage::{ReadGuard, Storage};

/// Its files are not deleted until it is dropped or, in a fleet, until the grace period is over.
pub struct Snapshot {
    /// The versions of runs whose rows are in the files and must be left out.
    pub superseded: Vec<(RunId, i64)>,
    /// Whether any run has paused for an approval.
    pub has_interrupts: bool,
    /// `None` if the root key is missing, or if the tenant has never written.
    pub keys: Option<Arc<Keys>>,
    pub lacks_root_key: bool,
    segments: Vec<SnapshotSegment>,
    /// For each of `Run::TABLES`, the rows of the runs that have not settled.
    unsettled_rows: [Vec<RecordBatch>; Run::TABLES.len()],
    /// The bucket is listed when the first file is needed.
    listed_versions: Mutex<Option<ObjectKeyVersions>>,
    storage: Arc<Storage>,
    _guard: ReadGuard,
}

struct SnapshotSegment {
    id: SegmentId,
    files: Vec<TableFile>,
    has_superseded_rows: bool,
}

/// A Parquet file of a hot table.
#[derive(Clone)]
pub struct HotFile {
    /// In the snapshot's bucket if it has one, and otherwise on this machine.
    pub key: ObjectKey,
    pub size: u64,
    pub has_superseded_rows: bool,
}

impl Engine {
    /// This assembles every run that has not settled.
    pub fn snapshot(&self, tenant: &Tenant) -> Result<Snapshot> {
        let mut snapshot = Snapshot {
            superseded: Vec::new(),
            has_interrupts: false,
            keys: None,
            lacks_root_key: false,
            segments: Vec::new(),
            unsettled_rows: [const { Vec::new() }; _],
            listed_versions: Mutex::default(),
            storage: self.storage.clone(),
            _guard: self.storage.collector.begin_read(),
        };
        // Fetching the keys may need a connection of its own, so it is done before one is held.
        _ = self.keyring.get(tenant);
        self.storage.catalog.read(|tx| {
            snapshot.add_settled_runs(tx, tenant)?;
            snapshot.add_unsettled_runs(self, tx, tenant)
        })?;
        match self.keyring.get(tenant) {
            Err(Error::KeyMissing(_)) => snapshot.lacks_root_key = true,
            keys => snapshot.keys = keys?,
        }
        Ok(snapshot)
    }
}

impl Snapshot {
    /// `None` for an embedded store.
    pub fn bucket(&self) -> Option<&Bucket> {
        self.storage.objects.backend.tables_bucket()
    }

    /// A table's files, each of which has been verified against its checksum.
    pub fn files(&self, table: &Table) -> Result<Vec<HotFile>> {
        let objects = &self.storage.objects;
        let mut listed_versions = self.listed_versions.lock();
        let versions = match &mut *listed_versions {
            Some(versions) => versions,
            None => listed_versions.insert(self.list_versions()?),
        };
        let mut hot_files = Vec::new();
        for segment in &self.segments {
            let Some(file) = segment.files.iter().find(|file| file.table == table.name) else {
                continue;
            };
            let path = objects.table_path(&segment.id, table.name);
            let key = objects.backend.object_key(&path)?;
            self.storage
                .table_files
                .verify_for_query(objects, &path, file, versions.get(&key))?;
            hot_files.push(HotFile {
                key,
                size: file.size,
                has_superseded_rows: segment.has_superseded_rows,
            });
        }
        Ok(hot_files)
    }

    /// A table's rows of the runs that have not settled.
    pub fn unsettled_rows(&self, table: &Table) -> &[RecordBatch] {
        match Run::TABLES
            .iter()
            .position(|other| other.name == table.name)
        {
            Some(index) => &self.unsettled_rows[index],
            None => &[],
        }
    }

    fn list_versions(&self) -> Result<ObjectKeyVersions> {
        let objects = &self.storage.objects;
        let mut versions = objects
            .backend
            .list_versions(&objects.folder(objects::HOT))?;
        versions.extend(
            objects
                .backend
                .list_versions(&objects.folder(objects::PINNED))?,
        );
        Ok(versions)
    }

    fn add_settled_runs(&mut self, tx: &dyn Transaction, tenant: &Tenant) -> Result<()> {
        let mut files_by_segment = segments::hot_files(tx, tenant)?;
        for segment in segments::hot(tx, tenant)? {
            let has_superseded_rows = segment.superseded_runs > 0;
            if has_superseded_rows {
                self.superseded
                    .extend(run_index::superseded_in(tx, &segment.id)?);
            }
            let files = files_by_segment
                .remove(&segment.id.number)
                .unwrap_or_default();
            self.segments.push(SnapshotSegment {
                id: segment.id,
                files,
                has_superseded_rows,
            });
        }
        self.has_interrupts = segments::has_interrupted_thread(tx, tenant, None)?;
        Ok(())
    }

    fn add_unsettled_runs(
        &mut self,
        engine: &Engine,
        tx: &dyn Transaction,
        tenant: &Tenant,
    ) -> Result<()> {
        let mut buffer = RunBuffer::default();
        let mut segments_with_older_versions = HashSet::default();
        engine.visit_all_next_versions(tx, tenant, |stored, next| {
            if stored.is_erased() {
                return Ok(());
            }
            if let Some(older) = stored.entry() {
                self.superseded.push((older.run_id, older.version));
                segments_with_older_versions.insert(older.segment.number);
            }
            let Some(run) = next.run else { return Ok(()) };
            self.has_interrupts |= run.overview.interrupted;
            buffer.add(tenant, run, next.entry.version, next.entry.arrived_at);
            if buffer.is_full() {
                self.take_rows_from(&mut buffer)?;
            }
            Ok(())
        })?;
        self.take_rows_from(&mut buffer)?;

        for segment in &mut self.segments {
            segment.has_superseded_rows |=
                segments_with_older_versions.contains(&segment.id.number);
        }
        Ok(())
    }

    fn take_rows_from(&mut self, buffer: &mut RunBuffer) -> Result<()> {
        for (table_rows, batch) in self.unsettled_rows.iter_mut().zip(buffer.take_batches()?) {
            table_rows.extend(batch);
        }
        Ok(())
    }
}
