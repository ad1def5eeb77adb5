//! Lists the tables that users can query with SQL.

use crate::action::Action;
use crate::aggregate::Aggregate;
use crate::finding_rows::{FindingRow, SignalRow};
use crate::internal_tables::{Mentions, Seal};
use crate::ledger::LedgerRow;
use crate::run::Run;
use crate::table::{Row, Table};

const COLD_ACTIONS: Table = Table {
    name: "cold_actions",
    meaning: "One row for each consequential action in the cold tier, with the columns of `actions`. A run gets there once it has settled.",
    columns: Action::TABLE.columns,
};

/// The tables that are not stored as files in the hot tier. The store streams their rows, one batch
/// at a time.
pub const STREAMED: &[Table] = &[
    Aggregate::TABLE,
    COLD_ACTIONS,
    LedgerRow::TABLE,
    FindingRow::TABLE,
    SignalRow::TABLE,
];

/// The tables that `untaken sql` offers. See also [`has_run_id`].
pub fn public_tables() -> impl Iterator<Item = &'static Table> {
    Run::TABLES
        .iter()
        .filter(|table| !is_internal(table))
        .chain(STREAMED)
}

/// True if the table's rows belong to runs, so that in SQL it has a `run_id` column.
pub fn has_run_id(table_name: &str) -> bool {
    table_name != Aggregate::TABLE.name && table_name != FindingRow::TABLE.name
}

fn is_internal(table: &Table) -> bool {
    table.name == Mentions::TABLE.name || table.name == Seal::TABLE.name
}
