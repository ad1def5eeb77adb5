//! Doing all the upkeep that is due, and confirming the changes that wait for the store's owner.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_assembly::{ActionRules, RuleSections};
use untaken_findings::WatchedRules;
use untaken_model::Tenant;
use untaken_retention::{
    PendingChanges, RecordCounts, RetentionConfig, RetentionReport, RetentionSections,
    RevisionReport,
};
use untaken_store::{OpenMode, PassMode, RevisionRequest, Scope, SettleReport, SettleScope};

use crate::{Caller, Failure, Operation, Service, now};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Maintain {
    /// Reports what would be done after a yes, and does nothing.
    pub dry_run: bool,
    /// Deletes and masks by the settings that wait for this.
    pub yes: bool,
    /// Says that the clock is right, after it has jumped.
    pub trust_clock: bool,
    /// Also settles the small additions to large runs that would otherwise be deferred.
    pub settle_all: bool,
    /// For this pass, in place of the store's own.
    #[serde(rename = "keeping")]
    pub retention: RetentionSections,
    pub actions: Option<ActionRules>,
    /// For whoever holds the folder: makes these and `keeping` the store's own.
    pub remember: Option<RuleSections>,
    /// For whoever holds the folder: the texts of the files of rules that the store is to watch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub watched_rules: Option<Vec<String>>,
    /// For whoever holds the folder.
    pub every_tenant: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Maintained")]
pub struct MaintenanceReport {
    /// Null for a token, since settling is the whole store's.
    pub settled: Option<SettleReport>,
    pub revised: RevisionReport,
    /// What still waits for a yes. In a dry run, what it took a yes for granted for.
    #[serde(rename = "waiting")]
    pub pending_changes: PendingChanges,
    #[serde(flatten)]
    pub own: TenantUpkeep,
    pub other_tenants: BTreeMap<Tenant, TenantUpkeep>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Upkeep")]
pub struct TenantUpkeep {
    #[serde(rename = "tended")]
    pub retention: RetentionReport,
    pub records: RecordCounts,
}

impl Operation for Maintain {
    const NAME: &str = "maintain";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = MaintenanceReport;

    async fn run(self, service: &Service) -> Result<MaintenanceReport, Failure> {
        self.check_permission(&service.caller)?;
        service
            .blocking(move |service| self.maintain(service))
            .await
    }
}

impl Maintain {
    fn check_permission(&self, caller: &Caller) -> Result<(), Failure> {
        let brings_settings = !self.retention.is_empty() || self.actions.is_some();
        if caller.is_token() && brings_settings && !self.dry_run {
            return Err(Failure::forbidden(
                "the configuration is the server's; a token can only try another, in a dry run",
            ));
        }
        let changes_store_settings =
            self.remember.is_some() || self.watched_rules.is_some() || self.trust_clock;
        if changes_store_settings && !caller.holds_folder() {
            return Err(Failure::forbidden(
                "that affects every tenant, so it needs direct access to the data folder",
            ));
        }
        Ok(())
    }

    fn maintain(&self, service: &Service) -> Result<MaintenanceReport, Failure> {
        let store = &service.store;
        service.require_known_tenant()?;
        if !self.dry_run {
            self.save_settings(service)?;
        }
        let requested = self.requested_config(service);
        if self.confirms_pending_deletions(service, &requested) {
            store.settings.confirm_retention()?;
        }
        let config = if self.assumes_yes() {
            requested.clone()
        } else {
            requested.without_sooner_deletions(&store.settings.retention())
        };

        // A failure to settle, or in one tenant, does not hold up the rest. It is reported at the end.
        let settled = store
            .engine
            .settle(self.settle_scope(service, &config), now());
        // Before anything expires, so that a newly declared write has its cold record.
        let revised = self.revise(service)?;
        // Before sampling, which keeps the runs that have signals.
        let judged = self.update_findings(service);
        // Before sampling, which keeps the runs that broke a rule.
        let watched = self.check_watched_rules(service);
        let rules = store.settings.rules();
        let actions = self.actions.as_ref().unwrap_or(&rules.actions);
        let own = self.apply_retention(service, &service.tenant, &config, actions);
        let mut others = Vec::new();
        for tenant in self.other_tenants(service)? {
            let upkeep = self.apply_retention(service, &tenant, &config, actions);
            others.push(upkeep.map(|upkeep| (tenant, upkeep)));
        }

        let pending_changes = self.pending_changes(service, &requested)?;
        let settled = settled?;
        judged?;
        watched?;
        Ok(MaintenanceReport {
            settled: (!service.caller.is_token()).then_some(settled),
            revised,
            pending_changes,
            own: own?,
            other_tenants: others.into_iter().collect::<Result<_, _>>()?,
        })
    }

    /// Records are deferred by the store's own periods. A run that has any does not expire.
    fn settle_scope(&self, service: &Service, config: &RetentionConfig) -> SettleScope {
        let own = service.store.settings.retention().retention;
        let expires_sooner = config.retention.hot.is_shorter_than(own.hot)
            || config.retention.payloads.is_shorter_than(own.payloads);
        if self.settle_all || expires_sooner {
            SettleScope::All
        } else {
            SettleScope::Due
        }
    }

    /// A dry run reports what would be done after a yes.
    fn assumes_yes(&self) -> bool {
        self.yes || self.dry_run
    }

    fn gives_yes(&self) -> bool {
        self.yes && !self.dry_run
    }

    fn covers_every_tenant(&self, service: &Service) -> bool {
        self.every_tenant && !service.caller.is_token()
    }

    fn save_settings(&self, service: &Service) -> Result<(), Failure> {
        let settings = &service.store.settings;
        if let Some(rules) = &self.remember {
            settings.configure(rules, &self.retention)?;
        }
        if let Some(file_texts) = &self.watched_rules {
            WatchedRules::parse(file_texts.clone()).map_err(Failure::invalid)?;
            settings.set_watched_rules(file_texts.clone())?;
        }
        if self.trust_clock {
            settings.trust_clock(now())?;
        }
        Ok(())
    }

    fn update_findings(&self, service: &Service) -> Result<(), Failure> {
        if self.dry_run {
            return Ok(());
        }
        service.update_findings(&|| false)
    }

    fn check_watched_rules(&self, service: &Service) -> Result<(), Failure> {
        if self.dry_run {
            return Ok(());
        }
        service.finish_watched_checks()
    }

    /// This request's sections over the store's, including those that are not yet confirmed.
    fn requested_config(&self, service: &Service) -> RetentionConfig {
        let settings = &service.store.settings;
        let sections = self.retention.clone();
        let mut config = sections.apply_to(settings.requested_retention());
        if !service.caller.holds_folder() {
            // `[ledger]` names a path on this machine, which nobody else may choose.
            config.ledger = settings.retention().ledger.clone();
        }
        config
    }

    /// A yes to other settings for one pass is not a yes to the store's pending ones, if those
    /// would delete anything sooner.
    fn confirms_pending_deletions(&self, service: &Service, requested: &RetentionConfig) -> bool {
        if !self.gives_yes() || !self.covers_every_tenant(service) {
            return false;
        }
        let pending = service.store.settings.requested_retention();
        pending.sooner_deletions(requested).is_empty()
    }

    fn revise(&self, service: &Service) -> Result<RevisionReport, Failure> {
        let tenant = if self.covers_every_tenant(service) {
            None
        } else {
            Some(&service.tenant)
        };
        let request = RevisionRequest {
            tenant,
            may_mask: self.assumes_yes(),
            is_dry_run: self.dry_run,
            now: now(),
        };
        Ok(service.store.retention.revise(request)?)
    }

    /// The tenants that this request covers beside its own.
    fn other_tenants(&self, service: &Service) -> Result<Vec<Tenant>, Failure> {
        if !self.covers_every_tenant(service) {
            return Ok(Vec::new());
        }
        let mut tenants = service.store.tenants()?;
        tenants.retain(|tenant| *tenant != service.tenant);
        Ok(tenants)
    }

    fn apply_retention(
        &self,
        service: &Service,
        tenant: &Tenant,
        config: &RetentionConfig,
        actions: &ActionRules,
    ) -> Result<TenantUpkeep, Failure> {
        let mode = if self.dry_run {
            PassMode::DryRun
        } else {
            PassMode::Requested
        };
        let store = &service.store;
        let retention = store
            .retention
            .apply(tenant, config, actions, mode, now())?;
        let records = store.engine.record_counts(tenant)?;
        Ok(TenantUpkeep { retention, records })
    }

    fn pending_changes(
        &self,
        service: &Service,
        requested: &RetentionConfig,
    ) -> Result<PendingChanges, Failure> {
        let settings = &service.store.settings;
        let pending = settings.pending_changes(now())?;
        if self.gives_yes() {
            // A jump of the clock takes `trust_clock`. The yes has answered all the rest.
            return Ok(PendingChanges {
                clock_jumped_from: pending.clock_jumped_from,
                ..PendingChanges::default()
            });
        }
        Ok(PendingChanges {
            deletions: requested.sooner_deletions(&settings.retention()),
            ..pending
        })
    }
}
