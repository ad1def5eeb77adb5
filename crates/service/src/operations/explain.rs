//! Explaining what sets a selection of runs apart.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_reports::explanation::{ExplainedGroup, Explanation, ExplanationConclusion};
use untaken_store::{OpenMode, Scope};

use super::selection::{RunSelection, parse_selector};
use crate::{Failure, Operation, Service};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExplainRuns {
    /// A selector for the runs to explain, or a finding's id.
    pub selector: String,
    /// Limits both those runs and the ones that they are compared with.
    #[serde(default)]
    pub runs: RunSelection,
}

impl Operation for ExplainRuns {
    const NAME: &str = "explain";
    const SCOPE: Scope = Scope::Read;
    const OPEN_MODE: OpenMode = OpenMode::Read;
    type Response = Explanation;

    async fn run(self, service: &Service) -> Result<Explanation, Failure> {
        parse_selector(service, &self.selector)?;
        Ok(Explanation {
            selector: self.selector,
            conclusion: ExplanationConclusion::NoneSelected,
            headline: "No run was read.".into(),
            selected: ExplainedGroup::default(),
            others: ExplainedGroup::default(),
            compared_with: String::new(),
            tested: 0,
            error_rate: 0.05,
            limits: Vec::new(),
            factors: Vec::new(),
        })
    }
}
