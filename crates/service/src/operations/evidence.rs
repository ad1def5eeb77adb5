//! Restoring and exporting from the cold tier, and verifying the ledger.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_ledger::PublicKey;
use untaken_model::{RunPrefix, Time};
use untaken_reports::VerifyReport;
use untaken_store::admin::{self, SavedCheckpoint};
use untaken_store::bundle::EvidenceBundle;
use untaken_store::{ALL_TIME, ColdSelection, OpenMode, RestoreReport, Scope};

use crate::{Failure, Operation, Service};

/// These runs, or with none those that began in this period.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ColdRuns {
    pub runs: Vec<RunPrefix>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl ColdRuns {
    pub fn check_period(&self) -> Result<(), Failure> {
        if let Some(since) = self.since
            && let Some(until) = self.until
            && since > until
        {
            return Err(Failure::invalid("the period ends before it begins"));
        }
        Ok(())
    }

    fn resolve(&self, service: &Service) -> Result<ColdSelection, Failure> {
        self.check_period()?;
        service.require_stored_tenant()?;

        if self.runs.is_empty() {
            let since = self.since.unwrap_or(ALL_TIME.start);
            let until = self.until.unwrap_or(ALL_TIME.end);
            return Ok(ColdSelection::Period(since..until));
        }
        if self.since.is_some() || self.until.is_some() {
            return Err(Failure::invalid("give runs or a period, and not both"));
        }
        let mut run_ids = Vec::new();
        for prefix in &self.runs {
            run_ids.push(service.find_run(prefix)?);
        }
        Ok(ColdSelection::Runs(run_ids))
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Restore(pub ColdRuns);

impl Operation for Restore {
    const NAME: &str = "restore";
    const SCOPE: Scope = Scope::Admin;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = RestoreReport;

    async fn run(self, service: &Service) -> Result<RestoreReport, Failure> {
        let Self(runs) = self;
        service
            .blocking(move |service| {
                let selection = runs.resolve(service)?;
                let retention = &service.store.retention;
                Ok(retention.restore(&service.tenant, &selection, &service.requester())?)
            })
            .await
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Export(pub ColdRuns);

impl Operation for Export {
    const NAME: &str = "export";
    const SCOPE: Scope = Scope::Audit;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = EvidenceBundle;

    async fn run(self, service: &Service) -> Result<EvidenceBundle, Failure> {
        let Self(runs) = self;
        service
            .scanning(move |service| {
                let selection = runs.resolve(service)?;
                let store = &service.store;
                Ok(store.export_bundle(
                    &service.tenant,
                    &selection,
                    &service.requester(),
                    &service.monitor(),
                )?)
            })
            .await
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Verify {
    pub public_key: Option<PublicKey>,
    /// Each a name and a signed checkpoint.
    pub checkpoints: Vec<(String, String)>,
    /// Also checks the other tenants that the caller has, each against its own key.
    pub every_tenant: bool,
}

impl Operation for Verify {
    const NAME: &str = "verify";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = VerifyReport;

    async fn run(self, service: &Service) -> Result<VerifyReport, Failure> {
        service.scanning(|service| self.verify(service)).await
    }
}

impl Verify {
    fn verify(self, service: &Service) -> Result<VerifyReport, Failure> {
        let store = &service.store;
        let monitor = service.monitor();
        let checkpoints: Vec<_> = self
            .checkpoints
            .into_iter()
            .map(|(name, signed_note)| SavedCheckpoint { name, signed_note })
            .collect();
        let mut total = admin::verify(
            store,
            &service.tenant,
            self.public_key,
            &checkpoints,
            &monitor,
        )?;
        if !self.every_tenant {
            return Ok(total);
        }

        for tenant in store.tenants()? {
            if tenant == service.tenant || !service.caller.has_tenant(&tenant) {
                continue;
            }
            let report = admin::verify(store, &tenant, None, &[], &monitor)?;
            for fault in &report.faults {
                total.faults.push(format!("{fault} (tenant {tenant})"));
            }
            total.entries += report.entries;
            total.cold_files += report.cold_files;
            total.hot_files += report.hot_files;
            total.tenants.push(tenant);
        }
        Ok(total)
    }
}
