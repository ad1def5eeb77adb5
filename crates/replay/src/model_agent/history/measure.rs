//! Goes through the planned runs in their random order, until they or the calls run out.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use untaken_assembly::Prices;
use untaken_gate::{AskedRun, ChangedChoice, EarlierTurns, FlipOutcome, Gate, RunFlips};
use untaken_model::Text;
use untaken_stats::{SampledRun, Tally};

use super::choice::{Choice, Comparer};
use super::decisions::LoadedRun;
use super::flip::{self, Answers, FlipTest};
use super::plan::HistoryPlan;
use super::report::{
    FlipExample, FlipGroup, GroupCounter, HistoryReport, RunCounts, Stop, UnaskedDecisions,
    is_right, is_wrong,
};
use super::rounds::{Asker, Requests};
use super::{ChangeError, RunSource, judging};
use crate::error::ReplayError;
use crate::model_agent::{ModelEndpoint, ToolOrigin};

/// What [`HistoryPlan::run`] needs. To cancel it, set the flag in the endpoint's limits.
pub struct TrialSetup<'a> {
    /// Its limit on calls should be the plan's.
    pub endpoint: &'a ModelEndpoint,
    pub prices: &'a Prices,
    pub gate: Option<Gate>,
    /// Called after each model call.
    pub on_progress: &'a (dyn Fn(HistoryProgress) + Sync),
}

#[derive(Clone, Copy, Debug)]
pub struct HistoryProgress {
    /// How many runs have been asked to their end.
    pub runs: u64,
    pub model_calls: u32,
}

struct Trial<'a, S> {
    plan: &'a HistoryPlan,
    source: &'a S,
    endpoint: &'a ModelEndpoint,
    on_progress: &'a (dyn Fn(HistoryProgress) + Sync),
    asker: Asker<'a>,
    gate: Option<Gate>,
    runs: RunCounts,
    /// How many runs have been counted in `runs`.
    visited_runs: u64,
    decisions: u32,
    unasked: UnaskedDecisions,
    all: GroupCounter,
    right: GroupCounter,
    wrong: GroupCounter,
    flips: Vec<FlipGroup>,
    reworded: BTreeSet<String>,
    tools: ToolOrigin,
}

/// What has been found in the run that is being asked.
struct RunAnswers {
    flips: RunFlips,
    choices: Vec<ChangedChoice>,
}

impl HistoryPlan {
    /// It is an error if nothing could be asked because of a fault. After that, a fault ends the
    /// experiment, and the report has what was measured.
    pub fn run<S: RunSource>(
        &self,
        source: &S,
        setup: TrialSetup<'_>,
    ) -> Result<HistoryReport, S::Error> {
        let mut trial = Trial {
            plan: self,
            source,
            endpoint: setup.endpoint,
            on_progress: setup.on_progress,
            asker: Asker::new(setup.endpoint, setup.prices),
            gate: setup.gate,
            runs: RunCounts::default(),
            visited_runs: 0,
            decisions: 0,
            unasked: UnaskedDecisions::default(),
            all: GroupCounter::default(),
            right: GroupCounter::default(),
            wrong: GroupCounter::default(),
            flips: Vec::new(),
            reworded: BTreeSet::new(),
            tools: ToolOrigin::Recorded,
        };
        for sampled in &self.sample.runs {
            if !trial.asker.reserve(0) {
                break;
            }
            if let Err(error) = trial.visit(sampled) {
                if trial.runs.asked == 0 {
                    return Err(error);
                }
                let message = error.to_string();
                trial.asker.stopped = Some(Stop::Fault { message });
            }
        }
        Ok(trial.finish()?)
    }
}

