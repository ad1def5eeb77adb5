//! Bounds the raw records that reads of unsettled runs have in memory together.

use parking_lot::{Condvar, Mutex};

const CAPACITY: u64 = 256 << 20;
/// One read takes no more than this, so that small runs can be read beside a huge one.
const LARGEST_SHARE: u64 = CAPACITY / 4 * 3;
/// One read takes no less than this. Each has a connection to the catalog while it assembles, and
/// appends must still find one.
const SMALLEST_SHARE: u64 = CAPACITY / 8;

#[derive(Default)]
pub(super) struct ReadBudget {
    reserved: Mutex<u64>,
    released: Condvar,
}

/// It is given back when it is dropped.
pub(super) struct Reservation<'a> {
    budget: &'a ReadBudget,
    bytes: u64,
}

impl ReadBudget {
    /// Waits for room for a run of this size. Do not call it in a transaction.
    pub(super) fn reserve(&self, run_bytes: u64) -> Reservation<'_> {
        let bytes = run_bytes.clamp(SMALLEST_SHARE, LARGEST_SHARE);
        let mut reserved = self.reserved.lock();
        while *reserved + bytes > CAPACITY {
            self.released.wait(&mut reserved);
        }
        *reserved += bytes;
        Reservation {
            budget: self,
            bytes,
        }
    }

    pub(super) fn try_reserve(&self, run_bytes: u64) -> Option<Reservation<'_>> {
        let bytes = run_bytes.clamp(SMALLEST_SHARE, LARGEST_SHARE);
        let mut reserved = self.reserved.lock();
        if *reserved + bytes > CAPACITY {
            return None;
        }
        *reserved += bytes;
        Some(Reservation {
            budget: self,
            bytes,
        })
    }

    pub(super) fn reserved_bytes(&self) -> u64 {
        *self.reserved.lock()
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *self.budget.reserved.lock() -= self.bytes;
        self.budget.released.notify_all();
    }
}
