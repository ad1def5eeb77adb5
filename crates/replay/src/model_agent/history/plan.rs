//! Reads the runs before anything is sent, to learn what the change means in them and what it may cost.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use serde::Serialize;
use untaken_assembly::fixture::ProseArguments;
use untaken_model::RunId;
use untaken_stats::RunSample;

use super::change::{HistoryChange, PreparedChange};
use super::decisions::{LoadedRun, Unaskable};
use super::instructions::{InstructionsSummary, InstructionsSurvey, instructions_of};
use super::report::RunCounts;
use super::{ChangeError, RunSource, flip};
use crate::error::{MeasurementError, ReplayError};
use crate::model_agent::TokenCount;

const DEFAULT_MAX_CALLS: u32 = 2000;
const MAX_LISTED_DOCUMENTS: usize = 30;
/// However few runs the calls cover, what instructions share is learnt from this many if there are.
const MIN_RUNS_FOR_INSTRUCTIONS: u32 = 50;

#[derive(Clone)]
pub struct HistoryOptions {
    /// How often each decision is asked at first, with the change and again without it.
    pub tries: u32,
    /// By default, what the runs can need, up to 2,000.
    pub max_calls: Option<u32>,
    /// Ask every model call that was offered a tool, and not only the consequential ones. With a
    /// gate they are all asked anyway, so set this then, or the plan allows for too few calls.
    pub all_decisions: bool,
    pub prose: ProseArguments,
}

impl Default for HistoryOptions {
    fn default() -> Self {
        Self {
            tries: 5,
            max_calls: None,
            all_decisions: false,
            prose: ProseArguments::default(),
        }
    }
}

pub struct HistoryPlan {
    pub(super) sample: RunSample,
    pub(super) options: HistoryOptions,
    pub(super) change: PreparedChange,
    /// How many runs the calls cover, if no decision needs more than its first round.
    pub runs: u32,
    pub decisions: u32,
    /// False if the calls will not cover all the selected runs.
    pub covers_all: bool,
    pub max_calls: u32,
    pub tokens_per_call: TokenCount,
    /// The models that the requests name, changed or not.
    pub models: BTreeSet<String>,
    pub example: Option<InstructionsExample>,
}

/// One run's instructions after the change. It is content, and must not be stored.
#[derive(Serialize)]
pub struct InstructionsExample {
    pub run_id: RunId,
    pub text: String,
}

/// What is gathered from the runs, besides the plan itself.
#[derive(Default)]
struct Survey {
    instructions: InstructionsSurvey,
    document_names: BTreeSet<String>,
    askable_runs: u32,
    left_out: RunCounts,
    first_run: Option<LoadedRun>,
    /// The calls that the first run needs, if the limit is below that.
    calls_for_first_run: Option<u32>,
}

impl HistoryPlan {
    /// `on_run` is called before each run is read, and can cancel.
    pub fn new<S: RunSource>(
        source: &S,
        sample: RunSample,
        change: HistoryChange,
        options: HistoryOptions,
        on_run: &dyn Fn() -> ControlFlow<()>,
    ) -> Result<Self, S::Error> {
        let mut plan = Self {
            runs: 0,
            decisions: 0,
            covers_all: sample.runs.len() as u64 == sample.selected,
            max_calls: options.max_calls.unwrap_or(DEFAULT_MAX_CALLS),
            tokens_per_call: TokenCount::default(),
            models: change.model.iter().cloned().collect(),
            example: None,
            change: PreparedChange::new(change),
            sample,
            options,
        };
        let mut survey = Survey::default();
        let mut is_full = false;
        for index in 0..plan.sample.runs.len() {
            if on_run().is_break() {
                return Err(ReplayError::from(MeasurementError::NothingReplayed).into());
            }
            match plan.load(source, plan.sample.runs[index].run_id)? {
                Ok(run) => {
                    let decisions = plan.survey_run(&run, &mut survey)?;
                    is_full = is_full || !plan.try_cover(decisions, &mut survey);
                    survey.first_run.get_or_insert(run);
                }
                Err(reason) => survey.left_out.add_unaskable(reason),
            }
            if is_full && !plan.needs_more_instructions(&survey) {
                break;
            }
        }
        plan.covers_all &= !is_full;
        plan.conclude(survey)?;
        Ok(plan)
    }

