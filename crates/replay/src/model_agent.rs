//! Plays rollouts with no code of the user's. It sends the recorded prompts to a model, changed or
//! not, and the engine answers the model's calls from the record. No tool exists, so nothing can be
//! written.
//!
//! This tests the model, and not the agent's code: whatever that code decided, such as a policy's
//! verdict or a router's pick, stays as recorded.

mod again;
mod endpoint;
pub mod history;
mod player;
mod prompt_change;
mod replies;
mod report;
mod rewrites;
mod script;
mod telemetry;
mod tokens;
mod tools;

use std::collections::BTreeSet;
use std::sync::OnceLock;

use parking_lot::Mutex;
use untaken_assembly::ActionRules;
use untaken_assembly::fixture::{Fixture, ProseArguments, StepRequest};
use untaken_conversation::{Message, MissingContent, Prompt, ToolDefinition};
use untaken_vocabulary::Effect;

pub use self::again::{Answers, ask_again};
pub use self::endpoint::{CallLimits, ModelEndpoint, SettingNames};
use self::player::Player;
pub use self::prompt_change::PromptChange;
use self::report::Observations;
pub use self::report::{ModelReport, UnchangedRequests};
use self::rewrites::Rewrites;
use self::script::Script;
pub use self::tokens::TokenCount;
pub use self::tools::{SeenCall, ToolOrigin, ToolsFileError, parse_tools};
use crate::error::{InputError, MeasurementError, ReplayError};
use crate::intervention::ResolvedInterventions;
use crate::plan::SiteChange;
use crate::protocol::StepResult;
use crate::reasons::MissingPrompt;
use crate::recording::Recording;
use crate::rollout::Rollout;
use crate::runner::Agent;
use crate::site::SiteKind;

/// What a recording may lack, and a replay without the agent's code needs.
#[derive(Clone, Default)]
pub struct ModelSetup {
    /// The tools' definitions, for a run that did not record them.
    pub tools: Option<Vec<ToolDefinition>>,
    /// Calls from other runs of the workflow. Failing definitions, the tools are inferred from them.
    pub seen_calls: Vec<SeenCall>,
    /// The name by which the endpoint knows the recorded model.
    pub model_name: Option<String>,
    /// Gives the effect of a tool that the run never called.
    pub actions: ActionRules,
}

/// A recording that has been made ready for a [`ModelAgent`].
pub struct ModelRecording {
    pub recording: Recording,
    script: Script,
    actions: ActionRules,
    tool_origin: ToolOrigin,
    hosted_tools: BTreeSet<String>,
    /// The steps whose results the record lacks. While a rollout follows the script, it needs none.
    steps_without_result: BTreeSet<usize>,
}

impl ModelRecording {
    /// Fails if the record does not have the whole prompt of any model call.
    pub fn new(
        mut fixture: Fixture,
        prose: ProseArguments,
        setup: &ModelSetup,
    ) -> Result<Self, ReplayError> {
        for turn in &mut fixture.turns {
            turn.inline_subagents();
        }
        let mut recording = Recording::new(fixture, prose)?;
        recording.has_code = false;
        if let Some(name) = &setup.model_name {
            recording.prompts.set_model(name);
        }
        let completed = tools::complete(&mut recording, setup);

        let mut steps_without_result = BTreeSet::new();
        for (index, site) in recording.sites.iter_mut().enumerate() {
            if std::mem::take(&mut site.lacks_result) {
                steps_without_result.insert(index);
            }
        }
        let prepared = Self {
            script: Script::new(&recording),
            recording,
            actions: setup.actions.clone(),
            tool_origin: completed.origin,
            hosted_tools: completed.hosted_tools,
            steps_without_result,
        };
        prepared.check_has_prompt()?;
        Ok(prepared)
    }

