//! Replays a recording unchanged, and measures the effect of interventions.
//!
//! One rollout with an intervention proves little, because a model may answer differently each time
//! it is asked. So a comparison plays two groups of rollouts, called arms, from the same point of
//! the recording. One arm has the interventions. The other, the control, has none. If 16 of 20
//! control rollouts are bad and 2 of 20 changed rollouts are, the effect is 10% − 80% = −70 points.
//!
//! A share from 20 rollouts is uncertain, so each figure comes with a 95% interval: Wilson's for a
//! share, and Newcombe's for a difference of two shares. A rollout that stopped before it could be
//! judged counts both ways, which widens the interval.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use serde::Serialize;
use untaken_stats::{Estimate, Tally, Z_95, difference};
use untaken_vocabulary::{Effect, Status};

use crate::envelope::{ChoiceCounter, Envelope};
use crate::error::{InputError, ReplayError};
use crate::intervention::{InterventionSummary, ResolvedInterventions};
use crate::model_agent::{ModelAgent, PromptChange};
use crate::outcome::{AttemptedCall, Departure, RolloutEnd, RolloutOutcome};
use crate::plan::{ChangeAction, NO_BRANCH, RolloutPlan, SiteChange};
use crate::recording::Recording;
pub use crate::runner::ExperimentCost;
use crate::runner::RolloutRunner;
use crate::site::{SiteKind, call_signature};

/// The rollouts that a comparison may need besides its two arms: a plain replay before them,
/// another after them, and one to find where a swapped policy first matters.
pub const EXTRA_ROLLOUTS: u32 = 3;

#[derive(Serialize)]
pub struct ReplayReport {
    /// Whether the unchanged code did everything as recorded. `None` if the replay stopped before
    /// that could be told.
    pub follows_record: Option<bool>,
    // These three fields describe the plain replay.
    pub departure: Option<Departure>,
    pub end: RolloutEnd,
    pub calls: Vec<AttemptedCall>,
    /// `None` if there are no interventions, or if the plain replay crashed.
    pub comparison: Option<Comparison>,
    /// What was chosen at each decision that was resampled.
    pub envelopes: Vec<Envelope>,
    #[serde(flatten)]
    pub cost: ExperimentCost,
}

#[derive(Serialize)]
pub struct Comparison {
    pub interventions: Vec<InterventionSummary>,
    /// The definition of a bad outcome, in words.
    pub bad: String,
    /// The first site that is changed or runs live. `None` if the interventions change nothing in
    /// this run.
    pub branch_point: Option<String>,
    pub control: Arm,
    pub intervention: Arm,
    /// How much the interventions raise the chance of a bad outcome. It is negative if they help.
    pub effect: Estimate,
    /// How often each sequence of tool calls occurred.
    pub routes: Vec<Contrast>,
    /// How often each write occurred. A write is a tool together with its arguments.
    pub writes: Vec<Contrast>,
    /// How often the rollouts ended in each way.
    pub ends: Vec<Contrast>,
    /// True if a later turn got its recorded input although the conversation had gone another way.
    pub reused_turns: bool,
}

/// The rollouts with the interventions, or the rollouts without them.
#[derive(Serialize)]
pub struct Arm {
    #[serde(flatten)]
    pub tally: Tally,
    /// The chance of a bad outcome.
    pub risk: Estimate,
}

/// How many rollouts of each arm had a certain route, write or end.
#[derive(Serialize)]
pub struct Contrast {
    pub what: String,
    pub control: u32,
    pub intervention: u32,
    /// The share of such rollouts with the interventions, minus the share without them.
    pub difference: Estimate,
}

impl Comparison {
    /// True if both arms have a rollout that could be judged. If not, the effect has no value,
    /// and only its bounds are known.
    pub fn is_measured(&self) -> bool {
        self.control.has_decided_rollout() && self.intervention.has_decided_rollout()
    }

    /// True if more runs fail with the interventions than without them. An intervention can seem to
    /// help only because it breaks the agent, which then does nothing wrong.
    pub fn fails_more(&self) -> bool {
        let failed = Status::Failed.to_string();
        self.ends
            .iter()
            .any(|end| end.what == failed && end.intervention > end.control)
    }
}

impl Arm {
    fn new(outcomes: &[RolloutOutcome]) -> Self {
        let tally: Tally = outcomes.iter().map(|outcome| outcome.is_bad).collect();
        Self {
            tally,
            risk: tally.risk(Z_95),
        }
    }

    fn has_decided_rollout(&self) -> bool {
        self.tally.bad + self.tally.good > 0
    }
}