impl<S: RunSource> Trial<'_, S> {
    fn visit(&mut self, sampled: &SampledRun) -> Result<(), S::Error> {
        let options = &self.plan.options;
        // A rule can be broken at any decision, such as by skipping a lookup.
        let takes_all = options.all_decisions || self.gate.is_some();
        let loaded = LoadedRun::load(self.source, sampled.run_id, &options.prose, takes_all)?;
        let mut run = match loaded {
            Ok(run) => run,
            Err(reason) => {
                self.runs.add_unaskable(reason);
                self.visited_runs += 1;
                return Ok(());
            }
        };
        run.rows.overview.labels = sampled.labels.iter().map(Text::new).collect();
        run.rows.overview.weight = Some(sampled.weight);
        let Some(sites) = self.reached_decisions(&run)? else {
            self.runs.not_changeable += 1;
            self.visited_runs += 1;
            return Ok(());
        };
        let earlier_turns = match &self.gate {
            Some(gate) if gate.needs_earlier_turns() => self.source.earlier_turns(&run.rows)?,
            _ => EarlierTurns::default(),
        };

        let mut run_answers = RunAnswers {
            flips: RunFlips {
                outcome: FlipOutcome::Kept,
                unchanged: Tally::default(),
                changed: Tally::default(),
                unit: sampled.unit,
            },
            choices: Vec::new(),
        };
        if sites.is_empty() {
            self.runs.unaffected += 1;
        } else if self.ask_run(sampled, &run, &sites, &mut run_answers)? {
            self.count_asked_run(sampled, &run, &run_answers.flips);
        } else {
            return Ok(());
        }
        self.visited_runs += 1;
        if let Some(gate) = &mut self.gate {
            gate.check_asked(&AskedRun {
                run: &run.rows,
                earlier_turns: &earlier_turns,
                flips: run_answers.flips,
                choices: run_answers.choices,
            });
        }
        Ok(())
    }

    /// The decisions whose prompts change. `None` if the change cannot be made in this run.
    fn reached_decisions(&self, run: &LoadedRun) -> Result<Option<Vec<usize>>, ReplayError> {
        let mut sites = Vec::new();
        for &site in &run.decisions {
            let Some(requests) = self.requests_at(run, site)? else {
                return Ok(None);
            };
            if requests.changed != requests.unchanged {
                sites.push(site);
            }
        }
        if sites.is_empty() && self.plan.change.is_used_by(run) {
            return Ok(None);
        }
        Ok(Some(sites))
    }

    fn requests_at(&self, run: &LoadedRun, site: usize) -> Result<Option<Requests>, ReplayError> {
        let exchange = run.exchange(site)?;
        let changed = self.plan.change.apply(run, &exchange);
        Ok(changed.map(|changed| Requests {
            unchanged: exchange.prompt,
            changed,
        }))
    }

    /// Returns false if the experiment stopped before any decision had its first round.
    fn ask_run(
        &mut self,
        sampled: &SampledRun,
        run: &LoadedRun,
        sites: &[usize],
        run_answers: &mut RunAnswers,
    ) -> Result<bool, S::Error> {
        let first_calls = self.plan.first_calls(sites.len() as u32);
        if !self.asker.reserve(first_calls) {
            return Ok(false);
        }
        let endpoint = self.endpoint;
        self.source
            .note_send(sampled.run_id, endpoint.host(), endpoint.max_calls())?;

        let earlier_decisions = self.decisions;
        for &site in sites {
            let outcome = match self.requests_at(run, site)? {
                Some(requests) => self.ask_decision(sampled, run, site, &requests, run_answers),
                None => FlipOutcome::Unsettled,
            };
            let has_flipped = matches!(run_answers.flips.outcome, FlipOutcome::Flipped { .. });
            if !has_flipped && !matches!(outcome, FlipOutcome::Kept) {
                run_answers.flips.outcome = outcome;
            }
        }
        let asked = self.decisions - earlier_decisions;
        if asked == 0 {
            return Ok(false);
        }

        // The answers that were never asked for could have gone either way.
        let not_reached = sites.len() as u32 - asked;
        let missing_answers = not_reached * self.plan.options.tries;
        run_answers.flips.unchanged.undecided += missing_answers;
        run_answers.flips.changed.undecided += missing_answers;
        self.unasked.not_reached += not_reached;
        self.unasked.not_consequential += run.skipped_decisions;
        Ok(true)
    }

    fn ask_decision(
        &mut self,
        sampled: &SampledRun,
        run: &LoadedRun,
        site: usize,
        requests: &Requests,
        run_answers: &mut RunAnswers,
    ) -> FlipOutcome {
        let tries = self.plan.options.tries;
        let mut changed_choices = Vec::new();
        let (Some(recorded), Some(first)) = (
            run.recorded_choice(site),
            self.ask_round(run, requests, tries, &mut changed_choices),
        ) else {
            return FlipOutcome::Unsettled;
        };
        self.decisions += 1;
        let unchanged = first.unchanged.iter().flatten();
        let comparer = Comparer::new(&run.prose, unchanged.chain([&recorded]));
        self.reworded.extend(comparer.reworded.iter().cloned());
        count_departures(&comparer, &recorded, &first, &mut run_answers.flips);

        let fresh_tries = flip::fresh_tries(tries);
        let ask_again = || self.ask_round(run, requests, fresh_tries, &mut changed_choices);
        let test = flip::test(&comparer, &first, ask_again);

        if let Some(gate) = &mut self.gate {
            for tool in requests.changed.tools.iter().flatten() {
                gate.note_tool(&tool.name);
            }
            let judged = changed_choices.iter();
            let judged = judged.map(|choice| judging::with_choice(run, site, choice));
            run_answers.choices.extend(judged);
        }
        match test {
            FlipTest::Kept => FlipOutcome::Kept,
            FlipTest::Unsettled => FlipOutcome::Unsettled,
            FlipTest::Flipped { from, to } => {
                let group = describe_flip(&comparer, &recorded, &from, &to);
                self.add_flip(group, sampled, run, site)
            }
        }
    }

    /// Adds the new answers to the changed request to `changed_choices`, unless they are there.
    fn ask_round(
        &mut self,
        run: &LoadedRun,
        requests: &Requests,
        tries: u32,
        changed_choices: &mut Vec<Choice>,
    ) -> Option<Answers> {
        let runs = self.runs.asked;
        let endpoint = self.endpoint;
        let on_progress = self.on_progress;
        let on_call = || {
            let model_calls = endpoint.calls_sent();
            on_progress(HistoryProgress { runs, model_calls });
        };
        let answers = self.asker.ask(run, requests, tries, &on_call)?;
        for choice in answers.changed.iter().flatten() {
            if !changed_choices.contains(choice) {
                changed_choices.push(choice.clone());
            }
        }
        Some(answers)
    }

    fn add_flip(
        &mut self,
        new: FlipGroup,
        sampled: &SampledRun,
        run: &LoadedRun,
        site: usize,
    ) -> FlipOutcome {
        let outcome = FlipOutcome::Flipped {
            from: new.from.clone(),
            to: new.describe_target(),
        };
        let is_same = |group: &FlipGroup| {
            group.from == new.from && group.describe_target() == new.describe_target()
        };
        let index = self.flips.iter().position(is_same);
        let index = index.unwrap_or(self.flips.len());
        if index == self.flips.len() {
            self.flips.push(new);
        }

        let recording = &run.prepared.recording;
        let group = &mut self.flips[index];
        group.right += u32::from(is_right(sampled));
        group.wrong += u32::from(is_wrong(sampled));
        group.decisions.push(FlipExample {
            run_id: sampled.run_id,
            site: recording.sites[site].key.clone(),
            span_id: recording.span_of_choice(site),
        });
        outcome
    }

    fn count_asked_run(&mut self, sampled: &SampledRun, run: &LoadedRun, flips: &RunFlips) {
        self.runs.asked += 1;
        self.tools = self.tools.max(run.prepared.tool_origin);
        self.all.add(sampled, flips);
        if is_right(sampled) {
            self.right.add(sampled, flips);
        }
        if is_wrong(sampled) {
            self.wrong.add(sampled, flips);
        }
    }

    fn finish(mut self) -> Result<HistoryReport, ReplayError> {
        self.runs.selected = self.plan.sample.selected;
        self.runs.not_reached = self.runs.selected - self.visited_runs;
        if self.runs.asked == 0 {
            if let Some(refusal) = self.asker.refusal {
                return Err(refusal);
            }
            if self.runs.unmeasured() == 0 {
                return Err(ChangeError::NothingChanges.into());
            }
        }
        if let Some(gate) = &mut self.gate
            && (self.runs.unmeasured() > 0 || self.asker.stopped.is_some())
        {
            gate.note_unchecked_runs();
        }
        self.flips
            .sort_by_key(|group| Reverse(group.decisions.len()));

        Ok(HistoryReport {
            host: self.endpoint.host().into(),
            runs: self.runs,
            decisions: self.decisions,
            decisions_not_asked: self.unasked,
            all: self.all.finish(),
            right: self.right.finish(),
            wrong: self.wrong.finish(),
            flips: self.flips,
            instructions: self.plan.instructions().cloned(),
            reworded: self.reworded,
            tools: self.tools,
            undecided: self.asker.undecided,
            model_calls: self.endpoint.calls_sent(),
            unchanged: self.asker.unchanged,
            changed: self.asker.changed,
            stopped: self.asker.stopped,
            gate: self.gate.map(|gate| gate.finish(None)),
        })
    }
}

/// Only first rounds are counted, since the later ones are made where a difference was seen.
fn count_departures(
    comparer: &Comparer<'_>,
    recorded: &Choice,
    first: &Answers,
    flips: &mut RunFlips,
) {
    let recorded = comparer.signature(recorded);
    let departs = |answer: &Option<Choice>| Some(comparer.signature(answer.as_ref()?) != recorded);
    for answer in &first.unchanged {
        flips.unchanged.add(departs(answer));
    }
    for answer in &first.changed {
        flips.changed.add(departs(answer));
    }
}

fn describe_flip(
    comparer: &Comparer<'_>,
    recorded: &Choice,
    from: &Choice,
    to: &Choice,
) -> FlipGroup {
    let mut group = FlipGroup {
        from: from.label(),
        to: to.label(),
        to_recorded: comparer.signature(to) == comparer.signature(recorded),
        ..FlipGroup::default()
    };
    if group.from == group.to {
        group.arguments = comparer.differing_arguments(from, to);
    }
    group
}
