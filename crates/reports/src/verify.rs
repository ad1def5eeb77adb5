//! The result of verifying a store or an evidence bundle.

use serde::{Deserialize, Serialize};
use untaken_ledger::PublicKey;
use untaken_model::Tenant;

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Verified")]
pub struct VerifyReport {
    /// What is wrong, and where. Empty if everything is as it was written.
    pub faults: Vec<String>,
    /// The number of ledger entries that were checked.
    pub entries: u64,
    pub cold_files: u64,
    pub hot_files: u64,
    /// The tenants that were checked. `public_key` and `checkpoint` belong to the first of them.
    pub tenants: Vec<Tenant>,
    /// The number of runs, if a bundle was verified.
    pub runs: u64,
    /// The number of checkpoints from outside the store that the ledger was checked against.
    pub checkpoints: u64,
    pub public_key: Option<PublicKey>,
    /// The latest checkpoint. Keep a copy of it outside the store.
    pub checkpoint: Option<String>,
}
