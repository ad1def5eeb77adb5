//! Turns a request into an experiment that is ready to run, and runs it.

use std::ops::ControlFlow;

use serde::Serialize;
use serde_json::{Value, json};
use untaken_conversation::{Message, Speaker};
use untaken_experiments::{ExperimentResult, SendEstimate, budget, measurements, report};
use untaken_model::{Measurement, RunId, SpanId};
use untaken_replay::blame::{self, BlameSettings, ROLLOUTS_PER_STAGE};
use untaken_replay::model_agent::history::{
    HistoryChange, HistoryOptions, HistoryPlan, RunSource, TrialSetup,
};
use untaken_replay::model_agent::{ModelAgent, ModelRecording};
use untaken_replay::{
    Interventions, OutcomeJudge, Recording, ReplayOptions, ResolvedInterventions, RolloutRunner,
    compare,
};
use untaken_reports::experiment::{
    ChangeableParts, ExperimentKind, ExperimentPlan, ExperimentRequest, ListedEndpoint, ReportText,
};

use super::stored_runs::StoredRuns;
use crate::Failure;
use crate::jobs::{Job, Outcome};
use crate::operations::runs::GetRun;
use crate::operations::sample::SampleRuns;
use crate::operations::selection::RunSelection;

const DEFAULT_TRIES: u32 = 20;
const MAX_TRIES: u32 = 1000;
const INSTRUCTIONS: &str = "instructions";

pub(super) struct PreparedExperiment {
    pub(super) run_id: RunId,
    pub(super) plan: ExperimentPlan,
    runs: StoredRuns,
    work: Work,
}

enum Work {
    OneRun(Box<RunWork>),
    History(Box<HistoryPlan>),
}

struct RunWork {
    prepared: ModelRecording,
    judge: OutcomeJudge,
    task: Task,
}

enum Task {
    Blame(BlameSettings),
    AskAgain {
        site: usize,
        times: u32,
    },
    Compare {
        interventions: Box<ResolvedInterventions>,
        tries: u32,
    },
}

/// What is known of an experiment before its limit on calls is.
struct Draft {
    work: Work,
    description: String,
    estimate: SendEstimate,
    notes: Vec<String>,
    calls: u32,
}

impl PreparedExperiment {
    /// Reads the runs, and sends nothing. Blocks.
    pub(super) fn new(
        runs: StoredRuns,
        request: &ExperimentRequest,
        endpoint: &ListedEndpoint,
    ) -> Result<Self, Failure> {
        check_request(request)?;
        let run_id = runs.service.find_run(&request.run)?;
        let call_limit = endpoint
            .max_calls
            .min(request.max_calls.unwrap_or(u32::MAX));
        let is_history = request.kind == ExperimentKind::History;
        let mut draft = if is_history {
            draft_history(&runs, run_id, request, call_limit)?
        } else {
            draft_one_run(runs.recording(run_id)?, request)?
        };

        if draft.calls > call_limit {
            draft.notes.push(format!(
                "it could need {} calls, so it may end at the limit without an answer",
                draft.calls
            ));
        }
        if !is_history && !runs.may_store() {
            let note =
                "the figures will not be stored with the run, which needs the scope `ingest`";
            draft.notes.push(note.into());
        }
        let max_calls = draft.calls.min(call_limit);
        let prices = &runs.service.store.settings.rules().prices;
        let plan = ExperimentPlan {
            description: draft.description,
            host: endpoint.host.clone(),
            max_calls,
            max_tokens: draft.estimate.max_tokens(max_calls),
            max_cost: draft.estimate.describe_max_cost(max_calls, prices),
            notes: draft.notes,
            will_store: !is_history && runs.may_store(),
        };
        Ok(Self {
            run_id,
            plan,
            runs,
            work: draft.work,
        })
    }

    /// Blocks until the experiment ends or is cancelled.
    pub(super) fn run(self, job: &Job) -> Result<Outcome, Failure> {
        match self.work {
            Work::OneRun(work) => {
                self.runs
                    .note_send(self.run_id, &self.plan.host, self.plan.max_calls)?;
                work.run(&self.runs, job)
            }
            Work::History(plan) => {
                let setup = TrialSetup {
                    endpoint: &job.endpoint,
                    prices: &self.runs.service.store.settings.rules().prices,
                    gate: None,
                    on_progress: &|_progress| {},
                };
                let result = plan.run(&self.runs, setup)?;
                Ok(outcome(&result, report::of_history(&result)))
            }
        }
    }
}

