//! Records one decision, from ranking its candidates to ending its span.

use std::time::SystemTime;

use opentelemetry::trace::SpanBuilder;
use untaken_vocabulary::policy::Policy;
use untaken_vocabulary::{
    Author, Candidate, Picker, RejectionReason, SpanKind, attribute, payload,
};

use super::Decision;
use super::candidates::{RankedCandidate, candidates_to_json, record_candidates};
use super::choice::Choice;
use super::envelope::Envelope;
use super::pick::{Pick, Rationale};
use crate::replay::{self, Boundary, ReplayAnswer};
use crate::span::SpanRecorder;
use crate::step_parent::{StepParent, StepScope};

/// A decision whose span has started and whose candidates are ranked.
pub(super) struct OpenDecision {
    span: SpanRecorder,
    picker: Picker,
    candidates: Vec<RankedCandidate>,
    rationale: Option<Rationale>,
    pub(super) scope: StepScope,
    parent: StepParent,
}

impl OpenDecision {
    /// Starts the span. The candidates come from `router_envelope` if there is one. Otherwise the
    /// policy ranks the decision's own candidates.
    pub(super) fn start(
        decision: Decision,
        picker: Picker,
        router_envelope: Option<Envelope>,
    ) -> Self {
        let parent = StepParent::current_or_new_run(&decision.name);
        let site = parent.next_site(&decision.name);
        let builder = SpanBuilder::from_name(format!("decide {}", decision.name))
            .with_start_time(start_time(router_envelope.as_ref()));
        let mut span = parent.start_span(SpanKind::Decision, builder, &site);

        let envelope = match router_envelope {
            Some(envelope) => envelope,
            None => {
                let policy = parent.policy(decision.policy.as_ref());
                rank_candidates(policy.as_deref(), &decision.name, decision.candidates)
            }
        };

        span.set(attribute::DECISION_NAME, decision.name);
        span.set_enum(attribute::DECISION_KIND, decision.kind);
        span.set_enum(attribute::DECISION_PICKER, picker);
        if let Some(version) = envelope.policy_version {
            span.set(attribute::POLICY_VERSION, version);
        }
        if let Some(model) = decision.model {
            span.set("gen_ai.request.model", model);
        }
        if let Some(summary) = &decision.state_summary {
            span.set_payload_line(attribute::STATE_SUMMARY, summary);
        }
        if let Some(state) = decision.state {
            // The reference is the id of the span whose payload holds the state.
            span.set(attribute::STATE_REF, span.id().to_string());
            span.set_payload_json_text(payload::STATE, state);
        }

        let scope = parent.new_scope(SpanKind::Decision, site, &span);
        let mut progress = parent.run.progress();
        span.set(attribute::ITERATION, progress.next_iteration());
        *scope.frame.consumed.lock() = progress.take_consumed();
        drop(progress);

        let rationale = decision.rationale.map(|line| Rationale {
            line,
            author: Author::Harness,
        });
        Self {
            span,
            picker,
            candidates: envelope.candidates,
            rationale,
            scope,
            parent,
        }
    }

    /// Returns the candidates that the policy left open, best first.
    pub(super) fn eligible_candidates(&self) -> impl Iterator<Item = &Candidate> {
        self.candidates
            .iter()
            .filter(|ranked| ranked.rejection.is_none())
            .map(|ranked| &ranked.candidate)
    }

    /// Returns the pick that a replay supplies, or `None` if the app has to pick.
    pub(super) fn ask_replay(&self) -> Option<Pick> {
        let site = self.scope.site();
        let answer = replay::ask(site, || Boundary::Decision {
            picker: self.picker,
            candidates: candidates_to_json(&self.candidates),
        });
        let ReplayAnswer::Use { value } = answer else {
            return None;
        };
        let names: Vec<String> = replay::deserialize_or_stop(site, value);
        Some(Pick::several(names))
    }

    pub(super) fn tell_replay(&self, pick: &Pick) {
        replay::tell_value(self.scope.site(), &pick.names);
    }

    /// Selects exactly the picked candidates, except for any that the policy has closed.
    pub(super) fn select(&mut self, pick: &Pick) {
        for ranked in &mut self.candidates {
            let name = ranked.candidate.name();
            let is_eligible = ranked.rejection.is_none();
            ranked.is_selected = is_eligible && pick.names.iter().any(|picked| picked == name);
        }
    }

    /// Applies the final pick and ends the decision. Eligible candidates that were not picked are
    /// rejected as outranked.
    pub(super) fn finish_with_pick(mut self, pick: Pick) -> Choice {
        self.select(&pick);
        for ranked in &mut self.candidates {
            if !ranked.is_selected && ranked.rejection.is_none() {
                ranked.rejection = Some(RejectionReason::Outranked.into());
            }
        }
        if pick.rationale.is_some() {
            self.rationale = pick.rationale;
        }
        self.finish()
    }

    /// Ends the decision with the candidates as they stand.
    pub(super) fn finish(mut self) -> Choice {
        record_candidates(&self.candidates, &mut self.span);
        self.update_progress();

        let span = &mut self.span;
        if let Some(rationale) = &self.rationale {
            span.set_payload_line(attribute::DECISION_RATIONALE, &rationale.line);
            // The harness is the default author, so only a model has to be named.
            if rationale.author == Author::Model {
                span.set_payload(attribute::RATIONALE_AUTHOR, "model");
            }
        }
        span.set_list(attribute::CONSUMED, &self.scope.frame.consumed.lock());
        Choice {
            decision_span: span.id(),
            candidates: self.candidates,
        }
    }

    /// Notes the selection, so that later actions can be linked to this decision.
    fn update_progress(&self) {
        let mut progress = self.parent.run.progress();
        // Going from worst to best lets the better one prevail when two candidates share a name.
        for ranked in self.candidates.iter().rev() {
            let name = ranked.candidate.name();
            if ranked.is_selected {
                progress.mark_selected(name, self.span.id());
            } else {
                progress.mark_rejected(name);
            }
        }
    }
}

/// A router has already finished when its choice is recorded, so its span is backdated.
fn start_time(router_envelope: Option<&Envelope>) -> SystemTime {
    let now = SystemTime::now();
    match router_envelope {
        Some(envelope) => now.checked_sub(envelope.duration).unwrap_or(now),
        None => now,
    }
}

/// Orders the candidates by score and applies the policy's constraints. None is selected yet.
fn rank_candidates(
    policy: Option<&Policy>,
    decision_name: &str,
    candidates: Vec<Candidate>,
) -> Envelope {
    let ranking = match policy {
        Some(policy) => policy.rank(decision_name, candidates),
        None => Policy::default().rank(decision_name, candidates),
    };
    let candidates = ranking
        .into_iter()
        .map(|(candidate, rejection)| RankedCandidate {
            candidate,
            is_selected: false,
            rejection,
        })
        .collect();
    Envelope {
        candidates,
        policy_version: policy.map(|policy| policy.version().to_owned()),
        ..Envelope::default()
    }
}