    fn check_has_prompt(&self) -> Result<(), ReplayError> {
        let mut first_missing = None;
        for site in self.model_calls() {
            match self.missing_at(site) {
                Some(missing) => _ = first_missing.get_or_insert(missing),
                None => return Ok(()),
            }
        }
        let mut sites = self.recording.sites.iter();
        Err(match first_missing {
            Some(missing) => MeasurementError::PromptNotRecorded(missing).into(),
            None if sites.any(|site| site.kind == SiteKind::Model) => {
                InputError::ModelCallsNeedCode.into()
            }
            None => InputError::NoModelCall.into(),
        })
    }

    /// The sites of the model calls that a rollout can make again, in order.
    pub fn model_calls(&self) -> impl Iterator<Item = usize> {
        let sites = self.recording.sites.iter().enumerate();
        sites
            .filter(|(index, site)| {
                site.kind == SiteKind::Model && self.script.plays(&self.recording, *index)
            })
            .map(|(index, _)| index)
    }

    /// Why the model call at this site cannot be made again, if it cannot.
    pub fn missing_at(&self, site: usize) -> Option<MissingPrompt> {
        let content = match self.recording.prompt_index(site) {
            Some(index) => Some(*self.recording.prompts.missing(index).first()?),
            None if self.recording.prompts.is_empty() => None,
            None => Some(MissingContent::Messages),
        };
        Some(MissingPrompt {
            site: self.recording.sites[site].key.clone(),
            content,
        })
    }

    pub fn check_can_send(&self, site: usize) -> Result<(), ReplayError> {
        match self.missing_at(site) {
            Some(missing) => Err(MeasurementError::PromptNotRecorded(missing).into()),
            None => Ok(()),
        }
    }

    /// As many calls as the record has from the first intervention on, and a few to spare.
    pub fn likely_calls_per_rollout(&self, interventions: &ResolvedInterventions) -> u32 {
        const SPARE_CALLS: u32 = 2;
        let first_site = interventions.first_live_site();
        self.model_calls()
            .filter(|&site| site >= first_site)
            .count() as u32
            + SPARE_CALLS
    }

    /// The most tokens that one call is expected to take.
    pub fn tokens_per_call(&self) -> TokenCount {
        let calls = self
            .model_calls()
            .filter_map(|site| self.recording.prompt_index(site));
        TokenCount::of_largest(&self.recording.prompts, calls)
    }

    /// The names of the models that the recorded calls name.
    pub fn models(&self) -> BTreeSet<&str> {
        let indexes = self
            .model_calls()
            .filter_map(|site| self.recording.prompt_index(site));
        indexes
            .filter_map(|index| self.recording.prompts.model(index))
            .collect()
    }

    /// Names the model of every recorded call.
    pub fn set_model(&mut self, name: &str) {
        self.recording.prompts.set_model(name);
    }

    /// Refuses an intervention that would never reach a prompt, and so would seem to have no effect.
    pub fn check(&self, interventions: &ResolvedInterventions) -> Result<(), ReplayError> {
        if interventions.plan.policy.is_some() {
            return Err(InputError::PolicyNeedsCode.into());
        }
        for change in &interventions.plan.changes {
            self.check_change(change)?;
        }
        Ok(())
    }

    fn check_change(&self, change: &SiteChange) -> Result<(), ReplayError> {
        let recorded = &self.recording.sites[change.site];
        let site = recorded.key.clone();
        if let Some(outer) = recorded.outer
            && !self.script.plays(&self.recording, change.site)
        {
            let outer = self.recording.sites[outer].key.clone();
            return Err(InputError::SiteIsNested { site, outer }.into());
        }
        match (recorded.kind, change.replacement()) {
            (SiteKind::Model, _) => self.check_can_send(change.site),
            (SiteKind::Tool | SiteKind::Context, Some(result)) => {
                if self.carry_result(&mut Rewrites::default(), change.site, result) {
                    return Ok(());
                }
                Err(InputError::ChangeNotInPrompt { site }.into())
            }
            _ => Err(InputError::SiteNeedsCode { site }.into()),
        }
    }

