//! The configuration that the store remembers.
//!
//! A change that would delete or mask what is already stored does not take effect until the store's
//! owner confirms it.

mod stored;
mod watch;

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use untaken_assembly::{RuleSections, Rules};
use untaken_model::Time;
use untaken_retention::{PendingChanges, RetentionConfig, RetentionSections};

pub(crate) use self::stored::{PendingRevision, StoredSettings};
pub use self::watch::{CheckCounts, Watch};
use crate::catalog::{Transaction, clock};
use crate::error::Result;
use crate::folder::OpenMode;
use crate::storage::Storage;

pub struct Settings {
    storage: Arc<Storage>,
    current: RwLock<Arc<StoredSettings>>,
    /// Held from reading the catalog until `current` has been replaced, so that an older reading
    /// never replaces a newer one.
    refreshing: Mutex<()>,
}

impl Settings {
    /// The given sections apply to this process. A writer also records them in the catalog.
    pub(crate) fn open(
        storage: Arc<Storage>,
        mode: OpenMode,
        rules: RuleSections,
        retention: RetentionSections,
    ) -> Result<Self> {
        let current = storage
            .catalog
            .read(|tx| StoredSettings::load_with_changes(tx, &rules, &retention))?;
        let settings = Self {
            storage,
            current: RwLock::new(current.into()),
            refreshing: Mutex::default(),
        };
        if mode == OpenMode::Write {
            settings.configure(&rules, &retention)?;
        }
        Ok(settings)
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.current().rules.clone()
    }

    pub fn watch(&self) -> Arc<Watch> {
        self.current().watch.clone()
    }

    /// The retention configuration that is in force.
    pub fn retention(&self) -> Arc<RetentionConfig> {
        self.current().retention.clone()
    }

    /// The retention configuration that would be in force after [`Settings::confirm_retention`].
    pub fn requested_retention(&self) -> RetentionConfig {
        self.current().requested_retention()
    }

    /// True if stored runs lack effects or prices that have been configured since they settled.
    pub fn needs_revision(&self) -> bool {
        self.current().pending_revision.effects_and_prices
    }

    pub fn pending_changes(&self, now: Time) -> Result<PendingChanges> {
        let current = self.current();
        let mut changes = PendingChanges {
            masking: current.pending_revision.privacy_before_tightening.is_some(),
            upgrade: current.pending_revision.is_upgrade,
            ..PendingChanges::default()
        };
        if let Some(requested) = &current.unconfirmed_retention {
            changes.deletions = requested.sooner_deletions(&current.retention);
        }
        let expiry_time = self
            .storage
            .catalog
            .read(|tx| clock::expiry_time(tx, now))?;
        if expiry_time != now {
            changes.clock_jumped_from = Some(expiry_time);
        }
        Ok(changes)
    }

    /// Records these sections. All of them take effect, except for settings that would delete
    /// stored runs sooner.
    pub fn configure(&self, rules: &RuleSections, retention: &RetentionSections) -> Result<()> {
        let with_changes =
            |tx: &dyn Transaction| StoredSettings::load_with_changes(tx, rules, retention);
        let is_unchanged = self
            .storage
            .catalog
            .read(|tx| with_changes(tx)?.is_saved(tx))?;
        if is_unchanged {
            return Ok(());
        }
        self.update(with_changes)
    }

    /// Records the texts of the files of rules to watch. The caller has checked that they parse.
    pub fn set_watched_rules(&self, file_texts: Vec<String>) -> Result<()> {
        let watch = Watch::new(file_texts);
        if self.storage.catalog.read(|tx| watch.is_saved(tx))? {
            return Ok(());
        }
        self.update(|tx| {
            watch.save(tx)?;
            StoredSettings::load(tx)
        })
    }

    /// Puts the settings that would delete stored runs sooner into force.
    pub fn confirm_retention(&self) -> Result<()> {
        self.update(|tx| {
            let mut settings = StoredSettings::load(tx)?;
            if let Some(requested) = settings.unconfirmed_retention.take() {
                settings.retention = requested.into();
            }
            Ok(settings)
        })
    }

    /// Records that the store's owner has confirmed that this is the time.
    pub fn trust_clock(&self, now: Time) -> Result<()> {
        self.storage.catalog.write(|tx| clock::trust(tx, now))
    }

    /// Picks up what another node of a fleet has configured.
    pub fn reload(&self) -> Result<()> {
        let _refreshing = self.refreshing.lock();
        let loaded = self.storage.catalog.read(StoredSettings::load)?;
        self.put_in_force(loaded);
        Ok(())
    }

    pub(crate) fn current(&self) -> Arc<StoredSettings> {
        self.current.read().clone()
    }

    /// Saves the settings that `compute` returns, in the same transaction, and puts them in force.
    pub(crate) fn update(
        &self,
        compute: impl FnOnce(&dyn Transaction) -> Result<StoredSettings>,
    ) -> Result<()> {
        let _refreshing = self.refreshing.lock();
        let mut saved = self.storage.catalog.write(|tx| {
            let settings = compute(tx)?;
            settings.save(tx)?;
            Ok(settings)
        })?;
        // Saving has written a new checksum.
        saved.is_damaged = false;
        self.put_in_force(saved);
        Ok(())
    }

    fn put_in_force(&self, mut settings: StoredSettings) {
        let mut current = self.current.write();
        // It has the parsed rules, and the counts of their checks.
        if settings.watch.has_same_rules_as(&current.watch) {
            settings.watch = current.watch.clone();
        }
        *current = settings.into();
    }
}