    /// What is done to the instructions, if they are changed.
    pub fn instructions(&self) -> Option<&InstructionsSummary> {
        Some(&self.change.instructions.as_ref()?.summary)
    }

    pub fn selected(&self) -> u64 {
        self.sample.selected
    }

    fn load<S: RunSource>(
        &self,
        source: &S,
        run_id: RunId,
    ) -> Result<Result<LoadedRun, Unaskable>, S::Error> {
        let options = &self.options;
        LoadedRun::load(source, run_id, &options.prose, options.all_decisions)
    }

    /// The calls of the first rounds of so many decisions.
    pub fn first_calls(&self, decisions: u32) -> u32 {
        decisions.saturating_mul(2 * self.options.tries)
    }

    /// Returns how many of the run's decisions the change reaches.
    fn survey_run(&mut self, run: &LoadedRun, survey: &mut Survey) -> Result<u32, ReplayError> {
        survey.askable_runs += 1;
        survey.instructions.begin_run();
        let mut decisions = 0;
        for &site in &run.decisions {
            let exchange = run.exchange(site)?;
            if self.change.change.instructions.is_some() {
                survey.instructions.add(&exchange);
            }
            for document in &exchange.documents {
                if survey.document_names.len() < MAX_LISTED_DOCUMENTS {
                    survey.document_names.insert(document.name.clone());
                }
            }
            if self.change.survey(run, &exchange) {
                decisions += 1;
                let tokens = TokenCount::estimate(&exchange.prompt);
                self.tokens_per_call = self.tokens_per_call.max(tokens);
                self.models.extend(exchange.prompt.model);
            }
        }
        Ok(decisions)
    }

    /// Adds a run to those that the calls cover, if its decisions fit.
    fn try_cover(&mut self, decisions: u32, survey: &mut Survey) -> bool {
        let needed = self.first_calls(self.decisions + decisions);
        if needed > self.max_calls {
            survey.calls_for_first_run = (self.runs == 0).then_some(needed);
            return false;
        }
        self.runs += u32::from(decisions > 0);
        self.decisions += decisions;
        true
    }

    fn needs_more_instructions(&self, survey: &Survey) -> bool {
        self.change.change.instructions.is_some() && survey.askable_runs < MIN_RUNS_FOR_INSTRUCTIONS
    }

    fn conclude(&mut self, survey: Survey) -> Result<(), ReplayError> {
        if self.sample.selected == 0 {
            return Err(MeasurementError::NoRunSelected.into());
        }
        let Some(first_run) = survey.first_run else {
            let reasons = survey.left_out.left_out();
            return Err(MeasurementError::NoRunToAsk { reasons }.into());
        };
        if let Some(needed) = survey.calls_for_first_run {
            return Err(ChangeError::TooFewCalls { needed }.into());
        }
        let change = &self.change.change;
        let mut names = change.documents.keys();
        if let Some(name) = names.find(|name| !self.change.found_documents.contains(*name)) {
            let name = name.clone();
            let known = survey.document_names.into_iter().collect();
            return Err(ChangeError::UnknownDocument { name, known }.into());
        }

        let new_texts = change.instructions.iter().chain(change.documents.values());
        self.tokens_per_call
            .add_input_bytes(new_texts.map(String::len).sum());
        if self.options.max_calls.is_none() {
            let most_needed = flip::max_calls(self.options.tries).saturating_mul(self.decisions);
            self.max_calls = self.max_calls.min(most_needed);
        }
        if let Some(text) = &change.instructions {
            self.change.instructions = Some(survey.instructions.finish(text)?);
            self.example = self.example_in(&first_run);
        }
        Ok(())
    }

    fn example_in(&self, run: &LoadedRun) -> Option<InstructionsExample> {
        let exchange = run.exchange(*run.decisions.first()?).ok()?;
        Some(InstructionsExample {
            run_id: run.rows.run_id,
            text: instructions_of(&self.change.apply(run, &exchange)?),
        })
    }
}
