//! Reads see settled and pending runs as one. Pending runs are assembled on the way, by the function that settles them.

use std::sync::Arc;

use arrow::array::RecordBatch;
use foldhash::HashSet;
use parquet::errors::ParquetError;
use untaken_assembly::fixture;
use untaken_assembly::fixture::{Disclosure, Fixture};
use untaken_codec::{Bundle, Records};
use untaken_model::table::Table;
use untaken_model::{Run, RunId, RunPrefix, Tenant, Time};
use untaken_privacy::Keys;

use crate::advance::{Advance, Prior};
use crate::archive::Archive;
use crate::catalog::gone::Fate;
use crate::catalog::segments::{self, SegmentId, TableFile};
use crate::catalog::{Chunk, Connection, pending};
use crate::columns::Tables;
use crate::error::{Error, Result};
use crate::ledger::{Asked, Event};
use crate::retire::Pin;
use crate::segment::SegmentReader;
use crate::{Bucket, Store};

/// One tenant's tables at one moment. Its files stay until it is dropped, or in a fleet for the time of grace.
pub struct Snapshot {
    store: Arc<Store>,
    /// Each segment, its files, and whether it holds superseded rows.
    segments: Vec<(SegmentId, Vec<TableFile>, bool)>,
    /// For each of `Run::TABLES`, the rows of the runs that have not settled.
    fresh: [Vec<RecordBatch>; Run::TABLES.len()],
    /// The versions of runs whose rows must be left out of the files.
    pub superseded: Vec<(RunId, i64)>,
    pub has_interrupts: bool,
    /// `None` without the key, or if the tenant has nothing.
    pub keys: Option<Arc<Keys>>,
    pub lacks_key: bool,
    /// Listed when a file is first wanted.
    tags: parking_lot::Mutex<Option<crate::objects::Tags>>,
    _pin: Pin,
}

#[derive(Clone)]
pub struct HotFile {
    /// In the snapshot's bucket, or else on this machine.
    pub key: object_store::path::Path,
    pub size: u64,
    pub has_superseded_rows: bool,
}

impl Snapshot {
    pub fn bucket(&self) -> Option<&Bucket> {
        self.store.objects.bucket_of_tables()
    }

    /// A table's settled files, checked against their checksums.
    pub fn files(&self, table: &Table) -> Result<Vec<HotFile>> {
        let objects = &self.store.objects;
        let mut tags = self.tags.lock();
        let tags = match &mut *tags {
            Some(tags) => tags,
            none => none.insert(objects.tags()?),
        };
        let mut found = Vec::new();
        for (segment, files, has_superseded_rows) in &self.segments {
            let Some(file) = files.iter().find(|it| it.table == table.name) else {
                continue;
            };
            let path = self.store.objects.table(segment, table.name);
            let key = objects.key(&path)?;
            match self.bucket() {
                Some(_) => {
                    self.store
                        .footers
                        .verify_tagged(objects, &path, file, tags.get(&key))?
                }
                None => self.store.footers.verify(objects, &path, file)?,
            }
            found.push(HotFile {
                key,
                size: file.size,
                has_superseded_rows: *has_superseded_rows,
            });
        }
        Ok(found)
    }

    pub fn fresh(&self, table: &Table) -> &[RecordBatch] {
        Run::TABLES
            .iter()
            .position(|it| it.name == table.name)
            .map_or(&[], |at| &self.fresh[at])
    }
}

/// Each run that has records in batches.
pub(crate) fn unsettled(catalog: &Connection, tenant: &Tenant) -> Result<Vec<(Prior, Vec<Chunk>)>> {
    pending::by_run(catalog, tenant)?
        .into_iter()
        .map(|run| Ok((Prior::of(catalog, tenant, run[0].run_id)?, run)))
        .collect()
}

