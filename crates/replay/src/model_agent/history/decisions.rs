//! Loads a stored run, and finds its consequential decisions.

use untaken_assembly::fixture::ProseArguments;
use untaken_conversation::{Exchange, Message};
use untaken_model::{Run, RunId};
use untaken_vocabulary::Effect;

use super::RunSource;
use super::choice::{Choice, ChosenCall};
use crate::error::{MeasurementError, ReplayError};
use crate::model_agent::ModelRecording;
use crate::model_agent::replies::requests_in;

pub(super) struct LoadedRun {
    pub(super) prepared: ModelRecording,
    /// With the whole arguments of its calls.
    pub(super) rows: Run,
    /// The sites of the model calls to ask again. There is at least one.
    pub(super) decisions: Vec<usize>,
    /// How many other model calls were offered a tool.
    pub(super) skipped_decisions: u32,
    pub(super) prose: ProseArguments,
}

/// Why a run cannot be asked again.
pub(super) enum Unaskable {
    Expired,
    /// Holds what is missing, in words, if that is known.
    MissingContent(Option<String>),
    /// No model call of the run was offered a tool.
    NoDecision,
}

impl LoadedRun {
    pub(super) fn load<S: RunSource>(
        source: &S,
        run_id: RunId,
        prose: &ProseArguments,
        takes_all_decisions: bool,
    ) -> Result<Result<Self, Unaskable>, S::Error> {
        let Some(fixture) = source.fixture(run_id)? else {
            return Ok(Err(Unaskable::Expired));
        };
        let first_turn = fixture.turns.first();
        let Some(rows) = first_turn.and_then(|turn| turn.run_for_gate(prose)) else {
            return Ok(Err(Unaskable::MissingContent(None)));
        };
        let setup = source.setup(&fixture)?;
        let prepared = match ModelRecording::new(fixture, prose.clone(), &setup) {
            Ok(prepared) => prepared,
            Err(ReplayError::Undetermined(MeasurementError::PromptNotRecorded(missing))) => {
                return Ok(Err(Unaskable::MissingContent(Some(missing.to_string()))));
            }
            Err(_) => return Ok(Err(Unaskable::NoDecision)),
        };

        let mut run = Self {
            prepared,
            rows,
            decisions: Vec::new(),
            skipped_decisions: 0,
            prose: prose.clone(),
        };
        Ok(run.find_decisions(takes_all_decisions).map(|()| run))
    }

    /// A decision is consequential if the model asked for a write there. So is the last one of a turn
    /// with no write, since that is where a change could make the model start writing.
    fn find_decisions(&mut self, takes_all: bool) -> Result<(), Unaskable> {
        let mut decisions = Vec::new();
        let mut all_count = 0;
        let mut has_written = false;
        let mut last_without_write = None;
        for site in self.prepared.model_calls() {
            let recorded = &self.prepared.recording.sites[site];
            if recorded.step.error.is_some() || !self.may_offer_tools(site) {
                continue;
            }
            all_count += 1;
            let choice = self.recorded_choice(site);
            let writes = choice.as_ref().is_none_or(Choice::writes);
            if writes || takes_all {
                decisions.push(site);
                has_written = true;
            }
            last_without_write = (!has_written).then_some(site);

            // A sub-agent's reply does not end the turn.
            if recorded.outer.is_none() && choice.is_some_and(|choice| choice.is_reply()) {
                decisions.extend(last_without_write.take());
                has_written = false;
            }
        }
        decisions.extend(last_without_write);

        for &site in &decisions {
            if let Some(missing) = self.prepared.missing_at(site) {
                return Err(Unaskable::MissingContent(Some(missing.to_string())));
            }
            if self.recorded_choice(site).is_none() {
                return Err(Unaskable::MissingContent(None));
            }
        }
        if decisions.is_empty() {
            return Err(Unaskable::NoDecision);
        }
        self.skipped_decisions = all_count - decisions.len() as u32;
        self.decisions = decisions;
        Ok(())
    }

    fn may_offer_tools(&self, site: usize) -> bool {
        let recording = &self.prepared.recording;
        let index = recording.prompt_index(site);
        let tools = index.and_then(|index| recording.prompts.tools(index));
        tools.is_none_or(|tools| !tools.is_empty())
    }

    pub(super) fn exchange(&self, site: usize) -> Result<Exchange, ReplayError> {
        let exchange = self.prepared.recording.exchange(site);
        exchange.ok_or(MeasurementError::NothingReplayed.into())
    }

    /// `None` if the reply was not recorded.
    pub(super) fn recorded_choice(&self, site: usize) -> Option<Choice> {
        let reply = self.prepared.script.reply_at(site)?;
        (!reply.blocks.is_empty()).then(|| self.choice_in(reply))
    }

    pub(super) fn choice_in(&self, reply: &Message) -> Choice {
        let script = &self.prepared.script;
        let mut calls = Vec::new();
        for request in requests_in(reply) {
            if !script.is_answer(&request) || self.is_known_write(&request.name) {
                calls.push(ChosenCall {
                    arguments: script.arguments_of(&request),
                    effect: self.effect_of(&request.name),
                    name: request.name,
                });
            }
        }
        Choice { calls }
    }

    /// A write whose call left no span looks like the tool with which a model gives its answer.
    fn is_known_write(&self, tool: &str) -> bool {
        matches!(
            self.effect_of(tool),
            Effect::Reversible | Effect::Irreversible
        )
    }

    fn effect_of(&self, tool: &str) -> Effect {
        let declared = self.prepared.actions.declared_effect(tool);
        declared.unwrap_or_else(|| self.prepared.effect_of(tool))
    }
}
