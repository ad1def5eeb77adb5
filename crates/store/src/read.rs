//! Reads see settled and pending runs as one. Pending runs are assembled on the way, by the function that settles them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashSet;
use parquet::errors::ParquetError;
use untaken_analysis::fixture::{self, Disclosure, Fixture};
use untaken_ingest::{Bundle, Records};
use untaken_model::table::Table;
use untaken_model::{Gap, GapKind, Overview, Run, RunId, RunPrefix, Tenant, Time};
use untaken_privacy::Keys;

use crate::Store;
use crate::archive::Archive;
use crate::catalog::segments::{self, SegmentId, TableFile};
use crate::catalog::{Receipt, Sql, pending};
use crate::columns::Tables;
use crate::error::{At, Error, Result};
use crate::retire::Pin;
use crate::segment::SegmentReader;

/// One tenant's tables at one moment. Its files stay on disk until it is dropped.
pub struct Snapshot {
    store: Arc<Store>,
    /// Each segment, its files, and whether it holds superseded rows.
    segments: Vec<(SegmentId, Vec<TableFile>, bool)>,
    /// For each of `Run::TABLES`, the rows of the runs that have not settled.
    fresh: Vec<RecordBatch>,
    /// The versions of runs whose rows must be left out of the files.
    pub superseded: Vec<(RunId, i64)>,
    pub has_interrupts: bool,
    /// `None` without the key, or if the tenant has nothing.
    pub keys: Option<Arc<Keys>>,
    _pin: Pin,
}

pub struct HotFile {
    /// Absolute.
    pub path: PathBuf,
    pub size: u64,
    pub has_superseded_rows: bool,
}

impl Snapshot {
    /// A table's settled files, each checked against its checksum.
    pub fn files(&self, table: &Table) -> Result<Vec<HotFile>> {
        let mut found = Vec::new();
        for (segment, files, has_superseded_rows) in &self.segments {
            let Some(file) = files.iter().find(|file| file.table == table.name) else { continue };
            let path = self.store.objects.table(&segment.name, table.name);
            self.store.footers.verify(&path, file)?;
            found.push(HotFile {
                path: path.canonicalize().at(&path)?,
                size: file.size,
                has_superseded_rows: *has_superseded_rows,
            });
        }
        Ok(found)
    }

    pub fn fresh(&self, table: &Table) -> Option<&RecordBatch> {
        self.fresh.get(Run::TABLES.iter().position(|it| it.name == table.name)?).filter(|rows| rows.num_rows() > 0)
    }
}

/// With its approvers and its principal by name, if the key is at hand.
pub(crate) fn revealed(mut run: Run, keys: Option<&Keys>) -> Run {
    for identity in run.identities_mut() {
        keys.and_then(|keys| keys.reveal(&identity.0)).into_iter().for_each(|name| identity.0 = name);
    }
    run
}

impl Store {
    pub fn find(&self, tenant: &Tenant, prefix: &RunPrefix) -> Result<RunId> {
        let found: Vec<_> = self
            .catalog
            .read(|it| prefix.ranges().iter().map(|range| segments::runs_in(it, tenant, range)).collect())?;
        let mut found = found.concat();
        found.sort_unstable();
        found.dedup();
        match found[..] {
            [] => Err(Error::NoSuchRun(prefix.to_string())),
            [run_id] => Ok(run_id),
            [first, second, ..] => Err(Error::AmbiguousRun { prefix: prefix.to_string(), runs: [first, second] }),
        }
    }

    /// Approvers and principals are revealed if the key is at hand.
    pub fn run(&self, tenant: &Tenant, run_id: RunId) -> Result<Run> {
        let _pin = self.retired.pin();
        let (chunks, settled) = self.catalog.read(|it| {
            let with_files = |receipt: Receipt| segments::files(it, &receipt.segment).map(|files| (receipt, files));
            Ok((
                pending::of_run(it, tenant, run_id)?,
                segments::receipt(it, tenant, run_id)?.map(with_files).transpose()?,
            ))
        })?;
        let mut changed = None;
        if !chunks.is_empty() {
            let keys = self.keyring.keys(tenant, &self.catalog)?;
            let (records, new) =
                Archive::new(&self.objects, &keys).merged(&chunks, settled.as_ref().map(|(receipt, _)| receipt))?;
            changed = (new > 0).then(|| self.assemble(run_id, &records, &keys));
        }
        let run = match (changed, settled) {
            (Some(run), _) => run,
            (None, Some((receipt, files))) => self.reader(&receipt.segment, &files).run(&receipt)?,
            (None, None) => return Err(Error::NoSuchRun(run_id.to_string())),
        };
        Ok(revealed(run.ok_or(Error::OnlyLogs(run_id))?, self.keys_if_any(tenant)?.as_deref()))
    }

    /// A run's spans and log records as they were sent. This needs the key.
    pub fn raw(&self, tenant: &Tenant, run_id: RunId) -> Result<serde_json::Value> {
        let keys = self.keys(tenant)?.ok_or_else(|| Error::NoSuchRun(run_id.to_string()))?;
        Ok(Records::new(&self.all_records(&mut Archive::new(&self.objects, &keys), tenant, run_id)?).reveal())
    }

