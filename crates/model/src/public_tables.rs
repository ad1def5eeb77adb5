//! The tables that SQL offers.

use crate::table::{Row, Table};
use crate::{Action, Aggregate, LedgerRow, Mentions, Run, Seal};

const COLD_ACTIONS: Table = Table {
    name: "cold_actions",
    meaning: "One row for each consequential action in the cold tier, with the columns of `actions`. A run gets there once it has settled.",
    columns: Action::TABLE.columns,
};

/// The tables that are not files of the hot tier. The store produces their rows a batch at a time.
pub const STREAMED: &[Table] = &[Aggregate::TABLE, COLD_ACTIONS, LedgerRow::TABLE];

/// The tables that `untaken sql` offers. Each but `aggregates` also has `run_id`.
pub fn public_tables() -> impl Iterator<Item = &'static Table> {
    let internal = [Mentions::TABLE.name, Seal::TABLE.name];
    Run::TABLES
        .iter()
        .filter(move |table| !internal.contains(&table.name))
        .chain(STREAMED)
}
