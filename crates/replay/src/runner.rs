//! Plays rollouts, several at a time, within a budget.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use untaken_conversation::Prompt;
use untaken_vocabulary::Status;

use crate::error::{InputError, MeasurementError, ReplayError};
use crate::options::ReplayOptions;
use crate::outcome::{Departure, RolloutEnd, RolloutOutcome};
use crate::plan::RolloutPlan;
use crate::reasons::UnsupportedReason;
use crate::recording::Recording;
use crate::rollout::Rollout;

/// Runs the code under test.
pub trait Agent: Sync {
    /// How many rollouts the agent can play at once.
    fn worker_count(&self) -> usize;

    /// Plays every turn of the rollout on the worker with this index. An error means that no
    /// rollout can be played at all. A fault that costs only this rollout is recorded in `rollout`.
    fn play(&self, worker_index: usize, rollout: &mut Rollout<'_>) -> Result<(), ReplayError>;

    /// The prompt that the agent would send at this site, if that is known without running code.
    fn prompt_to_send(&self, _site: usize) -> Result<Option<Prompt>, ReplayError> {
        Ok(None)
    }
}

pub struct RolloutRunner<'a> {
    pub(crate) recording: &'a Recording,
    pub(crate) options: &'a ReplayOptions,
    pub(crate) agent: &'a dyn Agent,
    /// Called after each rollout.
    on_progress: &'a (dyn Fn() + Sync),
    /// The most rollouts to play.
    budget: u32,
    rollouts_played: u32,
    next_replicate: u64,
    /// How the undecided rollouts ended, and how many ended in each way.
    undecided: BTreeMap<EndKey, (RolloutEnd, u32)>,
}

/// What an experiment spent, and what may limit the trust in its result.
#[derive(Serialize)]
pub struct ExperimentCost {
    pub rollouts: u32,
    pub model_calls: u32,
    /// How the undecided rollouts ended, and how many ended in each way. The commonest comes first.
    pub undecided: Vec<(RolloutEnd, u32)>,
    /// If state leaked between rollouts, the symptom in words.
    pub leak: Option<String>,
    pub interrupted: bool,
}

impl ExperimentCost {
    /// The entries of `undecided` that a higher limit on calls would not have prevented.
    pub fn faults(&self) -> impl Iterator<Item = &(RolloutEnd, u32)> {
        self.undecided.iter().filter(|(end, _)| {
            !matches!(
                end,
                RolloutEnd::Unsupported(crate::UnsupportedReason::OutOfModelCalls)
            )
        })
    }

    /// True if faults cost a tenth of the rollouts. Each widens an interval both ways, so they are
    /// then a likelier reason for an open question than the budget is.
    pub fn has_many_faults(&self) -> bool {
        let count: u32 = self.faults().map(|(_, count)| count).sum();
        count > 0 && count >= self.rollouts.div_ceil(10)
    }
}

/// How an unchanged replay after an experiment differed from the unchanged replay before it. Any
/// difference means that the code keeps state from one rollout to the next.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StateLeak {
    #[error("{0}")]
    NewDeparture(Departure),
    #[error("it ended in another way")]
    DifferentEnd,
}

/// A [`RolloutEnd`] with its reason as text. Ends are grouped and sorted by what the user reads.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum EndKey {
    Finished(Status),
    Decided,
    Unsupported(String),
    Crashed(String),
}

impl From<&RolloutEnd> for EndKey {
    fn from(end: &RolloutEnd) -> Self {
        match end {
            RolloutEnd::Finished(status) => Self::Finished(*status),
            RolloutEnd::Decided => Self::Decided,
            RolloutEnd::Unsupported(reason) => Self::Unsupported(reason.to_string()),
            RolloutEnd::Crashed(reason) => Self::Crashed(reason.to_string()),
        }
    }
}

/// The plans that are waiting for a worker.
struct PlanQueue<'a> {
    plans: &'a [RolloutPlan],
    next_index: AtomicUsize,
}

/// The outcome of the plan with this index in the queue.
struct QueuedOutcome {
    queue_index: usize,
    outcome: RolloutOutcome,
}

impl<'a> RolloutRunner<'a> {
    /// `budget` is the most rollouts that the runner will play.
    pub fn new(
        recording: &'a Recording,
        options: &'a ReplayOptions,
        agent: &'a dyn Agent,
        budget: u32,
    ) -> Self {
        Self {
            recording,
            options,
            agent,
            on_progress: &|| {},
            budget,
            rollouts_played: 0,
            next_replicate: 0,
            undecided: BTreeMap::new(),
        }
    }

