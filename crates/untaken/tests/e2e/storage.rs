//! What the store keeps: durability, formats on disk, counts, and the ledger of evidence.

mod aggregates;
mod bundles;
mod counts;
mod durability;
pub(crate) mod findings;
mod formats;
mod ledger;
mod order;
mod privacy;
mod split;
mod tampering;
