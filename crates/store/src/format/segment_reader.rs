//! Reads runs from the Parquet files of one segment.

mod run_tables;
mod whole_tables;

use std::ops::Range;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use untaken_model::table::Kind;
use untaken_model::table::Row;
use untaken_model::{LoadRows, Run};

use super::columns::{self, KEY_COLUMNS};
use super::table_files::TableFileCache;
use super::time_range;
use crate::catalog::run_index::RunIndexEntry;
use crate::catalog::segments::{TableFile, TimeRange};
use crate::error::{Error, Result};
use crate::objects::{Objects, OpenedObject, SegmentId};

const RUNS_IN_MEMORY: usize = 256;

pub(crate) struct SegmentReader<'a> {
    pub(crate) objects: &'a Objects,
    pub(crate) cache: &'a TableFileCache,
    pub(crate) segment: SegmentId,
    pub(crate) files: Vec<TableFile>,
}

/// Consecutive rows of one table.
struct TableSlice {
    first_row: usize,
    batch: RecordBatch,
}

impl SegmentReader<'_> {
    /// Returns `None` for a trace of log records alone, which has no rows.
    pub(crate) fn read_run(&self, entry: &RunIndexEntry) -> Result<Option<Run>> {
        Ok(self.read_runs(&[entry])?.pop().flatten())
    }

    /// Visits the run of each entry, in the order of their rows. Only a few hundred runs are in
    /// memory at a time.
    pub(crate) fn visit_runs<E: AsRef<RunIndexEntry>>(
        &self,
        mut entries: Vec<E>,
        mut visit: impl FnMut(E, Option<Run>) -> Result<()>,
    ) -> Result<()> {
        entries.sort_by_key(|entry| entry.as_ref().location.overview_row());
        let mut remaining = entries.into_iter();
        loop {
            let group: Vec<E> = remaining.by_ref().take(RUNS_IN_MEMORY).collect();
            if group.is_empty() {
                return Ok(());
            }
            let index_entries: Vec<&RunIndexEntry> = group.iter().map(E::as_ref).collect();
            let runs = self.read_runs(&index_entries)?;
            for (entry, run) in group.into_iter().zip(runs) {
                visit(entry, run)?;
            }
        }
    }

    pub(crate) fn time_range(&self) -> Result<TimeRange> {
        let mut times = TimeRange::EMPTY;
        for table in Run::TABLES {
            let has_times = table.columns.iter().any(|column| column.kind == Kind::Time);
            if has_times && let Some(file) = self.files.iter().find(|file| file.table == table.name)
            {
                let path = self.table_path(table.name);
                let (_opened, footer) = self.cache.open(self.objects, &path, file)?;
                times.extend(time_range::of_table(table, footer.metadata().row_groups()));
            }
        }
        Ok(times)
    }

    /// `entries` must be in the order of their rows. Each table is read once.
    fn read_runs(&self, entries: &[&RunIndexEntry]) -> Result<Vec<Option<Run>>> {
        let mut paths = self.files.iter().map(|file| self.table_path(&file.table));
        self.objects.backend.prefetch(&mut paths);

        // An entry without a checksum may be corrupt. The key columns then show whose the rows are.
        let needs_keys = entries
            .iter()
            .any(|entry| entry.location.checksum.is_none());
        let mut slices = Vec::new();
        for (table_index, table) in Run::TABLES.iter().enumerate() {
            let slice = match covering_rows(entries, table_index) {
                Some(rows) => Some(self.read_slice(table.name, rows, needs_keys)?),
                None => None,
            };
            slices.push(slice);
        }

        let mut runs = Vec::with_capacity(entries.len());
        for entry in entries {
            if entry.location.has_rows() {
                let mut loader = RunLoader {
                    reader: self,
                    entry,
                    slices: &slices,
                    next_table: 0,
                };
                runs.push(Some(Run::load(entry.run_id, &mut loader)?));
            } else {
                runs.push(None);
            }
        }
        Ok(runs)
    }

    fn read_slice(&self, table: &str, rows: Range<usize>, with_keys: bool) -> Result<TableSlice> {
        let path = self.table_path(table);
        let Some(builder) = self.open_table(table)? else {
            return Err(Error::damaged(&path, "the catalog does not list it"));
        };
        let first_column = if with_keys { 0 } else { KEY_COLUMNS.len() };
        let column_count = builder.schema().fields().len();
        let projection =
            ProjectionMask::roots(builder.parquet_schema(), first_column..column_count);
        let mut batches = builder
            .with_projection(projection)
            .with_offset(rows.start)
            .with_limit(rows.len())
            .with_batch_size(rows.len())
            .build()
            .map_err(|error| Error::damaged(&path, error))?;
        match batches.next() {
            Some(Ok(batch)) if batch.num_rows() == rows.len() => Ok(TableSlice {
                first_row: rows.start,
                batch,
            }),
            Some(Err(error)) => Err(Error::damaged(&path, error)),
            _ => Err(Error::damaged(
                &path,
                "it has fewer rows than the catalog says",
            )),
        }
    }

    /// Returns `None` if the segment has no file for the table.
    fn open_table(
        &self,
        table: &str,
    ) -> Result<Option<ParquetRecordBatchReaderBuilder<OpenedObject>>> {
        let Some(file) = self.files.iter().find(|file| file.table == table) else {
            return Ok(None);
        };
        let (opened, footer) = self
            .cache
            .open(self.objects, &self.table_path(table), file)?;
        Ok(Some(ParquetRecordBatchReaderBuilder::new_with_metadata(
            opened, footer,
        )))
    }

    fn table_path(&self, table: &str) -> PathBuf {
        self.objects.table_path(&self.segment, table)
    }
}

/// The rows from the first that these runs have in a table to the last. `None` if they have none.
fn covering_rows(entries: &[&RunIndexEntry], table_index: usize) -> Option<Range<usize>> {
    let mut ranges = entries
        .iter()
        .map(|entry| entry.location.rows(table_index))
        .filter(|rows| !rows.is_empty());
    let first = ranges.next()?;
    let end = ranges.next_back().map_or(first.end, |last| last.end);
    Some(first.start..end)
}

fn unknown_value_error(path: &Path) -> Error {
    Error::damaged(path, "it holds a value that this release does not know")
}

/// Gives one run's rows of each table in turn.
struct RunLoader<'a> {
    reader: &'a SegmentReader<'a>,
    entry: &'a RunIndexEntry,
    /// One for each of `Run::TABLES`.
    slices: &'a [Option<TableSlice>],
    next_table: usize,
}

impl LoadRows for RunLoader<'_> {
    type Error = Error;

    fn load<R: Row>(&mut self) -> Result<Vec<R>> {
        let table_index = self.next_table;
        self.next_table += 1;
        let Some(slice) = &self.slices[table_index] else {
            return Ok(Vec::new());
        };
        let run_id = self.entry.run_id;
        let wrong_rows = || {
            Error::damaged_catalog(format!(
                "its index entry for run {run_id} points to another run's rows"
            ))
        };

        let rows = self.entry.location.rows(table_index);
        let offset = rows.start.saturating_sub(slice.first_row);
        if offset + rows.len() > slice.batch.num_rows() {
            return Err(wrong_rows());
        }
        let batch = slice.batch.slice(offset, rows.len());
        if let Some(keys) = columns::run_ids_and_arrivals(&batch)
            && keys.iter().any(|(owner, _arrived_at)| *owner != run_id)
        {
            return Err(wrong_rows());
        }
        columns::rows(&batch)
            .ok_or_else(|| unknown_value_error(&self.reader.table_path(R::TABLE.name)))
    }
}
