//! Checks one rollout of a case: against the rules, and against the baseline.

use std::collections::BTreeSet;
use std::path::Path;

use untaken_assembly::fixture::{Fixture, FixtureTurn, ProseArguments};
use untaken_gate::Gate;
use untaken_model::{Completeness, Run, SpanId};
use untaken_replay::fresh::PlayedRollout;
use untaken_reports::diff::{ChangeKind, Divergence, RunDiff};

use crate::error::Result;
use crate::files::runs_of_fixture;
use crate::stop::{RECORDED_NO_RUN, describe_stop};

/// What the rollouts of one case are checked with.
pub(crate) struct RolloutChecker<'a> {
    pub(crate) case_name: &'a str,
    pub(crate) recorded_turns: &'a [FixtureTurn],
    pub(crate) prose: &'a ProseArguments,
    pub(crate) has_interventions: bool,
    /// False if a model alone plays the case.
    pub(crate) has_code: bool,
    /// The recorded runs, one for each turn. `None` if only rules judge the case.
    pub(crate) baseline: Option<Vec<Run>>,
}

/// Returns the runs that a replay of this fixture must repeat.
pub(crate) fn baseline_runs(
    case_name: &str,
    fixture: &Fixture,
    prose: &ProseArguments,
) -> Result<Vec<Run>> {
    runs_of_fixture(fixture, Path::new(case_name), prose, |turn, prose| {
        let mut run = turn.run_for_comparison(prose)?;
        turn.remove_unreplayable_observations(&mut run);
        Some(run)
    })
}

impl RolloutChecker<'_> {
    /// Has `gate` check the runs of a rollout, as one session.
    pub(crate) fn check_rules(&self, gate: &mut Gate, rollout: &PlayedRollout) {
        let runs = self.runs_for_gate(rollout);
        let source = Some(self.case_name);
        let stop = describe_stop(rollout, self.has_code);

        gate.begin_session();
        if !self.has_code {
            gate.note_code_not_run();
        }
        if !rollout.is_fresh_draw {
            gate.note_replayed_recording();
        }
        if runs.is_empty() {
            // A rollout that crashed has recorded nothing, but it still counts against a rate.
            let stop = stop.unwrap_or_else(|| RECORDED_NO_RUN.into());
            gate.check(&Run::default(), &Completeness::Stopped(stop), source);
            return;
        }
        for (index, run) in runs.iter().enumerate() {
            let is_last = index + 1 == runs.len();
            let completeness = if is_last && let Some(stop) = &stop {
                Completeness::Stopped(stop.clone())
            } else {
                self.completeness_of_finished_run(run, runs.len(), rollout)
            };
            gate.check(run, &completeness, source);
        }
    }

    fn runs_for_gate(&self, rollout: &PlayedRollout) -> Vec<Run> {
        let mut fixture = rollout.fixture.clone();
        fixture.inherit_look_alikes(self.recorded_turns);
        fixture
            .turns
            .iter()
            .filter_map(|turn| turn.run_for_gate(self.prose))
            .collect()
    }

    fn completeness_of_finished_run(
        &self,
        run: &Run,
        run_count: usize,
        rollout: &PlayedRollout,
    ) -> Completeness {
        if run_count > self.recorded_turns.len() {
            return Completeness::Incomplete(
                "some steps were a run of their own; carry the context into threads and processes"
                    .into(),
            );
        }
        let is_as_recorded = !self.has_interventions && rollout.departure.is_none();
        match Completeness::of(run) {
            // The recorded run did not wait here, so it is the replay that lacks an answer.
            Completeness::Waiting if !is_as_recorded => Completeness::Paused,
            completeness => completeness,
        }
    }

    /// Finds where a rollout first differs from the baseline, if there is a baseline.
    pub(crate) fn find_divergence(
        &self,
        rollout: &PlayedRollout,
        stopped_early: bool,
    ) -> Option<Divergence> {
        let expected_runs = without_spans(self.baseline.as_ref()?, &rollout.unplayed_spans);
        let played_runs: Vec<Run> = rollout
            .fixture
            .turns
            .iter()
            .filter_map(|turn| turn.run_for_comparison(self.prose))
            .collect();
        let divergence = RunDiff::new([&expected_runs, &played_runs]).first_divergence?;

        // What a rollout did not get to is not a change.
        let may_be_due_to_stop = matches!(
            divergence.change.kind,
            ChangeKind::Removed | ChangeKind::Outcome | ChangeKind::Result | ChangeKind::Commitment
        );
        if stopped_early && may_be_due_to_stop {
            return None;
        }
        Some(divergence)
    }
}

fn without_spans(runs: &[Run], spans: &BTreeSet<SpanId>) -> Vec<Run> {
    let mut runs = runs.to_vec();
    for run in &mut runs {
        run.actions
            .retain(|action| !spans.contains(&action.span_id));
        run.decisions
            .retain(|decision| !spans.contains(&decision.decision_id));
        run.observations
            .retain(|observation| !spans.contains(&observation.span_id));
    }
    runs
}
