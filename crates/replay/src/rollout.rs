//! Answers the questions of one rollout.
//!
//! A rollout starts "on record": the code asks what it asked in the recording, and gets the
//! recorded results. It leaves the record in one of two ways. It branches when it reaches the
//! plan's branch point or an intervention, which is intended. It departs when the code does
//! something else at a site that should have been held, which means that the code has changed.
//! After either, decisions and model calls run live.
//!
//! In this module, a `path` is how the SDK names a boundary, and a `site` is the index of the
//! matching step of the recording.

mod boundaries;
mod probe;
mod tools;
mod without_code;

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;
use untaken_assembly::fixture::{ExportedTelemetry, FixtureTurn, ModelRequest, RecordedError};
use untaken_conversation::Prompt;
use untaken_model::SpanId;
use untaken_vocabulary::{ErrorClass, Picker, Status};

use self::tools::WriteHistory;
use crate::asked::read_prompt;
use crate::options::ReplayOptions;
use crate::outcome::{AttemptedCall, Departure, RolloutEnd, RolloutOutcome, Visit};
use crate::plan::{RolloutPlan, RolloutPurpose, SiteChange};
use crate::protocol::{Answer, Question, StepResult, TurnStart};
use crate::reasons::{CrashReason, DepartureReason, RaisedError, UnsupportedReason};
use crate::recording::Recording;
use crate::site::{Site, SiteKind};

// A rollout that takes far more steps than its recording is probably in a loop, and is stopped.
const MAX_STEPS_PER_RECORDED_STEP: usize = 10;
const MAX_EXTRA_STEPS: usize = 1000;

/// Stands in for a path in a departure at the end of a turn.
const END_OF_TURN: &str = "the end";

pub struct Rollout<'r> {
    recording: &'r Recording,
    plan: &'r RolloutPlan,
    options: &'r ReplayOptions,

    /// The index of the current turn.
    turn: usize,
    /// `Failed` if any turn has failed, and else the status of the last turn that ended.
    status: Status,
    /// Why the rollout was stopped early, if it was.
    early_end: Option<RolloutEnd>,
    /// Whether it is bad, if it was stopped at another choice than the bad one.
    verdict: Option<bool>,
    has_probed_reply: bool,
    has_branched: bool,
    departure: Option<Departure>,

    /// The sites that the code has asked about.
    reached_sites: BTreeSet<usize>,
    /// The sites at which an intervention was applied.
    changed_sites: BTreeSet<usize>,
    /// The choosers and sub-agents whose code ran. The sites inside them should be reached too.
    entered_sites: BTreeSet<usize>,
    /// The paths of the live model calls that have not ended yet.
    live_model_calls: BTreeSet<String>,
    /// For each path whose step has not ended yet, the index of its visit.
    open_visits: HashMap<String, usize>,
    writes: WriteHistory,
    last_clock_reading: Option<Value>,

    // These go into the outcome, and are described there.
    calls: Vec<AttemptedCall>,
    visits: Vec<Visit>,
    exports: Vec<ExportedTelemetry>,
    reused_turns: bool,
    has_fresh_draw: bool,
    prompt: Option<Prompt>,
}

impl<'r> Rollout<'r> {
    pub(crate) fn new(
        recording: &'r Recording,
        plan: &'r RolloutPlan,
        options: &'r ReplayOptions,
    ) -> Self {
        Self {
            recording,
            plan,
            options,
            turn: 0,
            status: Status::Unknown,
            early_end: None,
            verdict: None,
            has_probed_reply: false,
            has_branched: false,
            departure: None,
            reached_sites: BTreeSet::new(),
            changed_sites: BTreeSet::new(),
            entered_sites: BTreeSet::new(),
            live_model_calls: BTreeSet::new(),
            open_visits: HashMap::new(),
            writes: WriteHistory::default(),
            last_clock_reading: None,
            calls: Vec::new(),
            visits: Vec::new(),
            exports: Vec::new(),
            reused_turns: false,
            has_fresh_draw: false,
            prompt: None,
        }
    }

