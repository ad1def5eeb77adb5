//! Tracks how much has been appended and has not settled.

use parking_lot::Mutex;

use crate::catalog::Volume;

const FULL: Volume = Volume {
    records: 200_000,
    bytes: 512 << 20,
};

/// In a fleet this is an estimate, since other nodes append and settle too.
#[derive(Default)]
pub(super) struct Backlog(Mutex<Volume>);

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        *self.0.lock() == Volume::default()
    }

    pub(super) fn is_full(&self) -> bool {
        self.0.lock().reaches(FULL)
    }

    /// True while there is still room for what arrives during one step of some long work.
    pub(super) fn is_filling(&self) -> bool {
        self.0.lock().reaches(Volume {
            records: FULL.records / 4,
            bytes: FULL.bytes / 4,
        })
    }

    pub(super) fn set(&self, volume: Volume) {
        *self.0.lock() = volume;
    }

    pub(super) fn add(&self, volume: Volume) {
        *self.0.lock() += volume;
    }

    pub(super) fn subtract(&self, volume: Volume) {
        let mut backlog = self.0.lock();
        *backlog = backlog.saturating_sub(volume);
    }
}
