//! Spends a budget of rollouts, several at a time.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use serde::Deserialize;
use serde_json::Value;

use crate::{End, Error, Judge, Outcome, Plan, Record, Rollout};

/// Whatever plays rollouts.
pub trait Agent: Sync {
    /// How many rollouts it can play at once.
    fn lanes(&self) -> usize;

    /// Plays every turn. An error means that no rollout can be played at all.
    fn play(&self, lane: usize, rollout: &mut Rollout<'_>) -> Result<(), Error>;
}

/// What becomes of a request for approval that the record has no answer to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Approvals {
    #[default]
    Wait,
    Grant,
    Refuse,
}

/// A regular expression for a part of a prompt that may change, such as today's date.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Variable(regex::Regex);

impl TryFrom<String> for Variable {
    type Error = regex::Error;

    fn try_from(pattern: String) -> Result<Self, regex::Error> {
        regex::Regex::new(&pattern).map(Self)
    }
}

/// What holds for every rollout of an experiment.
pub struct Terms {
    pub judge: Judge,
    pub seed: u64,
    /// By tool, the result of a call that is not in the record.
    pub stubs: BTreeMap<String, Value>,
    pub live_reads: bool,

    pub approvals: Approvals,
    pub variable: Vec<Variable>,
    pub max_model_calls: u32,
    pub interrupted: Arc<AtomicBool>,
    pub model_calls: AtomicU32,
}

impl Terms {
    pub fn new(judge: Judge) -> Self {
        let (stubs, approvals, interrupted, model_calls) = Default::default();
        Self {
            judge,
            seed: 0,
            stubs,
            live_reads: false,

            approvals,
            variable: Vec::new(),
            max_model_calls: 0,
            interrupted,
            model_calls,
        }
    }

    pub(crate) fn without_variable(&self, text: &str) -> String {
        self.variable
            .iter()
            .fold(text.into(), |text, Variable(part)| {
                part.replace_all(&text, "…").into()
            })
    }

    pub(crate) fn charge_model_call(&self) -> bool {
        self.model_calls
            .fetch_update(Relaxed, Relaxed, |made| {
                (made < self.max_model_calls).then_some(made + 1)
            })
            .is_ok()
    }
}

pub struct Lab<'l> {
    pub(crate) record: &'l Record,
    pub(crate) terms: &'l Terms,
    agent: &'l dyn Agent,
    /// Called after each rollout.
    progress: &'l (dyn Fn() + Sync),
    budget: u32,
    pub(crate) spent: u32,
    next_replicate: u64,
    /// Why rollouts did not finish, and how often.
    pub(crate) faults: BTreeMap<End, u32>,
}

impl<'l> Lab<'l> {
    pub fn new(record: &'l Record, terms: &'l Terms, agent: &'l dyn Agent, budget: u32) -> Self {
        Self {
            record,
            terms,
            agent,
            progress: &|| {},
            budget,
            spent: 0,
            next_replicate: 0,
            faults: BTreeMap::new(),
        }
    }

    #[must_use]
    pub fn with_progress(self, progress: &'l (dyn Fn() + Sync)) -> Self {
        Self { progress, ..self }
    }

    pub(crate) fn lanes(&self) -> usize {
        self.agent.lanes()
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.terms.interrupted.load(Relaxed)
    }

    pub(crate) fn left(&self) -> u32 {
        if self.is_interrupted() {
            0
        } else {
            self.budget - self.spent
        }
    }

    /// Plays each plan `times` times, or as often as the budget lets all of them. The nth rollouts of all the plans
    /// share their random numbers, with each other and with no other rollout.
    pub(crate) fn run(&mut self, plans: &[Plan], times: u32) -> Result<Vec<Vec<Outcome>>, Error> {
        let times = u64::from(times.min(self.left() / plans.len().max(1) as u32));
        let replicates = self.next_replicate..self.next_replicate + times;
        self.next_replicate = replicates.end;
        let queue: Vec<_> = replicates
            .flat_map(|replicate| {
                plans.iter().map(move |it| Plan {
                    replicate,
                    ..it.clone()
                })
            })
            .collect();
        let mut arms: Vec<_> = plans.iter().map(|_| Vec::new()).collect();
        for (at, outcome) in self.play_all(&queue, self.lanes())? {
            arms[at % plans.len()].push(outcome);
        }
        Ok(arms)
    }

