//! The settings that apply to every rollout of an experiment.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use crate::judge::OutcomeJudge;

pub struct ReplayOptions {
    pub judge: OutcomeJudge,
    /// The seed of the random numbers that the engine gives to the code.
    pub seed: u64,
    /// For each of these tools, the result of any call that is not in the recording.
    pub stubs: BTreeMap<String, Value>,
    /// True if a tool that is declared a read may really run when the recording has no result.
    pub live_reads: bool,
    pub approvals: ApprovalMode,
    pub variable_patterns: Vec<VariablePattern>,
    /// How many live model calls all the rollouts together may make.
    pub max_model_calls: u32,
    /// How many live model calls they have made so far.
    pub model_calls: AtomicU32,
    /// Set when the user presses Ctrl-C.
    pub interrupted: Arc<AtomicBool>,
}

/// How to answer a request for approval to which the recording has no answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalMode {
    #[default]
    Wait,
    Grant,
    Refuse,
}

/// A regular expression for a part of a prompt that may change, such as today's date.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct VariablePattern(Regex);

impl TryFrom<String> for VariablePattern {
    type Error = regex::Error;

    fn try_from(pattern: String) -> Result<Self, regex::Error> {
        Regex::new(&pattern).map(Self)
    }
}

impl ReplayOptions {
    /// Options under which nothing runs live.
    pub fn new(judge: OutcomeJudge) -> Self {
        Self {
            judge,
            seed: 0,
            stubs: BTreeMap::new(),
            live_reads: false,
            approvals: ApprovalMode::default(),
            variable_patterns: Vec::new(),
            max_model_calls: 0,
            model_calls: AtomicU32::new(0),
            interrupted: Arc::default(),
        }
    }

    /// Replaces the parts of a prompt that may change with a fixed mark, so that two prompts can be
    /// compared without them.
    pub(crate) fn mask_variable_parts(&self, prompt: &str) -> String {
        let mut masked = prompt.to_owned();
        for VariablePattern(pattern) in &self.variable_patterns {
            masked = pattern.replace_all(&masked, "…").into_owned();
        }
        masked
    }

    pub(crate) fn model_calls_left(&self) -> u32 {
        self.max_model_calls
            .saturating_sub(self.model_calls.load(Relaxed))
    }

    /// Takes one live model call from the budget. Returns false if none is left.
    pub(crate) fn try_spend_model_call(&self) -> bool {
        let add_one = |made: u32| (made < self.max_model_calls).then_some(made + 1);
        self.model_calls
            .fetch_update(Relaxed, Relaxed, add_one)
            .is_ok()
    }
}
