//! Evaluating the stored decisions under another policy, or other limits on retrievals.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_gate::Pseudonyms;
use untaken_model::{Action, Candidate, Decision};
use untaken_reports::whatif::{RetrievalLimits, WhatIf, WhatIfReport};
use untaken_store::{OpenMode, OverviewFilter, Projection, ScanOptions, Scope};
use untaken_vocabulary::policy::Policy;

use crate::{Failure, Operation, Service};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "struct Proposal")]
#[schemars(rename = "Proposal")]
pub struct WhatIfRequest {
    /// The text of a policy file.
    pub policy: Option<String>,
    /// The least score of a document that a retrieval keeps.
    pub threshold: Option<f64>,
    /// The most documents that a retrieval keeps.
    pub top_k: Option<u32>,
    /// Try `threshold` and `top_k` only on the retrievals of this name.
    pub retrieval: Option<String>,
    pub workflow: Option<String>,
}

impl Operation for WhatIfRequest {
    const NAME: &str = "whatif";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = WhatIfReport;

    async fn run(self, service: &Service) -> Result<WhatIfReport, Failure> {
        service.scanning(|service| self.evaluate(service)).await
    }
}

impl WhatIfRequest {
    fn evaluate(self, service: &Service) -> Result<WhatIfReport, Failure> {
        service.require_known_tenant()?;
        let policy = self
            .policy
            .as_deref()
            .map(Policy::parse)
            .transpose()
            .map_err(Failure::invalid)?;
        let limits = self.retrieval_limits()?;
        if policy.is_none() && limits.is_none() {
            return Err(Failure::invalid(
                "give a policy, a threshold or a top_k to try",
            ));
        }

        let filter = self.workflow.as_deref().map(|workflow| OverviewFilter {
            columns: vec!["workflow"],
            keeps: Box::new(move |run, _arrived_at| {
                run.overview.workflow.as_deref() == Some(workflow)
            }),
        });
        let options = ScanOptions {
            filter,
            projection: Projection::default()
                .with_table::<Action>()
                .with_table::<Decision>()
                .with_table::<Candidate>(),
            ..service.scan_options()
        };
        // Without the key, a person whom the policy names matches no candidate.
        let pseudonyms = match (&self.policy, service.store.keyring.get(&service.tenant)) {
            (Some(file), Ok(Some(keys))) => Pseudonyms::for_names_in_file(file, &keys),
            _ => Pseudonyms::default(),
        };
        let mut whatif = WhatIf::new(policy, limits);
        let engine = &service.store.engine;
        engine.scan(&service.tenant, &options, |mut run, _arrived_at| {
            pseudonyms.resolve(&mut run);
            whatif.add(&run);
            ControlFlow::Continue(())
        })?;
        Ok(whatif.finish())
    }

    fn retrieval_limits(&self) -> Result<Option<RetrievalLimits>, Failure> {
        if self
            .threshold
            .is_some_and(|threshold| !threshold.is_finite())
        {
            return Err(Failure::invalid("the threshold must be a finite number"));
        }
        if self.threshold.is_none() && self.top_k.is_none() {
            if self.retrieval.is_some() {
                return Err(Failure::invalid(
                    "give a threshold or a top_k to try on that retrieval",
                ));
            }
            return Ok(None);
        }
        Ok(Some(RetrievalLimits {
            threshold: self.threshold,
            top_k: self.top_k,
            name: self.retrieval.clone(),
        }))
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
