//! A snapshot: what a query or a scan needs to read a tenant's hot tables as they were at one moment.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashSet;
use object_store::path::Path as ObjectKey;
use parking_lot::Mutex;
use untaken_model::table::Table;
use untaken_model::{Run, RunId, Tenant, Time};
use untaken_privacy::Keys;

use super::Engine;
use super::open_runs::OpenRuns;
use crate::catalog::run_index::{self, StoredVersion};
use crate::catalog::segments::{self, TableFile};
use crate::catalog::{Transaction, erasures};
use crate::error::{Conflict, Error, Result};
use crate::evidence::ALL_TIME;
use crate::objects::{self, Bucket, ObjectKeyVersions, SegmentId};
use crate::storage::{ReadGuard, Storage};

/// Up to this many segments of a period are listed in the bucket one by one.
const MAX_SEGMENTS_LISTED_SINGLY: usize = 2000;

/// The runs that a snapshot must have. It may have others too.
#[derive(Clone)]
pub struct RunsNeeded {
    /// The runs that have a time in this period in any of their rows. A run with no start time counts
    /// as starting when it arrived.
    pub period: Range<Time>,
    /// Whether the reader links interrupted runs to those that resume them, which may be of any time.
    pub has_links: bool,
}

impl RunsNeeded {
    pub const ALL: Self = Self::linked(ALL_TIME);

    pub const fn linked(period: Range<Time>) -> Self {
        Self {
            period,
            has_links: true,
        }
    }
}

/// Its files are not deleted until it is dropped or, in a fleet, until the grace period is over.
pub struct Snapshot {
    /// The versions of runs whose rows are in the files and must be left out.
    pub superseded: Vec<(RunId, i64)>,
    /// Whether any run has paused for an approval.
    pub has_interrupts: bool,
    /// `None` if the root key is missing, or if the tenant has never written.
    pub keys: Option<Arc<Keys>>,
    pub lacks_root_key: bool,
    /// False if segments outside a period have been left out.
    pub is_of_all_time: bool,
    /// In the order of their numbers.
    pub(super) segments: Vec<SnapshotSegment>,
    pub(super) open_runs: Arc<OpenRuns>,
    /// The bucket is listed when the first file is needed.
    listed_versions: Mutex<Option<ObjectKeyVersions>>,
    pub(super) storage: Arc<Storage>,
    _guard: ReadGuard,
}

pub(super) struct SnapshotSegment {
    pub(super) id: SegmentId,
    pub(super) files: Vec<TableFile>,
    /// How many runs were written to it.
    pub(super) runs: u64,
    /// The runs whose rows here must be left out.
    pub(super) superseded: HashSet<RunId>,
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
    /// This assembles the runs that have not settled, and have changed since the last snapshot.
    pub fn snapshot(&self, tenant: &Tenant) -> Result<Snapshot> {
        self.snapshot_of(tenant, &RunsNeeded::ALL)
    }

    /// Its cost does not grow with the history before the period.
    pub fn snapshot_of(&self, tenant: &Tenant, needed: &RunsNeeded) -> Result<Snapshot> {
        self.snapshot_and(tenant, needed, |_tx, _open_runs| Ok(()))
    }

    /// Also runs `work`, in the transaction that the snapshot is taken in.
    pub(super) fn snapshot_and(
        &self,
        tenant: &Tenant,
        needed: &RunsNeeded,
        work: impl FnOnce(&dyn Transaction, &OpenRuns) -> Result<()>,
    ) -> Result<Snapshot> {
        let _span = tracing::info_span!("snapshot").entered();
        let mut snapshot = Snapshot {
            superseded: Vec::new(),
            has_interrupts: false,
            keys: None,
            lacks_root_key: false,
            is_of_all_time: true,
            segments: Vec::new(),
            open_runs: Arc::default(),
            listed_versions: Mutex::default(),
            storage: self.storage.clone(),
            _guard: self.storage.collector.begin_read(),
        };
        self.read_with_open_runs(tenant, |tx, open_runs| {
            snapshot.has_interrupts =
                open_runs.has_interrupts || segments::has_interrupted_thread(tx, tenant, None)?;
            let period = if needed.has_links && snapshot.has_interrupts {
                &ALL_TIME
            } else {
                &needed.period
            };
            snapshot.add_settled_runs(tx, tenant, period)?;
            snapshot.add_open_runs(open_runs);
            work(tx, &snapshot.open_runs)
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
                .verify_for_query(objects, &path, file, versions.get(&key))
                .map_err(|error| self.explain_failure(segment, error))?;
            hot_files.push(HotFile {
                key,
                size: file.size,
                has_superseded_rows: !segment.superseded.is_empty(),
            });
        }
        Ok(hot_files)
    }

    /// A table's rows of the runs that have not settled.
    pub fn unsettled_rows(&self, table: &Table) -> Vec<RecordBatch> {
        let Some(index) = Run::TABLES
            .iter()
            .position(|other| other.name == table.name)
        else {
            return Vec::new();
        };
        let groups = self.open_runs.row_groups();
        groups
            .filter_map(|group| group.batches[index].clone())
            .collect()
    }

    /// A fleet does not know its readers, and may delete a segment that one still needs. The failure
    /// to read that segment is then no sign of damage.
    pub(super) fn explain_failure(&self, segment: &SnapshotSegment, error: Error) -> Error {
        let catalog = &self.storage.catalog;
        if self.bucket().is_some()
            && let Ok(false) = catalog.read(|tx| segments::is_listed(tx, &segment.id))
        {
            return Conflict::ReadOutlived.into();
        }
        error
    }

    fn list_versions(&self) -> Result<ObjectKeyVersions> {
        let objects = &self.storage.objects;
        let mut folders: Vec<PathBuf> = Vec::new();
        if self.is_of_all_time || self.segments.len() > MAX_SEGMENTS_LISTED_SINGLY {
            folders.extend([objects::HOT, objects::PINNED].map(|name| objects.folder(name)));
        } else {
            folders.extend(
                self.segments
                    .iter()
                    .map(|segment| objects.tables_path(&segment.id)),
            );
        }
        objects.backend.list_versions(&folders)
    }

    fn add_settled_runs(
        &mut self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        period: &Range<Time>,
    ) -> Result<()> {
        self.is_of_all_time = *period == ALL_TIME;
        let mut files_by_segment = segments::files_in_period(tx, tenant, period)?;
        for segment in segments::in_period(tx, tenant, period)? {
            let mut superseded = HashSet::default();
            if segment.superseded_runs > 0 {
                let versions = run_index::superseded_in(tx, &segment.id)?;
                superseded.extend(versions.iter().map(|&(run_id, _version)| run_id));
                self.superseded.extend(versions);
            }
            let files = files_by_segment
                .remove(&segment.id.number)
                .unwrap_or_default();
            self.segments.push(SnapshotSegment {
                id: segment.id,
                files,
                runs: segment.runs,
                superseded,
            });
        }
        for erased in erasures::awaiting_purge(tx, tenant)? {
            self.leave_out(erased);
        }
        Ok(())
    }

    fn add_open_runs(&mut self, open_runs: Arc<OpenRuns>) {
        for &older in &open_runs.replaced {
            self.leave_out(older);
        }
        self.open_runs = open_runs;
    }

    fn leave_out(&mut self, stored: StoredVersion) {
        self.superseded.push((stored.run_id, stored.version));
        let found = self
            .segments
            .binary_search_by_key(&stored.segment_number, |segment| segment.id.number);
        if let Ok(index) = found {
            self.segments[index].superseded.insert(stored.run_id);
        }
    }
}
