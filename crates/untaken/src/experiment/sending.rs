//! What happens before any content goes to a model: the user is told where it goes and what that may
//! cost, and the ledger notes it.

use std::collections::BTreeSet;

use untaken_assembly::{BilledTokens, Prices, Rules};
use untaken_model::RunId;
use untaken_providers::{Client, ClientConfig};
use untaken_replay::ResolvedInterventions;
use untaken_replay::model_agent::history::HistoryPlan;
use untaken_replay::model_agent::{CallLimits, ModelEndpoint, ModelRecording, TokenCount};
use untaken_service::NoteModelSend;
use untaken_store::OpenMode;
use untaken_wording::{format_number, pluralize};

use super::RolloutFlags;
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::signals::InterruptListener;
use crate::terminal::print_note;

/// What is about to be sent.
#[derive(Default)]
pub(crate) struct Sending {
    /// The runs that were read from the store. Nothing is sent unless the ledger has noted these.
    stored_runs: BTreeSet<RunId>,
    /// The runs that came from files. There may be no store, or the store may not have them.
    runs_in_files: BTreeSet<RunId>,
    models: BTreeSet<String>,
    tokens_per_call: TokenCount,
}

impl Sending {
    /// Such a plan notes each run in the ledger when its turn comes.
    pub(crate) fn of_plan(plan: &HistoryPlan) -> Self {
        Self {
            models: plan.models.clone(),
            tokens_per_call: plan.tokens_per_call,
            ..Self::default()
        }
    }

    pub(crate) fn add(&mut self, prepared: &ModelRecording, is_stored: bool) {
        let run_ids = prepared.recording.turns.iter().map(|turn| turn.run_id);
        if is_stored {
            self.stored_runs.extend(run_ids);
        } else {
            self.runs_in_files.extend(run_ids);
        }
        self.models
            .extend(prepared.models().into_iter().map(String::from));
        if prepared.models().is_empty() {
            print_note(
                "the run does not name its model; unless the endpoint has only one, give --model-name",
            );
        }
        self.tokens_per_call = self.tokens_per_call.max(prepared.tokens_per_call());

        let mut missing = prepared
            .model_calls()
            .filter_map(|site| prepared.missing_at(site));
        if let Some(first) = missing.next() {
            let calls = pluralize(1 + missing.count(), "model call");
            print_note(&format!(
                "a rollout that needs one of {calls} will be undecided: {first}"
            ));
        }
    }

    pub(crate) fn add_model(&mut self, model: &str) {
        self.models.insert(model.into());
    }

    /// Allows for what interventions put into the prompts, and for the model that they call.
    pub(crate) fn add_interventions(&mut self, interventions: &ResolvedInterventions) {
        self.models.extend(interventions.model().map(String::from));
        self.tokens_per_call
            .add_input_bytes(interventions.added_bytes());
    }

    /// Returns an endpoint that keeps to what was announced.
    pub(crate) fn begin(
        &self,
        flags: &RolloutFlags,
        max_calls: u32,
        location: &StoreLocation,
        interrupt: &InterruptListener,
    ) -> Result<ModelEndpoint> {
        let config = flags.to_config(interrupt);
        let tokens = self.tokens_per_call.times(max_calls);
        let limits = CallLimits {
            calls: max_calls,
            tokens: tokens.total(),
            concurrency: config.worker_count,
            interrupted: config.interrupted,
        };
        let url = flags.model.model_url.as_deref().unwrap_or_default();
        let client_config = ClientConfig {
            timeout: config.timeout,
            ..ClientConfig::from_env(url, flags.model.model_api.unwrap_or_default())
        };
        let has_key = client_config
            .key
            .as_ref()
            .is_some_and(|key| !key.is_empty());
        let client = Client::new(client_config).map_err(CliError::usage)?;
        let endpoint = ModelEndpoint::new(client, has_key, limits);

        let prices = location.rule_sections()?.apply_to(Rules::default()).prices;
        print_note(&format!(
            "this sends the recorded prompts to {}: up to {}, about {} tokens and {}; set the \
             limit with --model-calls",
            endpoint.host(),
            pluralize(max_calls, "model call"),
            format_number(tokens.total()),
            self.describe_cost(&prices, tokens),
        ));
        self.note_in_ledger(endpoint.host(), max_calls, location)?;
        Ok(endpoint)
    }

    /// The cost if every call goes to the dearest of the models.
    fn describe_cost(&self, prices: &Prices, tokens: TokenCount) -> String {
        const UNKNOWN: &str = "a cost that is not known";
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

    fn note_in_ledger(&self, host: &str, max_calls: u32, location: &StoreLocation) -> Result {
        let note = |runs: Vec<RunId>| NoteModelSend {
            runs,
            host: host.into(),
            max_calls,
        };
        if !self.stored_runs.is_empty() {
            let runs = self.stored_runs.iter().copied().collect();
            location.open(OpenMode::Read)?.execute(note(runs))?;
        }
        if !self.runs_in_files.is_empty()
            && let Ok(backend) = location.open(OpenMode::Read)
        {
            for &run_id in self.runs_in_files.difference(&self.stored_runs) {
                _ = backend.execute(note(vec![run_id]));
            }
        }
        Ok(())
    }
}
