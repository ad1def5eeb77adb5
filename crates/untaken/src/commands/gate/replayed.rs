//! Checks fresh replays through the user's code or a model alone: of regression cases, or of single fixtures.

use std::path::Path;

use untaken_assembly::Rules;
use untaken_cases::{
    Case, CaseRunner, CaseRunnerOptions, ModelCase, SuiteReport, find_cases, find_shared_rules,
    read_interventions, read_rules,
};
use untaken_gate::Rule;
use untaken_replay::Interventions;

use super::{Gate, NamedSubject};
use crate::error::{CliError, Result};
use crate::experiment::Sending;
use crate::experiment::print::announce_model_calls;
use crate::signals::InterruptListener;
use crate::terminal::print_note;

/// The live model calls that `--record` may make for each sample, unless `--model-calls` is given.
const MODEL_CALLS_PER_SAMPLE: u32 = 25;

struct LoadedCase {
    case: Case,
    /// True if its fixture was read from the store.
    is_stored: bool,
}

impl Gate {
    pub(super) fn check_cases(&self, folder: &Path) -> Result<SuiteReport> {
        let case_folders = find_cases(folder)?;
        let shared_rules = match find_shared_rules(folder)? {
            Some(path) => Some(read_rules(&path)?.rules),
            None => None,
        };
        let mut cases = Vec::new();
        for case_folder in &case_folders {
            cases.push(LoadedCase {
                case: Case::load(case_folder)?,
                is_stored: false,
            });
        }
        self.play(cases, shared_rules)
    }

    pub(super) fn check_replays(&self) -> Result<SuiteReport> {
        if self.subjects.is_empty() {
            let place = if self.command.is_empty() {
                "after the rules"
            } else {
                "before `--`"
            };
            return Err(CliError::usage(format!(
                "name the fixtures or runs to replay, {place}"
            )));
        }
        let rules = read_rules(&self.rules)?.rules;
        let mut cases = Vec::new();
        for NamedSubject { name, subject } in self.named_subjects()? {
            let fixture = subject.load_fixture_to_replay(&self.location)?;
            let interventions = match &self.interventions {
                Some(path) => read_interventions(path)?,
                None => Interventions::default(),
            };
            cases.push(LoadedCase {
                case: Case::from_fixture(name, fixture, self.rollouts, interventions),
                is_stored: subject.is_stored(),
            });
        }
        self.play(cases, Some(rules))
    }

    fn play(&self, cases: Vec<LoadedCase>, shared_rules: Option<Vec<Rule>>) -> Result<SuiteReport> {
        // A case that cannot be played is reported before any case is played.
        let mut with_code = Vec::new();
        let mut commands = Vec::new();
        let mut without_code = Vec::new();
        let mut sending = Sending::default();
        let model_flags = &self.rollout_flags.model;
        for LoadedCase { case, is_stored } in cases {
            if model_flags.model_url.is_none() || case.has_own_command() {
                commands.push(case.command(&self.command)?);
                with_code.push(case);
                continue;
            }
            let setup = model_flags.setup(case.fixture(), is_stored, &self.location)?;
            let model_case = ModelCase::new(case, &setup, self.samples)?;
            sending.add(&model_case.prepared, is_stored);
            sending
                .estimate
                .add_interventions(&model_case.interventions);
            without_code.push(model_case);
        }
        let assembly_rules = self.location.rule_sections()?.apply_to(Rules::default());
        let max_model_calls = self.max_model_calls(&with_code, &without_code);
        if !with_code.is_empty() {
            announce_model_calls(max_model_calls);
        }

        let interrupt = InterruptListener::start()?;
        let options = CaseRunnerOptions {
            rollouts: self.rollout_flags.to_config(&interrupt),
            assembly_rules,
            record: self.record,
            default_samples: self.samples,
            max_model_calls,
            save_baselines: !is_ci(),
        };
        let mut runner = CaseRunner::new(options, shared_rules);
        if !without_code.is_empty() {
            let flags = &self.rollout_flags;
            let endpoint = sending.begin(flags, max_model_calls, &self.location, &interrupt)?;
            for model_case in without_code {
                runner.play_without_code(model_case, &endpoint)?;
            }
        }
        for (case, command) in with_code.into_iter().zip(commands) {
            runner.play(case, command, |warning| print_note(&warning.to_string()))?;
        }
        let report = runner.finish()?;

        if self.record && self.rollout_flags.live_reads {
            print_note(
                "what the live reads returned is in the new fixtures, unmasked: read them \
                 before you commit them",
            );
        }
        Ok(report)
    }

    fn max_model_calls(&self, cases: &[Case], without_code: &[ModelCase]) -> u32 {
        if let Some(max_calls) = self.rollout_flags.model_calls {
            return max_calls;
        }
        if !self.record {
            let likely_calls = without_code.iter().map(ModelCase::likely_model_calls);
            return likely_calls.fold(0, u32::saturating_add);
        }
        let total_samples = cases
            .iter()
            .map(|case| case.sample_count(self.samples))
            .fold(0, u32::saturating_add);
        MODEL_CALLS_PER_SAMPLE.saturating_mul(total_samples)
    }
}

fn is_ci() -> bool {
    let value = std::env::var_os("CI").unwrap_or_default();
    let is_off = value.is_empty() || value == "0" || value.eq_ignore_ascii_case("false");
    !is_off
}
