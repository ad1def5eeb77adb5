//! Finds the step that made a recorded run go wrong.
//!
//! Replay the run from its start, with every choice drawn anew, and it may go wrong only now and
//! then. Keep all of its steps as recorded, and it always goes wrong. Somewhere in between, keeping
//! one more step makes the bad outcome much more likely. That step is the cause. For example:
//!
//! | Steps kept as recorded | Bad rollouts |
//! |---|---|
//! | none | 30% |
//! | the first | 30% |
//! | the first two | 100% |
//!
//! Here the second step is the cause, although the first came earlier and a third may have done the
//! damage.
//!
//! This module uses these terms:
//!
//! - A **variable** is a site whose result can be drawn anew. Variables are numbered from 0.
//! - The **risk** at **position** `p` is the chance of a bad outcome if the first `p` variables are
//!   held as recorded. The docs write this as V(p). Variable `p` lies between the positions `p` and
//!   `p + 1`. After the last variable the risk is 1, because that is the recorded run.
//! - The **leverage** of variable `p` is the rise in risk across it: V(p + 1) − V(p).
//!
//! Measuring every position would take too many rollouts. So a search, in [`search`], first homes
//! in on a suspect, and chooses each rollout by the outcomes so far. That favours lucky streaks, so
//! the search's rollouts cannot give an honest interval. Each leverage in the report therefore
//! comes from new rollouts, whose number is fixed before they are played.
//!
//! A step says when a run went wrong, and often not why. So if the search arrives at a model's
//! decision, or at observations that cannot be drawn anew, [`context`] takes over.

pub mod context;
mod repair;
mod report;
mod search;

use std::collections::BTreeMap;
use std::ops::Range;

use untaken_stats::{Estimate, Tally, Z_99, difference};
use untaken_vocabulary::Status;

use self::context::{ContextConclusion, ContextReport, ContextSearch, RecordedRun};
pub use self::repair::Repair;
pub use self::report::{BlameReport, Cause, Conclusion, SiteMeasurement};
use self::search::{JumpSearch, Suspect};
use crate::error::{InputError, MeasurementError, ReplayError};
use crate::judge::OutcomeJudge;
use crate::outcome::{RolloutEnd, RolloutOutcome};
use crate::plan::{RolloutPlan, RolloutPurpose};
use crate::recording::Recording;
use crate::runner::RolloutRunner;
use crate::site::SiteKind;

/// The fault is systematic if this many rollouts from the start are all bad. The risk at the start
/// is then above 0.88, with 95% confidence.
const BAD_ROLLOUTS_FOR_SYSTEMATIC: u32 = 30;
/// While it tests for a systematic fault, the engine plays this many rollouts at a time.
const MIN_BASELINE_BATCH: usize = 2;
const MAX_BASELINE_BATCH: usize = 6;

// Numbers of rollouts on each side of a variable.
/// With fewer, a measurement is discarded.
const MIN_ROLLOUTS_PER_SIDE: u32 = 8;
/// The usual number for confirming a suspect.
const USUAL_ROLLOUTS_PER_SIDE: u32 = 22;
/// A survey of the remaining variables is made only if the budget allows this many.
const MIN_SURVEY_ROLLOUTS_PER_SIDE: u32 = 14;
const MAX_SURVEY_ROLLOUTS_PER_SIDE: u32 = 40;

/// The search stops once it gives one suspect this probability.
const SEARCH_CERTAINTY: f64 = 0.97;
/// The most rollouts that the search plays before it learns from them.
const MAX_SEARCH_BATCH: usize = 4;
/// The search gives up if more rollouts than this are undecided, and they are over two thirds of
/// all.
const MAX_UNDECIDED_ROLLOUTS: u32 = 20;
/// How many suspects may be tested. Each test has a chance of 0.5% of blaming a harmless step.
const MAX_CONFIRMATION_ATTEMPTS: usize = 5;
/// A further cause is sought only if the remaining rise in risk could be at least this large.
const MIN_RISE_WORTH_SEEKING: f64 = 0.08;

