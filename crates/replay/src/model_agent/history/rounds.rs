//! Sends a decision's unchanged and changed requests in rounds, and keeps the account of the calls.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use untaken_assembly::{BilledTokens, Prices};
use untaken_conversation::Prompt;
use untaken_providers::Usage;

use super::decisions::LoadedRun;
use super::flip::Answers;
use super::report::{ArmCost, Stop};
use crate::error::ReplayError;
use crate::model_agent::ModelEndpoint;
use crate::model_agent::endpoint::{Reply, SendError};
use crate::reasons::UnsupportedReason;

/// Providers' messages may all differ, so only this many are counted apart.
const MAX_REASONS: usize = 10;
const OTHER_REASONS: &str = "other failures";

pub(super) struct Requests {
    pub(super) unchanged: Prompt,
    pub(super) changed: Prompt,
}

pub(super) struct Asker<'a> {
    endpoint: &'a ModelEndpoint,
    prices: &'a Prices,
    pub(super) unchanged: ArmCost,
    pub(super) changed: ArmCost,
    pub(super) undecided: BTreeMap<String, u32>,
    /// Once this is set, nothing more is sent.
    pub(super) stopped: Option<Stop>,
    /// Why the endpoint refused a model's first call.
    pub(super) refusal: Option<ReplayError>,
}

struct Attempt {
    is_changed: bool,
    result: Result<Reply, SendError>,
}

impl<'a> Asker<'a> {
    pub(super) fn new(endpoint: &'a ModelEndpoint, prices: &'a Prices) -> Self {
        Self {
            endpoint,
            prices,
            unchanged: ArmCost::default(),
            changed: ArmCost::default(),
            undecided: BTreeMap::new(),
            stopped: None,
            refusal: None,
        }
    }

    /// Whether so many more calls can be made. If not, the experiment stops.
    pub(super) fn reserve(&mut self, calls: u32) -> bool {
        if self.endpoint.is_interrupted() {
            self.stopped = Some(Stop::Interrupted);
        }
        if self.endpoint.calls_sent().saturating_add(calls) > self.endpoint.max_calls() {
            self.stopped.get_or_insert(Stop::Budget);
        }
        self.stopped.is_none()
    }

    /// Sends each request `tries` times. Returns `None` if the experiment stops before the round ends.
    pub(super) fn ask(
        &mut self,
        run: &LoadedRun,
        requests: &Requests,
        tries: u32,
        on_call: &(dyn Fn() + Sync),
    ) -> Option<Answers> {
        if !self.reserve(2 * tries) {
            return None;
        }
        let mut answers = Answers::default();
        for Attempt { is_changed, result } in send(self.endpoint, requests, tries, on_call) {
            let choice = match result {
                Ok(reply) => {
                    let (arm, prompt) = if is_changed {
                        (&mut self.changed, &requests.changed)
                    } else {
                        (&mut self.unchanged, &requests.unchanged)
                    };
                    add_cost(arm, self.prices, prompt, reply.usage);
                    Some(run.choice_in(&reply.message))
                }
                Err(error) => {
                    self.note_failure(error);
                    None
                }
            };
            if is_changed {
                answers.changed.push(choice);
            } else {
                answers.unchanged.push(choice);
            }
        }
        self.reserve(0).then_some(answers)
    }

    fn note_failure(&mut self, error: SendError) {
        let stop = match error {
            SendError::Undecided(_) if self.endpoint.is_interrupted() => Stop::Interrupted,
            SendError::Undecided(UnsupportedReason::OutOfModelCalls) => Stop::Budget,
            SendError::Undecided(reason @ UnsupportedReason::EndpointIsDown) => Stop::Fault {
                message: reason.to_string(),
            },
            SendError::Undecided(reason) => {
                let mut reason = reason.to_string();
                if self.undecided.len() >= MAX_REASONS && !self.undecided.contains_key(&reason) {
                    reason = OTHER_REASONS.into();
                }
                *self.undecided.entry(reason).or_default() += 1;
                return;
            }
            SendError::Rejected(error) => Stop::Fault {
                message: self.refusal.insert(error).to_string(),
            },
        };
        self.stopped.get_or_insert(stop);
    }
}

/// The two requests take turns, so that a drift or an outage of the endpoint touches both alike.
fn send(
    endpoint: &ModelEndpoint,
    requests: &Requests,
    tries: u32,
    on_call: &(dyn Fn() + Sync),
) -> Vec<Attempt> {
    let started = AtomicU32::new(0);
    let attempts = Mutex::new(Vec::new());
    let work = || {
        loop {
            let number = started.fetch_add(1, Relaxed);
            if number >= 2 * tries || endpoint.is_interrupted() {
                return;
            }
            let is_changed = number % 2 == 1;
            let prompt = if is_changed {
                &requests.changed
            } else {
                &requests.unchanged
            };
            let result = endpoint.send(prompt).result;
            attempts.lock().push(Attempt { is_changed, result });
            on_call();
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..endpoint.concurrency().min(2 * tries as usize) {
            scope.spawn(work);
        }
        work();
    });
    attempts.into_inner()
}

fn add_cost(arm: &mut ArmCost, prices: &Prices, prompt: &Prompt, usage: Usage) {
    arm.answers += 1;
    arm.input_tokens = arm.input_tokens.saturating_add(usage.input);
    arm.output_tokens = arm.output_tokens.saturating_add(usage.output);

    let billed = BilledTokens {
        input: usage.input as i64,
        output: usage.output as i64,
        cached: usage.cached as i64,
        cache_written: usage.cache_written as i64,
        ..BilledTokens::default()
    };
    let price = prompt.model.as_ref().and_then(|model| prices.find(model));
    arm.is_estimate |= price.is_some_and(|price| price.is_estimate());
    arm.cost = match (arm.cost, price.and_then(|price| price.cost(&billed))) {
        (Some(total), Some(cost)) if usage.input > 0 => Some(total + cost),
        _ => None,
    };
}
