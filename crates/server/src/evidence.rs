//! The requests that read the cold tier and the ledger.

use serde::{Deserialize, Serialize};
use untaken_ledger::PublicKey;
use untaken_model::{RunPrefix, Time};
use untaken_reports::Verified;
use untaken_store::bundle::Bundle;
use untaken_store::{ALL_TIME, Access, Choice, Restored, Scope};

use crate::{Failure, Operation, Service};

/// These runs, or with none those that began in this period.
#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ColdRuns {
    pub runs: Vec<RunPrefix>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

impl ColdRuns {
    pub fn must_be_in_order(&self) -> Result<(), Failure> {
        match self.since.zip(self.until) {
            Some((since, until)) if since > until => {
                Err(Failure::invalid("the period ends before it begins"))
            }
            _ => Ok(()),
        }
    }

    fn choice(&self, service: &Service) -> Result<Choice, Failure> {
        self.must_be_in_order()?;
        service.must_have_tenant()?;
        match (&self.runs[..], self.since.or(self.until)) {
            ([], _) => Ok(Choice::Period(
                self.since.unwrap_or(ALL_TIME.start)..self.until.unwrap_or(ALL_TIME.end),
            )),
            (runs, None) => runs
                .iter()
                .map(|run| service.find(run))
                .collect::<Result<_, _>>()
                .map(Choice::Runs),
            _ => Err(Failure::invalid("give runs or a period, and not both")),
        }
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct Restore(pub ColdRuns);

impl Operation for Restore {
    const ROUTE: &str = "restore";
    const SCOPE: Scope = Scope::Admin;
    const ACCESS: Access = Access::Write;
    type Answer = Restored;

    fn run(self, service: &Service) -> Result<Restored, Failure> {
        Ok(service
            .store
            .restore(&service.tenant, &self.0.choice(service)?, &service.asked())?)
    }
}

#[derive(Serialize, Deserialize, schemars::JsonSchema)]
pub struct Export(pub ColdRuns);

impl Operation for Export {
    const ROUTE: &str = "export";
    const SCOPE: Scope = Scope::Audit;
    const ACCESS: Access = Access::Write;
    type Answer = Bundle;

    fn run(self, service: &Service) -> Result<Bundle, Failure> {
        Ok(service
            .store
            .export(&service.tenant, &self.0.choice(service)?, &service.asked())?)
    }
}

#[derive(Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Verify {
    pub public_key: Option<PublicKey>,
    /// Each a name and a signed checkpoint.
    pub checkpoints: Vec<(String, String)>,
    /// Also checks the other tenants that the caller has, each against its own key.
    pub every_tenant: bool,
}

impl Operation for Verify {
    const ROUTE: &str = "verify";
    const SCOPE: Scope = Scope::Read;
    const ACCESS: Access = Access::Read;
    type Answer = Verified;

    fn run(self, service: &Service) -> Result<Verified, Failure> {
        let Service {
            store,
            tenant,
            caller,
        } = service;
        let mut all = store.verify(tenant, self.public_key, &self.checkpoints)?;
        for other in store
            .tenants()?
            .iter()
            .filter(|other| self.every_tenant && *other != tenant && caller.has_tenant(other))
        {
            let verified = store.verify(other, None, &[])?;
            all.faults.extend(
                verified
                    .faults
                    .iter()
                    .map(|fault| format!("{fault} (tenant {other})")),
            );
            all.entries += verified.entries;
            all.cold_files += verified.cold_files;
            all.hot_files += verified.hot_files;
            all.tenants.push(other.clone());
        }
        Ok(all)
    }
}
