//! Replays the cases of one command, and gathers their results into one report.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::num::NonZeroU16;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use serde_json::Value;
use untaken_assembly::Rules;
use untaken_gate::{Gate, GateReport, Rule, Verdict};
use untaken_replay::model_agent::{ModelAgent, ModelEndpoint, ModelReport};
use untaken_replay::{
    OutcomeJudge, ProcessAgent, Recording, ReplayError, ReplayOptions, ResolvedInterventions,
    RolloutRunner, SiteKind, fresh,
};

use crate::case::{Case, CaseSettings};
use crate::confinement::Confinement;
use crate::error::{CaseError, CaseWarning, Result};
use crate::model_case::ModelCase;
use crate::outcome::{CaseOutcome, PlayedCase};
use crate::rollout_check::{RolloutChecker, baseline_runs};
use crate::rollout_config::RolloutConfig;
use crate::side_effects::SideEffects;
use crate::trial::Trial;

pub struct CaseRunnerOptions {
    pub rollouts: RolloutConfig,
    /// How the telemetry of a rollout is assembled into runs.
    pub assembly_rules: Rules,
    /// True if a case whose prompt has changed is to be recorded again with a live model.
    pub record: bool,
    /// How many samples a new recording needs, unless its case says otherwise.
    pub default_samples: NonZeroU16,
    /// How many live model calls all the cases together may make.
    pub max_model_calls: u32,
    /// False if no fixture or pending baseline may be written or deleted.
    pub save_baselines: bool,
}

/// The result of a gate, as `--json` prints it.
#[derive(Serialize)]
pub struct SuiteReport {
    /// The results of the shared rules, and then of each case's own. Its verdict covers the cases'
    /// baselines too.
    #[serde(flatten)]
    pub gate: GateReport,
    pub cases: Vec<CaseOutcome>,
    #[serde(flatten)]
    pub side_effects: SideEffects,
    /// One for each case that a model alone played.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<CaseModelReport>,
}

#[derive(Serialize)]
pub struct CaseModelReport {
    pub case: String,
    #[serde(flatten)]
    pub report: ModelReport,
}

/// The report of a gate that replayed nothing.
impl From<GateReport> for SuiteReport {
    fn from(gate: GateReport) -> Self {
        Self {
            gate,
            cases: Vec::new(),
            side_effects: SideEffects::default(),
            models: Vec::new(),
        }
    }
}

/// Call [`Self::play`] for each case, and then [`Self::finish`]. No file is written before
/// `finish`, because a shared rule with a rate has no verdict until every case has been played.
pub struct CaseRunner {
    options: CaseRunnerOptions,
    shared_gate: Option<Gate>,
    model_calls_left: u32,
    agents: AgentPool,
    played_cases: Vec<PlayedCase>,
    /// What each case's own rules found.
    case_reports: Vec<GateReport>,
    model_reports: Vec<CaseModelReport>,
}

impl CaseRunner {
    pub fn new(options: CaseRunnerOptions, shared_rules: Option<Vec<Rule>>) -> Self {
        Self {
            shared_gate: shared_rules.map(Gate::new),
            model_calls_left: options.max_model_calls,
            agents: AgentPool::default(),
            played_cases: Vec::new(),
            case_reports: Vec::new(),
            model_reports: Vec::new(),
            options,
        }
    }

    /// Replays a case through `command`. An error means that the case is not valid, or that no
    /// sandbox could be set up. A case that changed or could not be replayed is not an error.
    pub fn play(
        &mut self,
        mut case: Case,
        command: Vec<OsString>,
        mut on_warning: impl FnMut(CaseWarning),
    ) -> Result {
        let in_case = |error| CaseError::in_replay(&case.name, error);
        let recording =
            Recording::new(case.fixture.clone(), case.settings.prose.clone()).map_err(in_case)?;
        let interventions = std::mem::take(&mut case.settings.interventions)
            .resolve(&recording)
            .map_err(in_case)?;
        for tool in unknown_tools(&case.settings, &recording) {
            on_warning(CaseWarning::UnknownTool {
                case: case.name.clone(),
                tool: tool.into(),
            });
        }

        let rules = std::mem::take(&mut case.rules);
        let has_rules = !rules.is_empty() || self.shared_gate.is_some();
        let checker = checker_for(&case, &recording, !interventions.is_empty())?;
        if checker.baseline.is_none() && !has_rules {
            return Err(CaseError::NothingToCheck { case: case.name });
        }

        let mut own_gate = Gate::new(rules);
        let played = self.play_rollouts(
            &case,
            command,
            &recording,
            interventions,
            checker,
            &mut own_gate,
        )?;
        self.add_played(played, own_gate);
        Ok(())
    }