    /// Calls `on_progress` after each rollout.
    #[must_use]
    pub fn with_progress(self, on_progress: &'a (dyn Fn() + Sync)) -> Self {
        Self {
            on_progress,
            ..self
        }
    }

    pub(crate) fn worker_count(&self) -> usize {
        self.agent.worker_count()
    }

    pub(crate) fn rollouts_played(&self) -> u32 {
        self.rollouts_played
    }

    /// Ctrl-C empties the budget, so that an experiment ends and reports what it has measured.
    pub(crate) fn rollouts_left(&self) -> u32 {
        if self.is_interrupted() {
            0
        } else {
            self.budget - self.rollouts_played
        }
    }

    fn is_interrupted(&self) -> bool {
        self.options.interrupted.load(Relaxed)
    }

    /// Plays each plan `times` times, or as often as the budget allows for all of them. Returns the
    /// outcomes of each plan.
    ///
    /// The nth rollouts of all the plans share their random numbers with each other, and with no
    /// other rollout. Luck then affects the plans alike, which makes them easier to compare.
    pub(crate) fn play_each(
        &mut self,
        plans: &[RolloutPlan],
        times: u32,
    ) -> Result<Vec<Vec<RolloutOutcome>>, ReplayError> {
        let affordable_times = self.rollouts_left() / plans.len().max(1) as u32;
        let mut queue = Vec::new();
        for _ in 0..times.min(affordable_times) {
            for plan in plans {
                queue.push(RolloutPlan {
                    replicate: self.next_replicate,
                    ..plan.clone()
                });
            }
            self.next_replicate += 1;
        }

        let mut outcomes_by_plan: Vec<Vec<RolloutOutcome>> =
            plans.iter().map(|_| Vec::new()).collect();
        for played in self.play_queue(&queue, self.worker_count())? {
            outcomes_by_plan[played.queue_index % plans.len()].push(played.outcome);
        }
        Ok(outcomes_by_plan)
    }

    /// Plays each plan once, with random numbers of its own. If the budget or Ctrl-C keeps any from
    /// being played, it returns no outcomes.
    pub(crate) fn play_independently(
        &mut self,
        mut plans: Vec<RolloutPlan>,
    ) -> Result<Vec<RolloutOutcome>, ReplayError> {
        if plans.len() > self.rollouts_left() as usize {
            return Ok(Vec::new());
        }
        for plan in &mut plans {
            plan.replicate = self.next_replicate;
            self.next_replicate += 1;
        }
        let played = self.play_queue(&plans, self.worker_count())?;
        if played.len() < plans.len() {
            return Ok(Vec::new());
        }
        Ok(played.into_iter().map(|played| played.outcome).collect())
    }

    /// Plays one plan `times` times, or as often as the budget allows.
    pub(crate) fn play_repeatedly(
        &mut self,
        plan: &RolloutPlan,
        times: u32,
    ) -> Result<Vec<RolloutOutcome>, ReplayError> {
        let mut outcomes_by_plan = self.play_each(std::slice::from_ref(plan), times)?;
        Ok(outcomes_by_plan.remove(0))
    }

    /// Plays one plan once, if the budget allows. It uses the first worker, which has played the
    /// most rollouts and so is the likeliest to show leaked state.
    pub(crate) fn play_once(
        &mut self,
        plan: RolloutPlan,
    ) -> Result<Option<RolloutOutcome>, ReplayError> {
        if self.rollouts_left() == 0 {
            return Ok(None);
        }
        let played = self.play_queue(&[plan], 1)?.pop();
        Ok(played.map(|played| played.outcome))
    }

    /// Plays all the plans and returns their outcomes in order. After Ctrl-C, some are missing.
    fn play_queue(
        &mut self,
        plans: &[RolloutPlan],
        worker_count: usize,
    ) -> Result<Vec<QueuedOutcome>, ReplayError> {
        let mut outcomes = self.play_in_parallel(plans, worker_count)?;
        outcomes.sort_by_key(|played| played.queue_index);
        self.rollouts_played += outcomes.len() as u32;
        for played in &outcomes {
            if played.outcome.is_bad.is_none() {
                self.count_undecided(&played.outcome);
            }
        }
        Ok(outcomes)
    }

