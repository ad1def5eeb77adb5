//! Reads some of the runs out of a set of tables, from start to end, without the run index.
//!
//! Every table has its rows in the same order of runs, so the key columns show whose each row is.

use std::ops::ControlFlow;

use arrow::array::{AsArray, RecordBatch};
use parquet::arrow::arrow_reader::{RowSelection, RowSelector};
use untaken_model::table::Row;
use untaken_model::{LoadRows, Run, RunId, Time};

use super::columns::{self, ARRIVED_AT, RUN_ID};
use super::projection::Projection;
use crate::error::{Error, Result};

pub(crate) type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch>> + 'a>;

/// The rows of some runs: a segment's files, or batches in memory. A table is given by its index in
/// `Run::TABLES`.
pub(crate) trait RunTables {
    /// Reads those of these columns that the table has, and of its rows the selected ones or all.
    fn read(
        &self,
        table_index: usize,
        columns: &[&str],
        rows: Option<RowSelection>,
    ) -> Result<Batches<'_>>;

    fn damaged(&self, table_index: usize, reason: &str) -> Error;
}

/// Decides from a run's overview whether the rest of the run is read.
pub struct OverviewFilter<'a> {
    /// The columns of the overview that `keeps` looks at.
    pub columns: Vec<&'a str>,
    /// It is given a run that has only its id and those columns, and when the run arrived.
    pub keeps: Box<dyn Fn(Run, Time) -> bool + Sync + 'a>,
}

/// A row of the first table, which has one for each run.
struct ListedRun {
    run_id: RunId,
    arrived_at: Time,
    is_wanted: bool,
}

/// Visits, in the order of their rows, the runs that are not `is_left_out` and that pass the filter.
pub(crate) fn visit_runs(
    tables: &dyn RunTables,
    is_left_out: &dyn Fn(RunId) -> bool,
    filter: Option<&OverviewFilter<'_>>,
    projection: &Projection,
    visit: &mut dyn FnMut(Run, Time) -> ControlFlow<()>,
) -> Result<ControlFlow<()>> {
    let mut runs = list_runs(tables, is_left_out, filter)?;
    if !runs.iter().any(|run| run.is_wanted) {
        return Ok(ControlFlow::Continue(()));
    }

    let mut cursors = Vec::new();
    for table_index in 0..Run::TABLES.len() {
        let cursor = match projection.columns(table_index) {
            Some(columns) => Some(TableCursor::open(tables, table_index, columns, &runs)?),
            None => None,
        };
        cursors.push(cursor);
    }

    runs.retain(|run| run.is_wanted);
    for listed in runs {
        let mut loader = RunLoader {
            cursors: cursors.iter_mut(),
        };
        let run = Run::load(listed.run_id, &mut loader)?;
        if visit(run, listed.arrived_at).is_break() {
            return Ok(ControlFlow::Break(()));
        }
    }
    Ok(ControlFlow::Continue(()))
}

fn list_runs(
    tables: &dyn RunTables,
    is_left_out: &dyn Fn(RunId) -> bool,
    filter: Option<&OverviewFilter<'_>>,
) -> Result<Vec<ListedRun>> {
    let filter_columns = filter.map_or(&[][..], |filter| &filter.columns);
    let columns = [&[RUN_ID, ARRIVED_AT], filter_columns].concat();

    let mut runs = Vec::new();
    for batch in tables.read(0, &columns, None)? {
        let batch = batch?;
        let keys = columns::run_ids_and_arrivals(&batch);
        let keys = keys.ok_or_else(|| tables.damaged(0, UNREADABLE_KEYS))?;
        let mut overviews = Vec::new().into_iter();
        if filter.is_some() {
            let rows = columns::projected_rows(&batch, filter_columns);
            overviews = rows
                .ok_or_else(|| tables.damaged(0, UNKNOWN_VALUE))?
                .into_iter();
        }

        for (run_id, arrived_at) in keys {
            let overview = overviews.next();
            let mut is_wanted = !is_left_out(run_id);
            if is_wanted && let Some((filter, overview)) = filter.zip(overview) {
                let run = Run {
                    run_id,
                    overview,
                    ..Run::default()
                };
                is_wanted = (filter.keeps)(run, arrived_at);
            }
            runs.push(ListedRun {
                run_id,
                arrived_at,
                is_wanted,
            });
        }
    }
    Ok(runs)
}

