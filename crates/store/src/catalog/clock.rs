//! Protects stored runs from a wrong clock.
//!
//! The catalog remembers the latest time that it trusted. If the clock jumps far past that time,
//! retention goes on using the remembered time, so nothing expires until the store's owner confirms
//! the clock.

use untaken_model::Time;

use super::settings;
use super::sql::Transaction;
use crate::error::Result;

const HOUR: i64 = 3_600_000_000_000;
/// A store may lie unused for this long before its clock is doubted.
const MAX_JUMP_FORWARD: i64 = 180 * 24 * HOUR;
const MAX_JUMP_BACK: i64 = 24 * HOUR;

pub(crate) fn last_trusted(tx: &dyn Transaction) -> Result<Option<Time>> {
    if let Some(time) = settings::get(tx, settings::CLOCK)? {
        return Ok(Some(time));
    }
    // A store of format version 1 has no such setting.
    tx.value("SELECT max(oldest) FROM segments", &[])
}

pub(crate) fn trust(tx: &dyn Transaction, time: Time) -> Result<()> {
    settings::set(tx, settings::CLOCK, &time)
}

/// The time to use for expiry: `now`, unless the clock has jumped forward.
pub(crate) fn expiry_time(tx: &dyn Transaction, now: Time) -> Result<Time> {
    match last_trusted(tx)? {
        Some(trusted) if now.0.saturating_sub(trusted.0) > MAX_JUMP_FORWARD => Ok(trusted),
        _ => Ok(now),
    }
}

/// Moves the trusted time forward, unless the clock has jumped. Returns the arrival time to record
/// for whatever arrives now.
pub(crate) fn advance(tx: &dyn Transaction, now: Time) -> Result<Time> {
    let Some(trusted) = last_trusted(tx)? else {
        trust(tx, now)?;
        return Ok(now);
    };
    let elapsed = now.0.saturating_sub(trusted.0);
    if elapsed < -MAX_JUMP_BACK {
        // With a time so far in the past, a new run would expire as soon as the clock was corrected.
        return Ok(trusted);
    }
    if elapsed > MAX_JUMP_FORWARD {
        // Save the old time. If it came from the segments, a segment written now would replace it.
        trust(tx, trusted)?;
    } else if elapsed >= HOUR {
        trust(tx, now)?;
    }
    Ok(now)
}