    /// The first worker runs on the current thread, and each other worker on a thread of its own.
    fn play_in_parallel(
        &self,
        plans: &[RolloutPlan],
        worker_count: usize,
    ) -> Result<Vec<QueuedOutcome>, ReplayError> {
        let queue = &PlanQueue {
            plans,
            next_index: AtomicUsize::new(0),
        };
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for worker_index in 1..worker_count.min(plans.len()) {
                threads.push(scope.spawn(move || self.drain_queue(queue, worker_index)));
            }
            let first_worker_result = self.drain_queue(queue, 0);

            let mut outcomes = Vec::new();
            for thread in threads {
                match thread.join() {
                    Ok(result) => outcomes.extend(result?),
                    Err(panic) => std::panic::resume_unwind(panic),
                }
            }
            outcomes.extend(first_worker_result?);
            Ok(outcomes)
        })
    }

    /// Plays plans from the queue on one worker until none is left.
    fn drain_queue(
        &self,
        queue: &PlanQueue<'_>,
        worker_index: usize,
    ) -> Result<Vec<QueuedOutcome>, ReplayError> {
        let mut outcomes = Vec::new();
        loop {
            let queue_index = queue.next_index.fetch_add(1, Relaxed);
            let Some(plan) = queue.plans.get(queue_index) else {
                return Ok(outcomes);
            };
            let mut rollout = Rollout::new(self.recording, plan, self.options);
            if let Err(error) = self.agent.play(worker_index, &mut rollout) {
                // Empty the queue, so that the other workers stop too.
                queue.next_index.store(queue.plans.len(), Relaxed);
                return Err(error);
            }
            // Ctrl-C may have cut this rollout short, so it does not count.
            if self.is_interrupted() {
                return Ok(outcomes);
            }
            let outcome = rollout.finish();
            outcomes.push(QueuedOutcome {
                queue_index,
                outcome,
            });
            (self.on_progress)();
        }
    }

    fn count_undecided(&mut self, outcome: &RolloutOutcome) {
        let end = match &outcome.judge_error {
            Some(error) => RolloutEnd::Unsupported(UnsupportedReason::JudgeFailed(error.clone())),
            None => outcome.end.clone(),
        };
        let (_, count) = self.undecided.entry(EndKey::from(&end)).or_insert((end, 0));
        *count += 1;
    }

    pub(crate) fn check_input_is_recorded(&self) -> Result<(), MeasurementError> {
        // Without the agent's code, the prompts stand for the input.
        if !self.recording.has_code {
            return Ok(());
        }
        for turn in &self.recording.turns {
            if turn.lacking.iter().any(|missing| missing == "input") {
                return Err(MeasurementError::InputNotRecorded);
            }
        }
        Ok(())
    }

    /// Plays the replay without interventions with which an experiment begins.
    pub(crate) fn play_plain_replay(
        &mut self,
        plan: RolloutPlan,
    ) -> Result<RolloutOutcome, ReplayError> {
        self.check_input_is_recorded()?;
        let outcome = self
            .play_once(plan)?
            .ok_or(MeasurementError::NothingReplayed)?;
        if let Some(error) = outcome.judge_error {
            return Err(InputError::CannotJudgeRecordedRun(error).into());
        }
        Ok(outcome)
    }

    /// Replays the recording unchanged once more, and compares the outcome with the first replay's.
    pub(crate) fn check_for_leak(
        &mut self,
        first: &RolloutOutcome,
    ) -> Result<Option<StateLeak>, ReplayError> {
        let Some(last) = self.play_once(RolloutPlan::unchanged())? else {
            return Ok(None);
        };
        if let Some(departure) = last.departure
            && first.departure.as_ref() != Some(&departure)
        {
            return Ok(Some(StateLeak::NewDeparture(departure)));
        }
        if last.end != first.end {
            return Ok(Some(StateLeak::DifferentEnd));
        }
        Ok(None)
    }

    pub(crate) fn cost(&self, leak: Option<StateLeak>) -> ExperimentCost {
        let mut undecided: Vec<(RolloutEnd, u32)> = self.undecided.values().cloned().collect();
        undecided.sort_by_key(|(_, count)| Reverse(*count));
        ExperimentCost {
            rollouts: self.rollouts_played,
            model_calls: self.options.model_calls.load(Relaxed),
            undecided,
            leak: leak.map(|leak| leak.to_string()),
            interrupted: self.is_interrupted(),
        }
    }
}
