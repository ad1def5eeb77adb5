//! A plain replay, and an intervention against a replayed control.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use untaken_stats::{Estimate, Tally, Z_95, difference};
use untaken_vocabulary::{Effect, Status};

pub use crate::intervention::Described;
use crate::record::signature;
use crate::{Call, Departure, End, Error, Lab, Outcome, Plan, Resolved};

/// The rollouts that a comparison may need beside its two arms: two checks, and one to find where a policy bites.
pub const OVERHEAD: u32 = 3;

#[derive(Serialize)]
pub struct Report {
    /// Whether the unchanged code did all that the record says. `None` if it could not be played to the end.
    pub follows_record: Option<bool>,
    pub departure: Option<Departure>,
    pub end: End,
    pub calls: Vec<Call>,
    pub comparison: Option<Comparison>,
    #[serde(flatten)]
    pub cost: Cost,
}

/// What an experiment spent, and what its reader must know of how it went.
#[derive(Serialize)]
pub struct Cost {
    pub rollouts: u32,
    pub model_calls: u32,
    /// Why rollouts could not be decided, and how many.
    pub undecided: Vec<(End, u32)>,
    /// How the unchanged code went otherwise after the experiment than before it.
    pub leak: Option<String>,
    pub interrupted: bool,
}

#[derive(Serialize)]
pub struct Comparison {
    pub interventions: Vec<Described>,
    pub bad: String,
    /// The first site that is not held as recorded. `None` where the interventions change nothing in this run.
    pub branch_point: Option<String>,
    pub control: Arm,
    pub intervention: Arm,
    /// On the chance of a bad outcome.
    pub effect: Estimate,
    pub routes: Vec<Contrast>,
    /// A write is a tool with its arguments.
    pub writes: Vec<Contrast>,
    pub ends: Vec<Contrast>,
    pub reused_turns: bool,
}

#[derive(Serialize)]
pub struct Arm {
    #[serde(flatten)]
    pub tally: Tally,
    pub risk: Estimate,
}

/// How many rollouts of each arm had something.
#[derive(Serialize)]
pub struct Contrast {
    pub what: String,
    pub control: u32,
    pub intervention: u32,
    /// In the share of rollouts.
    pub difference: Estimate,
}

impl Comparison {
    /// Whether both arms have a rollout that was decided. If not, only the effect's bounds mean anything.
    pub fn is_measured(&self) -> bool {
        [&self.control, &self.intervention]
            .iter()
            .all(|arm| arm.tally.bad + arm.tally.good > 0)
    }

    /// Whether more runs fail with the interventions than without. An agent that is broken does nothing wrong.
    pub fn fails_more(&self) -> bool {
        self.ends
            .iter()
            .any(|end| end.what == Status::Failed.to_string() && end.intervention > end.control)
    }
}

impl Lab<'_> {
    pub(crate) fn cost(&self, leak: Option<String>) -> Cost {
        let mut undecided: Vec<_> = self.faults.clone().into_iter().collect();
        undecided.sort_by_key(|(_, count)| u32::MAX - count);
        let model_calls = self
            .terms
            .model_calls
            .load(std::sync::atomic::Ordering::Relaxed);
        Cost {
            rollouts: self.spent,
            model_calls,
            undecided,
            leak,
            interrupted: self.is_interrupted(),
        }
    }
}

/// Plays `rollouts` in each arm, if there are interventions and the code follows the record up to them.
pub fn run(mut lab: Lab<'_>, resolved: Resolved, rollouts: u32) -> Result<Report, Error> {
    // A chooser's own model call is checked like any other, unless the chooser is a site of an experiment.
    let models = lab
        .record
        .sites
        .iter()
        .filter(|site| site.kind() == "model" && resolved.is_empty());
    let plain = lab.check(Plan {
        rerun: models.filter_map(|site| site.inside).collect(),
        ..Plan::unchanged()
    })?;
    let is_whole = matches!(plain.end, End::Finished(_));
    let follows_record =
        (plain.departure.is_some() || is_whole).then_some(plain.departure.is_none());
    let (mut comparison, mut leak) = (None, None);
    if !resolved.is_empty() && !matches!(plain.end, End::Crashed(_)) {
        check_reach(&lab, &resolved, &plain)?;
        comparison = Some(compare(&mut lab, resolved, rollouts)?);
        // Once the code has left the record it draws afresh, and two plays of it need not agree.
        leak = if follows_record == Some(true) {
            lab.check_again(&plain)?
        } else {
            None
        };
    }
    Ok(Report {
        follows_record,
        departure: plain.departure,
        end: plain.end,
        calls: plain.calls,
        comparison,
        cost: lab.cost(leak),
    })
}