/// Replays the recording unchanged. If there are interventions, it then plays `rollouts_per_arm`
/// rollouts with them and as many without.
pub fn run(
    mut runner: RolloutRunner<'_>,
    interventions: ResolvedInterventions,
    rollouts_per_arm: u32,
) -> Result<ReplayReport, ReplayError> {
    let mut plain_plan = RolloutPlan::unchanged();
    // A replay on its own also checks the model calls inside choosers, so those choosers must run.
    // Before a comparison they stay held, as they will be in both arms.
    if interventions.is_empty() {
        plain_plan.rerun_choosers = sites_around_model_calls(runner.recording);
    }
    let plain = runner.play_plain_replay(plain_plan)?;
    let follows_record = match (&plain.departure, &plain.end) {
        (Some(_), _) => Some(false),
        (None, RolloutEnd::Finished(_)) => Some(true),
        (None, _) => None,
    };

    let mut comparison = None;
    let mut envelopes = Vec::new();
    let mut leak = None;
    if !interventions.is_empty() && !matches!(plain.end, RolloutEnd::Crashed(_)) {
        for change in &interventions.plan.changes {
            check_change_can_apply(change, runner.recording, &plain)?;
        }
        let arms = compare_arms(&mut runner, interventions, rollouts_per_arm)?;
        comparison = Some(arms.comparison);
        envelopes = arms.envelopes;
        // Code that has left the record runs live, so two replays of it may differ without a leak.
        if follows_record == Some(true) {
            leak = runner.check_for_leak(&plain)?;
        }
    }
    Ok(ReplayReport {
        follows_record,
        departure: plain.departure,
        end: plain.end,
        calls: plain.calls,
        comparison,
        envelopes,
        cost: runner.cost(leak),
    })
}

/// Replays the recording unchanged, which needs no call, and then asks the model call at `site` again
/// `times` times. `agent` must be the runner's.
pub fn ask_again(
    runner: RolloutRunner<'_>,
    agent: &ModelAgent<'_>,
    site: usize,
    times: u32,
    on_progress: &(dyn Fn() + Sync),
) -> Result<ReplayReport, ReplayError> {
    let interrupted = runner.options.interrupted.clone();
    let mut report = run(runner, ResolvedInterventions::none(), 0)?;
    let answers = agent.ask_again(site, &PromptChange::default(), times, on_progress)?;

    let mut undecided: Vec<(RolloutEnd, u32)> = Vec::new();
    for end in answers.failures.into_iter().map(RolloutEnd::Unsupported) {
        match undecided.iter_mut().find(|(other, _)| *other == end) {
            Some((_, count)) => *count += 1,
            None => undecided.push((end, 1)),
        }
    }
    undecided.sort_by_key(|(_, count)| Reverse(*count));
    report.cost = ExperimentCost {
        rollouts: answers.envelope.decided() + answers.envelope.undecided,
        model_calls: agent.calls_sent(),
        undecided,
        leak: None,
        interrupted: interrupted.load(Relaxed),
    };
    report.envelopes.push(answers.envelope);
    Ok(report)
}

fn sites_around_model_calls(recording: &Recording) -> BTreeSet<usize> {
    recording
        .sites
        .iter()
        .filter(|site| site.kind == SiteKind::Model)
        .filter_map(|site| site.outer)
        .collect()
}

/// Rejects a change that could never be applied. It would look like a change that has no effect.
fn check_change_can_apply(
    change: &SiteChange,
    recording: &Recording,
    plain: &RolloutOutcome,
) -> Result<(), InputError> {
    let site = &recording.sites[change.site];
    if let Some(visit) = plain.visit_to(change.site) {
        if matches!(change.action, ChangeAction::Resample) && !visit.can_vary {
            return Err(InputError::CannotResample {
                site: site.key.clone(),
            });
        }
        return Ok(());
    }
    // The plain replay did not reach the site. If the code departed, that may be the only reason.
    if plain.departure.is_some() {
        return Ok(());
    }
    if let Some(outer) = site.outer {
        return Err(InputError::SiteIsNested {
            site: site.key.clone(),
            outer: recording.sites[outer].key.clone(),
        });
    }
    if site.is_remote {
        return Err(InputError::SiteIsRemote {
            site: site.key.clone(),
        });
    }
    Ok(())
}

struct ComparedArms {
    comparison: Comparison,
    envelopes: Vec<Envelope>,
}

fn compare_arms(
    runner: &mut RolloutRunner<'_>,
    mut interventions: ResolvedInterventions,
    rollouts_per_arm: u32,
) -> Result<ComparedArms, ReplayError> {
    if interventions.plan.policy.is_some() {
        let site = first_site_affected_by_policy(runner, &interventions.plan)?;
        interventions.branch_both_no_later_than(site);
    }
    let changed_plan = interventions.plan;
    let first_changed_site = changed_plan.first_changed_site().unwrap_or(NO_BRANCH);
    let branch_point = first_changed_site.min(changed_plan.branch_point);
    let branch_site = runner.recording.sites.get(branch_point);

    let control_plan = RolloutPlan::branching_at(interventions.control_branch_point);
    let plans = [control_plan, changed_plan];
    let outcomes_by_plan = runner.play_each(&plans, rollouts_per_arm)?;
    let outcomes = ArmOutcomes {
        control: &outcomes_by_plan[0],
        intervention: &outcomes_by_plan[1],
    };

    let control = Arm::new(outcomes.control);
    let intervention = Arm::new(outcomes.intervention);
    let effect = difference(Some(intervention.tally), control.tally, Z_95);
    let comparison = Comparison {
        interventions: interventions.summaries,
        bad: runner.options.judge.to_string(),
        branch_point: branch_site.map(|site| site.key.clone()),
        control,
        intervention,
        effect,
        routes: outcomes.contrast(|outcome| [describe_route(&outcome.calls)]),
        writes: outcomes.contrast(describe_writes),
        ends: outcomes.contrast(|outcome| [describe_end(&outcome.end)]),
        reused_turns: outcomes_by_plan
            .iter()
            .flatten()
            .any(|outcome| outcome.reused_turns),
    };
    Ok(ComparedArms {
        comparison,
        envelopes: measure_envelopes(runner.recording, &plans[1], outcomes.intervention),
    })
}

