//! The most tokens and money that an experiment's calls can take.

use std::collections::BTreeSet;

use untaken_assembly::{BilledTokens, Prices};
use untaken_replay::ResolvedInterventions;
use untaken_replay::model_agent::history::HistoryPlan;
use untaken_replay::model_agent::{ModelRecording, TokenCount};
use untaken_wording::pluralize;

#[derive(Default)]
pub struct SendEstimate {
    models: BTreeSet<String>,
    tokens_per_call: TokenCount,
}

impl SendEstimate {
    pub fn of_history(plan: &HistoryPlan) -> Self {
        Self {
            models: plan.models.clone(),
            tokens_per_call: plan.tokens_per_call,
        }
    }

    /// Returns what the user should be told of the recording before it is sent.
    pub fn add_recording(&mut self, prepared: &ModelRecording) -> Vec<String> {
        let mut notes = Vec::new();
        self.models
            .extend(prepared.models().into_iter().map(String::from));
        if prepared.models().is_empty() {
            notes.push(
                "the run does not name its model; unless the endpoint has only one, give --model-name".into(),
            );
        }
        self.tokens_per_call = self.tokens_per_call.max(prepared.tokens_per_call());

        let mut missing = prepared
            .model_calls()
            .filter_map(|site| prepared.missing_at(site));
        if let Some(first) = missing.next() {
            let calls = pluralize(1 + missing.count(), "model call");
            notes.push(format!(
                "a rollout that needs one of {calls} will be undecided: {first}"
            ));
        }
        notes
    }

    pub fn add_model(&mut self, model: &str) {
        self.models.insert(model.into());
    }

    /// Allows for what interventions put into the prompts, and for the model that they call.
    pub fn add_interventions(&mut self, interventions: &ResolvedInterventions) {
        self.models.extend(interventions.model().map(String::from));
        self.tokens_per_call
            .add_input_bytes(interventions.added_bytes());
    }

    pub fn max_tokens(&self, calls: u32) -> u64 {
        self.tokens_per_call.times(calls).total()
    }

    /// The cost if every call goes to the dearest of the models.
    pub fn describe_max_cost(&self, calls: u32, prices: &Prices) -> String {
        const UNKNOWN: &str = "a cost that is not known";
        let tokens = self.tokens_per_call.times(calls);
        let billed = BilledTokens {
            input: tokens.input as i64,
            output: tokens.output as i64,
            is_sum: true,
            ..BilledTokens::default()
        };
        let mut highest: Option<f64> = None;
        let mut is_listed = true;
        for model in &self.models {
            let price = prices.find(model);
            let Some(cost) = price.and_then(|price| price.cost(&billed)) else {
                return UNKNOWN.into();
            };
            highest = Some(cost.max(highest.unwrap_or_default()));
            is_listed &= price.is_some_and(|price| price.is_estimate());
        }
        match highest.map(|cost| (cost * 100.0).ceil() / 100.0) {
            Some(cost) if is_listed => format!("${cost:.2} at list prices"),
            Some(cost) => format!("a cost of {cost:.2} at your [prices]"),
            None => UNKNOWN.into(),
        }
    }
}
