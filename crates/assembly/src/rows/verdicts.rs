//! What a policy or a person said of a proposed call, outside any envelope.

use foldhash::{HashMap, HashSet};
use untaken_model::*;
use untaken_privacy::Raw;

use super::Builder;
use super::decisions::Found;
use crate::shape::{Stopper, derived_id};

impl Builder<'_, '_> {
    /// A verdict on a call that ran goes on its action. A call that was stopped becomes a decision with no action.
    pub(super) fn verdicts(&mut self, found: &mut Vec<Found>) {
        let shape = self.shape;
        let mut refuse =
            |builder: &Self, index: usize, ordinal, time, name: Raw<'_>, outcome, evidence| {
                // Counted from the top, to stay clear of the ids of calls derived from the same span.
                let decision_id = derived_id(shape.steps[index].id, u32::MAX as usize - ordinal);
                let decision = Decision {
                    decision_id,
                    after_position: shape.calls_before(time) as i64,
                    policy_outcome: outcome,
                    decision_ms: None,
                    ..builder.decision(index, Text::const_new("check_call"), evidence)
                };
                let reason = (outcome == Some(PolicyOutcome::Deny))
                    .then_some(RejectionReason::ForbiddenByPolicy);
                let name = builder.summariser.name(name).unwrap_or_default();
                found.push((
                    time,
                    decision,
                    vec![Candidate {
                        decision_id,
                        name,
                        reason,
                        selected: outcome.is_none(),
                        ..Candidate::default()
                    }],
                ));
            };
        let mut by_call_id: Option<HashMap<_, _>> = None;
        let mut judged = HashSet::default();
        for (index, step) in shape.steps.iter().enumerate() {
            for (ordinal, verdict) in step.verdicts.iter().enumerate() {
                let ids = || {
                    shape
                        .calls
                        .iter()
                        .enumerate()
                        .filter_map(|(at, it)| Some((it.tool.call_id.some()?, at)))
                        .collect()
                };
                let own_call = self
                    .call_of_step
                    .get(&index)
                    .filter(|&&at| shape.calls[at].tool.name == verdict.name);
                let call = by_call_id
                    .get_or_insert_with(ids)
                    .get(&verdict.call_id)
                    .or(own_call)
                    .copied();
                let outcome = if verdict.outcome.is("require_approval") {
                    "approve".into()
                } else {
                    verdict.outcome
                };
                let Some(outcome) = self.member(
                    outcome,
                    "gen_ai.tool.call.decision.outcome",
                    step.id,
                    &mut None,
                ) else {
                    continue;
                };
                let is_repeat = !judged.insert((verdict.call_id.or(verdict.name), outcome))
                    && verdict.call_id.is_some();
                match call {
                    // An `allow` that follows an approval does not undo the need for it.
                    Some(call) => {
                        self.run.actions[call].policy_outcome =
                            self.run.actions[call].policy_outcome.max(Some(outcome))
                    }
                    None if is_repeat || outcome == PolicyOutcome::Allow => {}
                    None => refuse(
                        self,
                        index,
                        ordinal,
                        verdict.time.max(step.start),
                        verdict.name,
                        Some(outcome),
                        Evidence::Recorded,
                    ),
                }
            }
        }
        let judged: HashSet<_> = judged.into_iter().map(|(call, _)| call).collect();
        for (ordinal, call) in shape.unexecuted.iter().enumerate() {
            if call.stopped_by.is_some()
                && !judged.contains(&call.call_id)
                && !judged.contains(&call.name)
            {
                let index = shape.turns[call.turn].step;
                let ordinal = shape.steps[index].verdicts.len() + ordinal;
                // A person's refusal is no policy's outcome. It is among the approvals.
                let outcome =
                    (call.stopped_by == Some(Stopper::Policy)).then_some(PolicyOutcome::Deny);
                refuse(
                    self,
                    index,
                    ordinal,
                    shape.steps[index].end,
                    call.name,
                    outcome,
                    Evidence::Inferred,
                );
            }
        }
    }
}
