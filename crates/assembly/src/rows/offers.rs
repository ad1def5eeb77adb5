//! Decisions inferred from the tools that a model was offered and those that it called.

use foldhash::HashSet;
use untaken_dialects::Part;
use untaken_model::*;

use super::decisions::Found;
use super::{Builder, duration_ns, milliseconds};
use crate::shape::is_answer_tool;

impl Builder<'_, '_> {
    pub(super) fn infer_from_turns(&mut self, found: &mut Vec<Found>) {
        let shape = self.shape;
        let mut calls_of: Vec<(usize, usize)> = shape
            .calls
            .iter()
            .enumerate()
            .filter_map(|(at, it)| Some((it.turn?.0, at)))
            .collect();
        calls_of.sort_unstable();
        let mut calls_of = calls_of.chunk_by(|a, b| a.0 == b.0).peekable();
        for (index, turn) in shape.turns.iter().enumerate() {
            let calls = calls_of
                .next_if(|calls| calls[0].0 == index)
                .unwrap_or_default();
            let step = &shape.steps[turn.step];
            let has_envelope = shape.tree.nodes[turn.step].is_under_decision
                || !calls.is_empty()
                    && calls
                        .iter()
                        .all(|&(_, call)| self.run.actions[call].decision_id.is_some());
            // A call that failed chose nothing.
            let is_choice = !turn.call.offered.is_empty()
                && !has_envelope
                && (!step.fault.is_marked || !calls.is_empty());
            let mut led_to = 0;
            for &(_, call) in calls {
                let action = &mut self.run.actions[call];
                if action.decision_id.is_none() {
                    led_to += 1;
                    action.decision_id = is_choice.then_some(step.id);
                    action.decision_ms = duration_ns(step)
                        .map(milliseconds)
                        .inspect(|_| action.infer("decision_ms"));
                }
            }
            if !is_choice {
                continue;
            }
            let asked = turn.call.said.iter().flatten().filter_map(|part| {
                if let Part::Call { name, .. } = part {
                    Some(*name)
                } else {
                    None
                }
            });
            let chosen: Vec<_> = asked
                .chain(calls.iter().map(|&(_, call)| shape.calls[call].tool.name))
                .collect();
            let is_chosen: HashSet<_> = chosen.iter().copied().collect();
            let mut seen = HashSet::default();
            let names = turn
                .call
                .offered
                .iter()
                .map(|offer| offer.name)
                .chain(chosen);
            let candidates = names
                .filter(|&name| seen.insert(name) && !is_answer_tool(name))
                .filter_map(|name| {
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
                picker: Some(Picker::Model),
                actions: led_to,
                model: self.summariser.name(turn.call.name),
                ..self.decision(
                    turn.step,
                    Text::const_new(Decision::OF_MODEL),
                    Evidence::Inferred,
                )
            };
            found.push((step.start, decision, candidates));
        }
    }
}