    /// The runs as the turns of one fixture. This needs the key.
    pub fn fixture(&self, tenant: &Tenant, runs: &[RunId], disclosure: Disclosure) -> Result<Fixture> {
        let keys = self.keyring.keys(tenant, &self.catalog)?;
        let mut archive = Archive::new(&self.objects, &keys);
        let records = runs.iter().map(|&run_id| Ok((run_id, self.all_records(&mut archive, tenant, run_id)?)));
        Ok(fixture::build(&records.collect::<Result<Vec<_>>>()?, &self.rules, &keys, disclosure))
    }

    /// `None` for a tenant that has never written.
    pub fn keys(&self, tenant: &Tenant) -> Result<Option<Arc<Keys>>> {
        self.keyring.existing(tenant, &self.catalog)
    }

    pub(crate) fn keys_if_any(&self, tenant: &Tenant) -> Result<Option<Arc<Keys>>> {
        match self.keys(tenant) {
            Err(Error::KeyMissing(_)) => Ok(None),
            keys => keys,
        }
    }

    /// Whether a run may have been interrupted in this thread. Never wrongly false.
    pub fn may_have_interrupt(&self, tenant: &Tenant, thread: &str) -> Result<bool> {
        let thread = self.keys_if_any(tenant)?.map(|keys| keys.hash(thread));
        self.catalog
            .read(|it| Ok(segments::has_interrupt(it, tenant, thread)? || pending::any_may_be_interrupted(it, tenant)?))
    }

    pub fn snapshot(self: &Arc<Self>, tenant: &Tenant) -> Result<Snapshot> {
        let pin = self.retired.pin();
        let mut superseded = Vec::new();
        let (mut segments, runs, mut has_interrupts) = self.catalog.read(|it| {
            let mut segments = Vec::new();
            for segment in segments::all(it, tenant)? {
                if segment.superseded_runs > 0 {
                    superseded.extend(segments::superseded_in(it, &segment.id)?);
                }
                segments.push((segment.id.clone(), segments::files(it, &segment.id)?, segment.superseded_runs > 0));
            }
            let runs = pending::by_run(it, tenant)?
                .into_iter()
                .map(|run| Ok((segments::receipt(it, tenant, run[0].run_id)?, run)));
            Ok((segments, runs.collect::<Sql<Vec<_>>>()?, segments::has_interrupt(it, tenant, None)?))
        })?;

        let mut fresh = Vec::new();
        if !runs.is_empty() {
            let keys = self.keyring.keys(tenant, &self.catalog)?;
            let (mut archive, mut tables, mut reopened) =
                (Archive::new(&self.objects, &keys), Tables::new(), HashSet::default());
            for (earlier, chunks) in &runs {
                let (records, new) = archive.merged(chunks, earlier.as_ref())?;
                let Some(run) = (new > 0).then(|| self.assemble(chunks[0].run_id, &records, &keys)).flatten() else {
                    continue;
                };
                let receipt = Receipt::next(chunks, earlier.as_ref());
                tables.add(tenant, &run, receipt.version, Time(receipt.arrived_at));
                has_interrupts |= run.overview.interrupted;
                superseded.extend(earlier.iter().map(|it| (it.run_id, it.version)));
                reopened.extend(earlier.iter().map(|it| it.segment.id));
            }
            segments
                .iter_mut()
                .for_each(|(segment, _, has_superseded)| *has_superseded |= reopened.contains(&segment.id));
            fresh =
                tables.0.iter_mut().map(|table| table.take()).collect::<Result<_, _>>().map_err(ParquetError::from)?;
        }
        Ok(Snapshot {
            store: self.clone(),
            segments,
            fresh,
            superseded,
            has_interrupts,
            keys: self.keys_if_any(tenant)?,
            _pin: pin,
        })
    }

    pub(crate) fn reader<'a>(&'a self, segment: &'a SegmentId, files: &'a [TableFile]) -> SegmentReader<'a> {
        SegmentReader { objects: &self.objects, footers: &self.footers, segment, files }
    }

    /// A bug that one run's content sets off must not stop every settle and every query. That run gets a row and a
    /// gap, and its records are archived as usual.
    pub(crate) fn assemble(&self, run_id: RunId, records: &Bundle, keys: &Keys) -> Option<Run> {
        catch_unwind(AssertUnwindSafe(|| untaken_analysis::assemble(run_id, records, &self.rules, keys)))
            .unwrap_or_else(|_| {
                tracing::error!("run {run_id} could not be assembled; this is a bug in untaken");
                let gap = Gap {
                    kind: GapKind::Unreadable,
                    span_id: None,
                    count: records.records() as i64,
                    detail: Some("internal error".into()),
                };
                Some(Run {
                    run_id,
                    overview: Overview { is_agent: true, ..Overview::default() },
                    gaps: vec![gap],
                    ..Run::default()
                })
            })
    }
}
