//! Checks fresh replays through the user's code: of regression cases, or of single fixtures.

use std::path::Path;

use untaken_assembly::Rules;
use untaken_cases::{
    Case, CaseRunner, CaseRunnerOptions, SuiteReport, find_cases, find_shared_rules,
    read_interventions, read_rules,
};
use untaken_gate::Rule;
use untaken_replay::Interventions;

use super::{Gate, NamedSubject};
use crate::error::{CliError, Result};
use crate::experiment::print::announce_model_calls;
use crate::signals::InterruptListener;
use crate::terminal::print_note;

/// The live model calls that `--record` may make for each sample, unless `--model-calls` is given.
const MODEL_CALLS_PER_SAMPLE: u32 = 25;

impl Gate {
    pub(super) fn check_cases(&self, folder: &Path) -> Result<SuiteReport> {
        let case_folders = find_cases(folder)?;
        let shared_rules = match find_shared_rules(folder)? {
            Some(path) => Some(read_rules(&path)?.rules),
            None => None,
        };
        let mut cases = Vec::new();
        for case_folder in &case_folders {
            cases.push(Case::load(case_folder)?);
        }
        self.play(cases, shared_rules)
    }

    pub(super) fn check_replays(&self) -> Result<SuiteReport> {
        if self.subjects.is_empty() {
            return Err(CliError::usage(
                "name the fixtures or runs to replay, before `--`",
            ));
        }
        let rules = read_rules(&self.rules)?.rules;
        let mut cases = Vec::new();
        for NamedSubject { name, subject } in self.named_subjects()? {
            let fixture = subject.load_fixture_to_replay(&self.location)?;
            let interventions = match &self.interventions {
                Some(path) => read_interventions(path)?,
                None => Interventions::default(),
            };
            cases.push(Case::from_fixture(
                name,
                fixture,
                self.rollouts,
                interventions,
            ));
        }
        self.play(cases, Some(rules))
    }

    fn play(&self, cases: Vec<Case>, shared_rules: Option<Vec<Rule>>) -> Result<SuiteReport> {
        // A case that has no command is reported before any case is played.
        let mut commands = Vec::new();
        for case in &cases {
            commands.push(case.command(&self.command)?);
        }
        let assembly_rules = self.location.rule_sections()?.apply_to(Rules::default());
        let max_model_calls = self.max_model_calls(&cases);
        announce_model_calls(max_model_calls);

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
        for (case, command) in cases.into_iter().zip(commands) {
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

    fn max_model_calls(&self, cases: &[Case]) -> u32 {
        if let Some(max_calls) = self.rollout_flags.model_calls {
            return max_calls;
        }
        if !self.record {
            return 0;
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