/// The most rollouts that the first search leaves for trying repairs.
const MAX_RESERVED_FOR_REPAIRS: u32 = 40;
/// The most rollouts for checking whether the risk also rises before the first cause, or after it.
const MAX_ROLLOUTS_BEFORE_CAUSE: u32 = 60;
const MAX_ROLLOUTS_AFTER_CAUSE: u32 = 120;
/// The check after the first cause is made only if this many rollouts are left.
const MIN_BUDGET_TO_CHECK_AFTER_CAUSE: u32 = 10 * USUAL_ROLLOUTS_PER_SIDE;
/// With fewer rollouts left, a survey is a better use of them than the search for a further cause.
const MIN_BUDGET_FOR_FURTHER_CAUSE: u32 = 8 * USUAL_ROLLOUTS_PER_SIDE;

/// The usual budget for finding the step, and again for searching its context.
pub const ROLLOUTS_PER_STAGE: u32 = 200;
/// The search of the steps keeps this much of a small budget, since it can do little with less.
const MIN_BUDGET_FOR_STEPS: u32 = 150;
/// If at least this share of so many rollouts from the start is bad, no step can have much leverage,
/// and the context is searched first.
const USUALLY_BAD_RISK: f64 = 0.55;
const ROLLOUTS_FOR_USUALLY_BAD: u32 = 12;

#[derive(Default)]
pub struct BlameSettings {
    /// The most rollouts for finding the step. By default that takes the whole budget, or shares it
    /// if there is a context to search.
    pub step_budget: Option<u32>,
    /// A model to try if the bad choice is the recorded model's habit.
    pub other_model: Option<String>,
}

/// Finds the causes of the recorded run's bad outcome, within the runner's budget.
pub fn run(
    mut runner: RolloutRunner<'_>,
    settings: &BlameSettings,
) -> Result<BlameReport, ReplayError> {
    let budget = runner.rollouts_left();
    let plain = runner.play_plain_replay(RolloutPlan::unchanged())?;
    check_reproduces_bad_run(&plain, &runner.options.judge)?;

    let recorded = RecordedRun {
        recording: runner.recording,
        plain: &plain,
        judge: &runner.options.judge,
    };
    let mut investigation = Investigation {
        runner,
        recorded,
        other_model: settings.other_model.as_deref(),
        step_budget: settings
            .step_budget
            .unwrap_or_else(|| share_for_steps(budget, recorded)),
        variables: sites_that_can_vary(&plain),
        samples: Vec::new(),
        measurements: BTreeMap::new(),
        causes: Vec::new(),
        confirmation_attempts: 0,
        is_systematic: false,
        repairs: Vec::new(),
        context: None,
        recorded_run_failed: plain.has_failed(),
    };
    investigation.investigate()?;
    let leak = investigation.runner.check_for_leak(&plain)?;
    Ok(investigation.into_report(leak))
}

/// Enough for each stage that the recording may need. Without the agent's code, only a failure
/// needs a search for the step.
pub fn default_budget(recording: &Recording) -> u32 {
    let mut sites = recording.sites.iter();
    let may_have_context =
        sites.any(|site| matches!(site.kind, SiteKind::Model | SiteKind::Context));
    let has_failed = recording
        .turns
        .iter()
        .any(|turn| turn.status == Status::Failed);
    if may_have_context && (recording.has_code || has_failed) {
        return 2 * ROLLOUTS_PER_STAGE;
    }
    ROLLOUTS_PER_STAGE
}

fn share_for_steps(budget: u32, recorded: RecordedRun<'_>) -> u32 {
    if recorded.model_calls().is_empty() && recorded.fixed_observations().is_empty() {
        return budget;
    }
    let after_context = budget.saturating_sub(ROLLOUTS_PER_STAGE);
    after_context.max(budget / 2).max(MIN_BUDGET_FOR_STEPS)
}

