//! Listing findings, reading one, and changing its state.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_findings::{Finding, FindingId, FindingRun, FindingState};
use untaken_store::{Error as StoreError, OpenMode, Scope};

use crate::{Failure, Operation, Service, now};

const DEFAULT_PAGE_RUNS: u32 = 50;
const MAX_PAGE_RUNS: u32 = 1000;

/// Lists findings: open ones first, then by rank, and then by how many runs they touch.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ListFindings {
    /// By default, every state.
    pub state: Option<FindingState>,
    pub workflow: Option<String>,
}

impl Operation for ListFindings {
    const NAME: &str = "findings";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Vec<Finding>;

    async fn run(self, service: &Service) -> Result<Vec<Finding>, Failure> {
        service
            .blocking(move |service| {
                service.require_known_tenant()?;
                service.wait_for_findings()?;
                let mut findings = service.store.findings.list(&service.tenant, now())?;
                findings.retain(|finding| self.admits(finding));
                Ok(findings)
            })
            .await
    }
}

impl ListFindings {
    fn admits(&self, finding: &Finding) -> bool {
        let workflow = self.workflow.as_deref();
        self.state.is_none_or(|state| finding.state == state)
            && workflow.is_none_or(|name| finding.workflow.as_deref() == Some(name))
    }
}

/// Reads a finding, with a page of its runs.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GetFinding {
    pub id: FindingId,
    /// How many of its latest runs to skip.
    pub offset: Option<u32>,
    /// How many runs to give: 50 by default, and at most 1,000.
    pub limit: Option<u32>,
}

/// A finding and some of its runs.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FindingWithRuns {
    #[serde(flatten)]
    pub finding: Finding,
    /// The runs that were asked for, the latest first.
    pub page: Vec<FindingRun>,
}

impl Operation for GetFinding {
    const NAME: &str = "finding";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = FindingWithRuns;

    async fn run(self, service: &Service) -> Result<FindingWithRuns, Failure> {
        let offset = self.offset.unwrap_or(0);
        let limit = self.limit.unwrap_or(DEFAULT_PAGE_RUNS).min(MAX_PAGE_RUNS);
        service
            .blocking(move |service| {
                service.wait_for_findings()?;
                let findings = &service.store.findings;
                let id = whole_finding_id(service, self.id)?;
                Ok(FindingWithRuns {
                    finding: findings.get(&service.tenant, &id, now())?,
                    page: findings.runs(&service.tenant, &id, offset, limit)?,
                })
            })
            .await
    }
}

/// Dismisses, resolves or reopens a finding.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetFindingState {
    pub id: FindingId,
    pub state: FindingState,
}

impl Operation for SetFindingState {
    const NAME: &str = "set_finding_state";
    const SCOPE: Scope = Scope::Note;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    type Response = Finding;

    async fn run(self, service: &Service) -> Result<Finding, Failure> {
        service
            .blocking(move |service| {
                let findings = &service.store.findings;
                // A run that has been sent already must not count as a recurrence.
                service.wait_for_findings()?;
                let id = whole_finding_id(service, self.id)?;
                findings.set_state(&service.tenant, &id, self.state, now())?;
                Ok(findings.get(&service.tenant, &id, now())?)
            })
            .await
    }
}

/// Expands the start of an id. Blocks.
pub(super) fn whole_finding_id(service: &Service, id: FindingId) -> Result<FindingId, Failure> {
    if id.is_whole() || id.0.is_empty() {
        return Ok(id);
    }
    let mut findings = service.store.findings.list(&service.tenant, now())?;
    findings.retain(|finding| finding.id.0.starts_with(id.0.as_str()));
    match findings.as_slice() {
        [] => Err(StoreError::NoSuchFinding.into()),
        [only] => Ok(only.id.clone()),
        several => Err(Failure::invalid(format!(
            "{} findings have an id that starts so; give more of it",
            several.len()
        ))),
    }
}
