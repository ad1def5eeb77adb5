//! Decisions come from three places: an envelope, a policy's verdict on a call that then left no span, and the tools
//! that a model was offered.

use untaken_model::*;
use untaken_vocabulary::attribute;

use super::{Builder, duration_ns, milliseconds, started_at};

/// A decision and its candidates, after the time by which they are ordered.
pub(super) type Found = (u64, Decision, Vec<Candidate>);

impl Builder<'_, '_> {
    pub(super) fn decisions(&mut self) {
        let shape = self.shape;
        let mut found: Vec<Found> = Vec::new();
        for (index, step) in shape
            .steps
            .iter()
            .enumerate()
            .filter(|(_, step)| step.role == Role::Decision)
        {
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
        self.gaps
            .add(GapKind::OfferedToolsUnknown, unexplained.count());
    }

    pub(super) fn decision(&self, index: usize, name: Text, evidence: Evidence) -> Decision {
        let step = &self.shape.steps[index];
        Decision {
            decision_id: step.id,
            after_position: self.shape.calls_before(step.start) as i64,
            name,
            kind: DecisionKind::Tool,
            picker: None,
            agent: self.summariser.name(self.shape.tree.nodes[index].agent),
            site: self.summariser.name(step.own.get(attribute::SITE)),
            iteration: step.own.get(attribute::ITERATION).integer(),
            actions: 0,
            rationale: None,
            rationale_author: None,
            state_summary: None,
            state_ref: None,
            policy_outcome: None,
            policy_version: self
                .summariser
                .name(step.own.get(attribute::POLICY_VERSION)),
            policy_mode: None,
            model: self.summariser.name(step.model.name),
            started_at: started_at(step),
            decision_ms: duration_ns(step).map(milliseconds),
            evidence,
        }
    }
}