const UNREADABLE_KEYS: &str = "its keys cannot be read";
pub(super) const UNKNOWN_VALUE: &str = "it holds a value that this release does not know";

/// How many rows each of `runs` has in a table.
fn count_rows(tables: &dyn RunTables, table_index: usize, runs: &[ListedRun]) -> Result<Vec<u32>> {
    if table_index == 0 {
        return Ok(vec![1; runs.len()]);
    }
    let unreadable = || tables.damaged(table_index, UNREADABLE_KEYS);
    let mut counts = vec![0; runs.len()];
    let mut position = 0;
    for batch in tables.read(table_index, &[RUN_ID], None)? {
        let batch = batch?;
        let column = batch.column_by_name(RUN_ID).ok_or_else(unreadable)?;
        let mut current_hex = None;
        for hex in column.as_string_opt::<i32>().ok_or_else(unreadable)? {
            if hex.is_none() || hex != current_hex {
                let run_id = hex.and_then(RunId::from_hex).ok_or_else(unreadable)?;
                let mut later_runs = runs[position..].iter();
                position += later_runs
                    .position(|run| run.run_id == run_id)
                    .ok_or_else(|| tables.damaged(table_index, "its runs are out of order"))?;
                current_hex = hex;
            }
            counts[position] += 1;
        }
    }
    Ok(counts)
}

/// Gives one table's rows of each wanted run in turn.
struct TableCursor<'a> {
    tables: &'a dyn RunTables,
    table_index: usize,
    columns: &'a [&'a str],
    /// How many rows each of the remaining runs has.
    row_counts: std::vec::IntoIter<u32>,
    batches: Batches<'a>,
    /// The rows of the current batch as a `vec::IntoIter<R>`, where `R` is the table's row.
    decoded: Option<Box<dyn std::any::Any>>,
}

impl<'a> TableCursor<'a> {
    fn open(
        tables: &'a dyn RunTables,
        table_index: usize,
        columns: &'a [&'a str],
        runs: &[ListedRun],
    ) -> Result<Self> {
        let mut row_counts = Vec::new();
        let mut selectors = Vec::new();
        for (run, count) in runs.iter().zip(count_rows(tables, table_index, runs)?) {
            if run.is_wanted {
                row_counts.push(count);
                selectors.push(RowSelector::select(count as usize));
            } else {
                selectors.push(RowSelector::skip(count as usize));
            }
        }

        let selection = RowSelection::from(selectors);
        let batches = if selection.selects_any() {
            tables.read(table_index, columns, Some(selection))?
        } else {
            Box::new(std::iter::empty())
        };
        Ok(Self {
            tables,
            table_index,
            columns,
            row_counts: row_counts.into_iter(),
            batches,
            decoded: None,
        })
    }

    fn rows_of_next_run<R: Row>(&mut self) -> Result<Vec<R>> {
        let count = self.row_counts.next().unwrap_or_default() as usize;
        let mut rows = Vec::with_capacity(count);
        loop {
            if let Some(decoded) = &mut self.decoded
                && let Some(remaining) = decoded.downcast_mut::<std::vec::IntoIter<R>>()
            {
                rows.extend(remaining.take(count - rows.len()));
            }
            if rows.len() == count {
                return Ok(rows);
            }
            self.decoded = Some(Box::new(self.decode_next_batch::<R>()?.into_iter()));
        }
    }

    fn decode_next_batch<R: Row>(&mut self) -> Result<Vec<R>> {
        let damaged = |reason| self.tables.damaged(self.table_index, reason);
        let batch = self.batches.next();
        let batch = batch.ok_or_else(|| damaged("it has fewer rows than keys"))??;
        columns::projected_rows(&batch, self.columns).ok_or_else(|| damaged(UNKNOWN_VALUE))
    }
}

struct RunLoader<'c, 'a> {
    /// One for each table that has not been loaded yet.
    cursors: std::slice::IterMut<'c, Option<TableCursor<'a>>>,
}

impl LoadRows for RunLoader<'_, '_> {
    type Error = Error;

    fn load<R: Row>(&mut self) -> Result<Vec<R>> {
        match self.cursors.next() {
            Some(Some(cursor)) => cursor.rows_of_next_run(),
            _ => Ok(Vec::new()),
        }
    }
}
