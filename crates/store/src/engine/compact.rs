//! Compaction: merges small segments into larger ones, and drops superseded rows.

use untaken_model::Tenant;

use super::Engine;
use crate::catalog::Volume;
use crate::catalog::segments::{self, Segment};
use crate::error::Result;
use crate::format::{PayloadReader, SegmentWriter};
use crate::objects::Tier;
use crate::storage::MaintenanceLock;

/// A segment of this size or more is not merged with others.
const LARGE_SEGMENT: Volume = Volume {
    records: 16_000,
    bytes: 32 << 20,
};
/// Segments are merged this many at a time, and only with others of about their own size. So a run
/// is rewritten once for each eightfold growth of its segment.
const MERGE_WIDTH: usize = 8;

impl Engine {
    /// Returns how many segments were replaced.
    pub(crate) fn compact(&self, _lock: &MaintenanceLock<'_>, tenant: &Tenant) -> Result<u64> {
        let mut replaced = 0;
        loop {
            let all_segments = self.storage.catalog.read(|tx| segments::hot(tx, tenant))?;
            let Some(inputs) = choose_segments_to_merge(&all_segments) else {
                return Ok(replaced);
            };
            self.merge(tenant, &inputs)?;
            replaced += inputs.len() as u64;
        }
    }

    /// `inputs` are all in one tier, and there is at least one.
    fn merge(&self, tenant: &Tenant, inputs: &[&Segment]) -> Result<()> {
        let objects = &self.storage.objects;
        let keys = self.keyring.get_or_create(tenant)?;
        let mut payload_reader = PayloadReader::new(objects, &keys);
        let mut writer = SegmentWriter::new(objects, tenant, &keys, inputs[0].id.tier)?;
        for input in inputs {
            let (reader, entries) = self.storage.open_segment_with_entries(&input.id)?;
            reader.visit_runs(entries, |entry, run| {
                let payloads = payload_reader.read_settled(&entry)?;
                writer.add(entry, run, payloads)
            })?;
        }
        let output = writer.finish()?;

        self.storage.catalog.write(|tx| {
            if let Some(output) = &output {
                segments::publish(tx, tenant, output)?;
            }
            for input in inputs {
                segments::delete(tx, &input.id)?;
            }
            Ok(())
        })?;
        for input in inputs {
            self.storage.retire_segment(&input.id);
        }
        Ok(())
    }
}

fn choose_segments_to_merge(segments: &[Segment]) -> Option<Vec<&Segment>> {
    if let Some(mostly_superseded) = segments
        .iter()
        .find(|segment| segment.superseded_runs * 2 > segment.runs)
    {
        return Some(vec![mostly_superseded]);
    }
    let mut small: Vec<&Segment> = segments
        .iter()
        .filter(|segment| is_small(segment))
        .collect();
    small.sort_by_key(|segment| size_class(segment));
    for similar in small.chunk_by(|left, right| size_class(left) == size_class(right)) {
        if similar.len() >= MERGE_WIDTH {
            return Some(similar[..MERGE_WIDTH].to_vec());
        }
    }
    None
}

/// Runs are counted as well as records, since a run restored from the cold tier has no records.
fn is_small(segment: &Segment) -> bool {
    !segment.volume.reaches(LARGE_SEGMENT) && segment.runs < LARGE_SEGMENT.records
}

fn size_class(segment: &Segment) -> (Tier, u32) {
    let size = segment.volume.records.max(segment.runs).max(1);
    (segment.id.tier, size.ilog(MERGE_WIDTH as u64))
}
