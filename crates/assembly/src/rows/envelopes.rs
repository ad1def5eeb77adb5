//! Decisions that the agent's harness recorded.

use foldhash::HashMap;
use untaken_dialects::Step;
use untaken_model::*;
use untaken_privacy::{Context, Raw};
use untaken_vocabulary::attribute;

use super::Builder;
use super::decisions::Found;

const CANDIDATE_FIELDS: &[&str] = &[
    "name",
    "rank",
    "score",
    "available",
    "expected_latency_ms",
    "estimated_cost",
    "selected",
    "reason",
    "constraint",
];

impl<'a> Builder<'_, 'a> {
    pub(super) fn envelope(&mut self, index: usize, step: &Step<'a>) -> (Decision, Vec<Candidate>) {
        let (own, id) = (step.own, step.id);
        let name = self
            .summariser
            .name(own.get(attribute::DECISION_NAME).or(step.name))
            .unwrap_or_default();
        let state_ref = own.get(attribute::STATE_REF);
        let decision = Decision {
            kind: self
                .own_member(own, attribute::DECISION_KIND, id, &mut None)
                .unwrap_or(DecisionKind::Tool),
            rationale: self.own_line(own, attribute::DECISION_RATIONALE, id),
            state_summary: self.own_line(own, attribute::STATE_SUMMARY, id),
            state_ref: state_ref
                .span_id()
                .map(|id| id.to_string().into())
                .or_else(|| self.summariser.label(state_ref)),
            picker: self.own_member(own, attribute::DECISION_PICKER, id, &mut None),
            rationale_author: self.own_member(own, attribute::RATIONALE_AUTHOR, id, &mut None),
            policy_mode: self.own_member(own, attribute::POLICY_MODE, id, &mut None),
            policy_outcome: self.own_member(own, attribute::POLICY_OUTCOME, id, &mut None),
            ..self.decision(index, name, Evidence::Recorded)
        };
        let sent = own
            .get(attribute::DECISION_CANDIDATES)
            .json(self.shape.arena);
        let candidates: Vec<_> = sent
            .items()
            .iter()
            .filter_map(|it| self.candidate(it.json(self.shape.arena), id))
            .collect();
        if sent.is_some() && (!sent.is_list() || candidates.len() < sent.size()) {
            self.gaps.add_at(
                GapKind::Unreadable,
                id,
                Some(attribute::DECISION_CANDIDATES.into()),
            );
        }
        (decision, candidates)
    }

    fn candidate(&mut self, sent: Raw<'a>, decision_id: SpanId) -> Option<Candidate> {
        let summariser = self.summariser;
        let name = sent.get("name").or(sent);
        let (constraint, names) = (sent.get("constraint"), [name]);
        let evidence = Context {
            keeps_numbers: true,
            is_authored: true,
            listed_values: &names,
            ..Context::default()
        };
        let tested = constraint
            .get("field")
            .some()
            .filter(|field| !field.is("name"))
            .unwrap_or_default();
        let fired = self.fired(constraint, tested.after_last('.'), evidence);
        let mut other = None;
        Some(Candidate {
            decision_id,
            name: summariser.name(name)?,
            rank: sent.get("rank").integer(),
            score: sent.get("score").float(),
            available: sent.get("available").boolean(),
            expected_latency_ms: sent.get("expected_latency_ms").float(),
            estimated_cost: sent.get("estimated_cost").float(),
            selected: sent.get("selected").boolean().unwrap_or(false),
            reason: self.member(sent.get("reason"), "reason", decision_id, &mut other),
            constraint_name: fired.name,
            constraint_field: fired.field,
            constraint_op: fired.op,
            constraint_limit: fired.limit,
            constraint_actual: fired.actual,
            fields: summariser.summary(
                sent.without(CANDIDATE_FIELDS, self.shape.arena).non_empty(),
                evidence,
                (1024, 3),
            ),
            other,
        })
    }

    /// An action names its decision, or has it as a child. Of several children, the one that selects it counts.
    pub(super) fn link_envelopes(&mut self, found: &mut [Found]) {
        let shape = self.shape;
        let by_id: HashMap<_, _> = found
            .iter()
            .enumerate()
            .map(|(at, (_, it, _))| (it.decision_id, at))
            .collect();
        let mut children: HashMap<usize, (bool, usize)> = HashMap::default();
        for (at, (_, decision, candidates)) in found.iter().enumerate() {
            let parent = shape
                .tree
                .find(decision.decision_id)
                .and_then(|step| shape.tree.nodes[step].parent);
            let Some(&call) = parent.and_then(|parent| self.call_of_step.get(&parent)) else {
                continue;
            };
            let selects = candidates
                .iter()
                .any(|it| it.selected && it.name == self.run.actions[call].name);
            let best = children.entry(call).or_insert((selects, at));
            *best = if selects && !best.0 {
                (true, at)
            } else {
                *best
            };
        }
        for (index, call) in shape
            .calls
            .iter()
            .enumerate()
            .filter(|(_, call)| call.own.is_some() || !by_id.is_empty())
        {
            let named = self
                .named_step(call.own.get(attribute::DECISION_SPAN))
                .and_then(|(id, _)| by_id.get(&id).copied());
            let Some(at) = named.or(children.get(&index).map(|&(_, at)| at)) else {
                continue;
            };
            let (decision, action) = (&mut found[at].1, &mut self.run.actions[index]);
            if decision.actions == 0 {
                decision.after_position = index as i64;
            }
            decision.actions += 1;
            action.decision_id = Some(decision.decision_id);
            action.decision_ms = decision.decision_ms;
            if action.rationale.is_none() {
                (action.rationale, action.rationale_author) =
                    (decision.rationale.clone(), decision.rationale_author);
            }
            action.state_summary = action
                .state_summary
                .take()
                .or(decision.state_summary.clone());
            if action.policy_version.is_none() {
                action.policy_version = decision
                    .policy_version
                    .clone()
                    .inspect(|_| action.infer("policy_version"));
            }
        }
    }
}
