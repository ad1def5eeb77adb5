//! Moves runs from batches into segments, and merges small segments.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use untaken_model::{Tenant, Time};

use crate::archive::Archive;
use crate::catalog::segments::{self, Segment};
use crate::catalog::{self, Chunk, Counts, Receipt, pending};
use crate::error::{Error, Result};
use crate::segment::SegmentWriter;
use crate::{Store, Volume};

/// The spans of other requests may still be on their way when a root arrives.
const QUIET_AFTER_ROOT: Duration = Duration::from_millis(500);
const QUIET_WITHOUT_ROOT: Duration = Duration::from_secs(60);
/// A run that is never quiet would otherwise keep every batch that it touches.
const LONGEST_PENDING: Duration = Duration::from_secs(600);
/// How long ripe runs wait for enough others to make a good segment.
const GATHERING: Duration = Duration::from_secs(5);

const GOOD_SEGMENT: Volume = Volume { records: 48_000, bytes: 192 << 20 };
const LARGEST_SEGMENT: Volume = Volume { records: 128_000, bytes: 512 << 20 };
/// Segments under this are merged, once there are [`MERGE_WIDTH`] of about one size.
const SMALL_SEGMENT: Volume = Volume { records: 16_000, bytes: 32 << 20 };
const MERGE_WIDTH: usize = 8;

#[derive(Clone, Copy)]
pub enum Which {
    /// The runs that have finished or gone quiet by this time, if they are enough or have waited enough.
    Ripe(Time),
    All,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Settled {
    /// Runs that got their first or a new version.
    pub runs: u64,
    pub merged_segments: u64,
}

impl Store {
    /// Settling changes what is on disk, and nothing that a read returns. A run that cannot be read stays pending;
    /// the others settle, and then its error is returned.
    pub fn settle(&self, which: Which) -> Result<Settled> {
        let _alone = self.settling.lock();
        self.retired.collect();
        let (mut settled, mut unreadable) = (Settled::default(), None);
        if self.backlog.get().records == 0 && matches!(which, Which::Ripe(_)) {
            return Ok(settled);
        }
        for tenant in self.catalog.read(catalog::tenants)? {
            let mut runs = self.catalog.read(|it| pending::by_run(it, &tenant))?;
            if let Which::Ripe(now) = which {
                self.keep_ripe(&mut runs, now);
                if runs.is_empty() {
                    continue;
                }
            }
            let mut rest = &runs[..];
            while !rest.is_empty() {
                let (some, others) = rest.split_at(fitting(rest.iter().map(|run| volume(run))));
                settled.runs += self.settle_runs(&tenant, some, &mut unreadable)?;
                rest = others;
            }
            while let Some(merged) = self.merge_some(&tenant)? {
                settled.merged_segments += merged;
            }
        }
        if matches!(which, Which::All) {
            self.catalog.shrink()?;
        }
        unreadable.map_or(Ok(settled), Err)
    }

    fn keep_ripe(&self, runs: &mut Vec<Vec<Chunk>>, now: Time) {
        let ripe_at = |run: &[Chunk]| {
            let quiet = if run.iter().any(|chunk| chunk.has_root) { QUIET_AFTER_ROOT } else { QUIET_WITHOUT_ROOT };
            (run[run.len() - 1].arrived_at + nanoseconds(quiet)).min(run[0].arrived_at + nanoseconds(LONGEST_PENDING))
        };
        let is_ripe = |run: &Vec<Chunk>| ripe_at(run) <= now.0;
        let mut ripe = Volume::default();
        runs.iter().filter(|run| is_ripe(run)).for_each(|run| ripe += volume(run));
        if ripe.exceeds(GOOD_SEGMENT)
            || !self.is_backlogged() && runs.iter().any(|run| ripe_at(run) + nanoseconds(GATHERING) <= now.0)
        {
            runs.retain(is_ripe);
        } else if self.is_backlogged() {
            // Senders are being held up by runs that have not finished. The oldest settle now, and reopen later.
            runs.truncate(fitting(runs.iter().map(|run| volume(run))));
        } else {
            runs.clear();
        }
    }

