//! Builds the `decisions` and `candidates` tables.
//!
//! Decisions come from these sources:
//!
//! - [`envelopes`]: an SDK recorded the decision and its candidates.
//! - [`offers`]: a model was offered some tools, and called some or none of them.
//! - [`verdicts`]: a policy or a person stopped a call, which therefore has no action.
//! - [`retrievals`]: a search found documents, and kept some of them.
//! - [`judgements`]: a decision model scored options, or a guardrail gave a verdict.

mod envelopes;
mod judgements;
mod offers;
mod retrievals;
mod verdicts;

use untaken_model::{Candidate, Decision, DecisionKind, Evidence, GapKind, Text};
use untaken_vocabulary::attribute;

use super::RunBuilder;
use super::times::{duration_ms, started_at};

/// A decision with its candidates, and the time by which it is sorted among the other decisions.
struct TimedDecision {
    time: u64,
    decision: Decision,
    candidates: Vec<Candidate>,
}

impl RunBuilder<'_, '_> {
    pub(super) fn add_decisions(&mut self) {
        // Envelopes come first, because nothing is inferred for an action that has an envelope.
        let mut decisions = self.read_envelopes();
        self.link_actions_to_envelopes(&mut decisions);
        self.add_judgements(&mut decisions);
        self.add_retrievals(&mut decisions);
        self.infer_decisions_from_turns(&mut decisions);
        self.apply_verdicts(&mut decisions);

        decisions.sort_by_key(|timed| timed.time);
        for timed in decisions {
            self.run.decisions.push(timed.decision);
            self.run.candidates.extend(timed.candidates);
        }

        // If a model chose a call and there is still no decision, its tools were not captured.
        let calls_and_actions = self.shape.calls.iter().zip(&self.run.actions);
        let unexplained_count = calls_and_actions
            .filter(|(call, action)| call.chosen_by.is_some() && action.decision_id.is_none())
            .count();
        self.gaps
            .add_to_run(GapKind::OfferedToolsUnknown, unexplained_count);
    }

    /// A decision with the columns that any span can supply. The caller fills in the rest.
    fn decision_from_span(&self, span_index: usize, name: Text, evidence: Evidence) -> Decision {
        let summariser = self.summariser;
        let span = &self.shape.spans[span_index];
        Decision {
            decision_id: span.id,
            after_position: self.shape.count_calls_before(span.start) as i64,
            name,
            kind: DecisionKind::Tool,
            picker: None,
            agent: summariser.name(self.shape.tree.nodes[span_index].agent),
            site: summariser.name(span.untaken_attributes.get(attribute::SITE)),
            iteration: span.untaken_attributes.get(attribute::ITERATION).integer(),
            actions: 0,
            rationale: None,
            rationale_author: None,
            state_summary: None,
            state_ref: None,
            policy_outcome: None,
            policy_version: summariser.name(span.untaken_attributes.get(attribute::POLICY_VERSION)),
            policy_mode: None,
            model: summariser.name(span.model.name),
            started_at: started_at(span),
            decision_ms: duration_ms(span),
            evidence,
            source: None,
            top_k: None,
            threshold: None,
            entities: None,
        }
    }
}
