//! The questions that the SDK asks the replay engine, and the engine's answers. `sdk/REPLAY.md`
//! describes each field.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use untaken_vocabulary::{Effect, Picker, PolicyOutcome, PromptEdit};

use crate::failure::Failure;

/// A point at which the agent is about to get a value that a replay may need to control.
#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Boundary<'a> {
    Decision {
        picker: Picker,
        candidates: Vec<Value>,
    },
    Model {
        model: &'a str,
        instructions: Option<&'a str>,
        messages: &'a [Value],
        tools: &'a [Value],
        parameters: &'a Map<String, Value>,
    },
    Tool {
        arguments: &'a Value,
        effect: Effect,
        outcome: Option<PolicyOutcome>,
        denied: bool,
        /// True if the tool has a simulator.
        simulated: bool,
    },
    #[serde(rename = "context")]
    Observation {
        /// True if the observation has a simulator.
        simulated: bool,
        /// What a retrieval searches for.
        #[serde(skip_serializing_if = "Option::is_none")]
        query: Option<&'a str>,
    },
    Approval {
        tool: &'a str,
        arguments: &'a Value,
    },
    Clock,
    Random,
}

/// What the engine wants the SDK to do at a boundary.
#[derive(Deserialize)]
#[serde(tag = "do", rename_all = "snake_case")]
pub(crate) enum ReplayAnswer {
    /// Run the app's code. For a model call, first apply whichever of these fields is set.
    Live {
        model: Option<String>,
        instructions: Option<String>,
        #[serde(default)]
        edits: Vec<PromptEdit>,
    },
    /// Return this value without running the app's code.
    Use {
        #[serde(default)]
        value: Value,
    },
    /// Return this error without running the app's code.
    Fail { error: Failure },
    /// Run the simulator that the app declared.
    Simulate,
    /// Leave the approval unanswered, so that the run pauses.
    Pause,
    /// End the rollout.
    Stop,
}

/// The message with which the engine starts a rollout.
#[derive(Deserialize)]
pub(super) struct RolloutStart {
    #[serde(default)]
    pub(super) input: Value,
    /// The text of a policy file that replaces every policy of the app.
    pub(super) policy: Option<String>,
    /// True if the engine wants the rollout's spans and payloads.
    pub(super) export: bool,
}