/// Blame makes sense only if an unchanged replay follows the recording and is bad.
fn check_reproduces_bad_run(
    plain: &RolloutOutcome,
    judge: &OutcomeJudge,
) -> Result<(), ReplayError> {
    if let Some(departure) = &plain.departure {
        return Err(MeasurementError::CodeDeparts(departure.clone()).into());
    }
    if let RolloutEnd::Unsupported(reason) = &plain.end {
        return Err(MeasurementError::ReplayUnsupported(reason.clone()).into());
    }
    if let RolloutEnd::Crashed(reason) = &plain.end {
        return Err(MeasurementError::ReplayCrashed(reason.clone()).into());
    }
    if plain.is_bad != Some(true) {
        let definition = judge.to_string();
        return Err(InputError::RecordedRunIsNotBad { definition }.into());
    }
    Ok(())
}

fn sites_that_can_vary(plain: &RolloutOutcome) -> Vec<usize> {
    let mut sites: Vec<usize> = plain
        .visits
        .iter()
        .filter(|visit| visit.can_vary)
        .filter_map(|visit| visit.site)
        .collect();
    sites.sort_unstable();
    sites.dedup();
    sites
}

/// Everything that one `blame` has learnt so far.
struct Investigation<'a> {
    runner: RolloutRunner<'a>,
    recorded: RecordedRun<'a>,
    other_model: Option<&'a str>,
    /// The search of the steps ends when the runner has played this many rollouts. What a search of
    /// a context plays is added to it.
    step_budget: u32,
    /// For each variable, the index of its site in the recording. The list is in ascending order.
    variables: Vec<usize>,
    /// Every rollout so far, except those that tried a repair.
    samples: Vec<Sample>,
    /// The measurement of each variable that has one.
    measurements: BTreeMap<usize, SiteTallies>,
    /// The variables whose leverage has been confirmed, in the order in which they were found.
    causes: Vec<usize>,
    confirmation_attempts: usize,
    /// True if the run goes wrong whatever is drawn anew.
    is_systematic: bool,
    /// The repairs that have been tried.
    repairs: Vec<Repair>,
    context: Option<ContextReport>,
    recorded_run_failed: bool,
}

/// One rollout that branched at a position.
struct Sample {
    position: usize,
    outcome: RolloutOutcome,
}

/// The rollouts at the positions just before and just after a variable.
#[derive(Clone, Copy)]
struct SiteTallies {
    before: Tally,
    /// `None` for the last variable, after which the risk is known to be 1.
    after: Option<Tally>,
}

impl SiteTallies {
    /// `z` sets the confidence of the interval, for example [`Z_99`].
    fn leverage(self, z: f64) -> Estimate {
        difference(self.after, self.before, z)
    }

    fn rollouts(self) -> u32 {
        self.before.total() + self.after.map_or(0, Tally::total)
    }
}

/// A range of variables, and how much the risk seems to rise across them.
struct Stretch {
    variables: Range<usize>,
    rise: Estimate,
}

