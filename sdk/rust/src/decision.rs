//! Makes and records a choice among candidates.

mod candidates;
mod choice;
mod envelope;
mod open_decision;
mod pick;

use std::sync::Arc;

use serde::Serialize;
use untaken_vocabulary::policy::Policy;
use untaken_vocabulary::{Candidate, DecisionKind, Picker};

pub use self::choice::Choice;
pub use self::envelope::Envelope;
use self::open_decision::OpenDecision;
pub use self::pick::Pick;
use crate::context::{run_in, run_in_async};
use crate::serialize::{JsonText, to_json_text};

/// A choice that is about to be made. Describe it with the builder methods, and then call
/// [`decide`](Self::decide), [`choose`](Self::choose) or [`record`](Self::record).
#[must_use]
pub struct Decision {
    name: String,
    kind: DecisionKind,
    candidates: Vec<Candidate>,
    policy: Option<Arc<Policy>>,
    rationale: Option<String>,
    state: Option<JsonText>,
    state_summary: Option<String>,
    model: Option<String>,
}

impl Decision {
    /// Creates a decision among `candidates`. By default they are taken to be tools.
    pub fn new(name: impl Into<String>, candidates: impl IntoIterator<Item = Candidate>) -> Self {
        Self {
            name: name.into(),
            kind: DecisionKind::Tool,
            candidates: candidates.into_iter().collect(),
            policy: None,
            rationale: None,
            state: None,
            state_summary: None,
            model: None,
        }
    }

    /// Sets what is being chosen, if it is not a tool.
    pub fn kind(self, kind: DecisionKind) -> Self {
        Self { kind, ..self }
    }

    /// Sets a policy to use instead of the workflow's.
    pub fn policy(self, policy: impl Into<Arc<Policy>>) -> Self {
        Self {
            policy: Some(policy.into()),
            ..self
        }
    }

    /// Sets one line that names the fact which settled the choice. If a chooser's [`Pick`] has a
    /// rationale, that one is recorded instead.
    pub fn rationale(self, line: impl Into<String>) -> Self {
        Self {
            rationale: Some(line.into()),
            ..self
        }
    }

    /// Sets the complete state that the agent sees.
    pub fn state<T: Serialize + ?Sized>(self, state: &T) -> Self {
        Self {
            state: Some(to_json_text(state)),
            ..self
        }
    }

    /// Sets a one-line summary of what the agent knows.
    pub fn state_summary(self, line: impl Into<String>) -> Self {
        Self {
            state_summary: Some(line.into()),
            ..self
        }
    }

    /// Sets the id of the model that scores or picks the candidates.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self {
            model: Some(model.into()),
            ..self
        }
    }

    /// Selects the candidate with the best score among those that the policy leaves open.
    pub fn decide(self) -> Choice {
        let mut decision = OpenDecision::start(self, Picker::Score, None);
        let best = match decision.eligible_candidates().next() {
            Some(candidate) => Pick::one(candidate.name()),
            None => Pick::default(),
        };
        // The replay engine is shown this selection, and may answer with a different one.
        decision.select(&best);
        let pick = decision.ask_replay().unwrap_or(best);
        decision.finish_with_pick(pick)
    }

    /// Lets `chooser` pick among the candidates that the policy leaves open, which it gets best
    /// first. If the policy leaves none open, `chooser` is not called.
    pub fn choose(self, chooser: impl FnOnce(&[Candidate]) -> Pick) -> Choice {
        let decision = OpenDecision::start(self, Picker::Chooser, None);
        if let Some(pick) = decision.ask_replay() {
            return decision.finish_with_pick(pick);
        }
        let eligible: Vec<Candidate> = decision.eligible_candidates().cloned().collect();
        let pick = if eligible.is_empty() {
            Pick::default()
        } else {
            run_in(&decision.scope.context, || chooser(&eligible))
        };
        decision.tell_replay(&pick);
        decision.finish_with_pick(pick)
    }

    /// The async form of [`Decision::choose`].
    pub async fn choose_async(self, chooser: impl AsyncFnOnce(&[Candidate]) -> Pick) -> Choice {
        let decision = OpenDecision::start(self, Picker::Chooser, None);
        if let Some(pick) = decision.ask_replay() {
            return decision.finish_with_pick(pick);
        }
        let eligible: Vec<Candidate> = decision.eligible_candidates().cloned().collect();
        let pick = if eligible.is_empty() {
            Pick::default()
        } else {
            run_in_async(&decision.scope.context, async || chooser(&eligible).await).await
        };
        decision.tell_replay(&pick);
        decision.finish_with_pick(pick)
    }

    /// Records a choice that the app's own router has made. The candidates come from `envelope`,
    /// and any that were passed to [`Decision::new`] are ignored.
    pub fn record(self, envelope: Envelope) -> Choice {
        let decision = OpenDecision::start(self, Picker::Router, Some(envelope));
        // The router has already chosen, so a replay can stop here but cannot change the choice.
        _ = decision.ask_replay();
        decision.finish()
    }
}