fn check_request(request: &ExperimentRequest) -> Result<(), Failure> {
    if request
        .tries
        .is_some_and(|tries| !(1..=MAX_TRIES).contains(&tries))
    {
        return Err(Failure::invalid(format!(
            "`tries` is from 1 to {MAX_TRIES}"
        )));
    }
    if request.max_calls == Some(0) {
        return Err(Failure::invalid("`max_calls` is at least 1"));
    }
    if request.kind != ExperimentKind::History && !request.selectors.is_empty() {
        return Err(Failure::invalid("only `history` takes `where`"));
    }
    let changes_prompt = request.instructions.is_some() || !request.drop.is_empty();
    let has_change = changes_prompt || request.model.is_some();
    match request.kind {
        ExperimentKind::Change | ExperimentKind::History if !has_change => Err(Failure::invalid(
            "say what to try: edit the instructions, leave out a document, or name another model",
        )),
        ExperimentKind::Blame if changes_prompt => Err(Failure::invalid(
            "`blame` takes neither `instructions` nor `drop`",
        )),
        ExperimentKind::AskAgain if has_change => {
            Err(Failure::invalid("`ask_again` takes no change"))
        }
        _ => Ok(()),
    }
}

fn interventions_of(request: &ExperimentRequest) -> Interventions {
    let mut interventions = Interventions {
        drop: request.drop.clone(),
        model: request.model.clone(),
        ..Interventions::default()
    };
    if let Some(text) = &request.instructions {
        interventions
            .context
            .insert(INSTRUCTIONS.into(), Value::from(text.as_str()));
    }
    interventions
}

fn describe_change(request: &ExperimentRequest) -> String {
    let mut changes = Vec::new();
    if request.instructions.is_some() {
        changes.push("with other instructions".to_owned());
    }
    changes.extend(request.drop.iter().map(|name| format!("without {name}")));
    changes.extend(
        request
            .model
            .iter()
            .map(|name| format!("with the model {name}")),
    );
    changes.join(" and ")
}

/// The model call that a request is about.
fn find_decision(prepared: &ModelRecording, step: Option<SpanId>) -> Result<usize, Failure> {
    let recording = &prepared.recording;
    let site = match step {
        Some(span) => recording.model_call_behind(span),
        None => recording.consequential_model_call(),
    };
    let site = site.ok_or_else(|| Failure::invalid("no model call of the run chose that step"))?;
    prepared.check_can_send(site)?;
    Ok(site)
}

/// Bad means what it does for the whole run, unless the request is about another call of a tool.
fn judge_for(
    recording: &Recording,
    step: Option<SpanId>,
    site: usize,
) -> Result<OutcomeJudge, Failure> {
    let call = step.and_then(|span| recording.tool_call_at(span));
    let is_usual = recording.consequential_model_call() == Some(site);
    match call.or(recording.first_call_chosen_at(site)) {
        Some(call) if !is_usual => Ok(OutcomeJudge::repeats_call(
            recording,
            &recording.sites[call].key,
        )?),
        _ => Ok(OutcomeJudge::for_recording(recording)),
    }
}

fn draft_one_run(prepared: ModelRecording, request: &ExperimentRequest) -> Result<Draft, Failure> {
    let recording = &prepared.recording;
    let site = find_decision(&prepared, request.step)?;
    let site_key = &recording.sites[site].key;
    let judge = judge_for(recording, request.step, site)?;
    let tries = request.tries.unwrap_or(DEFAULT_TRIES);
    let mut estimate = SendEstimate::default();
    let mut notes = estimate.add_recording(&prepared);
    if request.kind != ExperimentKind::AskAgain {
        notes.insert(0, format!("bad means that {judge}"));
    }

    let (task, description) = match request.kind {
        ExperimentKind::Blame => {
            if let Some(model) = &request.model {
                estimate.add_model(model);
            }
            let settings = BlameSettings {
                step_budget: Some(ROLLOUTS_PER_STAGE),
                other_model: request.model.clone(),
            };
            (
                Task::Blame(settings),
                "Find what made the model choose as it did".into(),
            )
        }
        ExperimentKind::AskAgain => {
            let times = untaken_wording::pluralize(tries, "time");
            (
                Task::AskAgain { site, times: tries },
                format!("Ask {site_key} again, {times}"),
            )
        }
        ExperimentKind::Change | ExperimentKind::History => {
            let mut interventions = interventions_of(request);
            interventions.from = request.step.is_some().then(|| site_key.clone());
            let interventions = Box::new(interventions.resolve(recording)?);
            prepared.check(&interventions)?;
            estimate.add_interventions(&interventions);
            let description = format!("Try this run {}", describe_change(request));
            (
                Task::Compare {
                    interventions,
                    tries,
                },
                description,
            )
        }
    };
    let work = RunWork {
        prepared,
        judge,
        task,
    };
    Ok(Draft {
        calls: work.likely_calls(),
        work: Work::OneRun(Box::new(work)),
        description,
        estimate,
        notes,
    })
}

