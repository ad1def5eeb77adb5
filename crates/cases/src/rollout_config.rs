//! How rollouts are played: what answers the code's questions, what it may reach, and for how long.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use serde_json::Value;
use untaken_replay::{ApprovalMode, OutcomeJudge, ProcessAgent, ReplayOptions, VariablePattern};

use crate::confinement::Confinement;
use crate::error::Result;

/// What the user sets for all the rollouts of one command. A case's own settings add to it.
///
/// The first five fields are explained on [`ReplayOptions`].
pub struct RolloutConfig {
    pub seed: u64,
    pub stubs: BTreeMap<String, Value>,
    pub live_reads: bool,
    pub approvals: ApprovalMode,
    pub variable_patterns: Vec<VariablePattern>,
    pub confinement: Confinement,
    /// How many rollouts are played at once, each in a process of its own.
    pub worker_count: usize,
    pub timeout: Duration,
    /// Setting this stops the rollouts. What has been played until then is still reported.
    pub interrupted: Arc<AtomicBool>,
}

impl RolloutConfig {
    pub fn replay_options(&self, judge: OutcomeJudge, max_model_calls: u32) -> ReplayOptions {
        ReplayOptions {
            seed: self.seed,
            stubs: self.stubs.clone(),
            live_reads: self.live_reads,
            approvals: self.approvals,
            variable_patterns: self.variable_patterns.clone(),
            max_model_calls,
            interrupted: self.interrupted.clone(),
            ..ReplayOptions::new(judge)
        }
    }

    /// Sets up a sandbox, and returns an agent that runs `command` in it.
    pub fn new_agent(&self, command: Vec<OsString>) -> Result<ProcessAgent> {
        self.new_agent_confined_by(command, &self.confinement)
    }

    pub(crate) fn new_agent_confined_by(
        &self,
        command: Vec<OsString>,
        confinement: &Confinement,
    ) -> Result<ProcessAgent> {
        Ok(ProcessAgent::new(
            command,
            confinement.set_up_sandbox()?,
            self.worker_count,
            self.timeout,
            self.interrupted.clone(),
        ))
    }
}
