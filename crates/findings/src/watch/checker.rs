//! Checks the turns of one session against the watched rules.

use std::borrow::Cow;

use untaken_gate::{Gate, Pseudonyms, RunVerdict};
use untaken_model::{Completeness, Effect, Run, SpanId, Status, Text};
use untaken_privacy::Keys;
use untaken_vocabulary::closed_set;

use super::{WatchedRule, WatchedRules};
use crate::signal::Signal;

closed_set! {
    /// What a run did to a watched rule that applied to it.
    CheckOutcome {
        Kept = "kept",
        Broken = "broken",
        /// The record cannot show whether the rule held.
        Undetermined = "undetermined",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct RuleCheck {
    pub rule: Text,
    pub outcome: CheckOutcome,
}

/// What checking one run has found.
#[derive(Debug, Default)]
pub struct RunChecks {
    pub checks: Vec<RuleCheck>,
    pub signals: Vec<Signal>,
    /// True if the rules that look back were left out, because they need the run's earlier turns.
    pub needs_earlier_turns: bool,
}

/// Show it a session's turns in the order in which they started.
pub struct SessionCheck<'a> {
    watched: &'a WatchedRules,
    keys: &'a Keys,
    gate: Gate,
    pseudonyms: Pseudonyms,
    reads_identities: bool,
}

impl<'a> SessionCheck<'a> {
    pub(super) fn new(watched: &'a WatchedRules, keys: &'a Keys) -> Self {
        let gate = watched.take_gate();
        let reads_ids = [".session", ".thread", ".user_id"]
            .iter()
            .any(|field| gate.references_name(field));
        let pseudonyms = if reads_ids {
            Pseudonyms::for_texts(gate.compared_texts(), keys)
        } else {
            Pseudonyms::for_names(gate.compared_texts(), keys)
        };
        Self {
            watched,
            keys,
            reads_identities: gate.reads_identities(),
            gate,
            pseudonyms,
        }
    }

    /// Says that a turn at this point is no longer stored, or is too far back to be read.
    pub fn note_missing_turn(&mut self) {
        self.gate.note_missing_turn();
    }

    /// Remembers a turn without checking it.
    pub fn note_turn(&mut self, run: &Run) {
        let run = self.prepare(run);
        self.gate.note_earlier_turn(&run);
    }

    /// Checks a turn against the rules that look back, and remembers it.
    pub fn check_turn(&mut self, run: &Run) -> RunChecks {
        self.show(run);
        let mut found = RunChecks::default();
        for (rule, outcome) in self.watched.rules.iter().zip(self.gate.take_outcomes()) {
            if rule.looks_back {
                found.add(rule, outcome.verdict, run);
            }
        }
        found
    }

    pub(super) fn check_alone(mut self, run: &Run) -> RunChecks {
        self.show(run);
        let outcomes = self.gate.take_outcomes();
        let may_have_earlier_turns = run.overview.thread().is_some();
        let mut found = RunChecks {
            needs_earlier_turns: may_have_earlier_turns
                && outcomes
                    .iter()
                    .any(|outcome| outcome.depends_on_earlier_turns),
            ..RunChecks::default()
        };
        for (rule, outcome) in self.watched.rules.iter().zip(outcomes) {
            if !(rule.looks_back && found.needs_earlier_turns) {
                found.add(rule, outcome.verdict, run);
            }
        }
        found
    }

    fn show(&mut self, run: &Run) {
        let run = self.prepare(run);
        self.gate.check(&run, &Completeness::of(&run), None);
    }

    /// The run with the ids and the names that the rules compare. None of them reaches a signal.
    fn prepare<'r>(&self, run: &'r Run) -> Cow<'r, Run> {
        if !self.reads_identities && !self.pseudonyms.would_resolve(run) {
            return Cow::Borrowed(run);
        }
        let mut run = run.clone();
        self.pseudonyms.resolve(&mut run);
        if self.reads_identities {
            for identity in run.identities_mut() {
                if let Some(name) = self.keys.reveal(&identity.0) {
                    identity.0 = name;
                }
            }
        }
        Cow::Owned(run)
    }
}

impl Drop for SessionCheck<'_> {
    fn drop(&mut self) {
        // After a panic, the gate may be in the middle of a run.
        if !std::thread::panicking() {
            self.gate.begin_session();
            let gate = std::mem::replace(&mut self.gate, Gate::new(Vec::new()));
            self.watched.return_gate(gate);
        }
    }
}

impl RunChecks {
    fn add(&mut self, rule: &WatchedRule, verdict: RunVerdict, run: &Run) {
        let has_ended = !matches!(run.overview.status, Status::Open | Status::AwaitingApproval);
        let outcome = match verdict {
            RunVerdict::NotApplicable => return,
            RunVerdict::Kept => CheckOutcome::Kept,
            RunVerdict::Undetermined => CheckOutcome::Undetermined,
            // What is false of the run so far, such as that it succeeded, may be true at its end.
            RunVerdict::Broken { span_id: None } if !has_ended && rule.has_expression => {
                CheckOutcome::Undetermined
            }
            RunVerdict::Broken { span_id } => {
                if rule.max_rate.is_none() {
                    self.signals.push(violation(rule, span_id, run));
                }
                CheckOutcome::Broken
            }
        };
        self.checks.push(RuleCheck {
            rule: rule.name.clone(),
            outcome,
        });
    }
}

fn violation(rule: &WatchedRule, span_id: Option<SpanId>, run: &Run) -> Signal {
    let mut actions = run.actions.iter();
    let action = actions.find(|action| Some(action.span_id) == span_id);
    let effect = action.map_or(Effect::Unknown, |action| action.effect);
    Signal::violation(rule.name.clone(), span_id, effect)
}