impl Store {
    pub fn find(&self, tenant: &Tenant, prefix: &RunPrefix) -> Result<RunId> {
        let found: Vec<_> = self.catalog.read(|it| {
            prefix
                .ranges()
                .iter()
                .map(|range| segments::runs_in(it, tenant, range))
                .collect()
        })?;
        let mut found = found.concat();
        found.sort_unstable();
        found.dedup();
        match found[..] {
            [] if self
                .counts(tenant)
                .is_ok_and(|it| it.expired + it.sampled_out > 0) =>
            {
                Err(Error::NoSuchRunNow(prefix.to_string()))
            }
            [] => Err(Error::NoSuchRun(prefix.to_string())),
            [run_id] => Ok(run_id),
            [first, second, ..] => Err(Error::AmbiguousRun {
                prefix: prefix.to_string(),
                runs: [first, second],
            }),
        }
    }

    /// From whichever tier has it. Of a run that none has, it gives what became of it. Names stay sealed.
    pub fn run(&self, tenant: &Tenant, run_id: RunId) -> Result<Run> {
        let _pin = self.retired.pin();
        let (prior, chunks) = self.catalog.read(|it| {
            Ok((
                Prior::of(it, tenant, run_id)?,
                pending::of_run(it, tenant, run_id)?,
            ))
        })?;
        let mut advance = None;
        if !chunks.is_empty() && !prior.is_erased() {
            let keys = self.keyring.keys(tenant, &self.catalog)?;
            advance = self.advance(
                tenant,
                &mut Archive::new(&self.objects, &keys),
                &chunks,
                &prior,
            )?;
        }
        match advance {
            Some(advance) => advance.run,
            None if prior.receipt.is_none() && prior.gone.is_none() => {
                return Err(Error::NoSuchRun(run_id.to_string()));
            }
            None => self.settled_run(tenant, &prior)?,
        }
        .ok_or(Error::OnlyLogs(run_id))
    }

    /// Every record of each run, once the ledger has been told who asked. This needs the key.
    fn payloads(
        &self,
        tenant: &Tenant,
        runs: &[RunId],
        asked: &Asked,
    ) -> Result<Vec<(RunId, Bundle)>> {
        let (_pin, keys) = (self.retired.pin(), self.keys(tenant)?);
        let records = |&run_id: &RunId| {
            let (prior, chunks) = self.catalog.read(|it| {
                Ok((
                    Prior::of(it, tenant, run_id)?,
                    pending::of_run(it, tenant, run_id)?,
                ))
            })?;
            match (&keys, prior.gone.as_ref().map(|it| it.fate)) {
                (Some(keys), _)
                    if prior.has_payloads() && (prior.receipt.is_some() || !chunks.is_empty()) =>
                {
                    Ok((
                        run_id,
                        Archive::new(&self.objects, keys)
                            .merged(&chunks, prior.receipt.as_ref())?
                            .all,
                    ))
                }
                _ if prior.has_payloads() => Err(Error::NoSuchRun(run_id.to_string())),
                (_, Some(Fate::Erased)) => Err(Error::PayloadsGone(run_id, "been erased")),
                (_, Some(Fate::SampledOut | Fate::NoAgent)) => {
                    Err(Error::PayloadsGone(run_id, "been sampled out"))
                }
                _ => Err(Error::PayloadsGone(run_id, "expired")),
            }
        };
        let found = runs.iter().map(records).collect::<Result<_>>()?;
        self.note(
            tenant,
            asked,
            runs.iter().map(|&run_id| Event::RawRead { run_id }),
        )
        .map(|()| found)
    }

    /// A run's spans and log records as they were sent.
    pub fn raw(&self, tenant: &Tenant, run_id: RunId, asked: &Asked) -> Result<serde_json::Value> {
        Ok(self
            .payloads(tenant, &[run_id], asked)?
            .first()
            .map(|(_, records)| Records::new(records).reveal())
            .unwrap_or_default())
    }

    /// The runs as the turns of one fixture.
    pub fn fixture(
        &self,
        tenant: &Tenant,
        runs: &[RunId],
        disclosure: Disclosure,
        asked: &Asked,
    ) -> Result<Fixture> {
        let records = self.payloads(tenant, runs, asked)?;
        Ok(fixture::build(
            &records,
            &self.rules(),
            &*self.keyring.keys(tenant, &self.catalog)?,
            disclosure,
        ))
    }

