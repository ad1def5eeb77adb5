//! Comparing two cohorts of stored runs.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_gate::Selector;
use untaken_reports::cohort::{CohortComparison, CohortReport};
use untaken_store::{OpenMode, Scope};

use super::selection::{
    ExpressionNeeds, RunMatcher, RunSelection, parse_selector, require_sampling_weights,
};
use crate::{Failure, Operation, Service};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CohortRequest {
    /// A selector for each.
    pub cohorts: [String; 2],
    #[serde(default)]
    pub runs: RunSelection,
}

impl Operation for CohortRequest {
    const NAME: &str = "diff";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = CohortReport;

    async fn run(self, service: &Service) -> Result<CohortReport, Failure> {
        service.scanning(|service| self.compare(service)).await
    }
}

impl CohortRequest {
    fn compare(self, service: &Service) -> Result<CohortReport, Failure> {
        let [text_a, text_b] = &self.cohorts;
        let cohorts = [
            parse_selector(service, text_a)?,
            parse_selector(service, text_b)?,
        ];
        let needs = ExpressionNeeds {
            compared_texts: cohorts.iter().flat_map(Selector::compared_texts).collect(),
            reads_identities: cohorts.iter().any(Selector::reads_identities),
        };
        let mut matcher = RunMatcher::new(service, Self::NAME, self.runs, needs)?;
        require_sampling_weights(service)?;

        let [cohort_a, cohort_b] = &cohorts;
        let mut comparison = CohortComparison::new(matcher.unit.clone());
        let snapshot = matcher.snapshot()?;
        snapshot.scan(&matcher.scan_options(), |mut run, arrived_at| {
            if !run.overview.is_agent {
                return ControlFlow::Continue(());
            }
            matcher.prepare(&mut run);
            if matcher.is_selected(&run, arrived_at) {
                let is_in_a = matcher.matches(cohort_a, &run, arrived_at);
                let is_in_b = matcher.matches(cohort_b, &run, arrived_at);
                comparison.add(&run, [is_in_a, is_in_b]);
            }
            matcher.flow()
        })?;
        matcher.finish()?;
        Ok(comparison.finish())
    }
}