    /// Like [`Self::play`], with the endpoint's model in place of the user's code.
    pub fn play_without_code(&mut self, model_case: ModelCase, endpoint: &ModelEndpoint) -> Result {
        let mut case = model_case.case;
        if case.rules.is_empty() && self.shared_gate.is_none() {
            return Err(CaseError::NoRulesForModel { case: case.name });
        }
        let mut own_gate = Gate::new(std::mem::take(&mut case.rules));
        let recording = &model_case.prepared.recording;
        let checker = RolloutChecker {
            case_name: &case.name,
            recorded_turns: &recording.turns,
            prose: &case.settings.prose,
            has_interventions: !model_case.interventions.is_empty(),
            has_code: false,
            baseline: None,
        };

        let replay_options = self.replay_options(&case.settings, recording);
        let agent = ModelAgent::new(&model_case.prepared, endpoint);
        let gates = self.shared_gate.iter_mut().chain([&mut own_gate]).collect();
        let mut trial = Trial::new(checker, gates);
        let result = fresh::play(
            RolloutRunner::new(recording, &replay_options, &agent, model_case.rollouts),
            model_case.rollouts,
            model_case.interventions,
            &BTreeSet::new(),
            &self.options.assembly_rules,
            |rollout| {
                trial.add_rollout(rollout, false);
                false
            },
        );
        // An endpoint that fails its first call would fail every other case in the same way.
        result.map_err(|error| CaseError::in_replay(&case.name, error))?;

        let mut played = trial.finish(model_case.rollouts, 0, None);
        played.outcome.model_calls = replay_options.model_calls.load(Relaxed);
        self.add_played(played, own_gate);
        self.model_reports.push(CaseModelReport {
            case: case.name,
            report: agent.report(),
        });
        Ok(())
    }

    fn add_played(&mut self, played: PlayedCase, own_gate: Gate) {
        self.model_calls_left = self
            .model_calls_left
            .saturating_sub(played.outcome.model_calls);
        self.case_reports
            .push(own_gate.finish(Some(&played.outcome.name)));
        self.played_cases.push(played);
    }

    fn play_rollouts(
        &mut self,
        case: &Case,
        command: Vec<OsString>,
        recording: &Recording,
        interventions: ResolvedInterventions,
        checker: RolloutChecker<'_>,
        own_gate: &mut Gate,
    ) -> Result<PlayedCase> {
        let replay_options = self.replay_options(&case.settings, recording);
        let agent = self
            .agents
            .get_or_create(&self.options.rollouts, command, &case.settings)?;
        let rollout_count = case.settings.rollout_count();
        let sample_count = case.sample_count(self.options.default_samples);
        let budget = rollout_count.max(sample_count);

        let gates = self.shared_gate.iter_mut().chain([own_gate]).collect();
        let mut trial = Trial::new(checker, gates);
        let result = fresh::play(
            RolloutRunner::new(recording, &replay_options, agent, budget),
            rollout_count,
            interventions,
            &held_choosers(&case.settings, recording),
            &self.options.assembly_rules,
            |rollout| {
                let has_called_model = replay_options.model_calls.load(Relaxed) > 0;
                trial.add_rollout(rollout, self.options.record && has_called_model);
                trial.wants_more_samples()
            },
        );
        match result {
            Ok(()) => {}
            Err(ReplayError::Undetermined(error)) => trial.note_not_measured(&error),
            Err(error @ ReplayError::Invalid(_)) => {
                return Err(CaseError::in_replay(&case.name, error));
            }
        }

        let mut played = trial.finish(rollout_count, sample_count, case.folder.clone());
        played.outcome.model_calls = replay_options.model_calls.load(Relaxed);
        Ok(played)
    }

    /// The command's options, with the case's settings over them.
    fn replay_options(&self, settings: &CaseSettings, recording: &Recording) -> ReplayOptions {
        let config = &self.options.rollouts;
        let mut options = config.replay_options(OutcomeJudge::run_fails(), self.model_calls_left);
        for tool in &settings.reuse {
            if let Some(result) = first_result_of(tool, recording) {
                options.stubs.insert(tool.clone(), result.clone());
            }
        }
        options.stubs.extend(settings.stub.clone());
        options.variable_patterns.extend(settings.variable.clone());
        if let Some(approvals) = settings.approvals {
            options.approvals = approvals;
        }
        options
    }

