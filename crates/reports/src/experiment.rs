//! An experiment that a server runs with one of its own models: what is asked for, what that may
//! cost, and how it went.

mod text;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use untaken_model::{RunId, RunPrefix, SpanId};

pub use self::text::{Emphasis, ReportLine, ReportText};

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExperimentRequest {
    /// The run's id, or the start of it.
    pub run: RunPrefix,
    /// The name of an endpoint under `[models]` in the server's configuration.
    pub endpoint: String,
    pub kind: ExperimentKind,
    /// The span of the model call or the tool call that it is about. By default, that is the run's
    /// consequential decision.
    pub step: Option<SpanId>,
    /// Other instructions to try.
    pub instructions: Option<String>,
    /// The documents or observations to leave out.
    #[serde(default)]
    pub drop: Vec<String>,
    /// Another model to try.
    pub model: Option<String>,
    /// For `history`, the selectors of the runs. By default, they are those of the run's workflow.
    #[serde(default, rename = "where")]
    pub selectors: Vec<String>,
    /// How many times to ask, with the change and again without it. The default is 20, or 5 for
    /// `history`.
    pub tries: Option<u32>,
    /// A lower limit on model calls than the endpoint's.
    pub max_calls: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExperimentKind {
    /// Find what in the context made the model choose as it did.
    Blame,
    /// Ask one decision again as it was, and count the choices.
    AskAgain,
    /// Try a change on the run.
    Change,
    /// Try a change on many stored runs.
    History,
}

/// What may be shown of an endpoint. The rest of its URL may be secret.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ListedEndpoint {
    pub name: String,
    pub host: String,
    /// The model that is called in place of the recorded one.
    pub model: Option<String>,
    pub max_calls: u32,
}

/// What can be changed at one decision of a run. It quotes the run.
pub struct ChangeableParts {
    /// The model call.
    pub site: String,
    /// The tool that it called, if any.
    pub tool: Option<String>,
    pub instructions: Option<String>,
    pub documents: Vec<String>,
}

/// What an experiment will send, at most.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ExperimentPlan {
    /// What will be done, in words.
    pub description: String,
    /// Where the content goes.
    pub host: String,
    pub max_calls: u32,
    pub max_tokens: u64,
    /// In words, since it may not be known.
    pub max_cost: String,
    pub notes: Vec<String>,
    /// Whether the figures will be stored with the run.
    pub will_store: bool,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ExperimentJob {
    pub id: String,
    pub run_id: RunId,
    pub kind: ExperimentKind,
    pub plan: ExperimentPlan,
    pub state: JobState,
    /// How many calls have been sent so far.
    pub model_calls: u32,
    /// Why it failed, or why its figures could not be stored. It may quote the provider.
    pub error: Option<String>,
    pub is_stored: bool,
    /// What the command would have printed.
    pub report: Option<ReportText>,
    /// What the command would have printed with `--json`.
    pub result: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Running,
    Finished,
    /// The report has what was measured until then.
    Cancelled,
    Failed,
}
