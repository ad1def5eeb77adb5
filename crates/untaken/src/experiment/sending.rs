//! What happens before any content goes to a model: the user is told where it goes and what that may
//! cost, and the ledger notes it.

use std::collections::BTreeSet;

use untaken_assembly::Rules;
use untaken_experiments::SendEstimate;
use untaken_model::RunId;
use untaken_providers::{Client, ClientConfig};
use untaken_replay::model_agent::history::HistoryPlan;
use untaken_replay::model_agent::{CallLimits, ModelEndpoint, ModelRecording};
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
    pub(crate) estimate: SendEstimate,
}

impl Sending {
    /// Such a plan notes each run in the ledger when its turn comes.
    pub(crate) fn of_plan(plan: &HistoryPlan) -> Self {
        Self {
            estimate: SendEstimate::of_history(plan),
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
        for note in self.estimate.add_recording(prepared) {
            print_note(&note);
        }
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
        let tokens = self.estimate.max_tokens(max_calls);
        let limits = CallLimits {
            calls: max_calls,
            tokens,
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
            format_number(tokens),
            self.estimate.describe_max_cost(max_calls, &prices),
        ));
        self.note_in_ledger(endpoint.host(), max_calls, location)?;
        Ok(endpoint)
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
