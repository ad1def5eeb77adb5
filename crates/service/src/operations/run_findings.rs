//! What is shown around findings: how many runs were checked, what they may lack, and the findings
//! of one run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_findings::{Finding, FindingCaveats};
use untaken_model::RunId;
use untaken_retention::aggregates::Category;
use untaken_store::{OpenMode, Scope};

use crate::{Failure, Operation, Service, now};

/// Counts the runs of agents that have settled, which is when signals look at them.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CountCheckedRuns {
    pub workflow: Option<String>,
}

impl Operation for CountCheckedRuns {
    const NAME: &str = "checked_runs";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = u64;

    async fn run(self, service: &Service) -> Result<u64, Failure> {
        let totals = service
            .blocking(|service| Ok(service.store.engine.totals(&service.tenant)?))
            .await?;
        let wanted = self.workflow.as_deref();
        let mut count = 0;
        for total in totals {
            let is_wanted = wanted.is_none() || total.workflow.as_deref() == wanted;
            if is_wanted && matches!(total.category, Category::Runs(_)) {
                count += total.count;
            }
        }
        Ok(count.try_into().unwrap_or(0))
    }
}

/// Says why the findings may show less than the stored runs hold.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetFindingCaveats {}

impl Operation for GetFindingCaveats {
    const NAME: &str = "finding_caveats";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = FindingCaveats;

    async fn run(self, service: &Service) -> Result<FindingCaveats, Failure> {
        service
            .blocking(|service| Ok(service.store.findings.caveats(&service.tenant)?))
            .await
    }
}

/// Lists the findings that a run belongs to, in any state.
pub struct ListFindingsOfRun {
    pub run_id: RunId,
}

impl Operation for ListFindingsOfRun {
    const NAME: &str = "findings_of_run";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<Finding>;

    async fn run(self, service: &Service) -> Result<Vec<Finding>, Failure> {
        service
            .blocking(move |service| {
                let engine = &service.store.engine;
                if engine.may_have_pending_records(&service.tenant, self.run_id)? {
                    service.wait_for_findings()?;
                }
                let findings = &service.store.findings;
                Ok(findings.of_run(&service.tenant, self.run_id, now())?)
            })
            .await
    }
}
