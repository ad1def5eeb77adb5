//! The rows of open runs, in a few large batches. A query over thousands of small ones is slow.

use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::{concat_batches, filter_record_batch};
use foldhash::HashSet;
use parquet::errors::ParquetError;
use untaken_model::{Run, RunId, Tenant};

use super::{Charge, OpenRunCache};
use crate::catalog::run_index::RunIndexEntry;
use crate::error::Result;
use crate::format::RowGroup;
use crate::format::columns::RunBuffer;

/// Groups are merged until they have this many rows. A change to one run copies its whole group.
const FULL_GROUP_ROWS: usize = 32_768;

pub(super) struct Group {
    pub(super) rows: RowGroup,
    /// In the order of their rows.
    runs: Vec<GroupedRun>,
    _charge: Charge,
}

#[derive(Clone)]
struct GroupedRun {
    run_id: RunId,
    /// The key of the cache's entry that the run was built for.
    entry_key: RunId,
    row_counts: [usize; Run::TABLES.len()],
}

impl Group {
    fn new(
        cache: &OpenRunCache,
        batches: Vec<Option<RecordBatch>>,
        runs: Vec<GroupedRun>,
    ) -> Arc<Self> {
        let tables = batches.iter().flatten();
        let row_bytes: usize = tables.map(RecordBatch::get_array_memory_size).sum();
        Arc::new(Self {
            _charge: cache.charge(row_bytes + size_of_val(&runs[..])),
            rows: RowGroup { batches },
            runs,
        })
    }

    pub(super) fn run_ids(&self) -> impl Iterator<Item = RunId> {
        self.runs.iter().map(|run| run.run_id)
    }

    fn row_count(&self) -> usize {
        let tables = self.rows.batches.iter().flatten();
        tables.map(RecordBatch::num_rows).sum()
    }

    fn without_entries(&self, cache: &OpenRunCache, keys: &HashSet<RunId>) -> Result<Arc<Self>> {
        let stays = |run: &GroupedRun| !keys.contains(&run.entry_key);
        let mut batches = Vec::new();
        for (table_index, batch) in self.rows.batches.iter().enumerate() {
            let Some(batch) = batch else {
                batches.push(None);
                continue;
            };
            let mut mask = BooleanBufferBuilder::new(batch.num_rows());
            for run in &self.runs {
                mask.append_n(run.row_counts[table_index], stays(run));
            }
            let kept = filter_record_batch(batch, &BooleanArray::from(mask.finish()));
            let kept = kept.map_err(ParquetError::from)?;
            batches.push((kept.num_rows() > 0).then_some(kept));
        }
        let runs = self.runs.iter().filter(|run| stays(run)).cloned();
        Ok(Self::new(cache, batches, runs.collect()))
    }

    fn merge(cache: &OpenRunCache, groups: &[Arc<Self>]) -> Result<Arc<Self>> {
        if let [only] = groups {
            return Ok(only.clone());
        }
        let mut batches = Vec::new();
        for table_index in 0..Run::TABLES.len() {
            let parts: Vec<&RecordBatch> = groups
                .iter()
                .filter_map(|group| group.rows.batches[table_index].as_ref())
                .collect();
            batches.push(match parts.first() {
                Some(first) => {
                    Some(concat_batches(&first.schema(), parts).map_err(ParquetError::from)?)
                }
                None => None,
            });
        }
        let runs = groups.iter().flat_map(|group| &group.runs).cloned();
        Ok(Self::new(cache, batches, runs.collect()))
    }
}

/// Builds the next list of groups from the last one and some new runs.
pub(super) struct GroupsBuilder<'a> {
    cache: &'a OpenRunCache,
    full: Vec<Arc<Group>>,
    /// These become one group once they have enough rows.
    small: Vec<Arc<Group>>,
    buffer: RunBuffer,
    buffered_runs: Vec<GroupedRun>,
}

impl<'a> GroupsBuilder<'a> {
    /// Starts with the runs of `groups`, except for those of the entries that have these keys.
    pub(super) fn new(
        cache: &'a OpenRunCache,
        groups: &[Arc<Group>],
        stale_keys: &HashSet<RunId>,
    ) -> Result<Self> {
        let mut builder = Self {
            cache,
            full: Vec::new(),
            small: Vec::new(),
            buffer: RunBuffer::default(),
            buffered_runs: Vec::new(),
        };
        for group in groups {
            let mut keys = group.runs.iter().map(|run| run.entry_key);
            if keys.any(|key| stale_keys.contains(&key)) {
                builder.add_group(group.without_entries(cache, stale_keys)?)?;
            } else {
                builder.add_group(group.clone())?;
            }
        }
        Ok(builder)
    }

    pub(super) fn add_run(
        &mut self,
        tenant: &Tenant,
        entry_key: RunId,
        run: Run,
        entry: &RunIndexEntry,
    ) -> Result<()> {
        self.buffered_runs.push(GroupedRun {
            run_id: run.run_id,
            entry_key,
            row_counts: run.row_counts(),
        });
        self.buffer
            .add(tenant, run, entry.version, entry.arrived_at);
        if self.buffer.is_full() {
            self.convert_buffered_runs()?;
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Vec<Arc<Group>>> {
        self.convert_buffered_runs()?;
        if !self.small.is_empty() {
            self.merge_small_groups()?;
        }
        Ok(self.full)
    }

    fn convert_buffered_runs(&mut self) -> Result<()> {
        let batches = self.buffer.take_batches()?;
        let runs = std::mem::take(&mut self.buffered_runs);
        self.add_group(Group::new(self.cache, batches, runs))
    }

    fn add_group(&mut self, group: Arc<Group>) -> Result<()> {
        if group.runs.is_empty() {
            return Ok(());
        }
        // One that has lost a few runs is not worth copying again.
        if group.row_count() >= FULL_GROUP_ROWS / 2 {
            self.full.push(group);
            return Ok(());
        }
        self.small.push(group);
        let small_rows: usize = self.small.iter().map(|group| group.row_count()).sum();
        if small_rows >= FULL_GROUP_ROWS {
            self.merge_small_groups()?;
        }
        Ok(())
    }

    fn merge_small_groups(&mut self) -> Result<()> {
        let groups = std::mem::take(&mut self.small);
        self.full.push(Group::merge(self.cache, &groups)?);
        Ok(())
    }
}
