//! Moves runs from batches into segments, and merges small segments.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use untaken_model::{Tenant, Time};
use untaken_retention::aggregates::Share;
use untaken_retention::evidence;

use crate::advance::{Advance, Prior};
use crate::archive::Archive;
use crate::catalog::gone::{self, Fate, Gone};
use crate::catalog::segments::{self, Segment, Tier};
use crate::catalog::{self, Chunk, Counts, pending};
use crate::cold::ColdWriter;
use crate::error::{Error, Result};
use crate::ledger::Notes;
use crate::segment::SegmentWriter;
use crate::{Mode, Store, Volume, aggregates, forward};

/// The spans of other requests may still be on their way when a root arrives.
const QUIET_AFTER_ROOT: Duration = Duration::from_millis(500);
const QUIET_WITHOUT_ROOT: Duration = Duration::from_secs(60);
/// A run that is never quiet would otherwise keep every batch that it touches.
const LONGEST_PENDING: Duration = Duration::from_secs(600);
/// How long ripe runs wait for enough others to make a good segment.
const GATHERING: Duration = Duration::from_secs(5);

const GOOD_SEGMENT: Volume = Volume {
    records: 48_000,
    bytes: 192 << 20,
};
const LARGEST_SEGMENT: Volume = Volume {
    records: 128_000,
    bytes: 512 << 20,
};
/// Segments under this are merged, once there are [`MERGE_WIDTH`] of about one size.
const SMALL_SEGMENT: Volume = Volume {
    records: 16_000,
    bytes: 32 << 20,
};
const MERGE_WIDTH: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Which {
    /// The runs that have finished or gone quiet, if they are enough or have waited enough.
    Ripe,
    All,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Settled {
    /// Runs that got their first or a new version.
    pub runs: u64,
    pub merged_segments: u64,
}

impl Store {
    /// Settling changes what is on disk, and nothing that a read returns. A run that cannot be read stays pending;
    /// the others settle, and then its error is returned.
    pub fn settle(&self, which: Which, now: Time) -> Result<Settled> {
        if which == Which::Ripe && self.backlog.get() == Volume::default() {
            self.retired.collect();
            return Ok(Settled::default());
        }
        let alone = if which == Which::Ripe {
            self.alone_within(Duration::ZERO)?
        } else {
            Some(self.alone()?)
        };
        let Some(_alone) = alone else {
            return Ok(Settled::default());
        };
        self.settle_alone(which, now).inspect_err(|_| {
            // A settle that keeps failing must not fill the disk with its tries.
            _ = self.sweep(Mode::Scheduled, now);
            self.objects.forget();
        })
    }

    /// The caller is alone.
    pub(crate) fn settle_alone(&self, which: Which, now: Time) -> Result<Settled> {
        self.retired.collect();
        let (mut settled, mut failure) = (Settled::default(), None);
        for tenant in self.catalog.read(catalog::tenants)? {
            let mut runs = self.catalog.read(|it| pending::by_run(it, &tenant))?;
            if which == Which::Ripe {
                self.keep_ripe(&mut runs, now);
                if runs.is_empty() {
                    continue;
                }
            }
            let mut rest = &runs[..];
            while !rest.is_empty() {
                let (some, others) = rest.split_at(fitting(rest.iter().map(|run| volume(run))));
                let goes_cold =
                    which == Which::All || self.is_cold_due(&tenant, Some(some.len()), now)?;
                settled.runs += self.settle_runs(&tenant, some, goes_cold, now, &mut failure)?;
                rest = others;
            }
            if which == Which::All {
                failure = failure.or(self.pay_cold(&tenant, now).err());
            }
            failure = failure.or(self
                .merge(&tenant)
                .map(|merged| settled.merged_segments += merged)
                .err());
            failure = failure.or(self.flush_ledger(&tenant).err());
        }
        if let Some(sqlite) = self.catalog.sqlite().filter(|_| which == Which::All) {
            sqlite.shrink()?;
        }
        failure.map_or(Ok(settled), Err)
    }

    fn keep_ripe(&self, runs: &mut Vec<Vec<Chunk>>, now: Time) {
        let ripe_at = |run: &[Chunk]| {
            // It arrived under another clock, and would wait for years.
            if run[0].arrived_at > now.0.saturating_add(nanoseconds(LONGEST_PENDING)) {
                return now.0 - nanoseconds(GATHERING);
            }
            let quiet = if run.iter().any(|chunk| chunk.has_root) {
                QUIET_AFTER_ROOT
            } else {
                QUIET_WITHOUT_ROOT
            };
            (run[run.len() - 1].arrived_at + nanoseconds(quiet))
                .min(run[0].arrived_at + nanoseconds(LONGEST_PENDING))
        };
        let is_ripe = |run: &Vec<Chunk>| ripe_at(run) <= now.0;
        let mut ripe = Volume::default();
        runs.iter()
            .filter(|run| is_ripe(run))
            .for_each(|run| ripe += volume(run));
        if ripe.exceeds(GOOD_SEGMENT)
            || !self.is_backlogged()
                && runs
                    .iter()
                    .any(|run| ripe_at(run) + nanoseconds(GATHERING) <= now.0)
        {
            runs.retain(is_ripe);
        } else if self.is_backlogged() {
            // Senders are being held up by runs that have not finished. The oldest settle now, and reopen later.
            runs.truncate(fitting(runs.iter().map(|run| volume(run))));
        } else {
            runs.clear();
        }
    }

    fn settle_runs(
        &self,
        tenant: &Tenant,
        runs: &[Vec<Chunk>],
        goes_cold: bool,
        now: Time,
        unreadable: &mut Option<Error>,
    ) -> Result<u64> {
        let keys = self.keyring.keys(tenant, &self.catalog)?;
        let priors: Vec<_> = self.catalog.read(|it| {
            runs.iter()
                .map(|run| Prior::of(it, tenant, run[0].run_id))
                .collect()
        })?;
        let mut archive = Archive::new(&self.objects, &keys);
        let mut hot = SegmentWriter::create(&self.objects, tenant, &keys, Tier::Hot)?;
        let mut cold = ColdWriter::create(&self.objects, tenant, &keys)?;
        let (mut share, mut notes, mut counts, mut freed) = (
            Share::default(),
            Notes::at(now),
            Counts::default(),
            Volume::default(),
        );
        let (mut taken, mut replaced, mut erased) = (Vec::new(), Vec::new(), Vec::new());
        let mut to_forward = Vec::new();
        for (at, (chunks, prior)) in runs.iter().zip(&priors).enumerate() {
            archive.read_ahead(runs[at..].iter());
            let advance = match self.advance(tenant, &mut archive, chunks, prior) {
                Ok(advance) => advance,
                // The next run would fare no better.
                Err(outage @ Error::Service { .. }) => return Err(outage),
                Err(error) => {
                    unreadable.get_or_insert(error);
                    continue;
                }
            };
            taken.extend(chunks);
            freed += volume(chunks);
            let Some(advance) = advance else { continue };
            advance.count(prior, &mut share);
            let Advance {
                mut receipt,
                before,
                run,
                payloads,
                new_records,
            } = advance;
            if let Some(run) = &run {
                notes.of_run(before.as_ref(), run, &keys);
                match goes_cold || prior.is_erased() {
                    true => cold.add(&receipt, run, Time(chunks[chunks.len() - 1].arrived_at))?,
                    false => receipt.owes_cold = evidence::has_any(run),
                }
            }
            if prior.is_erased() {
                counts.erased += new_records;
                erased.push(Gone::new(&receipt, run.as_ref(), Fate::Erased));
            } else {
                counts.stored += new_records;
                to_forward.extend(
                    self.forwards
                        .then(|| forward::Waiting::new(&receipt, prior, before.as_ref())),
                );
                hot.add(receipt, run, payloads)?;
                replaced.push(prior);
            }
        }
        counts.duplicate = freed.records - counts.stored - counts.erased;
        let (segment, cold) = (hot.finish()?, cold.finish(&mut notes)?);
        segment
            .iter()
            .for_each(|segment| self.footers.note_written(&self.objects, segment));
        taken.sort_unstable_by_key(|chunk| chunk.run_id);
        let emptied = self.catalog.write(|catalog| {
            for prior in &replaced {
                prior
                    .receipt
                    .iter()
                    .try_for_each(|earlier| segments::supersede(catalog, tenant, earlier))?;
                prior
                    .gone
                    .iter()
                    .try_for_each(|earlier| gone::remove(catalog, tenant, earlier.run_id))?;
            }
            segment
                .iter()
                .try_for_each(|segment| segments::publish(catalog, tenant, segment))?;
            cold.iter()
                .try_for_each(|cold| cold.publish(catalog, tenant, now))?;
            erased
                .iter()
                .try_for_each(|run| gone::add(catalog, tenant, run))?;
            taken
                .iter()
                .try_for_each(|chunk| pending::remove(catalog, tenant, chunk))?;
            to_forward
                .iter()
                .try_for_each(|run| run.save(catalog, tenant))?;
            aggregates::add(catalog, tenant, share)?;
            notes.post(catalog, tenant)?;
            catalog::count(catalog, tenant, counts)?;
            pending::release_batches(catalog)
        })?;
        self.backlog.remove(freed);
        self.retire(
            emptied
                .iter()
                .map(|name| self.objects.batch(name))
                .collect(),
        );
        Ok(segment.map_or(0, |segment| segment.receipts.len() as u64))
    }

    /// Rewrites small segments as larger ones, without their superseded rows. Returns how many it merged.
    pub(crate) fn merge(&self, tenant: &Tenant) -> Result<u64> {
        let mut merged = 0;
        while let Some(merging) = due_to_merge(&self.catalog.read(|it| segments::all(it, tenant))?)
        {
            let keys = self.keyring.keys(tenant, &self.catalog)?;
            let mut archive = Archive::new(&self.objects, &keys);
            let mut writer =
                SegmentWriter::create(&self.objects, tenant, &keys, merging[0].id.tier)?;
            for Segment { id, .. } in &merging {
                let (receipts, files) = self
                    .catalog
                    .read(|it| Ok((segments::receipts_in(it, id)?, segments::files(it, id)?)))?;
                self.reader(id, &files).each(receipts, |receipt, run| {
                    let payloads = receipt
                        .has_payloads
                        .then(|| archive.settled(Some(receipt)))
                        .transpose()?;
                    writer.add(receipt.clone(), run, payloads)
                })?;
            }
            let segment = writer.finish()?;
            self.catalog.write(|catalog| {
                segment
                    .iter()
                    .try_for_each(|segment| segments::publish(catalog, tenant, segment))?;
                merging
                    .iter()
                    .try_for_each(|old| segments::remove(catalog, &old.id))
            })?;
            self.retire(
                merging
                    .iter()
                    .flat_map(|old| [self.objects.tables(&old.id), self.objects.payloads(&old.id)])
                    .collect(),
            );
            merged += merging.len() as u64;
        }
        Ok(merged)
    }
}

/// Segments merge with others of their own size, so a run is rewritten once for each eightfold growth.
fn due_to_merge(all: &[Segment]) -> Option<Vec<&Segment>> {
    if let Some(mostly_dead) = all
        .iter()
        .find(|segment| segment.superseded_runs * 2 > segment.runs)
    {
        return Some(vec![mostly_dead]);
    }
    let size_class = |segment: &Segment| {
        (
            segment.id.tier,
            segment
                .volume
                .records
                .max(segment.runs)
                .max(1)
                .ilog(MERGE_WIDTH as u64),
        )
    };
    let mut small: Vec<_> = all
        .iter()
        .filter(|it| !it.volume.exceeds(SMALL_SEGMENT) && it.runs < SMALL_SEGMENT.records)
        .collect();
    small.sort_by_key(|segment| size_class(segment));
    small
        .chunk_by(|a, b| size_class(a) == size_class(b))
        .find_map(|alike| alike.get(..MERGE_WIDTH))
        .map(<[_]>::to_vec)
}

/// How many of these fit in one segment; at least one.
fn fitting(volumes: impl Iterator<Item = Volume>) -> usize {
    let mut total = Volume::default();
    let has_room = |&volume: &Volume| {
        let before = total;
        total += volume;
        !before.exceeds(LARGEST_SEGMENT)
    };
    volumes.take_while(has_room).count()
}

fn volume(chunks: &[Chunk]) -> Volume {
    let mut volume = Volume::default();
    chunks.iter().for_each(|chunk| volume += chunk.volume);
    volume
}

const fn nanoseconds(duration: Duration) -> i64 {
    duration.as_nanos() as i64
}