    /// Gives a run's approvers and its principal by name, if the key is at hand.
    pub fn reveal(&self, tenant: &Tenant, run: &mut Run) -> Result<()> {
        if let Some(keys) = self.keys_if_any(tenant)? {
            run.identities_mut().for_each(|identity| {
                keys.reveal(&identity.0)
                    .into_iter()
                    .for_each(|name| identity.0 = name)
            });
        }
        Ok(())
    }

    /// Shows what each of these runs would settle as.
    pub(crate) fn each_advance(
        &self,
        tenant: &Tenant,
        runs: &[(Prior, Vec<Chunk>)],
        mut visit: impl FnMut(&Prior, Advance),
    ) -> Result<()> {
        if !runs.is_empty() {
            let keys = self.keyring.keys(tenant, &self.catalog)?;
            let mut archive = Archive::new(&self.objects, &keys);
            for (at, (prior, chunks)) in runs.iter().enumerate() {
                archive.read_ahead(runs[at..].iter().map(|(_, chunks)| chunks));
                self.advance(tenant, &mut archive, chunks, prior)?
                    .into_iter()
                    .for_each(|advance| visit(prior, advance));
            }
        }
        Ok(())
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
        self.catalog.read(|it| {
            Ok(segments::has_interrupt(it, tenant, thread)?
                || pending::any_may_be_interrupted(it, tenant)?)
        })
    }

    pub fn snapshot(self: &Arc<Self>, tenant: &Tenant) -> Result<Snapshot> {
        let pin = self.retired.pin();
        let mut superseded = Vec::new();
        let (mut segments, runs, mut has_interrupts) = self.catalog.read(|it| {
            let (mut segments, mut files) = (Vec::new(), segments::all_files(it, tenant)?);
            for segment in segments::all(it, tenant)? {
                if segment.superseded_runs > 0 {
                    superseded.extend(segments::superseded_in(it, &segment.id)?);
                }
                segments.push((
                    segment.id.clone(),
                    files.remove(&segment.id.id).unwrap_or_default(),
                    segment.superseded_runs > 0,
                ));
            }
            Ok((
                segments,
                unsettled(it, tenant)?,
                segments::has_interrupt(it, tenant, None)?,
            ))
        })?;

        let (mut tables, mut batches, mut reopened) =
            (Tables::default(), Vec::new(), HashSet::default());
        self.each_advance(tenant, &runs, |prior, Advance { receipt, run, .. }| {
            let Some(run) = run.filter(|_| !prior.is_erased()) else {
                return;
            };
            has_interrupts |= run.overview.interrupted;
            tables.add(tenant, run, receipt.version, Time(receipt.arrived_at));
            batches.extend(tables.is_full().then(|| tables.take()));
            superseded.extend(prior.receipt.iter().map(|it| (it.run_id, it.version)));
            reopened.extend(prior.receipt.iter().map(|it| it.segment.id));
        })?;
        segments
            .iter_mut()
            .for_each(|(segment, _, has_superseded)| {
                *has_superseded |= reopened.contains(&segment.id)
            });
        let mut fresh = [const { Vec::new() }; _];
        for of_each_table in batches.into_iter().chain([tables.take()]) {
            fresh
                .iter_mut()
                .zip(of_each_table.map_err(ParquetError::from)?)
                .for_each(|(all, more)| all.extend(more));
        }
        Ok(Snapshot {
            store: self.clone(),
            segments,
            fresh,
            superseded,
            has_interrupts,
            keys: self.keys_if_any(tenant)?,
            lacks_key: matches!(self.keys(tenant), Err(Error::KeyMissing(_))),
            tags: None.into(),
            _pin: pin,
        })
    }

    pub(crate) fn reader<'a>(
        &'a self,
        segment: &'a SegmentId,
        files: &'a [TableFile],
    ) -> SegmentReader<'a> {
        SegmentReader {
            objects: &self.objects,
            footers: &self.footers,
            segment,
            files,
        }
    }
}