    /// Plays one plan once, in the first lane. That has played the most, so it shows state that leaks between rollouts.
    pub(crate) fn run_once(&mut self, plan: Plan) -> Result<Option<Outcome>, Error> {
        let queue = Vec::from_iter((self.left() > 0).then_some(plan));
        Ok(self.play_all(&queue, 1)?.pop().map(|(_, outcome)| outcome))
    }

    fn play_all(&mut self, queue: &[Plan], lanes: usize) -> Result<Vec<(usize, Outcome)>, Error> {
        let (next, lab) = (&AtomicUsize::new(0), &*self);
        let work = move |lane| {
            let mut played = Vec::new();
            while let at = next.fetch_add(1, Relaxed)
                && let Some(plan) = queue.get(at)
            {
                let mut rollout = Rollout::new(lab.record, plan, lab.terms);
                lab.agent
                    .play(lane, &mut rollout)
                    .inspect_err(|_| next.store(queue.len(), Relaxed))?;
                if lab.is_interrupted() {
                    break;
                }
                played.push((at, rollout.finish()));
                (lab.progress)();
            }
            Ok(played)
        };
        let played: Result<Vec<_>, Error> = std::thread::scope(|scope| {
            let others: Vec<_> = (1..lanes.min(queue.len()))
                .map(|lane| scope.spawn(move || work(lane)))
                .collect();
            let own = work(0);
            let others = others.into_iter().map(|it| {
                it.join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            others.chain([own]).collect()
        });
        let mut played: Vec<_> = played?.into_iter().flatten().collect();
        played.sort_by_key(|(at, _)| *at);
        self.spent += played.len() as u32;
        for (_, outcome) in played
            .iter()
            .filter(|(_, outcome)| outcome.is_bad.is_none())
        {
            let misjudged = outcome
                .misjudged
                .as_ref()
                .map(|why| End::Unsupported(format!("--bad failed: {why}")));
            *self
                .faults
                .entry(misjudged.unwrap_or_else(|| outcome.end.clone()))
                .or_default() += 1;
        }
        Ok(played)
    }

    pub(crate) fn check_input(&self) -> Result<(), Error> {
        match self
            .record
            .turns
            .iter()
            .any(|turn| turn.lacking.iter().any(|it| it == "input"))
        {
            true => Err(Error::Undetermined(
                "the run's input was not recorded, so it cannot be started again".into(),
            )),
            false => Ok(()),
        }
    }

    /// Replays the record unchanged, as every experiment does first.
    pub(crate) fn check(&mut self, plan: Plan) -> Result<Outcome, Error> {
        self.check_input()?;
        let outcome = self
            .run_once(plan)?
            .ok_or_else(|| Error::Undetermined("nothing was replayed".into()))?;
        match &outcome.misjudged {
            Some(why) => Err(Error::Invalid(format!(
                "--bad cannot be evaluated on the recorded run: {why}"
            ))),
            None => Ok(outcome),
        }
    }

    /// Replays it unchanged once more. Returns how that went otherwise than the first time.
    pub(crate) fn check_again(&mut self, first: &Outcome) -> Result<Option<String>, Error> {
        Ok(self
            .run_once(Plan::unchanged())?
            .and_then(|last| match last.departure {
                Some(departure) if first.departure.as_ref() != Some(&departure) => {
                    Some(format!("at {}, {}", departure.site, departure.how))
                }
                _ => (last.end != first.end).then(|| "it ended in another way".into()),
            }))
    }
}
