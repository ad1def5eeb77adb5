//! Plays a recording through today's code, and returns the telemetry of each rollout for a gate to
//! check.

use std::collections::BTreeSet;

use serde_json::Value;
use untaken_assembly::Rules;
use untaken_assembly::fixture::Fixture;
use untaken_model::SpanId;

use crate::error::{MeasurementError, ReplayError};
use crate::intervention::ResolvedInterventions;
use crate::outcome::{Departure, RolloutEnd};
use crate::plan::{NO_BRANCH, RolloutPlan, RolloutPurpose, SiteChange};
use crate::protocol::tool_calls_in;
use crate::recording::Recording;
use crate::runner::RolloutRunner;
use crate::site::SiteKind;

/// The most rollouts whose telemetry is in memory at once.
const MAX_BATCH_SIZE: u32 = 32;

pub struct PlayedRollout {
    pub end: RolloutEnd,
    pub departure: Option<Departure>,
    /// True if anything was drawn anew. If not, playing the rollout again would show nothing new.
    pub is_fresh_draw: bool,
    /// What the SDK recorded during the rollout.
    pub fixture: Fixture,
    /// The recorded steps that a replay does not repeat, because they ran inside a tool or in
    /// another process. Their absence from `fixture` is not a change in behaviour.
    pub unplayed_spans: BTreeSet<SpanId>,
}

/// Plays at least `min_rollouts` rollouts, if the budget allows, and passes each to `on_rollout`.
/// After those, it goes on for as long as `on_rollout` returns true and the budget lasts.
///
/// Every chooser runs again, except for those in `held_choosers` that come before any intervention.
pub fn play(
    mut runner: RolloutRunner<'_>,
    min_rollouts: u32,
    interventions: ResolvedInterventions,
    held_choosers: &BTreeSet<usize>,
    rules: &Rules,
    mut on_rollout: impl FnMut(PlayedRollout) -> bool,
) -> Result<(), ReplayError> {
    runner.check_input_is_recorded()?;
    let plan = plan_for_gate(runner.recording, interventions, held_choosers);
    let mut wants_more = false;
    while runner.rollouts_left() > 0 {
        let still_required = min_rollouts.saturating_sub(runner.rollouts_played());
        let batch_size = if still_required > 0 {
            still_required.min(MAX_BATCH_SIZE)
        } else if wants_more {
            runner.worker_count() as u32
        } else {
            break;
        };
        for outcome in runner.play_repeatedly(&plan, batch_size)? {
            let fixture = Fixture::from_rollout(outcome.exports, rules)
                .map_err(|error| MeasurementError::UndecodableExport(error.to_string()))?;
            wants_more = on_rollout(PlayedRollout {
                end: outcome.end,
                departure: outcome.departure,
                is_fresh_draw: outcome.has_fresh_draw,
                fixture,
                unplayed_spans: outcome.unplayed_spans,
            });
        }
    }
    Ok(())
}

fn plan_for_gate(
    recording: &Recording,
    interventions: ResolvedInterventions,
    held_choosers: &BTreeSet<usize>,
) -> RolloutPlan {
    let last_holdable_site = last_holdable_site(&interventions);
    let mut plan = interventions.plan;
    plan.purpose = RolloutPurpose::Gate;
    plan.required_site = plan.first_changed_site();
    plan.changes
        .retain(|change| !is_already_recorded(change, recording));
    // A swapped model or system prompt sets no branch point here. Each request is compared with the
    // recorded one, and runs live only if the recording was made with another model or prompt.
    // Edits are not part of that comparison, so they keep the branch point that they set.
    if recording.has_code && plan.edits.is_empty() {
        let branch_points = plan.changes.iter().map(SiteChange::branch_point);
        plan.branch_point = branch_points.min().unwrap_or(NO_BRANCH);
    }
    // With no code, only the model is there to be tested.
    if !recording.has_code && plan.branch_point == NO_BRANCH {
        plan.branch_point = plan.held_before;
    }
    plan.rerun_choosers = (0..recording.sites.len())
        .filter(|site| !held_choosers.contains(site) || *site > last_holdable_site)
        .collect();
    plan
}

/// The last site at which a chooser may keep its recorded pick. A later chooser may be affected by
/// an intervention. A swapped policy, model or system prompt may affect the run from its start.
fn last_holdable_site(interventions: &ResolvedInterventions) -> usize {
    if interventions.is_empty() {
        return usize::MAX;
    }
    if interventions.plan.policy.is_some() {
        return 0;
    }
    interventions.plan.first_changed_site().unwrap_or(0)
}

/// True if the recording already has the result that the change would give. This happens once a
/// case with an intervention has been recorded again.
fn is_already_recorded(change: &SiteChange, recording: &Recording) -> bool {
    let Some(replacement) = change.replacement() else {
        return false;
    };
    let site = &recording.sites[change.site];
    if site.kind == SiteKind::Model {
        let recorded_calls = tool_calls_in(&site.step.messages).map(name_and_arguments);
        let replacement_calls = replacement.tool_calls().map(name_and_arguments);
        return recorded_calls.eq(replacement_calls);
    }
    match (&site.step.error, &replacement.error) {
        (Some(recorded), Some(injected)) => recorded.class == injected.class,
        (None, None) => site.step.value == replacement.value,
        _ => false,
    }
}

fn name_and_arguments(tool_call: &Value) -> (&Value, &Value) {
    (&tool_call["name"], &tool_call["arguments"])
}
