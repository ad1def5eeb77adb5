//! Goes through a tenant's hot segments with their index entries, while runs move between segments.
//!
//! The run index says only where each run is now, and one transaction over all of it would last too
//! long. So each segment is read in a transaction of its own. If one has lost runs since it was
//! listed, the walk lists the segments again, and goes on with those that it has not seen.

use foldhash::HashSet;
use untaken_model::{RunId, Tenant};

use super::{ReadGuard, Storage};
use crate::catalog::run_index::{self, RunIndexEntry};
use crate::catalog::segments::{self, Segment};
use crate::error::Result;
use crate::format::SegmentReader;
use crate::monitor::ScanMonitor;

/// In a busy store some run always moves, so the walk must give up following them.
const MAX_LISTINGS: usize = 3;

/// A hot segment at one moment. Its files stay for as long as this does.
pub(crate) struct IndexedSegment<'a> {
    pub(crate) segment: Segment,
    pub(crate) reader: SegmentReader<'a>,
    /// The runs whose current version is in the segment, in the order of their payloads.
    pub(crate) entries: Vec<RunIndexEntry>,
    pub(crate) superseded: HashSet<RunId>,
    _guard: ReadGuard,
}

pub(crate) struct SegmentWalk<'a> {
    storage: &'a Storage,
    tenant: &'a Tenant,
    monitor: &'a ScanMonitor,
    /// The last of these comes next. It is the newest, and so the likeliest to be replaced.
    remaining: Vec<Segment>,
    listed_numbers: HashSet<i64>,
    listings: usize,
    /// Some runs may be in segments that have not been listed.
    has_missed_runs: bool,
}

impl<'a> SegmentWalk<'a> {
    pub(crate) fn new(storage: &'a Storage, tenant: &'a Tenant, monitor: &'a ScanMonitor) -> Self {
        Self {
            storage,
            tenant,
            monitor,
            remaining: Vec::new(),
            listed_numbers: HashSet::default(),
            listings: 0,
            has_missed_runs: true,
        }
    }

    /// The next segment, or `None` at the end. A run that moves may be in more than one.
    pub(crate) fn next_segment(&mut self) -> Result<Option<IndexedSegment<'a>>> {
        loop {
            self.monitor.check()?;
            let Some(listed) = self.remaining.pop() else {
                if !self.has_missed_runs || self.listings >= MAX_LISTINGS {
                    return Ok(None);
                }
                self.list_new_segments()?;
                continue;
            };
            self.monitor.add_done(listed.runs);
            match self.open(&listed)? {
                Some(opened) => {
                    self.has_missed_runs |= opened.segment.superseded_runs > listed.superseded_runs;
                    return Ok(Some(opened));
                }
                None => self.has_missed_runs = true,
            }
        }
    }

    /// True at the end of a walk that gave up following the runs that moved.
    pub(crate) fn has_missed_runs(&self) -> bool {
        self.has_missed_runs
    }

    /// Makes the walk go on with the segments that it has not listed yet.
    pub(crate) fn list_new_segments(&mut self) -> Result<()> {
        let catalog = &self.storage.catalog;
        for segment in catalog.read(|tx| segments::hot(tx, self.tenant))? {
            if self.listed_numbers.insert(segment.id.number) {
                self.monitor.add_total(segment.runs);
                self.remaining.push(segment);
            }
        }
        self.listings += 1;
        self.has_missed_runs = false;
        Ok(())
    }

    /// Call this with the result of reading a segment. A fleet may have deleted its files meanwhile.
    /// That is no failure, and the walk looks for the segment's runs elsewhere.
    pub(crate) fn unless_replaced(&mut self, segment: &Segment, result: Result<()>) -> Result<()> {
        if result.is_ok() {
            return result;
        }
        let catalog = &self.storage.catalog;
        let now = catalog.read(|tx| segments::get(tx, &segment.id))?;
        if now.is_some_and(|now| now.has_payloads() == segment.has_payloads()) {
            return result;
        }
        self.has_missed_runs = true;
        Ok(())
    }

    fn open(&self, listed: &Segment) -> Result<Option<IndexedSegment<'a>>> {
        let storage = self.storage;
        let guard = storage.collector.begin_read();
        storage.catalog.read(|tx| {
            let Some(segment) = segments::get(tx, &listed.id)? else {
                return Ok(None);
            };
            let mut entries = run_index::in_segment(tx, &segment.id)?;
            entries.sort_by_key(|entry| entry.location.block_offset);
            let superseded = run_index::superseded_in(tx, &segment.id)?.into_iter();
            Ok(Some(IndexedSegment {
                reader: storage.open_segment(tx, &segment.id)?,
                entries,
                superseded: superseded.map(|(run_id, _version)| run_id).collect(),
                segment,
                _guard: guard,
            }))
        })
    }
}
