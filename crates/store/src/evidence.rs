//! What auditors rely on: the ledger, the cold tier, and bundles that can be checked elsewhere.

pub mod bundle;
mod cold_tier;
mod cold_writer;
mod governance;
mod ledger;
mod ledger_pins;

pub(crate) use self::cold_tier::ColdTier;
pub use self::cold_tier::{ALL_TIME, ColdSelection};
pub(crate) use self::cold_writer::{ColdWriter, NewColdSegment};
pub(crate) use self::governance::new_governance_events;
pub use self::ledger::Ledger;
pub(crate) use self::ledger_pins::LedgerPins;
