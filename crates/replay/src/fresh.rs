//! Plays a record through today's code and gives back what the SDK recorded, for a gate to check.

use std::collections::BTreeSet;

use serde_json::Value;
use untaken_assembly::Rules;
use untaken_model::SpanId;

use crate::fixture::{Asked, Fixture};
use crate::protocol::Told;
use crate::{Departure, End, Error, Lab, Plan, Record, Resolved, Site};

/// How many rollouts' records are in memory at once.
const BATCH: u32 = 32;

pub struct Played {
    pub end: End,
    pub departure: Option<Departure>,
    /// Otherwise it only repeats the recording, and playing it again tells nothing new.
    pub is_fresh_draw: bool,
    pub fixture: Fixture,
    /// The recorded steps that a replay does not repeat: those inside a tool, or in another process.
    pub unplayed: BTreeSet<SpanId>,
}

/// Whether the record was made under this very change, as a case's is once it has been recorded again.
fn has_change(site: &Site, told: &Told) -> bool {
    let calls = |messages: &Value| -> Vec<_> {
        let parts = messages
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|it| it["parts"].as_array())
            .flatten();
        parts
            .filter(|it| it["type"] == "tool_call")
            .map(|it| [it["name"].clone(), it["arguments"].clone()])
            .collect()
    };
    match &site.step.asked {
        Asked::Model(_) => calls(&site.step.messages) == calls(&told.messages),
        _ if told.error.is_some() => {
            site.step.error.as_ref().map(|it| it.class) == told.error.as_ref().map(|it| it.class)
        }
        _ => site.step.error.is_none() && site.step.value == told.value,
    }
}

fn plan(record: &Record, resolved: Resolved, held: &BTreeSet<usize>) -> Plan {
    let mut plan = resolved.plan;
    let first_change = plan
        .changes
        .iter()
        .map(|(index, _)| *index)
        .min()
        .filter(|_| plan.policy.is_none());
    let held_until = first_change.unwrap_or(if resolved.described.is_empty() {
        usize::MAX
    } else {
        0
    });
    plan.required = plan
        .changes
        .iter()
        .map(|(index, _)| *index)
        .min()
        .into_iter()
        .collect();
    plan.changes.retain(|(index, told)| {
        told.as_ref()
            .is_none_or(|told| !has_change(&record.sites[*index], told))
    });
    // A swapped model or prompt is compared with the record's, and branches only if that had another.
    plan.hold = plan
        .changes
        .iter()
        .map(|(index, told)| index + usize::from(told.is_some()))
        .min()
        .unwrap_or(usize::MAX);
    plan.rerun = (0..record.sites.len())
        .filter(|index| !held.contains(index) || *index > held_until)
        .collect();
    Plan {
        exports: true,
        ..plan
    }
}

/// Plays `rollouts` times, and then on for as long as `visit` returns true and the budget lasts. Choosers run again,
/// except for those in `held` that come before any intervention.
pub fn play(
    mut lab: Lab<'_>,
    rollouts: u32,
    resolved: Resolved,
    held: &BTreeSet<usize>,
    rules: &Rules,
    mut visit: impl FnMut(Played) -> bool,
) -> Result<(), Error> {
    lab.check_input()?;
    let plans = [plan(lab.record, resolved, held)];
    let mut wants_more = false;
    while lab.left() > 0 && (wants_more || lab.spent < rollouts) {
        let batch = if lab.spent < rollouts {
            BATCH.min(rollouts - lab.spent)
        } else {
            lab.lanes() as u32
        };
        for outcome in lab.run(&plans, batch)?.into_iter().flatten() {
            let fixture = Fixture::of_rollout(outcome.exported, rules).map_err(|error| {
                Error::Undetermined(format!("the SDK's record of a rollout is broken: {error}"))
            })?;
            wants_more = visit(Played {
                end: outcome.end,
                departure: outcome.departure,
                is_fresh_draw: outcome.is_fresh_draw,
                fixture,
                unplayed: outcome.unplayed,
            });
        }
    }
    Ok(())
}
