//! The pins and legal holds that users make.

use untaken_model::{RunId, Tenant, Time};
use untaken_retention::Pin;

use super::Retention;
use crate::catalog::pins;
use crate::error::{Error, Refusal, Result};
use crate::ledger_entry::{Event, Outbox, Requester};

impl Retention {
    /// The pins that are in force, including those that rules made.
    pub fn pins(&self, tenant: &Tenant, now: Time) -> Result<Vec<Pin>> {
        self.storage.catalog.read(|tx| {
            pins::verify_checksum(tx, tenant)?;
            pins::in_force(tx, tenant, now)
        })
    }

    /// Replaces any earlier pin that a user put on the run. Returns the pin as it is stored: it keeps
    /// payloads only if the run still has them, and a hold then always does.
    pub fn pin(&self, tenant: &Tenant, mut pin: Pin, requester: &Requester) -> Result<Pin> {
        // With the lock, no retention pass can remove the run between these checks and the write.
        let _lock = self.storage.lock_maintenance()?;
        let run_id = pin.run_id;
        let earlier_pins = self.storage.catalog.read(|tx| {
            pins::verify_checksum(tx, tenant)?;
            pins::in_force_on_run(tx, tenant, run_id, requester.at)
        })?;
        check_replacement(&pin, &earlier_pins, requester.at)?;

        let (stored, pending_chunks) = self.engine.look_up(tenant, run_id)?;
        // Late records bring a removed run back, unless it was erased.
        let is_coming_back = !pending_chunks.is_empty() && !stored.is_erased();
        if stored.is_in_no_tier() && !is_coming_back {
            return Err(Refusal::NoLongerKept(run_id).into());
        }
        let has_payloads = stored.can_be_reassembled();
        if pin.payloads && !pin.hold && !has_payloads {
            return Err(Error::NoPayloadsToPin(run_id));
        }
        pin.payloads = has_payloads && (pin.payloads || pin.hold);

        let mut outbox = Outbox::new(requester.at);
        outbox.add_by(requester, Event::of_pin(&pin));
        self.storage.catalog.write(|tx| {
            pins::save(tx, tenant, &pin)?;
            outbox.post(tx, tenant)
        })?;
        self.ledger.flush_or_log(tenant);
        Ok(pin)
    }

    /// Removes the pin or the hold that a user put on the run.
    pub fn unpin(&self, tenant: &Tenant, run_id: RunId, requester: &Requester) -> Result<()> {
        let mut outbox = Outbox::new(requester.at);
        outbox.add_by(requester, Event::Unpin { run_id });
        self.storage.catalog.write(|tx| {
            pins::verify_checksum(tx, tenant)?;
            let was_pinned = pins::delete_user_pin(tx, tenant, run_id)?;
            if !was_pinned {
                return Err(Refusal::NotPinned(run_id).into());
            }
            outbox.post(tx, tenant)
        })?;
        self.ledger.flush_or_log(tenant);
        Ok(())
    }
}

/// A new pin must not, by accident, shorten a legal hold or release pinned payloads.
fn check_replacement(new: &Pin, earlier_pins: &[Pin], now: Time) -> Result<(), Refusal> {
    if new.hold && new.ends_at() <= now {
        return Err(Refusal::HoldInThePast(new.run_id));
    }
    let weakens_hold =
        |earlier: &Pin| earlier.hold && (!new.hold || new.ends_at() < earlier.ends_at());
    if earlier_pins.iter().any(weakens_hold) {
        return Err(Refusal::UnderLegalHold(new.run_id));
    }
    let kept_payloads = earlier_pins
        .iter()
        .any(|earlier| earlier.payloads && earlier.is_made_by_user());
    if kept_payloads && !new.hold && !new.payloads {
        return Err(Refusal::PinnedWithPayloads(new.run_id));
    }
    Ok(())
}
