//! The settings that a store remembers. One that would delete or mask what is stored waits until its owner says yes.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use untaken_assembly::{RuleSections, Rules};
use untaken_model::{Period, Time};
use untaken_privacy::PrivacyRules;
use untaken_retention::{Keeping, Retention, Sections};

use crate::catalog::{self, Connection, exists, to_json};
use crate::error::Result;
use crate::{Store, clock};

const RULES: &str = "rules";
const KEEPING: &str = "keeping";
const KEEPING_CHECKSUM: &str = "keeping_checksum";
const WAITING: &str = "keeping_unconfirmed";
const DUE: &str = "revision_due";

/// What stored runs have yet to be brought under.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Due {
    pub(crate) effects_and_prices: bool,
    /// The rules that were in force before stricter ones were given.
    pub(crate) masks_since: Option<PrivacyRules>,
    /// Some runs were stored by a release that masked and indexed less.
    pub(crate) is_upgrade: bool,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) rules: Arc<Rules>,
    /// In force.
    pub(crate) keeping: Arc<Keeping>,
    /// What was asked for, if that would delete sooner.
    pub(crate) unconfirmed: Option<Keeping>,
    pub(crate) due: Due,
    /// Stands for `rules` in a receipt. It is never zero.
    pub(crate) fingerprint: u32,
    pub(crate) is_damaged: bool,
}

/// What waits for the store's owner.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Waiting {
    /// Each setting that would delete stored runs sooner.
    pub deletions: Vec<String>,
    /// `[privacy]` is stricter than it was when some runs were stored.
    pub masking: bool,
    /// Some runs were stored by a release that masked and indexed less.
    pub upgrade: bool,
    /// The time that the store last believed, if the clock is now too far past it. Nothing expires meanwhile.
    pub clock_jumped_from: Option<Time>,
}

impl Waiting {
    /// Each with its remedy.
    pub fn lines(&self) -> Vec<String> {
        const YES: &str =
            "`untaken maintain` shows what would change, and `untaken maintain --yes` does it";
        let mut lines = Vec::new();
        if !self.deletions.is_empty() {
            lines.push(format!(
                "the earlier retention and sampling stay in force, since {}. {YES}",
                self.deletions.join(", and ")
            ));
        }
        if self.masking {
            lines.push(format!(
                "the stricter [privacy] applies to new runs, and not yet to stored ones. {YES}"
            ));
        }
        if self.upgrade {
            lines.push(format!(
                "an earlier release stored some runs with less masking and a smaller search index. {YES}"
            ));
        }
        if let Some(from) = self.clock_jumped_from {
            lines.push(format!(
                "nothing expires, since the clock has jumped ahead from {:.0}. If it is right, run `untaken maintain --trust-clock`",
                jiff::Timestamp::from(from)
            ));
        }
        lines
    }
}

fn is_same(left: &impl Serialize, right: &impl Serialize) -> bool {
    to_json(left).ok() == to_json(right).ok()
}

fn fingerprint(rules: &Rules) -> u32 {
    let hash = blake3::hash(to_json(rules).unwrap_or_default().as_bytes());
    hash.as_bytes()
        .first_chunk()
        .copied()
        .map_or(1, u32::from_le_bytes)
        .max(1)
}

fn has_runs(catalog: &Connection) -> Result<bool> {
    Ok(exists(catalog, "SELECT segment FROM segments LIMIT 1", ())?
        || exists(catalog, "SELECT batch FROM batches LIMIT 1", ())?)
}

fn checksum(catalog: &Connection) -> Result<Option<String>> {
    let sql = "SELECT value FROM settings WHERE name = ?";
    catalog::optional(catalog, sql, [KEEPING], |row| {
        Ok(blake3::hash(row.get_ref(0)?.as_bytes()?).to_string())
    })
}

impl Settings {
    pub(crate) fn load(catalog: &Connection) -> Result<Self> {
        let rules: Rules = catalog::setting(catalog, RULES)?.unwrap_or_default();
        let mut keeping: Keeping = catalog::setting(catalog, KEEPING)?.unwrap_or_default();
        let mut unconfirmed = catalog::setting::<Option<Keeping>>(catalog, WAITING)?.flatten();
        let written: Option<String> = catalog::setting(catalog, KEEPING_CHECKSUM)?;
        let is_damaged = written.is_some() && written != checksum(catalog)?;
        if is_damaged {
            // One flipped bit makes 90 days 10, so all is kept until the owner has looked.
            let retention = Retention {
                payloads: Period::FOREVER,
                hot: Period::FOREVER,
                cold: Period::FOREVER,
            };
            let all = Keeping {
                retention,
                ledger: keeping.ledger.clone(),
                ..Keeping::default()
            };
            unconfirmed = unconfirmed.or(Some(std::mem::replace(&mut keeping, all)));
        }
        let due = match catalog::setting(catalog, DUE)? {
            Some(due) => due,
            None if has_runs(catalog)? => Due {
                effects_and_prices: !is_same(&rules, &Rules::default()),
                masks_since: None,
                is_upgrade: true,
            },
            None => Due::default(),
        };
        Ok(Self {
            fingerprint: fingerprint(&rules),
            rules: rules.into(),
            keeping: keeping.into(),
            unconfirmed,
            due,
            is_damaged,
        })
    }