    /// Adds the rewrite that shows a step's new result to the later model calls. Returns false if
    /// none of them is known to have been shown the recorded result.
    fn carry_result(&self, rewrites: &mut Rewrites, site: usize, result: &StepResult) -> bool {
        let recorded = &self.recording.sites[site];
        for later_call in self.model_calls().filter(|&call| call > site) {
            let Some(mut later) = self.prompt_at(later_call) else {
                continue;
            };
            rewrites.apply(&mut later);
            if let Some(request) = self.script.request_for(site)
                && rewrites.change_result(&later, request, result)
            {
                return true;
            }
            if result.error.is_none()
                && rewrites.change_value(&later, &recorded.step.value, &result.value)
            {
                return true;
            }
        }
        false
    }

    fn prompt_at(&self, site: usize) -> Option<Prompt> {
        Some(self.recording.exchange(site)?.prompt)
    }

    fn whole_prompt_at(&self, site: usize) -> Result<Prompt, MissingPrompt> {
        match self.missing_at(site) {
            Some(missing) => Err(missing),
            None => Ok(self.prompt_at(site).unwrap_or_default()),
        }
    }

    fn effect_of(&self, tool: &str) -> Effect {
        for site in &self.recording.sites {
            if let StepRequest::Tool { effect, .. } = site.step.asked
                && site.name == tool
            {
                return effect;
            }
        }
        let declared = self.actions.declared_effect(tool);
        declared.unwrap_or_else(|| untaken_assembly::effect::guess_from_name(tool))
    }
}

/// Give a [`crate::RolloutRunner`] this agent together with the recording in its [`ModelRecording`].
pub struct ModelAgent<'a> {
    prepared: &'a ModelRecording,
    endpoint: &'a ModelEndpoint,
    observations: Mutex<Observations>,
    /// The model call whose choice made the recorded run bad, if one did.
    bad_choice: OnceLock<Option<usize>>,
}

impl Agent for ModelAgent<'_> {
    fn worker_count(&self) -> usize {
        self.endpoint.concurrency()
    }

    fn prompt_to_send(&self, site: usize) -> Result<Option<Prompt>, ReplayError> {
        self.prepared.check_can_send(site)?;
        Ok(self.prepared.prompt_at(site))
    }

    fn play(&self, _worker_index: usize, rollout: &mut Rollout<'_>) -> Result<(), ReplayError> {
        self.bad_choice
            .get_or_init(|| rollout.choice_that_went_bad());
        Player::play(self, rollout)
    }
}

impl<'a> ModelAgent<'a> {
    pub fn new(prepared: &'a ModelRecording, endpoint: &'a ModelEndpoint) -> Self {
        Self {
            prepared,
            endpoint,
            observations: Mutex::default(),
            bad_choice: OnceLock::new(),
        }
    }

    /// What the rollouts so far have shown, besides their outcomes.
    pub fn report(&self) -> ModelReport {
        let bad_choice = self.bad_choice.get().copied().flatten();
        let main_site = bad_choice.or(self.prepared.recording.consequential_model_call());
        ModelReport::new(
            self.prepared,
            self.endpoint,
            &self.observations.lock(),
            main_site,
        )
    }

    /// How many calls the endpoint has been sent, with retries.
    pub(crate) fn calls_sent(&self) -> u32 {
        self.endpoint.calls_sent()
    }

    fn count_unchanged_request(&self, site: usize, reply: &Message) {
        let script = &self.prepared.script;
        if script
            .reply_at(site)
            .is_none_or(|recorded| recorded.blocks.is_empty())
        {
            return;
        }
        let names_in = |requests: Vec<replies::ToolRequest>| -> BTreeSet<String> {
            requests.into_iter().map(|request| request.name).collect()
        };
        let is_same_choice =
            names_in(script.requests_at(site)) == names_in(replies::requests_in(reply));
        let has_same_arguments =
            script.has_recorded_requests(&self.prepared.recording, site, reply);

        let mut observations = self.observations.lock();
        let counts = observations.unchanged.entry(site).or_default();
        counts.asked += 1;
        counts.same_choice += u32::from(is_same_choice);
        counts.same_arguments += u32::from(has_same_arguments);
    }

    fn count_reply_in_place_of_write(&self) {
        self.observations.lock().replies_in_place_of_write += 1;
    }
}
