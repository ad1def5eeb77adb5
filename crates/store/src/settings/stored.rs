//! The settings as the catalog stores them, and how a change is applied to them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use untaken_assembly::{Prices, RuleSections, Rules};
use untaken_privacy::PrivacyRules;
use untaken_retention::{RetentionConfig, RetentionSections};

use super::watch::Watch;
use crate::catalog::{Transaction, listing, settings, to_json};
use crate::error::Result;

const RULES: &str = "rules";
const RETENTION: &str = "keeping";
const RETENTION_CHECKSUM: &str = "keeping_checksum";
const UNCONFIRMED_RETENTION: &str = "keeping_unconfirmed";
const PENDING_REVISION: &str = "revision_due";

/// The ways in which stored runs lag behind the rules. Its JSON is a stored format.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct PendingRevision {
    /// `[actions]` or `[prices]` has changed.
    pub(crate) effects_and_prices: bool,
    /// The `[[dialect]]` tables have changed.
    #[serde(default)]
    pub(crate) dialects: bool,
    /// If `[privacy]` has become stricter, the rules that stored runs still follow.
    #[serde(rename = "masks_since")]
    pub(crate) privacy_before_tightening: Option<PrivacyRules>,
    /// Some runs were stored by a release that masked and indexed less.
    pub(crate) is_upgrade: bool,
}

impl PendingRevision {
    pub(crate) fn needs_masking(&self) -> bool {
        self.privacy_before_tightening.is_some() || self.is_upgrade
    }
}

#[derive(Clone)]
pub(crate) struct StoredSettings {
    pub(crate) rules: Arc<Rules>,
    /// A hash of `rules` and of the built-in prices, which each run's index entry records. It is
    /// never zero.
    pub(crate) rules_fingerprint: u32,
    /// The configuration that is in force.
    pub(crate) retention: Arc<RetentionConfig>,
    /// The configuration that was asked for, if it would delete stored runs sooner.
    pub(crate) unconfirmed_retention: Option<RetentionConfig>,
    pub(crate) pending_revision: PendingRevision,
    /// It is saved apart from the rest.
    pub(crate) watch: Arc<Watch>,
    /// The stored retention configuration does not match its checksum.
    pub(crate) is_damaged: bool,
}

impl StoredSettings {
    pub(crate) fn load(tx: &dyn Transaction) -> Result<Self> {
        let rules: Rules = settings::get(tx, RULES)?.unwrap_or_default();
        let mut retention: RetentionConfig = settings::get(tx, RETENTION)?.unwrap_or_default();
        let mut unconfirmed_retention =
            settings::get::<Option<RetentionConfig>>(tx, UNCONFIRMED_RETENTION)?.flatten();

        let stored_checksum: Option<String> = settings::get(tx, RETENTION_CHECKSUM)?;
        let is_damaged =
            stored_checksum.is_some() && stored_checksum != settings::checksum(tx, RETENTION)?;
        if is_damaged {
            // One flipped bit turns 90 days into 10. So everything is kept, and the stored
            // configuration is treated as a request that the owner has yet to confirm.
            let suspect = retention;
            retention = RetentionConfig {
                ledger: suspect.ledger.clone(),
                ..RetentionConfig::keep_everything()
            };
            unconfirmed_retention.get_or_insert(suspect);
        }

        Ok(Self {
            pending_revision: load_pending_revision(tx, &rules)?,
            rules_fingerprint: fingerprint(&rules),
            rules: rules.into(),
            retention: retention.into(),
            unconfirmed_retention,
            watch: Watch::load(tx)?.into(),
            is_damaged,
        })
    }

    /// The stored settings, with the given sections in place of their own.
    pub(super) fn load_with_changes(
        tx: &dyn Transaction,
        rule_sections: &RuleSections,
        retention_sections: &RetentionSections,
    ) -> Result<Self> {
        let old = Self::load(tx)?;
        let rules = rule_sections.clone().apply_to(Rules::clone(&old.rules));
        let requested = retention_sections
            .clone()
            .apply_to(old.requested_retention());
        let mut new = Self {
            rules_fingerprint: fingerprint(&rules),
            rules: rules.into(),
            unconfirmed_retention: None,
            ..old.clone()
        };

        // In an empty store there is nothing to delete or to revise.
        if !listing::has_any_object(tx)? {
            new.retention = requested.into();
            new.pending_revision = PendingRevision::default();
            return Ok(new);
        }

        new.retention = requested.without_sooner_deletions(&old.retention).into();
        if !requested.sooner_deletions(&old.retention).is_empty() {
            new.unconfirmed_retention = Some(requested);
        }
        let pending = &mut new.pending_revision;
        if !have_same_json(&new.rules.actions, &old.rules.actions)
            || !have_same_json(&new.rules.prices, &old.rules.prices)
        {
            pending.effects_and_prices = true;
        }
        if !have_same_json(&new.rules.dialects, &old.rules.dialects) {
            pending.dialects = true;
        }
        if new.rules.privacy.is_stricter_than(&old.rules.privacy)
            && pending.privacy_before_tightening.is_none()
        {
            pending.privacy_before_tightening = Some(old.rules.privacy.clone());
        }
        Ok(new)
    }

    pub(super) fn requested_retention(&self) -> RetentionConfig {
        self.unconfirmed_retention
            .as_ref()
            .unwrap_or(&self.retention)
            .clone()
    }

    pub(super) fn save(&self, tx: &dyn Transaction) -> Result<()> {
        settings::set(tx, RULES, &self.rules)?;
        settings::set(tx, RETENTION, &self.retention)?;
        settings::set(tx, RETENTION_CHECKSUM, &settings::checksum(tx, RETENTION)?)?;
        settings::set(tx, UNCONFIRMED_RETENTION, &self.unconfirmed_retention)?;
        settings::set(tx, PENDING_REVISION, &self.pending_revision)
    }

    /// True if the catalog has these settings already.
    pub(super) fn is_saved(&self, tx: &dyn Transaction) -> Result<bool> {
        let saved = Self::load(tx)?;
        let has_pending_revision =
            settings::get::<PendingRevision>(tx, PENDING_REVISION)?.is_some();
        Ok(has_pending_revision
            && saved.rules_fingerprint == self.rules_fingerprint
            && have_same_json(&saved.retention, &self.retention)
            && have_same_json(&saved.unconfirmed_retention, &self.unconfirmed_retention))
    }
}

fn load_pending_revision(tx: &dyn Transaction, rules: &Rules) -> Result<PendingRevision> {
    if let Some(pending) = settings::get(tx, PENDING_REVISION)? {
        return Ok(pending);
    }
    if !listing::has_any_object(tx)? {
        return Ok(PendingRevision::default());
    }
    // The store has runs and lacks this setting, so it was written with format version 1.
    Ok(PendingRevision {
        effects_and_prices: !have_same_json(rules, &Rules::default()),
        dialects: false,
        privacy_before_tightening: None,
        is_upgrade: true,
    })
}

fn have_same_json<T: Serialize>(left: &T, right: &T) -> bool {
    to_json(left).ok() == to_json(right).ok()
}

fn fingerprint(rules: &Rules) -> u32 {
    let json = to_json(rules).unwrap_or_default();
    let mut bytes = [0; 4];
    blake3::Hasher::new()
        .update(json.as_bytes())
        .update(Prices::BUILT_IN_TABLE.as_bytes())
        .finalize_xof()
        .fill(&mut bytes);
    u32::from_le_bytes(bytes).max(1)
}
