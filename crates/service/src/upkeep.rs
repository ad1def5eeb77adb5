//! The upkeep that a server or a command does without being asked. It covers every tenant, and
//! every method here blocks.

use untaken_retention::RevisionReport;
use untaken_store::{PassMode, RevisionRequest, SettleScope};

use crate::{Failure, Service, now};

impl Service {
    pub fn settle(&self, scope: SettleScope) -> Result<(), Failure> {
        self.store.engine.release_idle_memory(now());
        self.store.engine.settle(scope, now())?;
        Ok(())
    }

    /// Does one step of the checks of watched rules that settling leaves for later. Returns false if
    /// none was due.
    pub fn check_watched_rules(&self, scope: SettleScope) -> Result<bool, Failure> {
        Ok(self.store.engine.check_watched_rules(scope, now())?)
    }

    /// Does all of those checks, without waiting for turns that may still arrive.
    pub fn finish_watched_checks(&self) -> Result<(), Failure> {
        while self.check_watched_rules(SettleScope::All)? {}
        Ok(())
    }

    /// Does the work on findings that settling leaves. It stops early if `should_stop` says so.
    pub fn update_findings(&self, should_stop: &dyn Fn() -> bool) -> Result<(), Failure> {
        Ok(self.store.findings.update_all(now(), should_stop)?)
    }

    /// Applies to stored runs the effects and the prices that were added to the settings.
    pub fn revise(&self) -> Result<RevisionReport, Failure> {
        let _span = tracing::info_span!("upkeep.revise").entered();
        let request = RevisionRequest {
            tenant: None,
            may_mask: false,
            is_dry_run: false,
            now: now(),
        };
        Ok(self.store.retention.revise(request)?)
    }

    /// A server's scheduled pass of sampling and expiry. A failure in one tenant does not hold up
    /// the others, and the first is returned at the end.
    pub fn apply_retention(&self) -> Result<(), Failure> {
        let _span = tracing::info_span!("upkeep").entered();
        // Nothing may expire before a newly declared write has its cold record.
        self.revise()?;

        let retention = &self.store.retention;
        let config = self.store.settings.retention();
        let rules = self.store.settings.rules();
        let mut first_error = None;
        for tenant in self.store.tenants()? {
            let pass =
                retention.apply(&tenant, &config, &rules.actions, PassMode::Scheduled, now());
            if let Err(error) = pass {
                first_error.get_or_insert(error);
            }
        }
        match first_error {
            Some(error) => Err(error.into()),
            None => Ok(()),
        }
    }
}
