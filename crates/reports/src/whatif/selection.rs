//! Works out how a decision's selection changes when a different set of candidates is open.

use std::collections::BTreeSet;

use untaken_model::{Candidate, Decision, Picker};

use super::{WhatIfKey, WhatIfKind};
use crate::restrictions::closing_reason;

pub(super) struct SelectionChange {
    pub(super) key: WhatIfKey,
    /// The new pick's expected latency minus the old pick's, or zero if either is unknown.
    pub(super) added_latency_ms: f64,
    /// The same for the estimated cost.
    pub(super) added_cost: f64,
}

impl SelectionChange {
    /// Returns `None` if nothing changes. `now_open` names the candidates that are open under the
    /// new policy, best score first.
    pub(super) fn find(
        decision: &Decision,
        candidates: &[Candidate],
        now_open: &[&str],
    ) -> Option<Self> {
        let picks: Vec<&Candidate> = candidates
            .iter()
            .filter(|candidate| candidate.selected)
            .collect();
        let old_names = join_names(picks.iter().map(|pick| pick.name.as_str()));

        if is_picked_by_score(decision, candidates, &picks) {
            let best = now_open.first().copied();
            if best == old_names.as_deref() {
                return None;
            }
            let new_name = best.map(String::from);
            let mut change = Self::new(WhatIfKind::Flipped, decision, old_names, new_name);
            let new_pick = candidates
                .iter()
                .find(|candidate| Some(candidate.name.as_str()) == best);
            if let Some(old) = picks.first()
                && let Some(new) = new_pick
            {
                change.added_latency_ms =
                    increase(old.expected_latency_ms, new.expected_latency_ms);
                change.added_cost = increase(old.estimated_cost, new.estimated_cost);
            }
            return Some(change);
        }

        // There is no way to know what a chooser or a model would pick, only what it could pick.
        if picks.iter().any(|pick| !is_among(pick, now_open)) {
            let open_names = join_names(now_open.iter().copied());
            return Some(Self::new(
                WhatIfKind::PickClosed,
                decision,
                old_names,
                open_names,
            ));
        }
        let newly_open = candidates
            .iter()
            .filter(|candidate| !was_open(candidate) && is_among(candidate, now_open))
            .map(|candidate| candidate.name.as_str());
        let opened_names = join_names(newly_open)?;
        Some(Self::new(
            WhatIfKind::Opened,
            decision,
            old_names,
            Some(opened_names),
        ))
    }

    fn new(
        kind: WhatIfKind,
        decision: &Decision,
        from: Option<String>,
        to: Option<String>,
    ) -> Self {
        let name = decision.name.to_string();
        Self {
            key: WhatIfKey {
                kind,
                name,
                from,
                to,
            },
            added_latency_ms: 0.0,
            added_cost: 0.0,
        }
    }
}

/// True if the decision takes the open candidate with the best score. If the envelope does not say
/// how it picked, that is assumed whenever the recorded pick is consistent with it.
fn is_picked_by_score(decision: &Decision, candidates: &[Candidate], picks: &[&Candidate]) -> bool {
    match decision.picker {
        Some(Picker::Score) => return true,
        Some(Picker::Chooser | Picker::Model) => return false,
        _ => {}
    }
    let mut open = candidates.iter().filter(|candidate| was_open(candidate));
    match picks {
        [] => open.next().is_none(),
        [pick] => pick.score.is_some() && open.all(|candidate| candidate.score <= pick.score),
        _ => false,
    }
}

/// True if the candidate could be picked when the decision was made.
fn was_open(candidate: &Candidate) -> bool {
    candidate.selected || closing_reason(candidate).is_none()
}

fn is_among(candidate: &Candidate, names: &[&str]) -> bool {
    names.contains(&candidate.name.as_str())
}

/// Joins the distinct names in sorted order. Returns `None` if there are none.
fn join_names<'n>(names: impl Iterator<Item = &'n str>) -> Option<String> {
    let distinct: BTreeSet<&str> = names.collect();
    let joined = distinct.into_iter().collect::<Vec<_>>().join(", ");
    if joined.is_empty() {
        None
    } else {
        Some(joined)
    }
}

fn increase(old: Option<f64>, new: Option<f64>) -> f64 {
    match (old, new) {
        (Some(old), Some(new)) => new - old,
        _ => 0.0,
    }
}
