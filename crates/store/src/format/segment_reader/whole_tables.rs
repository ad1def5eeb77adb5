//! Reads a segment's tables from start to end, without relying on the catalog's entries.

use std::ops::Range;

use foldhash::HashMap;
use parquet::arrow::ProjectionMask;
use untaken_model::table::Row;
use untaken_model::{Action, Approval, Overview, Run, RunId, Time};

use super::{SegmentReader, unknown_value_error};
use crate::catalog::run_index::RunIndexEntry;
use crate::error::{Error, Result};
use crate::format::columns::{self, KEY_COLUMNS};

/// Where a table's file has one run's rows.
#[derive(PartialEq)]
struct FoundRows {
    rows: Range<usize>,
    arrived_at: Time,
}

impl SegmentReader<'_> {
    /// Every run that was written to the segment, in order, even if the catalog has since dropped
    /// it. Only the tables that the ledger's facts come from are filled in.
    pub(crate) fn read_all_for_ledger_facts(&self) -> Result<Vec<Run>> {
        let mut runs = Vec::new();
        let mut index_of_run = HashMap::default();
        for (run_id, overview) in self.read_table::<Overview>()? {
            index_of_run.insert(run_id, runs.len());
            runs.push(Run {
                run_id,
                overview,
                ..Run::default()
            });
        }
        for (run_id, action) in self.read_table::<Action>()? {
            if let Some(&index) = index_of_run.get(&run_id) {
                runs[index].actions.push(action);
            }
        }
        for (run_id, approval) in self.read_table::<Approval>()? {
            if let Some(&index) = index_of_run.get(&run_id) {
                runs[index].approvals.push(approval);
            }
        }
        Ok(runs)
    }

    /// Fails unless each entry names exactly the rows that the files have for its run. Returns the
    /// runs that are in the files and have no entry.
    pub(crate) fn check_entries(
        &self,
        entries: &[impl AsRef<RunIndexEntry>],
    ) -> Result<Vec<RunId>> {
        let mut runs_without_entry = Vec::new();
        for (table_index, table) in Run::TABLES.iter().enumerate() {
            let mut found_by_run = self.locate_runs(table.name)?;
            for entry in entries {
                let entry = entry.as_ref();
                let expected = FoundRows {
                    rows: entry.location.rows(table_index),
                    arrived_at: entry.arrived_at,
                };
                let agrees = match found_by_run.remove(&entry.run_id) {
                    Some(found) => found == expected,
                    None => expected.rows == (0..0),
                };
                if !agrees {
                    let reason = format!(
                        "its index entry for run {} does not fit the table `{}`",
                        entry.run_id, table.name
                    );
                    return Err(Error::damaged_catalog(reason));
                }
            }
            // The first table has a row for every run.
            if table_index == 0 {
                runs_without_entry.extend(found_by_run.into_keys());
            }
        }
        Ok(runs_without_entry)
    }

    pub(crate) fn read_table<R: Row>(&self) -> Result<Vec<(RunId, R)>> {
        let mut rows = Vec::new();
        let Some(builder) = self.open_table(R::TABLE.name)? else {
            return Ok(rows);
        };
        let path = self.table_path(R::TABLE.name);
        for batch in builder
            .build()
            .map_err(|error| Error::damaged(&path, error))?
        {
            let batch = batch.map_err(|_| unknown_value_error(&path))?;
            rows.extend(columns::rows_of_runs(&batch).ok_or_else(|| unknown_value_error(&path))?);
        }
        Ok(rows)
    }

    fn locate_runs(&self, table: &str) -> Result<HashMap<RunId, FoundRows>> {
        let mut found_by_run = HashMap::default();
        let Some(builder) = self.open_table(table)? else {
            return Ok(found_by_run);
        };
        let path = self.table_path(table);
        let unreadable = || Error::damaged(&path, "its keys cannot be read");
        let keys_only = ProjectionMask::roots(builder.parquet_schema(), 0..KEY_COLUMNS.len());
        let batches = builder
            .with_projection(keys_only)
            .build()
            .map_err(|error| Error::damaged(&path, error))?;

        let mut row = 0;
        for batch in batches {
            let batch = batch.map_err(|_| unreadable())?;
            for (run_id, arrived_at) in
                columns::run_ids_and_arrivals(&batch).ok_or_else(unreadable)?
            {
                let found = found_by_run.entry(run_id).or_insert(FoundRows {
                    rows: row..row,
                    arrived_at,
                });
                row += 1;
                found.rows.end = row;
            }
        }
        Ok(found_by_run)
    }
}