fn draft_history(
    runs: &StoredRuns,
    run_id: RunId,
    request: &ExperimentRequest,
    call_limit: u32,
) -> Result<Draft, Failure> {
    let mut selectors = request.selectors.clone();
    if selectors.is_empty() {
        let workflow = runs
            .execute(GetRun { id: run_id.into() })?
            .overview
            .workflow;
        let workflow =
            workflow.ok_or_else(|| Failure::invalid("say in `where` which runs to try"))?;
        selectors.push(format!("workflow={workflow}"));
    }
    let description = format!(
        "Try the runs where {} {}",
        selectors.join(" and "),
        describe_change(request)
    );
    let selection = RunSelection {
        selectors,
        ..RunSelection::default()
    };
    let sample = runs.execute(SampleRuns {
        runs: selection,
        seed: 0,
    })?;
    let change = HistoryChange::try_from(interventions_of(request)).map_err(Failure::invalid)?;
    let defaults = HistoryOptions::default();
    let options = HistoryOptions {
        tries: request.tries.unwrap_or(defaults.tries),
        max_calls: Some(call_limit),
        ..defaults
    };
    let plan = HistoryPlan::new(runs, sample, change, options, &|| ControlFlow::Continue(()))?;

    let mut notes = report::history_notes(&plan);
    notes.extend(plan.instructions().map(report::describe_instructions));
    Ok(Draft {
        calls: plan.max_calls,
        estimate: SendEstimate::of_history(&plan),
        work: Work::History(Box::new(plan)),
        description,
        notes,
    })
}

impl RunWork {
    fn rollouts(&self) -> u32 {
        match &self.task {
            Task::Blame(_) => blame::default_budget(&self.prepared.recording),
            Task::AskAgain { .. } => 1,
            Task::Compare { tries, .. } => budget::rollouts_to_compare(*tries),
        }
    }

    fn likely_calls(&self) -> u32 {
        let prepared = &self.prepared;
        match &self.task {
            Task::Blame(_) => budget::calls_for_rollouts(prepared, None, self.rollouts()),
            Task::AskAgain { times, .. } => budget::calls_to_ask_again(*times),
            Task::Compare { interventions, .. } => {
                budget::calls_for_rollouts(prepared, Some(interventions), self.rollouts())
            }
        }
    }

    fn run(self, runs: &StoredRuns, job: &Job) -> Result<Outcome, Failure> {
        let rollouts = self.rollouts();
        let recording = &self.prepared.recording;
        let options = ReplayOptions {
            max_model_calls: job.endpoint.max_calls(),
            interrupted: job.is_cancelled.clone(),
            ..ReplayOptions::new(self.judge)
        };
        let agent = ModelAgent::new(&self.prepared, &job.endpoint);
        let runner = RolloutRunner::new(recording, &options, &agent, rollouts);
        let store = |measurements: Vec<Measurement>, outcome: Outcome| {
            let stored = runs.store(recording, &measurements);
            Outcome {
                is_stored: matches!(stored, Ok(true)),
                storing_failure: stored.err(),
                ..outcome
            }
        };

        let replayed = match self.task {
            Task::Blame(settings) => {
                let result = ExperimentResult::without_code(blame::run(runner, &settings)?, &agent);
                let measurements = measurements::of_blame(&result.report, recording);
                return Ok(store(
                    measurements,
                    outcome(&result, report::of_blame(&result)),
                ));
            }
            Task::AskAgain { site, times } => {
                compare::ask_again(runner, &agent, site, times, &|| {})?
            }
            Task::Compare {
                interventions,
                tries,
            } => compare::run(runner, *interventions, tries)?,
        };
        let result = ExperimentResult::without_code(replayed, &agent);
        let measurements = measurements::of_replay(&result.report);
        Ok(store(
            measurements,
            outcome(&result, report::of_replay(&result)),
        ))
    }
}

fn outcome(result: &impl Serialize, report: ReportText) -> Outcome {
    Outcome {
        report,
        json: json!(result),
        is_stored: false,
        storing_failure: None,
    }
}

pub(super) fn changeable_parts(
    runs: &StoredRuns,
    run_id: RunId,
    step: Option<SpanId>,
) -> Result<ChangeableParts, Failure> {
    let prepared = runs.recording(run_id)?;
    let recording = &prepared.recording;
    let site = find_decision(&prepared, step)?;
    let call = step.and_then(|span| recording.tool_call_at(span));
    let call = call.or(recording.first_call_chosen_at(site));
    let mut parts = ChangeableParts {
        site: recording.sites[site].key.clone(),
        tool: call.map(|call| recording.sites[call].name.clone()),
        instructions: None,
        documents: Vec::new(),
    };
    let Some(exchange) = recording.exchange(site) else {
        return Ok(parts);
    };

    let is_instruction =
        |message: &&Message| matches!(message.role, Speaker::System | Speaker::Developer);
    let instructions = exchange.prompt.messages.iter().filter(is_instruction);
    let texts: Vec<String> = instructions.map(Message::text).collect();
    parts.instructions = (!texts.is_empty()).then(|| texts.join("\n\n"));
    for document in exchange.documents {
        if !parts.documents.contains(&document.name) {
            parts.documents.push(document.name);
        }
    }
    Ok(parts)
}