    /// The sections that are not given stay as they are.
    pub(crate) fn amended(
        catalog: &Connection,
        rules: RuleSections,
        keeping: Sections,
    ) -> Result<Self> {
        let old = Self::load(catalog)?;
        let rules = rules.over(Rules::clone(&old.rules));
        let asked = keeping.over(
            old.unconfirmed
                .clone()
                .unwrap_or_else(|| Keeping::clone(&old.keeping)),
        );
        let mut new = Self {
            fingerprint: fingerprint(&rules),
            rules: rules.into(),
            unconfirmed: None,
            ..old.clone()
        };
        if !has_runs(catalog)? {
            return Ok(Self {
                keeping: asked.into(),
                due: Due::default(),
                ..new
            });
        }
        new.keeping = asked.no_sooner_than(&old.keeping).into();
        if !asked.sooner_than(&old.keeping).is_empty() {
            new.unconfirmed = Some(asked);
        }
        new.due.effects_and_prices |= !is_same(&new.rules.actions, &old.rules.actions)
            || !is_same(&new.rules.prices, &old.rules.prices);
        if new.rules.privacy.is_stricter_than(&old.rules.privacy) {
            new.due
                .masks_since
                .get_or_insert_with(|| old.rules.privacy.clone());
        }
        Ok(new)
    }

    fn save(&self, catalog: &Connection) -> Result<()> {
        catalog::set(catalog, RULES, &*self.rules)?;
        catalog::set(catalog, KEEPING, &*self.keeping)?;
        catalog::set(catalog, KEEPING_CHECKSUM, &checksum(catalog)?)?;
        catalog::set(catalog, WAITING, &self.unconfirmed)?;
        catalog::set(catalog, DUE, &self.due)
    }

    /// Whether the catalog has these already.
    fn is_saved(&self, catalog: &Connection) -> Result<bool> {
        let saved = Self::load(catalog)?;
        Ok(catalog::setting::<Due>(catalog, DUE)?.is_some()
            && saved.fingerprint == self.fingerprint
            && is_same(
                &(&*saved.keeping, &saved.unconfirmed),
                &(&*self.keeping, &self.unconfirmed),
            ))
    }
}

impl Store {
    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.settings.read().clone()
    }

    pub fn rules(&self) -> Arc<Rules> {
        self.settings().rules.clone()
    }

    /// What is in force.
    pub fn keeping(&self) -> Arc<Keeping> {
        self.settings().keeping.clone()
    }

    /// What would be in force after a yes.
    pub fn asked_keeping(&self) -> Keeping {
        let settings = self.settings();
        settings
            .unconfirmed
            .clone()
            .unwrap_or_else(|| Keeping::clone(&settings.keeping))
    }

    /// Whether stored runs lack effects that have been declared, or costs.
    pub fn is_behind(&self) -> bool {
        self.settings().due.effects_and_prices
    }

    pub fn waiting(&self, now: Time) -> Result<Waiting> {
        let settings = self.settings();
        let believed = self.catalog.read(|catalog| clock::believed(catalog, now))?;
        Ok(Waiting {
            deletions: settings
                .unconfirmed
                .iter()
                .flat_map(|asked| asked.sooner_than(&settings.keeping))
                .collect(),
            masking: settings.due.masks_since.is_some(),
            upgrade: settings.due.is_upgrade,
            clock_jumped_from: (believed != now).then_some(believed),
        })
    }

    /// Records these sections, and puts in force all of them that deletes nothing sooner.
    pub fn configure(&self, rules: RuleSections, keeping: Sections) -> Result<()> {
        let amended =
            |catalog: &Connection| Settings::amended(catalog, rules.clone(), keeping.clone());
        if self
            .catalog
            .read(|catalog| amended(catalog)?.is_saved(catalog))?
        {
            return Ok(());
        }
        self.change_settings(amended)
    }

    /// Puts in force what [`Store::asked_keeping`] gives.
    pub fn confirm_keeping(&self) -> Result<()> {
        self.change_settings(|catalog| {
            let mut settings = Settings::load(catalog)?;
            if let Some(asked) = settings.unconfirmed.take() {
                settings.keeping = asked.into();
            }
            Ok(settings)
        })
    }

    pub(crate) fn change_settings(
        &self,
        change: impl FnOnce(&Connection) -> Result<Settings>,
    ) -> Result<()> {
        let _latest = self.loading.lock();
        let changed = self.catalog.write(|catalog| {
            let settings = change(catalog)?;
            settings.save(catalog).map(|()| settings)
        })?;
        *self.settings.write() = Settings {
            is_damaged: false,
            ..changed
        }
        .into();
        Ok(())
    }

    /// Learns what another node of a fleet has set.
    pub fn reload_settings(&self) -> Result<()> {
        let _latest = self.loading.lock();
        *self.settings.write() = self.catalog.read(Settings::load)?.into();
        Ok(())
    }
}
