//! What the store keeps: durability, formats on disk, counts, and the ledger of evidence.

mod aggregates;
mod bundles;
#[cfg(target_os = "linux")]
mod cores;
mod counts;
mod durability;
pub(crate) mod findings;
mod formats;
mod history;
mod ledger;
mod order;
mod privacy;
mod split;
mod tampering;