/// The envelope of each decision or model call that the plan resamples.
fn measure_envelopes(
    recording: &Recording,
    plan: &RolloutPlan,
    outcomes: &[RolloutOutcome],
) -> Vec<Envelope> {
    let mut envelopes = Vec::new();
    for change in &plan.changes {
        let site = &recording.sites[change.site];
        let is_decision = matches!(site.kind, SiteKind::Decision | SiteKind::Model);
        if !is_decision || change.replacement().is_some() {
            continue;
        }
        let mut counter = ChoiceCounter::at(site);
        let mut unchanged =
            !plan.has_general_change() && plan.first_changed_site() == Some(change.site);
        for outcome in outcomes {
            counter.add_result(outcome.result_at(change.site));
            // Code that has departed may have asked something else than the recorded question.
            unchanged &= outcome.departure.is_none();
        }
        let span_id = recording.span_of_choice(change.site);
        envelopes.push(counter.finish(site.key.clone(), span_id, unchanged));
    }
    envelopes
}

/// Plays one rollout that changes only the policy, and returns the site at which it departs.
fn first_site_affected_by_policy(
    runner: &mut RolloutRunner<'_>,
    plan: &RolloutPlan,
) -> Result<usize, ReplayError> {
    let policy_only = RolloutPlan {
        policy: plan.policy.clone(),
        ..RolloutPlan::branching_at(plan.branch_point)
    };
    let outcome = runner.play_once(policy_only)?;
    match outcome.and_then(|outcome| outcome.departure) {
        Some(departure) => Ok(departure.site_index),
        None => Ok(NO_BRANCH),
    }
}

struct ArmOutcomes<'a> {
    control: &'a [RolloutOutcome],
    intervention: &'a [RolloutOutcome],
}

/// How many rollouts of each arm had one feature.
#[derive(Default)]
struct ArmCounts {
    control: u32,
    intervention: u32,
}

impl ArmOutcomes<'_> {
    /// Counts the rollouts of each arm that have each feature, and lists the commonest feature
    /// first. `features_of` must not give the same feature twice for one rollout.
    fn contrast<Features: IntoIterator<Item = String>>(
        &self,
        features_of: impl Fn(&RolloutOutcome) -> Features,
    ) -> Vec<Contrast> {
        let mut counts_by_feature: BTreeMap<String, ArmCounts> = BTreeMap::new();
        for feature in self.control.iter().flat_map(&features_of) {
            counts_by_feature.entry(feature).or_default().control += 1;
        }
        for feature in self.intervention.iter().flat_map(&features_of) {
            counts_by_feature.entry(feature).or_default().intervention += 1;
        }

        let mut contrasts = Vec::new();
        for (feature, counts) in counts_by_feature {
            let in_control = share_as_tally(counts.control, self.control);
            let in_intervention = share_as_tally(counts.intervention, self.intervention);
            contrasts.push(Contrast {
                what: feature,
                control: counts.control,
                intervention: counts.intervention,
                difference: difference(Some(in_intervention), in_control, Z_95),
            });
        }
        contrasts.sort_by_key(|contrast| Reverse(contrast.control + contrast.intervention));
        contrasts
    }
}

/// The statistics estimate the share of a tally that is "bad", so the rollouts that have the
/// feature go in that field.
fn share_as_tally(with_feature: u32, arm: &[RolloutOutcome]) -> Tally {
    Tally {
        bad: with_feature,
        good: arm.len() as u32 - with_feature,
        undecided: 0,
    }
}

/// The calls in order, such as `lookup → refund (denied)`.
pub fn describe_route(calls: &[AttemptedCall]) -> String {
    if calls.is_empty() {
        return "no call".into();
    }
    let names: Vec<String> = calls
        .iter()
        .map(|call| call.name.clone() + denied_suffix(call))
        .collect();
    names.join(" → ")
}

fn describe_writes(outcome: &RolloutOutcome) -> BTreeSet<String> {
    outcome
        .calls
        .iter()
        .filter(|call| call.effect != Effect::Read)
        .map(|call| call_signature(&call.name, &call.arguments) + denied_suffix(call))
        .collect()
}

fn denied_suffix(call: &AttemptedCall) -> &'static str {
    if call.denied { " (denied)" } else { "" }
}

fn describe_end(end: &RolloutEnd) -> String {
    match end {
        RolloutEnd::Finished(status) => status.to_string(),
        RolloutEnd::Decided => "stopped at another write".into(),
        RolloutEnd::Unsupported(_) => "unsupported".into(),
        RolloutEnd::Crashed(_) => "crashed".into(),
    }
}
