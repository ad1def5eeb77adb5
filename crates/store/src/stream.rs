//! The tables that are no files of the hot tier, a batch at a time.

use arrow::array::RecordBatch;
use parquet::errors::ParquetError;
use untaken_model::table::{Row, Table};
use untaken_model::{Aggregate, LedgerRow, Tenant, Time};
use untaken_retention::evidence::is_consequential;

use crate::columns::{self, Key};
use crate::error::Result;
use crate::{ALL_TIME, Choice, Store};

const BATCH_ROWS: usize = 4096;

type Emit<'e> = &'e mut dyn FnMut(RecordBatch) -> bool;

/// Emits the rows that `give` adds. Adding one returns whether more are wanted.
fn in_batches<R: Row>(
    emit: Emit<'_>,
    give: impl FnOnce(&mut dyn FnMut(Key, R) -> bool) -> Result<()>,
) -> Result<()> {
    let batch = |rows: Vec<(Key, R)>| {
        columns::batch(
            columns::schema(&R::TABLE),
            rows.iter().map(|(key, row)| (key, row)),
        )
    };
    let (mut rows, mut is_wanted) = (Vec::new(), true);
    give(&mut |key, row| {
        rows.push((key, row));
        if rows.len() == BATCH_ROWS {
            is_wanted = batch(std::mem::take(&mut rows)).is_ok_and(&mut *emit);
        }
        is_wanted
    })?;
    emit(batch(rows).map_err(ParquetError::from)?);
    Ok(())
}

impl Store {
    /// Gives one of [`STREAMED`] in its stored schema, until `emit` returns false.
    pub fn stream(&self, tenant: &Tenant, table: &Table, emit: Emit<'_>) -> Result<()> {
        let key = |run_id, arrived_at| Key::new(tenant, run_id, 0, arrived_at);
        if table.name == Aggregate::TABLE.name {
            return in_batches(emit, |add| {
                self.each_aggregate(tenant, |row| add(key(None, None), row))
            });
        }
        if table.name == LedgerRow::TABLE.name {
            return in_batches(emit, |add| {
                self.each_entry(tenant, |run_id, row| add(key(run_id, None), row))
            });
        }
        in_batches(emit, |add| {
            self.each_cold_file(tenant, &Choice::Period(ALL_TIME), |segment, files, runs| {
                let mut is_wanted = true;
                self.reader(segment, files).each(runs, |cold, run| {
                    let run = run
                        .map(|run| self.unsealed(tenant, cold, run))
                        .transpose()?;
                    let (run_id, arrived_at) = (
                        Some(cold.receipt.run_id),
                        Some(Time(cold.receipt.arrived_at)),
                    );
                    for action in run
                        .into_iter()
                        .flat_map(|run| run.actions)
                        .filter(is_consequential)
                    {
                        is_wanted = add(key(run_id, arrived_at), action);
                    }
                    Ok(())
                })?;
                Ok(is_wanted)
            })
        })
    }
}
