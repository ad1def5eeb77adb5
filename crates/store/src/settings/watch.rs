//! The watched rules that the store remembers, and what this process has found with them.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use parking_lot::Mutex;
use untaken_findings::{CheckOutcome, RuleCheck, WatchedRules};
use untaken_model::{RunId, Tenant, Text};

use crate::catalog::{Transaction, settings, tenants, watch};
use crate::error::Result;

const FILE_TEXTS: &str = "watched_rules";
/// So that a transaction can tell whether the rules have changed without reading them.
const FINGERPRINT: &str = "watched_rules_fingerprint";

/// How many checks of each rule have had each outcome.
pub type CheckCounts = BTreeMap<(Text, CheckOutcome), u64>;

#[derive(Default)]
pub struct Watch {
    file_texts: Vec<String>,
    /// `None` if no file is watched.
    fingerprint: Option<String>,
    /// Most commands check no run, so the files are parsed on first use.
    rules: OnceLock<WatchedRules>,
    counts: Mutex<BTreeMap<Tenant, CheckCounts>>,
}

impl Watch {
    pub(super) fn new(file_texts: Vec<String>) -> Self {
        let fingerprint = blake3::hash(file_texts.join("\0").as_bytes()).to_string();
        Self {
            fingerprint: (!file_texts.is_empty()).then_some(fingerprint),
            file_texts,
            ..Self::default()
        }
    }

    pub(super) fn load(tx: &dyn Transaction) -> Result<Self> {
        Ok(Self::new(
            settings::get(tx, FILE_TEXTS)?.unwrap_or_default(),
        ))
    }

    /// If these are not the stored rules, this also has every stored run checked again.
    pub(super) fn save(&self, tx: &dyn Transaction) -> Result<()> {
        if self.is_saved(tx)? {
            return Ok(());
        }
        settings::set(tx, FILE_TEXTS, &self.file_texts)?;
        settings::set(tx, FINGERPRINT, &self.fingerprint)?;
        for tenant in tenants::list(tx)? {
            watch::set_recheck_position(tx, &tenant, 0)?;
        }
        Ok(())
    }

    /// False if another node or thread has changed the rules.
    pub(crate) fn is_saved(&self, tx: &dyn Transaction) -> Result<bool> {
        let stored = settings::get::<Option<String>>(tx, FINGERPRINT)?.flatten();
        Ok(stored == self.fingerprint)
    }

    pub(super) fn has_same_rules_as(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint
    }

    pub fn rules(&self) -> &WatchedRules {
        self.rules.get_or_init(|| {
            // The files were parsed before they were stored, though perhaps by another release.
            WatchedRules::parse(self.file_texts.clone()).unwrap_or_else(|error| {
                tracing::error!(
                    "no rule is being watched, since the stored ones are wrong: {error}"
                );
                WatchedRules::default()
            })
        })
    }

    /// Since this process started, or since the rules changed.
    pub fn check_counts(&self, tenant: &Tenant) -> CheckCounts {
        self.counts.lock().get(tenant).cloned().unwrap_or_default()
    }

    /// The first time that a rule is undetermined, this also logs it.
    pub(crate) fn count_checks(&self, tenant: &Tenant, run_id: RunId, checks: &[RuleCheck]) {
        if checks.is_empty() {
            return;
        }
        let mut all_counts = self.counts.lock();
        let counts = all_counts.entry(tenant.clone()).or_default();
        for RuleCheck { rule, outcome } in checks {
            let count = counts.entry((rule.clone(), *outcome)).or_default();
            *count += 1;
            if *count == 1 && *outcome == CheckOutcome::Undetermined {
                tracing::warn!(
                    "the run {run_id} cannot show whether the watched rule {rule:?} held; `untaken \
                     gate` says why. Further such runs are only counted"
                );
            }
        }
    }
}
