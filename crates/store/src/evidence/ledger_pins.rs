//! Works out from the ledger which pins users have made, to check or repair the catalog's copy.

use std::collections::BTreeMap;

use untaken_model::{RunId, Time};
use untaken_retention::Pin;

use crate::ledger_entry::{Entry, Event};

#[derive(Default)]
pub(crate) struct LedgerPins(BTreeMap<RunId, Pin>);

impl LedgerPins {
    /// Call this with each of the ledger's entries, in order.
    pub(crate) fn apply(&mut self, entry: &Entry) {
        if let Some(pin) = entry.user_pin() {
            self.0.insert(pin.run_id, pin);
        }
        if let Event::Unpin { run_id } | Event::Erasure { run_id, .. } = entry.event {
            self.0.remove(&run_id);
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Pin> {
        self.0.values()
    }

    /// The runs on whose pin the ledger and the catalog disagree. The catalog may have deleted a
    /// pin that had ended by `ended_by`.
    pub(crate) fn disagreements(&self, catalog_pins: &[Pin], ended_by: Time) -> Vec<RunId> {
        let mut unmatched = self.0.clone();
        let mut run_ids = Vec::new();
        for pin in catalog_pins {
            if unmatched.remove(&pin.run_id).as_ref() != Some(pin) {
                run_ids.push(pin.run_id);
            }
        }
        for only_in_ledger in unmatched.into_values() {
            if only_in_ledger.until.is_none_or(|until| until > ended_by) {
                run_ids.push(only_in_ledger.run_id);
            }
        }
        run_ids
    }
}