    /// The message that starts the next turn. `None` once every turn has been played, or the
    /// rollout has stopped.
    pub(crate) fn next_turn(&self) -> Option<TurnStart<'r>> {
        if self.early_end.is_some() {
            return None;
        }
        let turn = self.recording.turns.get(self.turn)?;
        Some(TurnStart {
            workflow: &turn.workflow,
            input: &turn.input,
            state: &turn.state,
            messages: &turn.messages,
            session: turn.session.as_deref(),
            turn: self.turn + 1,
            policy: self.plan.policy.as_deref(),
            export: self.is_for_gate(),
        })
    }

    /// Decides what the code does at a boundary.
    pub fn ask(&mut self, path: &str, question: Question) -> Answer {
        let max_steps = MAX_STEPS_PER_RECORDED_STEP * self.recording.sites.len() + MAX_EXTRA_STEPS;
        if self.visits.len() > max_steps {
            return self.stop_as_unsupported(UnsupportedReason::TooManySteps);
        }
        if self.early_end.is_some() {
            return Answer::Stop;
        }

        let is_random_number = matches!(question, Question::Random);
        let may_connect = question.may_connect();
        let mut visit = Visit::default();
        let answer = self.answer(path, question, &mut visit);

        let is_drawn = match answer {
            Answer::Simulate => true,
            Answer::Live { .. } => may_connect,
            _ => is_random_number,
        };
        if is_drawn && !self.is_on_record() {
            self.has_fresh_draw = true;
        }
        self.open_visits.insert(path.into(), self.visits.len());
        self.visits.push(visit);
        // The SDK reports only the results of code that it has run.
        if let Some(result) = answer.supplied_result() {
            self.tell(path, result);
        }
        answer
    }

    /// Answers one question, and fills in what `visit` needs to know about it.
    fn answer(&mut self, path: &str, question: Question, visit: &mut Visit) -> Answer {
        match question {
            Question::Decision { picker, candidates } => {
                visit.site = self.site_at(path, SiteKind::Decision);
                visit.can_vary = picker == Picker::Chooser;
                self.answer_decision(path, visit.site, picker, &candidates)
            }
            Question::Model {
                model,
                instructions,
                messages,
                tools,
                parameters,
            } => {
                visit.site = self.site_at(path, SiteKind::Model);
                visit.can_vary = true;
                if self.is_probe_answered() {
                    return self.stop_at_other_choice();
                }
                if visit.site.is_some() && visit.site == self.plan.keeps_prompt_at {
                    self.prompt = Some(read_prompt(&instructions, &messages, &tools));
                }
                let model = model.unwrap_or_default();
                let request = ModelRequest::new(model, &instructions, &messages, tools, parameters);
                self.answer_model_call(path, visit.site, request)
            }
            Question::Tool(call) if call.subagent => self.answer_subagent_call(path, &call),
            Question::Tool(call) => self.answer_tool_call(path, call, visit),
            Question::Context {
                simulated,
                value,
                query,
            } => {
                visit.site = self.site_at(path, SiteKind::Context);
                visit.can_vary = simulated || value.is_some();
                visit.has_simulator = simulated;
                self.answer_observation(path, visit.site, simulated, value, query.as_deref())
            }
            Question::Approval { tool, arguments } => self.answer_approval(path, tool, &arguments),
            Question::Clock => {
                visit.site = self.site_at(path, SiteKind::Clock);
                self.answer_clock(path, visit.site)
            }
            Question::Random => {
                visit.site = self.site_at(path, SiteKind::Random);
                visit.can_vary = true;
                self.answer_random_number(path, visit.site)
            }
        }
    }

    /// Records how the step at this path ended.
    pub fn tell(&mut self, path: &str, result: StepResult) {
        let was_live_model_call = self.live_model_calls.remove(path);
        if was_live_model_call
            && let Some(error) = &result.error
            && self.invalidates_rollout(error)
        {
            let message = error.message.clone();
            self.stop_as_unsupported(UnsupportedReason::ModelCallFailed { message });
        }

        let Some(visit_index) = self.open_visits.remove(path) else {
            return;
        };
        let Visit {
            site, call_index, ..
        } = self.visits[visit_index];
        if was_live_model_call {
            self.note_probed_reply(site, &result);
        }
        if let Some(call_index) = call_index {
            self.end_tool_call(call_index, site, &result);
        }
        if let Some(site) = site {
            self.check_rerun_chooser(path, site, &result);
        }
        self.visits[visit_index].result = Some(result);
    }

    /// True if this error of a live model call says nothing about the agent. A rejected API key is
    /// never the agent's behaviour, and no failure of a model belongs in a gate's new baseline
    /// or shows what a part of a prompt does.
    fn invalidates_rollout(&self, model_error: &RecordedError) -> bool {
        self.is_for_gate()
            || self.plan.probe.is_some()
            || model_error.class == ErrorClass::Authorization
    }

    /// Departs if the site is a chooser that ran again and made another choice.
    fn check_rerun_chooser(&mut self, path: &str, site: usize, result: &StepResult) {
        let recorded = &self.recording.sites[site];
        if self.entered_sites.contains(&site)
            && recorded.kind == SiteKind::Decision
            && recorded.step.value != result.value
        {
            let reason = DepartureReason::ChoiceChanged {
                now: result.value.to_string(),
                recorded: recorded.step.value.to_string(),
            };
            self.depart(path, Some(site), reason);
        }
    }

    /// Records that the app's entry point raised an error.
    ///
    /// That is an ordinary outcome if the recorded turn failed too, or if an intervention gave the
    /// code an error. Otherwise the code is broken. A gate's rollout then counts as crashed,
    /// because code that never got to act would seem to keep every rule.
    pub(crate) fn note_raised_error(&mut self, error: RaisedError) {
        let recorded_turn_failed = self.recording.turns.get(self.turn).is_some_and(had_error);
        let injects_error = self
            .plan
            .changes
            .iter()
            .filter_map(SiteChange::replacement)
            .any(|result| result.error.is_some());
        if self.early_end.is_some() || recorded_turn_failed || injects_error {
            return;
        }
        self.depart(END_OF_TURN, None, DepartureReason::Raised(error.clone()));
        if self.is_for_gate() {
            self.stop(RolloutEnd::Crashed(CrashReason::Raised(error)));
        }
    }

    pub(crate) fn add_export(&mut self, traces: Vec<u8>, logs: Vec<u8>) {
        let export = self.export_of_turn();
        export.traces.push(traces);
        export.logs.push(logs);
    }

    fn export_of_turn(&mut self) -> &mut ExportedTelemetry {
        self.exports
            .resize_with(self.turn + 1, ExportedTelemetry::default);
        &mut self.exports[self.turn]
    }

    /// Records that the workflow of the current turn has ended with this status.
    pub fn end_turn(&mut self, status: Status) {
        if self.early_end.is_none() {
            self.check_end_of_turn(status);
        }
        if self.status != Status::Failed {
            self.status = status;
        }
        self.turn += 1;
        if !self.is_on_record() && self.next_turn().is_some() {
            self.reused_turns = true;
        }
    }

    /// Departs if the turn skipped a held site, or ended with another status than its recording.
    fn check_end_of_turn(&mut self, status: Status) {
        let recording = self.recording;
        if let Some(site) = self.first_skipped_site() {
            let path = &recording.sites[site].step.site;
            self.depart(path, Some(site), DepartureReason::StepNotReached);
            return;
        }
        if let Some(turn) = recording.turns.get(self.turn)
            && !matches!(turn.status, Status::Open | Status::Unknown)
            && turn.status != status
        {
            let reason = DepartureReason::StatusChanged {
                now: status,
                recorded: turn.status,
            };
            self.depart(END_OF_TURN, Some(recording.sites.len()), reason);
        }
    }

    /// The first held site of the current turn that the code should have reached and did not.
    fn first_skipped_site(&self) -> Option<usize> {
        let held_sites = self.recording.sites.iter().take(self.plan.branch_point);
        for (index, site) in held_sites.enumerate() {
            let is_expected =
                site.turn == self.turn && !site.is_model_decision() && self.is_reachable(site);
            if is_expected && !self.reached_sites.contains(&index) {
                return Some(index);
            }
        }
        None
    }

    /// False for a site in another process, and for a site inside a step whose code has not run.
    fn is_reachable(&self, site: &Site) -> bool {
        !site.is_remote
            && site
                .outer
                .is_none_or(|outer| self.entered_sites.contains(&outer))
    }

    /// Ends the rollout and judges it.
    pub(crate) fn finish(mut self) -> RolloutOutcome {
        if let Some(site) = self.plan.required_site
            && !self.reached_sites.contains(&site)
            && !self.changed_sites.contains(&site)
        {
            let site = self.recording.sites[site].step.site.clone();
            self.stop_as_unsupported(UnsupportedReason::InterventionNotReached { site });
        }
        self.judge_choice_that_was_cut_short();
        let unplayed_spans = if self.is_for_gate() {
            self.unplayed_spans()
        } else {
            BTreeSet::new()
        };

        let final_status = self.early_end.is_none().then_some(self.status);
        let verdict = self.options.judge.is_bad(final_status, &self.calls);
        RolloutOutcome {
            end: self.early_end.unwrap_or(RolloutEnd::Finished(self.status)),
            is_bad: self.verdict.or(verdict.clone().unwrap_or(None)),
            judge_error: verdict.err(),
            calls: self.calls,
            departure: self.departure,
            visits: self.visits,
            reused_turns: self.reused_turns,
            has_fresh_draw: self.has_fresh_draw,
            exports: self.exports,
            unplayed_spans,
            prompt: self.prompt,
        }
    }

    /// The spans of the recorded steps that the rollout could not be expected to repeat, and did
    /// not.
    fn unplayed_spans(&self) -> BTreeSet<SpanId> {
        let mut spans = BTreeSet::new();
        for (index, site) in self.recording.sites.iter().enumerate() {
            if !self.is_reachable(site)
                && !self.reached_sites.contains(&index)
                && let Some(span_id) = site.step.span_id
            {
                spans.insert(span_id);
            }
        }
        spans
    }

    /// Stops the rollout. Only the first reason is kept, because a framework may catch the error
    /// with which the SDK stops, and try again.
    pub(crate) fn stop(&mut self, end: RolloutEnd) -> Answer {
        self.early_end.get_or_insert(end);
        Answer::Stop
    }

    pub(crate) fn stop_as_unsupported(&mut self, reason: UnsupportedReason) -> Answer {
        self.stop(RolloutEnd::Unsupported(reason))
    }

    fn is_for_gate(&self) -> bool {
        self.plan.purpose == RolloutPurpose::Gate
    }

    fn is_for_blame(&self) -> bool {
        self.plan.purpose == RolloutPurpose::Blame
    }

    fn is_on_record(&self) -> bool {
        !self.has_branched && self.departure.is_none()
    }

    fn site_at(&self, path: &str, kind: SiteKind) -> Option<usize> {
        self.recording.site_at(self.turn, path, kind)
    }

    fn recorded_site(&self, site: Option<usize>) -> Option<&'r Site> {
        site.map(|index| &self.recording.sites[index])
    }

    /// Records a departure, unless the rollout has already left the record. A step that has no site
    /// in the recording is placed after the last site that was reached.
    fn depart(&mut self, path: &str, site: Option<usize>, how: DepartureReason) {
        if !self.is_on_record() {
            return;
        }
        let after_last_reached = self.reached_sites.last().map_or(0, |last| last + 1);
        self.departure = Some(Departure {
            site: self.recording.site_key(self.turn, path),
            how,
            site_index: site.unwrap_or(after_last_reached),
        });
    }

    /// Marks the site as reached. Returns the site if it is held, and the code's question is the
    /// recorded one. Otherwise the rollout branches or departs here, if it has not already.
    ///
    /// `find_difference` compares the code's question with the recorded site.
    fn reach_and_compare(
        &mut self,
        path: &str,
        site: Option<usize>,
        find_difference: impl FnOnce(&Site) -> Option<DepartureReason>,
    ) -> Option<&'r Site> {
        let Some(index) = site else {
            self.depart(path, None, DepartureReason::UnrecordedStep);
            return None;
        };
        self.reached_sites.insert(index);
        if self.departure.is_some() {
            return None;
        }
        if index >= self.plan.branch_point {
            self.has_branched = true;
            return None;
        }
        let recorded = &self.recording.sites[index];
        if let Some(reason) = find_difference(recorded) {
            self.depart(path, site, reason);
            return None;
        }
        Some(recorded)
    }

    /// Like [`Self::reach_and_compare`], for a question that has nothing to compare.
    fn reach(&mut self, path: &str, site: Option<usize>) -> Option<&'r Site> {
        self.reach_and_compare(path, site, |_| None)
    }

    /// Returns the plan's intervention at this site, if it has one. The rollout then branches.
    fn apply_change(&mut self, site: Option<usize>) -> Option<&'r SiteChange> {
        let site = site?;
        let change = self
            .plan
            .changes
            .iter()
            .find(|change| change.site == site)?;
        self.has_branched = true;
        self.changed_sites.insert(site);
        Some(change)
    }

    /// Answers with the site's recorded result, or stops if the fixture lacks that result.
    fn answer_from_recording(&mut self, site: &Site) -> Answer {
        if site.lacks_result {
            let site = site.key.clone();
            return self.stop_as_unsupported(UnsupportedReason::ValueNotRecorded { site });
        }
        site.recorded_result().into()
    }
}

/// True if the recorded turn failed, or if any of its spans ended with an error.
fn had_error(turn: &FixtureTurn) -> bool {
    let has_failed_span = turn
        .rows
        .as_ref()
        .is_some_and(|run| run.spans.iter().any(|span| span.error));
    turn.status == Status::Failed || has_failed_span
}