    fn settle_runs(&self, tenant: &Tenant, runs: &[Vec<Chunk>], unreadable: &mut Option<Error>) -> Result<u64> {
        let keys = self.keyring.keys(tenant, &self.catalog)?;
        let receipts: Vec<_> =
            self.catalog.read(|it| runs.iter().map(|run| segments::receipt(it, tenant, run[0].run_id)).collect())?;
        let mut archive = Archive::new(&self.objects, &keys);
        let mut writer = SegmentWriter::create(&self.objects, tenant, &keys)?;
        let (mut taken, mut replaced, mut counts, mut freed) =
            (Vec::new(), Vec::new(), Counts::default(), Volume::default());
        for (chunks, earlier) in runs.iter().zip(&receipts) {
            let (records, new) = match archive.merged(chunks, earlier.as_ref()) {
                Ok(merged) => merged,
                Err(error) => {
                    unreadable.get_or_insert(error);
                    continue;
                }
            };
            taken.extend(chunks);
            freed += volume(chunks);
            counts.stored += new;
            if new > 0 {
                let receipt = Receipt::next(chunks, earlier.as_ref());
                let run = self.assemble(receipt.run_id, &records, &keys);
                writer.add(receipt, run.as_ref(), &records)?;
                replaced.extend(earlier);
            }
        }
        counts.duplicate = freed.records - counts.stored;
        let segment = writer.finish()?;
        taken.sort_unstable_by_key(|chunk| chunk.run_id);
        let emptied = self.catalog.write(|catalog| {
            replaced.iter().try_for_each(|earlier| segments::supersede(catalog, tenant, earlier))?;
            segment.iter().try_for_each(|segment| segments::publish(catalog, tenant, segment))?;
            taken.iter().try_for_each(|chunk| pending::remove(catalog, tenant, chunk))?;
            catalog::count(catalog, tenant, counts)?;
            pending::release_batches(catalog)
        })?;
        self.backlog.remove(freed);
        self.retired.retire(emptied.iter().map(|name| self.objects.batch(name)).collect());
        Ok(segment.map_or(0, |segment| segment.receipts.len() as u64))
    }

    /// Rewrites some segments as one, without their superseded rows. Returns how many, or `None` if none is due.
    fn merge_some(&self, tenant: &Tenant) -> Result<Option<u64>> {
        let all = self.catalog.read(|it| segments::all(it, tenant))?;
        let Some(merging) = due_to_merge(&all) else { return Ok(None) };
        let keys = self.keyring.keys(tenant, &self.catalog)?;
        let mut archive = Archive::new(&self.objects, &keys);
        let mut writer = SegmentWriter::create(&self.objects, tenant, &keys)?;
        for Segment { id, .. } in &merging {
            let (mut receipts, files) =
                self.catalog.read(|it| Ok((segments::receipts_in(it, id)?, segments::files(it, id)?)))?;
            receipts.sort_by_key(|receipt| (receipt.place.block_offset, receipt.place.start));
            for receipts in receipts.chunks(256) {
                for (receipt, run) in receipts.iter().zip(self.reader(id, &files).runs(receipts)?) {
                    writer.add(receipt.clone(), run.as_ref(), &archive.settled(Some(receipt))?)?;
                }
            }
        }
        let segment = writer.finish()?;
        self.catalog.write(|catalog| {
            segment.iter().try_for_each(|segment| segments::publish(catalog, tenant, segment))?;
            merging.iter().try_for_each(|old| segments::remove(catalog, &old.id))
        })?;
        let names = merging.iter().map(|old| &old.id.name);
        self.retired.retire(names.flat_map(|name| [self.objects.hot(name), self.objects.payloads(name)]).collect());
        Ok(Some(merging.len() as u64))
    }
}

/// Segments merge with others of their own size, so a run is rewritten once for each eightfold growth.
fn due_to_merge(all: &[Segment]) -> Option<Vec<&Segment>> {
    if let Some(mostly_dead) = all.iter().find(|segment| segment.superseded_runs * 2 > segment.runs) {
        return Some(vec![mostly_dead]);
    }
    let size_class = |segment: &Segment| segment.volume.records.max(1).ilog(MERGE_WIDTH as u64);
    let mut small: Vec<_> = all.iter().filter(|segment| !segment.volume.exceeds(SMALL_SEGMENT)).collect();
    small.sort_by_key(|segment| size_class(segment));
    small.chunk_by(|a, b| size_class(a) == size_class(b)).find_map(|alike| alike.get(..MERGE_WIDTH)).map(<[_]>::to_vec)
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
