//! Evaluating the stored decisions under another policy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_reports::whatif::{WhatIf, WhatIfReport};
use untaken_store::{OpenMode, Scope};
use untaken_vocabulary::policy::Policy;

use crate::{Failure, Operation, Service};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "struct Proposal")]
#[schemars(rename = "Proposal")]
pub struct WhatIfRequest {
    /// The text of a policy file.
    pub policy: String,
    pub workflow: Option<String>,
}

impl Operation for WhatIfRequest {
    const NAME: &str = "whatif";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = WhatIfReport;

    async fn run(self, service: &Service) -> Result<WhatIfReport, Failure> {
        service.blocking(|service| self.evaluate(service)).await
    }
}

impl WhatIfRequest {
    fn evaluate(self, service: &Service) -> Result<WhatIfReport, Failure> {
        service.require_known_tenant()?;
        let policy = Policy::parse(&self.policy).map_err(Failure::invalid)?;

        let workflow = self.workflow.as_deref();
        let mut whatif = WhatIf::new(policy);
        service.store.engine.visit_runs(&service.tenant, |run, _| {
            if workflow.is_none() || run.overview.workflow.as_deref() == workflow {
                whatif.add(&run);
            }
        })?;
        Ok(whatif.finish())
    }
}

/// Writes a policy file from what the stored runs recorded, as a start for a [`WhatIfRequest`].
pub struct DraftPolicy {
    pub workflow: Option<String>,
}

impl Operation for DraftPolicy {
    const NAME: &str = "draft_policy";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = String;

    async fn run(self, service: &Service) -> Result<String, Failure> {
        let queries = service.queries_without_names();
        Ok(queries.draft_policy(self.workflow.as_deref()).await?)
    }
}
