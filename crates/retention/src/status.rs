//! What the tiers hold, and what became of the records.

use serde::{Deserialize, Serialize};
use untaken_model::Time;

use crate::Keeping;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Position {
    pub keeping: Keeping,
    pub payloads: Holding,
    pub hot: Holding,
    pub cold: Holding,
    pub pinned_runs: u64,
    pub held_runs: u64,
    pub erased_runs: u64,
    pub first_aggregate: Option<Time>,
    pub ledger_entries: u64,
    pub records: Counts,
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Holding {
    pub runs: u64,
    pub bytes: u64,
    /// The earliest arrival.
    pub oldest: Option<Time>,
    /// The runs that are past their time and not pinned, which the next pass removes.
    pub overdue: u64,
}

/// What became of every span and log record: `received` is the sum of the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Counts {
    pub received: u64,
    /// Not settled yet, and so not yet told apart into stored and duplicate.
    pub pending: u64,
    pub stored: u64,
    pub duplicate: u64,
    pub rejected: u64,
    pub sampled_out: u64,
    pub expired: u64,
    pub erased: u64,
    /// In a damaged batch that a repair gave up.
    pub lost: u64,
}

/// How many runs changed in each way, or would.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Revised {
    pub declared: u64,
    pub priced: u64,
    pub masked: u64,
}
