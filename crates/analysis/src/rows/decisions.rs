//! Decisions come from three places: an envelope, a policy's verdict on a call that then left no span, and the tools
//! that a model was offered.

use foldhash::{HashMap, HashSet};
use untaken_ingest::{Part, Step};
use untaken_model::*;
use untaken_privacy::{Context, Raw};
use untaken_vocabulary::attribute;

use super::{Builder, duration_ns, milliseconds, started_at};
use crate::shape::derived_id;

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
    pub(super) fn decisions(&mut self) {
        let shape = self.shape;
        let mut found: Vec<(u64, Decision, Vec<Candidate>)> = Vec::new();
        for (index, step) in shape.steps.iter().enumerate().filter(|(_, step)| step.role == Role::Decision) {
            let (decision, candidates) = self.envelope(index, step);
            found.push((step.start, decision, candidates));
        }
        self.link_envelopes(&mut found);
        self.infer_from_turns(&mut found);
        self.verdicts(&mut found);
        found.sort_by_key(|(start, ..)| *start);
        for (_, decision, mut candidates) in found {
            self.run.decisions.push(decision);
            self.run.candidates.append(&mut candidates);
        }
        let unexplained = shape
            .calls
            .iter()
            .zip(&self.run.actions)
            .filter(|(call, it)| call.turn.is_some() && it.decision_id.is_none());
        self.gaps.add(GapKind::OfferedToolsUnknown, unexplained.count());
    }

    fn decision(&self, index: usize, name: Text, evidence: Evidence) -> Decision {
        let step = &self.shape.steps[index];
        Decision {
            decision_id: step.id,
            after_position: self.shape.calls_before(step.start) as i64,
            name,
            kind: DecisionKind::Tool,
            agent: self.summariser.name(self.shape.tree.nodes[index].agent),
            site: self.summariser.name(step.own.get(attribute::SITE)),
            iteration: step.own.get(attribute::ITERATION).integer(),
            actions: 0,
            rationale: None,
            state_summary: None,
            state_ref: None,
            policy_outcome: None,
            policy_version: self.summariser.name(step.own.get(attribute::POLICY_VERSION)),
            model: self.summariser.name(step.model.name),
            started_at: started_at(step),
            decision_ms: duration_ns(step).map(milliseconds),
            evidence,
        }
    }

    fn envelope(&mut self, index: usize, step: &Step<'a>) -> (Decision, Vec<Candidate>) {
        let (own, id) = (step.own, step.id);
        let name = self.summariser.name(own.get(attribute::DECISION_NAME).or(step.name)).unwrap_or_default();
        let decision = Decision {
            kind: self.own_member(own, attribute::DECISION_KIND, id, &mut None).unwrap_or(DecisionKind::Tool),
            rationale: self.own_line(own, attribute::DECISION_RATIONALE, id),
            state_summary: self.own_line(own, attribute::STATE_SUMMARY, id),
            state_ref: self.summariser.label(own.get(attribute::STATE_REF)),
            policy_outcome: self.own_member(own, attribute::POLICY_OUTCOME, id, &mut None),
            ..self.decision(index, name, Evidence::Recorded)
        };
        let sent = own.get(attribute::DECISION_CANDIDATES).json(self.shape.arena);
        let candidates: Vec<_> =
            sent.items().iter().filter_map(|it| self.candidate(it.json(self.shape.arena), id)).collect();
        if sent.is_some() && (!sent.is_list() || candidates.len() < sent.size()) {
            self.gaps.add_at(GapKind::Unreadable, id, Some(attribute::DECISION_CANDIDATES.into()));
        }
        (decision, candidates)
    }

    fn candidate(&mut self, sent: Raw<'a>, decision_id: SpanId) -> Option<Candidate> {
        let summariser = self.summariser;
        let name = sent.get("name").or(sent);
        let constraint = sent.get("constraint");
        let (op, limit) =
            Comparison::ALL.iter().find_map(|&op| Some((op, constraint.get(op.as_str()).some()?))).unzip();
        // A limit comes from a policy file. The value that broke it is evidence, but may be anyone's data.
        let (field, names) = (constraint.get("field"), [name]);
        let tested = if field.is("name") { Raw::NULL } else { field };
        let evidence = Context { keeps_numbers: true, is_authored: true, listed_values: &names, ..Context::default() };
        let listed = limit.map_or(&[][..], |limit| {
            if limit.is_list() { limit.items() } else { std::slice::from_ref(self.shape.arena.alloc(limit)) }
        });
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
            constraint_name: summariser.name(constraint.get("name").or(constraint)),
            constraint_field: summariser.name(field),
            constraint_op: op,
            constraint_limit: summariser.field_summary(
                tested,
                limit.unwrap_or_default(),
                Context { listed_values: listed, ..evidence },
            ),
            constraint_actual: summariser.field_summary(tested, constraint.get("actual"), evidence),
            fields: summariser.summary(
                sent.without(CANDIDATE_FIELDS, self.shape.arena).non_empty(),
                evidence,
                (1024, 3),
            ),
            other,
        })
    }

    /// An action names its decision, or has it as a child. Of several children, the one that selects it counts.
    fn link_envelopes(&mut self, found: &mut [(u64, Decision, Vec<Candidate>)]) {
        let shape = self.shape;
        let by_id: HashMap<_, _> = found.iter().enumerate().map(|(at, (_, it, _))| (it.decision_id, at)).collect();
        let mut children: HashMap<usize, (bool, usize)> = HashMap::default();
        for (at, (_, decision, candidates)) in found.iter().enumerate() {
            let parent = shape.tree.find(decision.decision_id).and_then(|step| shape.tree.nodes[step].parent);
            let Some(&call) = parent.and_then(|parent| self.call_of_step.get(&parent)) else { continue };
            let selects = candidates.iter().any(|it| it.selected && it.name == self.run.actions[call].name);
            let best = children.entry(call).or_insert((selects, at));
            *best = if selects && !best.0 { (true, at) } else { *best };
        }
        for (index, call) in shape.calls.iter().enumerate().filter(|(_, call)| call.own.is_some() || !by_id.is_empty())
        {
            let named =
                self.named_step(call.own.get(attribute::DECISION_SPAN)).and_then(|(id, _)| by_id.get(&id).copied());
            let Some(at) = named.or(children.get(&index).map(|&(_, at)| at)) else { continue };
            let (decision, action) = (&mut found[at].1, &mut self.run.actions[index]);
            if decision.actions == 0 {
                decision.after_position = index as i64;
            }
            decision.actions += 1;
            action.decision_id = Some(decision.decision_id);
            action.decision_ms = decision.decision_ms;
            action.rationale = action.rationale.take().or(decision.rationale.clone());
            action.state_summary = action.state_summary.take().or(decision.state_summary.clone());
            action.policy_version = action.policy_version.take().or(decision.policy_version.clone());
        }
    }

    fn infer_from_turns(&mut self, found: &mut Vec<(u64, Decision, Vec<Candidate>)>) {
        let shape = self.shape;
        let mut calls_of: Vec<(usize, usize)> =
            shape.calls.iter().enumerate().filter_map(|(at, it)| Some((it.turn?.0, at))).collect();
        calls_of.sort_unstable();
        let mut calls_of = calls_of.chunk_by(|a, b| a.0 == b.0).peekable();
        for (index, turn) in shape.turns.iter().enumerate() {
            let calls = calls_of.next_if(|calls| calls[0].0 == index).unwrap_or_default();
            let step = &shape.steps[turn.step];
            let has_envelope = shape.tree.nodes[turn.step].is_under_decision
                || !calls.is_empty() && calls.iter().all(|&(_, call)| self.run.actions[call].decision_id.is_some());
            // A call that failed chose nothing.
            let is_choice =
                !turn.call.offered.is_empty() && !has_envelope && (!step.fault.is_marked || !calls.is_empty());
            let mut led_to = 0;
            for &(_, call) in calls {
                let action = &mut self.run.actions[call];
                if action.decision_id.is_none() {
                    led_to += 1;
                    action.decision_id = is_choice.then_some(step.id);
                    action.decision_ms = duration_ns(step).map(milliseconds).inspect(|_| action.infer("decision_ms"));
                }
            }
            if !is_choice {
                continue;
            }
            let asked = turn
                .call
                .said
                .iter()
                .flatten()
                .filter_map(|part| if let Part::Call { name, .. } = part { Some(*name) } else { None });
            let chosen: Vec<_> = asked.chain(calls.iter().map(|&(_, call)| shape.calls[call].tool.name)).collect();
            let is_chosen: HashSet<_> = chosen.iter().copied().collect();
            let mut seen = HashSet::default();
            let names = turn.call.offered.iter().map(|offer| offer.name).chain(chosen);
            let candidates =
                names.filter(|&name| seen.insert(name) && !crate::shape::is_answer_tool(name)).filter_map(|name| {
                    let selected = is_chosen.contains(&name);
                    let reason = (!selected).then_some(RejectionReason::NotChosen);
                    Some(Candidate {
                        decision_id: step.id,
                        name: self.summariser.name(name)?,
                        selected,
                        reason,
                        ..Candidate::default()
                    })
                });
            let candidates = candidates.collect();
            let decision = Decision {
                iteration: Some(turn.number),
                actions: led_to,
                model: self.summariser.name(turn.call.name),
                ..self.decision(turn.step, Text::const_new("choose_tool"), Evidence::Inferred)
            };
            found.push((step.start, decision, candidates));
        }
    }

    /// A verdict on a call that ran goes on its action. A call that was stopped becomes a decision with no action.
    fn verdicts(&mut self, found: &mut Vec<(u64, Decision, Vec<Candidate>)>) {
        let shape = self.shape;
        let mut refuse = |builder: &Self, index: usize, ordinal, time, name: Raw<'_>, outcome, evidence| {
            // Counted from the top, to stay clear of the ids of calls derived from the same span.
            let decision_id = derived_id(shape.steps[index].id, u32::MAX as usize - ordinal);
            let decision = Decision {
                decision_id,
                after_position: shape.calls_before(time) as i64,
                policy_outcome: Some(outcome),
                decision_ms: None,
                ..builder.decision(index, Text::const_new("check_call"), evidence)
            };
            let reason = (outcome == PolicyOutcome::Deny).then_some(RejectionReason::ForbiddenByPolicy);
            let name = builder.summariser.name(name).unwrap_or_default();
            found.push((time, decision, vec![Candidate { decision_id, name, reason, ..Candidate::default() }]));
        };
        let mut by_call_id: Option<HashMap<_, _>> = None;
        let mut judged = HashSet::default();
        for (index, step) in shape.steps.iter().enumerate() {
            for (ordinal, verdict) in step.verdicts.iter().enumerate() {
                let ids = || {
                    shape.calls.iter().enumerate().filter_map(|(at, it)| Some((it.tool.call_id.some()?, at))).collect()
                };
                let own_call = self.call_of_step.get(&index).filter(|&&at| shape.calls[at].tool.name == verdict.name);
                let call = by_call_id.get_or_insert_with(ids).get(&verdict.call_id).or(own_call).copied();
                let outcome = if verdict.outcome.is("require_approval") { "approve".into() } else { verdict.outcome };
                let Some(outcome) = self.member(outcome, "gen_ai.tool.call.decision.outcome", step.id, &mut None)
                else {
                    continue;
                };
                let is_repeat =
                    !judged.insert((verdict.call_id.or(verdict.name), outcome)) && verdict.call_id.is_some();
                match call {
                    // An `allow` that follows an approval does not undo the need for it.
                    Some(call) => {
                        self.run.actions[call].policy_outcome = self.run.actions[call].policy_outcome.max(Some(outcome))
                    }
                    None if is_repeat || outcome == PolicyOutcome::Allow => {}
                    None => refuse(
                        self,
                        index,
                        ordinal,
                        verdict.time.max(step.start),
                        verdict.name,
                        outcome,
                        Evidence::Recorded,
                    ),
                }
            }
        }
        let judged: HashSet<_> = judged.into_iter().map(|(call, _)| call).collect();
        for (ordinal, call) in shape.unexecuted.iter().enumerate() {
            if call.was_stopped && !judged.contains(&call.call_id) && !judged.contains(&call.name) {
                let index = shape.turns[call.turn].step;
                let ordinal = shape.steps[index].verdicts.len() + ordinal;
                refuse(
                    self,
                    index,
                    ordinal,
                    shape.steps[index].end,
                    call.name,
                    PolicyOutcome::Deny,
                    Evidence::Inferred,
                );
            }
        }
    }
}