impl Investigation<'_> {
    fn investigate(&mut self) -> Result<(), ReplayError> {
        // Without the agent's code, only the model can be at fault.
        if !self.recorded.recording.has_code && self.recorded.call_behind_bad_call().is_some() {
            return self.search_context(None, 0);
        }
        self.is_systematic = self.is_always_bad()?;
        if self.is_systematic {
            self.try_systematic_repairs()?;
            return self.search_context(None, 0);
        }

        let is_context_first = self.has_usually_bad_model()?;
        if is_context_first {
            // Any step but a model call needs its share of the budget, whatever the context shows.
            let kept_for_steps = if self.do_only_models_vary() {
                0
            } else {
                self.rollouts_left()
            };
            self.search_context(None, kept_for_steps)?;
            if self.is_context_settled() && self.do_only_models_vary() {
                return Ok(());
            }
        }
        let reserved_for_repairs = (self.rollouts_left() / 8).min(MAX_RESERVED_FOR_REPAIRS);
        self.find_cause(0..self.variables.len(), reserved_for_repairs)?;
        let cause = self.causes.first().copied();
        if let Some(cause) = cause {
            self.try_repairs_of_cause(cause)?;
        }
        if !is_context_first || (cause.is_some() && !self.is_context_settled()) {
            self.search_context(cause.map(|cause| self.variables[cause]), 0)?;
        }
        if let Some(cause) = cause {
            self.find_further_causes(cause)?;
        }
        self.survey_remaining_variables()
    }

    /// The rollouts for the search of the steps. One is kept for the final check for leaked state.
    fn rollouts_left(&self) -> u32 {
        let share_left = self
            .step_budget
            .saturating_sub(self.runner.rollouts_played());
        self.runner
            .rollouts_left()
            .min(share_left)
            .saturating_sub(1)
    }

    fn has_usually_bad_model(&mut self) -> Result<bool, ReplayError> {
        if self.recorded.likeliest_target().is_none() {
            return Ok(false);
        }
        let missing = ROLLOUTS_FOR_USUALLY_BAD.saturating_sub(self.tally_at(0).total());
        self.play_at(&[0], missing)?;
        Ok(self.rough_risk_at(0).value >= USUALLY_BAD_RISK)
    }

    fn do_only_models_vary(&self) -> bool {
        let sites = &self.recorded.recording.sites;
        self.variables
            .iter()
            .all(|&site| sites[site].kind == SiteKind::Model)
    }

    fn is_context_settled(&self) -> bool {
        let conclusion = self.context.as_ref().map(|context| context.conclusion);
        matches!(
            conclusion,
            Some(ContextConclusion::Parts | ContextConclusion::Habit)
        )
    }

    /// Searches what was known at the site of the cause, or at the bad choice if no step is blamed.
    /// A cause that is not a choice, such as a result from a simulator, has no context.
    fn search_context(
        &mut self,
        cause: Option<usize>,
        reserved_rollouts: u32,
    ) -> Result<(), ReplayError> {
        let recorded = self.recorded;
        let mut observations = recorded.fixed_observations();
        let mut target = recorded.likeliest_target();
        if let Some(cause) = cause {
            if !matches!(
                recorded.recording.sites[cause].kind,
                SiteKind::Model | SiteKind::Decision
            ) {
                return Ok(());
            }
            observations.retain(|&site| site < cause);
            target = recorded.target_at(cause);
        }

        let played_before = self.runner.rollouts_played();
        let mut search = ContextSearch {
            runner: &mut self.runner,
            run: recorded,
            other_model: self.other_model,
            // The final check for leaked state takes one rollout.
            reserved_rollouts: reserved_rollouts + u32::from(recorded.recording.has_code),
        };
        let mut report = match target {
            Some(target) => search.of_model_call(target)?,
            None => None,
        };
        // The code may act on an observation itself, without showing it to the model.
        let has_no_cause = |report: &ContextReport| report.causes.is_empty();
        if recorded.recording.has_code && report.as_ref().is_none_or(has_no_cause) {
            report = search.of_observations(&observations)?.or(report);
        }
        self.context = report.or(self.context.take());
        self.step_budget += self.runner.rollouts_played() - played_before;
        Ok(())
    }

    /// Plays `times` rollouts at each position, or as many as the budget allows. Returns the tally
    /// of the new rollouts at each position.
    fn play_at(&mut self, positions: &[usize], times: u32) -> Result<Vec<Tally>, ReplayError> {
        let plans: Vec<RolloutPlan> = positions
            .iter()
            .map(|&position| self.plan_at(position))
            .collect();
        let affordable_times = self.rollouts_left() / positions.len().max(1) as u32;
        let outcomes_by_position = self.runner.play_each(&plans, times.min(affordable_times))?;

        let mut tallies = Vec::new();
        for (&position, outcomes) in positions.iter().zip(outcomes_by_position) {
            let mut tally = Tally::default();
            for outcome in outcomes {
                tally.add(outcome.is_bad);
                self.samples.push(Sample { position, outcome });
            }
            tallies.push(tally);
        }
        Ok(tallies)
    }

    fn plan_at(&self, position: usize) -> RolloutPlan {
        // A run without variables is replayed from its start.
        let branch_point = self.variables.get(position).copied().unwrap_or(0);
        RolloutPlan {
            purpose: RolloutPurpose::Blame,
            ..RolloutPlan::branching_at(branch_point)
        }
    }

    /// The tally of all the samples at these positions.
    fn tally_over(&self, positions: Range<usize>) -> Tally {
        self.samples
            .iter()
            .filter(|sample| positions.contains(&sample.position))
            .map(|sample| sample.outcome.is_bad)
            .collect()
    }

    fn tally_at(&self, position: usize) -> Tally {
        self.tally_over(position..position + 1)
    }

    /// Plays rollouts from the start until one is not bad, or until so many are bad that the fault
    /// is systematic.
    fn is_always_bad(&mut self) -> Result<bool, ReplayError> {
        let batch_size = self
            .runner
            .worker_count()
            .clamp(MIN_BASELINE_BATCH, MAX_BASELINE_BATCH);
        loop {
            let baseline = self.tally_at(0);
            if baseline.bad < baseline.total() || self.rollouts_left() == 0 {
                return Ok(false);
            }
            if baseline.bad >= BAD_ROLLOUTS_FOR_SYSTEMATIC {
                return Ok(true);
            }
            self.play_at(&[0], batch_size as u32)?;
        }
    }

    /// Looks for one cause among these variables, and adds it to `causes`. If the first suspect is
    /// confirmed, about `reserved_rollouts` are left over.
    fn find_cause(
        &mut self,
        variables: Range<usize>,
        reserved_rollouts: u32,
    ) -> Result<(), ReplayError> {
        if variables.is_empty() {
            return Ok(());
        }
        while self.confirmation_attempts < MAX_CONFIRMATION_ATTEMPTS
            && self.rollouts_left() >= 2 * MIN_ROLLOUTS_PER_SIDE
        {
            let Some(suspect) = self.search_for_suspect(variables.clone(), reserved_rollouts)?
            else {
                return Ok(());
            };
            let rollouts_per_side = suspect.rollouts_to_confirm().max(USUAL_ROLLOUTS_PER_SIDE);
            let measurement = self.measure(suspect.variable, rollouts_per_side)?;
            self.confirmation_attempts += 1;
            // The suspect is a cause if its leverage is above zero with 99% confidence.
            if measurement.is_some_and(|measurement| measurement.leverage(Z_99).low > 0.0) {
                self.causes.push(suspect.variable);
                return Ok(());
            }
        }
        Ok(())
    }

    /// Plays rollouts until one variable is very likely to be the cause, or until the search's part
    /// of the budget is spent. Returns `None` if further rollouts can teach nothing.
    fn search_for_suspect(
        &mut self,
        variables: Range<usize>,
        reserved_rollouts: u32,
    ) -> Result<Option<Suspect>, ReplayError> {
        let mut search = JumpSearch::new(variables, self.variables.len());
        for sample in &self.samples {
            search.learn(sample.position, sample.outcome.is_bad);
        }

        // Keep enough for the usual confirmation, but no more than three fifths of what is left.
        let kept_for_confirming = (2 * USUAL_ROLLOUTS_PER_SIDE).min(self.rollouts_left() * 3 / 5);
        let batch_size = self.runner.worker_count().min(MAX_SEARCH_BATCH);
        while search.likeliest_suspect().probability < SEARCH_CERTAINTY
            && self.rollouts_left() > kept_for_confirming + reserved_rollouts
        {
            let first_new_sample = self.samples.len();
            self.play_at(&search.most_informative_positions(batch_size), 1)?;
            let new_samples = &self.samples[first_new_sample..];
            if new_samples.is_empty() || self.are_most_samples_undecided() {
                return Ok(None);
            }
            for sample in new_samples {
                search.learn(sample.position, sample.outcome.is_bad);
            }
        }
        Ok(Some(search.likeliest_suspect()))
    }

    fn are_most_samples_undecided(&self) -> bool {
        let all = self.tally_over(0..self.variables.len());
        all.undecided > MAX_UNDECIDED_ROLLOUTS && all.undecided > 2 * (all.bad + all.good)
    }

    /// Measures one variable on new rollouts. Returns `None` if the budget allowed too few.
    fn measure(
        &mut self,
        variable: usize,
        rollouts_per_side: u32,
    ) -> Result<Option<SiteTallies>, ReplayError> {
        let positions = self.positions_around(variable);
        let tallies = self.play_at(&positions, rollouts_per_side)?;
        if tallies
            .iter()
            .any(|tally| tally.total() < MIN_ROLLOUTS_PER_SIDE)
        {
            return Ok(None);
        }
        let measurement = SiteTallies {
            before: tallies[0],
            after: tallies.get(1).copied(),
        };
        self.measurements.insert(variable, measurement);
        Ok(Some(measurement))
    }

    /// The positions before and after a variable. The position after the last variable is the
    /// recorded run, so it needs no rollouts.
    fn positions_around(&self, variable: usize) -> Vec<usize> {
        if variable + 1 < self.variables.len() {
            vec![variable, variable + 1]
        } else {
            vec![variable]
        }
    }

    /// Looks for another cause before the first cause and after it, if the risk rises there too.
    fn find_further_causes(&mut self, cause: usize) -> Result<(), ReplayError> {
        let earlier_variables = 0..cause;
        let later_variables = cause + 1..self.variables.len();
        if !earlier_variables.is_empty() {
            let times = (self.rollouts_left() / 5).min(MAX_ROLLOUTS_BEFORE_CAUSE);
            self.play_at(&[0], times)?;
        }
        if !later_variables.is_empty() && self.rollouts_left() >= MIN_BUDGET_TO_CHECK_AFTER_CAUSE {
            let times = (self.rollouts_left() / 8).min(MAX_ROLLOUTS_AFTER_CAUSE);
            self.play_at(&[cause + 1], times)?;
        }

        let mut stretches = Vec::new();
        if !earlier_variables.is_empty() {
            stretches.push(Stretch {
                variables: earlier_variables,
                rise: self.rough_risk_at(cause).minus(self.rough_risk_at(0)),
            });
        }
        if !later_variables.is_empty() {
            stretches.push(Stretch {
                variables: later_variables,
                rise: Estimate::CERTAIN.minus(self.rough_risk_at(cause + 1)),
            });
        }
        stretches.retain(|stretch| {
            stretch.rise.low > 0.0 && stretch.rise.high >= MIN_RISE_WORTH_SEEKING
        });
        // Search the stretch with the larger rise first.
        stretches.sort_by(|left, right| right.rise.value.total_cmp(&left.rise.value));

        for stretch in stretches {
            if self.rollouts_left() >= MIN_BUDGET_FOR_FURTHER_CAUSE {
                self.find_cause(stretch.variables, 0)?;
            }
        }
        Ok(())
    }

    /// The risk at a position, with a narrow interval of one standard error. It only guides the
    /// search, and is never reported.
    fn rough_risk_at(&self, position: usize) -> Estimate {
        const ONE_STANDARD_ERROR: f64 = 1.0;
        let risk = self.tally_at(position).risk(ONE_STANDARD_ERROR);
        // With no decided rollout, the search takes both outcomes to be equally likely.
        let value = risk.measured_value().unwrap_or(0.5);
        Estimate { value, ..risk }
    }

    /// Measures all the variables that have no measurement yet, if the budget is enough for all.
    fn survey_remaining_variables(&mut self) -> Result<(), ReplayError> {
        let unmeasured: Vec<usize> = (0..self.variables.len())
            .filter(|variable| !self.measurements.contains_key(variable))
            .collect();
        let mut positions: Vec<usize> = unmeasured
            .iter()
            .flat_map(|&variable| self.positions_around(variable))
            .collect();
        // Neighbouring variables share the position between them.
        positions.dedup();

        let affordable_times = self.rollouts_left() / positions.len().max(1) as u32;
        let times = affordable_times.min(MAX_SURVEY_ROLLOUTS_PER_SIDE);
        if times < MIN_SURVEY_ROLLOUTS_PER_SIDE {
            return Ok(());
        }
        let tallies = self.play_at(&positions, times)?;
        let tally_by_position: BTreeMap<usize, Tally> =
            positions.into_iter().zip(tallies).collect();
        for variable in unmeasured {
            // Ctrl-C can leave a position with fewer rollouts than were planned.
            if let Some(&before) = tally_by_position.get(&variable)
                && before.total() >= MIN_ROLLOUTS_PER_SIDE
            {
                let after = tally_by_position.get(&(variable + 1)).copied();
                self.measurements
                    .insert(variable, SiteTallies { before, after });
            }
        }
        Ok(())
    }
}
