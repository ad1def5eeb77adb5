//! The store remembers the latest time that it believed, so that a clock which is wildly wrong deletes nothing.

use untaken_model::Time;

use crate::Store;
use crate::catalog::{self, Connection};
use crate::error::Result;

const SETTING: &str = "clock";
const HOUR: i64 = 3_600_000_000_000;
/// A store may lie unused for this long. After more, its owner must say that the clock is right.
const LONGEST_JUMP: i64 = 180 * 24 * HOUR;
const LONGEST_SETBACK: i64 = 24 * HOUR;

pub(crate) fn remembered(catalog: &Connection) -> Result<Option<Time>> {
    match catalog::setting(catalog, SETTING)? {
        Some(time) => Ok(Some(time)),
        None => catalog::one(catalog, "SELECT max(oldest) FROM segments", (), |row| {
            Ok(row.get::<Option<i64>>(0)?.map(Time))
        }),
    }
}

/// The time by which things expire.
pub(crate) fn believed(catalog: &Connection, now: Time) -> Result<Time> {
    Ok(remembered(catalog)?
        .filter(|last| now.0.saturating_sub(last.0) > LONGEST_JUMP)
        .unwrap_or(now))
}

/// Moves the remembered time on, unless the clock has jumped. Returns when what arrives now counts as having arrived.
pub(crate) fn advance(catalog: &Connection, now: Time) -> Result<Time> {
    let Some(last) = remembered(catalog)? else {
        return catalog::set(catalog, SETTING, &now).map(|()| now);
    };
    match now.0.saturating_sub(last.0) {
        HOUR..=LONGEST_JUMP => catalog::set(catalog, SETTING, &now).map(|()| now),
        elapsed if elapsed < -LONGEST_SETBACK => Ok(last),
        // The first run to arrive under a wrong clock must not make that the remembered time.
        elapsed if elapsed > LONGEST_JUMP => catalog::set(catalog, SETTING, &last).map(|()| now),
        _ => Ok(now),
    }
}

impl Store {
    /// The owner has said that this is the time.
    pub fn trust_clock(&self, now: Time) -> Result<()> {
        self.catalog
            .write(|catalog| catalog::set(catalog, SETTING, &now))
    }
}