/// An intervention that could change nothing would read as one that had no effect.
fn check_reach(lab: &Lab<'_>, resolved: &Resolved, plain: &Outcome) -> Result<(), Error> {
    resolved.plan.changes.iter().try_for_each(|(index, told)| {
        let (site, visit) = (&lab.record.sites[*index], plain.visits.iter().find(|visit| visit.index == Some(*index)));
        let outer = site.inside.map(|outer| &lab.record.sites[outer].key);
        match (visit, outer) {
            (Some(visit), _) if told.is_none() && !visit.can_vary => Err(Error::Invalid(format!(
                "{} has nothing to draw from: only a chooser, a model, a random number or a simulator can be resampled",
                site.key
            ))),
            (None, Some(outer)) if plain.departure.is_none() => {
                Err(Error::Invalid(format!("{} is inside {outer}, which a replay answers whole; name that", site.key)))
            }
            (None, None) if plain.departure.is_none() && site.is_remote => {
                Err(Error::Invalid(format!("{} ran in another process, which this replay does not start", site.key)))
            }
            _ => Ok(()),
        }
    })
}

fn compare(lab: &mut Lab<'_>, resolved: Resolved, rollouts: u32) -> Result<Comparison, Error> {
    let Resolved {
        mut plan,
        mut control_hold,
        described,
    } = resolved;
    if plan.policy.is_some() {
        let probe = lab.run_once(Plan {
            policy: plan.policy.clone(),
            ..Plan::holding(plan.hold)
        })?;
        let bites_at = probe
            .and_then(|it| it.departure)
            .map_or(usize::MAX, |departure| departure.index);
        (plan.hold, control_hold) = (plan.hold.min(bites_at), control_hold.min(bites_at));
    }
    let first_change = plan
        .changes
        .iter()
        .map(|(index, _)| *index)
        .fold(plan.hold, usize::min);
    let arms = lab.run(&[Plan::holding(control_hold), plan], rollouts)?;
    let (control, changed) = (&arms[0], &arms[1]);
    let [before, after] =
        [control, changed].map(|arm| arm.iter().map(|outcome| outcome.is_bad).collect::<Tally>());
    let contrast =
        |facts: &dyn Fn(&Outcome) -> BTreeSet<String>| contrasts([control, changed], facts);
    Ok(Comparison {
        interventions: described,
        bad: lab.terms.judge.to_string(),
        branch_point: lab
            .record
            .sites
            .get(first_change)
            .map(|site| site.key.clone()),
        control: Arm {
            tally: before,
            risk: before.risk(Z_95),
        },
        intervention: Arm {
            tally: after,
            risk: after.risk(Z_95),
        },
        effect: difference(Some(after), before, Z_95),
        routes: contrast(&|outcome| [route(&outcome.calls)].into()),
        writes: contrast(&|outcome| {
            let writes = outcome
                .calls
                .iter()
                .filter(|call| call.effect != Effect::Read);
            writes
                .map(|it| {
                    signature(&it.name, &it.arguments) + if it.denied { " (denied)" } else { "" }
                })
                .collect()
        }),
        ends: contrast(&|outcome| {
            let end = match outcome.end {
                End::Finished(status) => status.to_string(),
                End::Decided | End::Unsupported(_) => "unsupported".into(),
                End::Crashed(_) => "crashed".into(),
            };
            [end].into()
        }),
        reused_turns: arms.iter().flatten().any(|outcome| outcome.reused_turns),
    })
}

pub fn route(calls: &[Call]) -> String {
    let names: Vec<_> = calls
        .iter()
        .map(|call| call.name.clone() + if call.denied { " (denied)" } else { "" })
        .collect();
    if names.is_empty() {
        "no call".into()
    } else {
        names.join(" → ")
    }
}

/// The commonest first.
fn contrasts(
    arms: [&Vec<Outcome>; 2],
    facts: &dyn Fn(&Outcome) -> BTreeSet<String>,
) -> Vec<Contrast> {
    let mut counts: BTreeMap<String, [u32; 2]> = BTreeMap::new();
    for (side, arm) in arms.iter().enumerate() {
        arm.iter()
            .flat_map(facts)
            .for_each(|fact| counts.entry(fact).or_default()[side] += 1);
    }
    let share = |side: usize, count| Tally {
        bad: count,
        good: arms[side].len() as u32 - count,
        undecided: 0,
    };
    let contrast = |(what, [control, intervention]): (String, [u32; 2])| Contrast {
        what,
        control,
        intervention,
        difference: difference(Some(share(1, intervention)), share(0, control), Z_95),
    };
    let mut contrasts: Vec<_> = counts.into_iter().map(contrast).collect();
    contrasts.sort_by_key(|it| u32::MAX - it.control - it.intervention);
    contrasts
}
