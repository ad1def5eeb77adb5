//! Work on a store as a whole: backup, verification, repair, and moving to a fleet.

mod backup;
mod migrate;
mod repair;
mod verify;

pub use self::backup::{BackupReport, backup};
pub use self::migrate::{MigrationReport, migrate};
pub use self::repair::{RepairMode, RepairReport, repair};
pub use self::verify::{SavedCheckpoint, verify};