    /// Decides the verdicts, and saves the new baselines.
    pub fn finish(self) -> Result<SuiteReport> {
        let mut report = match self.shared_gate {
            Some(gate) => gate.finish(None),
            None => GateReport::default(),
        };
        // The shared gate, if there is one, has seen the same runs as the cases' own gates.
        report.runs = 0;
        for case_report in self.case_reports {
            report.runs += case_report.runs;
            report.append_rules(case_report);
        }
        if report.runs == 0 {
            report.verdict = report.verdict.max(Verdict::Undetermined);
        }

        let mut outcomes = Vec::new();
        for mut case in self.played_cases {
            if !has_kept_rules(&case.outcome.name, &report) {
                case.note_rules_not_kept();
            }
            if self.options.save_baselines {
                case.save()?;
            }
            report.verdict = report.verdict.max(case.outcome.verdict());
            outcomes.push(case.outcome);
        }
        Ok(SuiteReport {
            gate: report,
            cases: outcomes,
            side_effects: SideEffects::of_agents(self.agents.0.values()),
            models: self.model_reports,
        })
    }
}

/// Cases with the same command and confinement share an agent, because starting one can take
/// longer than playing it.
#[derive(Default)]
struct AgentPool(BTreeMap<AgentKey, ProcessAgent>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct AgentKey {
    command: Vec<OsString>,
    confinement: Confinement,
}

impl AgentPool {
    fn get_or_create(
        &mut self,
        config: &RolloutConfig,
        command: Vec<OsString>,
        settings: &CaseSettings,
    ) -> Result<&ProcessAgent> {
        let key = AgentKey {
            command,
            confinement: config.confinement.union(&settings.confinement()),
        };
        match self.0.entry(key) {
            Entry::Occupied(entry) => Ok(entry.into_mut()),
            Entry::Vacant(entry) => {
                let key = entry.key();
                let agent = config.new_agent_confined_by(key.command.clone(), &key.confinement)?;
                Ok(entry.insert(agent))
            }
        }
    }
}

/// A case with interventions is meant to differ from its fixture, so it has no baseline.
fn checker_for<'a>(
    case: &'a Case,
    recording: &'a Recording,
    has_interventions: bool,
) -> Result<RolloutChecker<'a>> {
    let prose = &case.settings.prose;
    let baseline = if case.folder.is_some() && !has_interventions {
        Some(baseline_runs(&case.name, &case.fixture, prose)?)
    } else {
        None
    };
    Ok(RolloutChecker {
        case_name: &case.name,
        recorded_turns: &recording.turns,
        prose,
        has_interventions,
        has_code: true,
        baseline,
    })
}

/// The tools that the settings name, but the recording never calls.
fn unknown_tools<'s>(settings: &'s CaseSettings, recording: &Recording) -> Vec<&'s str> {
    let reused_tools = settings.reuse.iter().map(String::as_str);
    reused_tools
        .chain(settings.prose.tools())
        .filter(|tool| recording.sites.iter().all(|site| site.name != *tool))
        .collect()
}

/// A name that matches no site is ignored: a later recording may have lost that chooser.
fn held_choosers(settings: &CaseSettings, recording: &Recording) -> BTreeSet<usize> {
    settings
        .hold
        .iter()
        .filter_map(|name| recording.find_site(name).ok())
        .collect()
}

/// The result of the first successful call of a tool.
fn first_result_of<'r>(tool: &str, recording: &'r Recording) -> Option<&'r Value> {
    let call = recording.sites.iter().find(|site| {
        site.kind == SiteKind::Tool && site.name == tool && site.step.error.is_none()
    })?;
    Some(&call.step.value)
}

/// False if the case has a violation or an undetermined check of a rule that did not pass.
fn has_kept_rules(case_name: &str, report: &GateReport) -> bool {
    let violations = report
        .violations
        .iter()
        .map(|violation| &violation.location);
    let undetermined = report.undetermined.iter().map(|check| &check.location);
    violations
        .chain(undetermined)
        .filter(|location| location.source.as_deref() == Some(case_name))
        .all(|location| report.rules[location.rule_index].verdict == Verdict::Passed)
}
