//! An experiment's whole result, as `--json` prints it.

use untaken_cases::SideEffects;
use untaken_replay::model_agent::{ModelAgent, ModelReport};

/// An experiment's report, and what the sandbox saw while it ran.
#[derive(serde::Serialize)]
pub struct ExperimentResult<Report> {
    #[serde(flatten)]
    pub report: Report,
    #[serde(flatten)]
    pub side_effects: SideEffects,
    /// `None` if the user's code was run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelReport>,
}

impl<Report> ExperimentResult<Report> {
    pub fn without_code(report: Report, agent: &ModelAgent<'_>) -> Self {
        Self {
            report,
            side_effects: SideEffects::default(),
            model: Some(agent.report()),
        }
    }
}
