//! What a check of a store or of an evidence bundle found.

use serde::{Deserialize, Serialize};
use untaken_ledger::PublicKey;
use untaken_model::Tenant;

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Verified {
    /// Each names its place. Empty if all is as it was written.
    pub faults: Vec<String>,
    pub entries: u64,
    pub cold_files: u64,
    pub hot_files: u64,
    /// The tenants that were checked. The key and the checkpoint are those of the first.
    pub tenants: Vec<Tenant>,
    /// Of a bundle.
    pub runs: u64,
    /// How many checkpoints from elsewhere the log was held to.
    pub checkpoints: u64,
    pub public_key: Option<PublicKey>,
    /// The latest, to keep elsewhere.
    pub checkpoint: Option<String>,
}
