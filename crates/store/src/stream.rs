//! The tables that are no files of the hot tier, a batch at a time.

use arrow::array::RecordBatch;
use parquet::errors::ParquetError;
use untaken_analysis::evidence::is_consequential;
use untaken_model::table::{Row, Table};
use untaken_model::{Action, Aggregate, LedgerRow, RunId, Tenant, Time};

use crate::columns::TableBuilder;
use crate::error::Result;
use crate::{ALL_TIME, Choice, Store};

const COLD_ACTIONS: Table = Table {
    name: "cold_actions",
    meaning: "One row for each consequential action in the cold tier, with the columns of `actions`.",
    columns: Action::TABLE.columns,
};

pub const STREAMED: &[Table] = &[Aggregate::TABLE, COLD_ACTIONS, LedgerRow::TABLE];

const BATCH_ROWS: u64 = 4096;

struct Batches<'b> {
    rows: TableBuilder,
    emit: &'b mut dyn FnMut(RecordBatch) -> bool,
    is_wanted: bool,
}

impl Batches<'_> {
    fn add(&mut self, run_id: Option<RunId>, arrived_at: Option<Time>, row: impl Row) -> bool {
        self.rows.add(&(Default::default(), run_id.map(|id| id.to_string().into()), 0, arrived_at), &[row]);
        if self.rows.waiting() >= BATCH_ROWS {
            self.is_wanted = self.rows.take().is_ok_and(&mut *self.emit);
        }
        self.is_wanted
    }
}

impl Store {
    /// Gives one of [`STREAMED`] in its stored schema, until `emit` returns false.
    pub fn stream(&self, tenant: &Tenant, table: &Table, emit: &mut dyn FnMut(RecordBatch) -> bool) -> Result<()> {
        let mut batches = Batches { rows: TableBuilder::new(table), emit, is_wanted: true };
        match table.name {
            name if name == Aggregate::TABLE.name => self.each_aggregate(tenant, |row| batches.add(None, None, row)),
            name if name == LedgerRow::TABLE.name => {
                self.each_entry(tenant, |run_id, row| batches.add(run_id, None, row))
            }
            _ => self.each_cold_file(tenant, &Choice::Period(ALL_TIME), |segment, files, runs| {
                self.reader(segment, files).each(runs, |cold, run| {
                    let actions = run
                        .map(|run| self.unsealed(tenant, cold, run))
                        .transpose()?
                        .into_iter()
                        .flat_map(|run| run.actions);
                    let (run_id, arrived_at) = (Some(cold.receipt.run_id), Some(Time(cold.receipt.arrived_at)));
                    actions.filter(is_consequential).for_each(|action| _ = batches.add(run_id, arrived_at, action));
                    Ok(())
                })?;
                Ok(batches.is_wanted)
            }),
        }?;
        (batches.emit)(batches.rows.take().map_err(ParquetError::from)?);
        Ok(())
    }
}
