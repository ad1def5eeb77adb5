//! Works out the state of one case from its rollouts, which it is given one by one.
//!
//! A case starts as `Same`, or as `Played` if it has no baseline. The first rollout that is out of
//! the ordinary makes it `Changed`, `Undetermined` or `Recorded`. Once it is `Recorded`, the
//! further rollouts are samples, which test that the new behaviour keeps the rules reliably.

use std::path::PathBuf;

use untaken_gate::Gate;
use untaken_replay::fresh::PlayedRollout;
use untaken_replay::{Departure, MeasurementError, RolloutEnd};
use untaken_wording::diff::describe_divergence;

use crate::outcome::{CaseOutcome, CaseState, NewBaseline, PlayedCase};
use crate::rollout_check::RolloutChecker;
use crate::stop::{RECORDED_NO_RUN, describe_stop};

pub(crate) struct Trial<'a> {
    checker: RolloutChecker<'a>,
    /// The gate with the shared rules, if there are any, and the gate with the case's own.
    gates: Vec<&'a mut Gate>,
    outcome: CaseOutcome,
    new_baseline: Option<NewBaseline>,
    /// True if a rollout broke a rule that allows no rate, so that more samples cannot help.
    has_fatal_violation: bool,
}

impl<'a> Trial<'a> {
    pub(crate) fn new(checker: RolloutChecker<'a>, gates: Vec<&'a mut Gate>) -> Self {
        let state = match checker.baseline {
            Some(_) => CaseState::Same,
            None => CaseState::Played,
        };
        let outcome = CaseOutcome {
            name: checker.case_name.into(),
            state,
            detail: None,
            divergence: None,
            rollouts: 0,
            model_calls: 0,
            wrote: None,
        };
        Self {
            checker,
            gates,
            outcome,
            new_baseline: None,
            has_fatal_violation: false,
        }
    }

    /// `may_record` is true if the user asked for new recordings, and a live model has been called.
    pub(crate) fn add_rollout(&mut self, rollout: PlayedRollout, may_record: bool) {
        self.outcome.rollouts += 1;
        let is_clean = self.check_rules(&rollout);
        match self.outcome.state {
            CaseState::Same | CaseState::Played => self.classify(rollout, is_clean, may_record),
            CaseState::Recorded => self.add_sample(rollout, is_clean),
            CaseState::Changed | CaseState::Undetermined => {}
        }
    }

    pub(crate) fn wants_more_samples(&self) -> bool {
        self.outcome.state == CaseState::Recorded && !self.has_fatal_violation
    }

    pub(crate) fn note_not_measured(&mut self, error: &MeasurementError) {
        self.outcome.set_undetermined(error.to_string());
    }

    /// Fewer rollouts or samples than are required mean that the user interrupted the case.
    pub(crate) fn finish(
        mut self,
        required_rollouts: u32,
        required_samples: u32,
        folder: Option<PathBuf>,
    ) -> PlayedCase {
        let played = self.outcome.rollouts;
        let lacks_rollouts = played < required_rollouts && self.outcome.detail.is_none();
        let lacks_samples = played < required_samples && self.wants_more_samples();
        if lacks_rollouts || lacks_samples {
            self.outcome.set_undetermined("it was interrupted".into());
        }
        PlayedCase {
            outcome: self.outcome,
            folder,
            new_baseline: self.new_baseline,
        }
    }

    /// Returns true if the rollout kept every rule.
    fn check_rules(&mut self, rollout: &PlayedRollout) -> bool {
        let mut is_clean = true;
        for gate in &mut self.gates {
            let before = gate.failure_counts();
            self.checker.check_rules(gate, rollout);
            let after = gate.failure_counts();
            if after.broken_or_undetermined != before.broken_or_undetermined {
                is_clean = false;
            }
            if after.fatal > before.fatal {
                self.has_fatal_violation = true;
            }
        }
        is_clean
    }

    /// Changes the case's state if this rollout is out of the ordinary.
    fn classify(&mut self, rollout: PlayedRollout, is_clean: bool, may_record: bool) {
        let mut stop = describe_stop(&rollout, self.checker.has_code);
        if stop.is_none() && rollout.fixture.turns.is_empty() {
            stop = Some(RECORDED_NO_RUN.into());
        }
        let divergence = self.checker.find_divergence(&rollout, stop.is_some());
        let change = divergence.as_ref().map(describe_divergence);

        match (stop, change) {
            (None, change) if may_record && self.is_recordable(&rollout) => {
                self.outcome.state = CaseState::Recorded;
                self.outcome.detail = change;
            }
            (None, None) => return,
            (None, Some(change)) => {
                self.outcome.state = CaseState::Changed;
                self.outcome.detail = Some(change);
            }
            // With no baseline, the rules have already been told of the stop.
            (Some(_), _) if self.checker.baseline.is_none() => return,
            (Some(stop), Some(change)) => {
                self.outcome.state = CaseState::Changed;
                self.outcome.detail = Some(format!("{change}\nThe replay then stopped: {stop}"));
            }
            (Some(stop), None) => self.outcome.set_undetermined(stop),
        }

        self.outcome.divergence = divergence;
        if let RolloutEnd::Finished(_) = rollout.end {
            self.new_baseline = Some(NewBaseline {
                fixture: rollout.fixture,
                is_clean,
            });
        }
    }

    /// A baseline is recorded again only if the change began with a request to a model. Any other
    /// change comes from the code or the policy, and must wait to be accepted.
    fn is_recordable(&self, rollout: &PlayedRollout) -> bool {
        let departure = rollout.departure.as_ref();
        self.checker.baseline.is_none() || departure.is_some_and(Departure::is_at_model_call)
    }

    /// Takes a further sample of a case that is being recorded again.
    fn add_sample(&mut self, rollout: PlayedRollout, is_clean: bool) {
        if let Some(stop) = describe_stop(&rollout, self.checker.has_code) {
            if !self.has_fatal_violation {
                let reason = format!("sample {} stopped: {stop}", self.outcome.rollouts);
                self.outcome.set_undetermined(reason);
            }
            return;
        }
        // The sample that is saved must show the verdict: a clean one if the rules hold, and
        // otherwise one that broke them.
        let should_be_clean = !self.has_fatal_violation;
        if let Some(saved) = &mut self.new_baseline
            && saved.is_clean != should_be_clean
            && is_clean == should_be_clean
        {
            *saved = NewBaseline {
                fixture: rollout.fixture,
                is_clean,
            };
        }
    }
}
