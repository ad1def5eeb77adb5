//! Makes a decision of kind `context` from each retrieval, with its documents as the candidates.
//!
//! The decision has the same id as the retrieval's row of `observations`.

use untaken_dialects::Document;
use untaken_model::{
    Candidate, Comparison, Decision, DecisionKind, DecisionSource, Evidence, GapKind, Picker,
    RejectionReason, SpanId, Text,
};
use untaken_vocabulary::attribute;

use super::TimedDecision;
use crate::rows::RunBuilder;
use crate::shape::{Retrieval, Retrieved};

impl<'a> RunBuilder<'_, 'a> {
    pub(super) fn add_retrievals(&mut self, decisions: &mut Vec<TimedDecision>) {
        let shape = self.shape;
        for retrieval in &shape.retrievals.all {
            let span = &shape.spans[retrieval.span_index];
            let mut candidates = Vec::with_capacity(retrieval.documents.len());
            for index in 0..retrieval.documents.len() {
                candidates.push(self.document_candidate(retrieval, index, span.id));
            }
            decisions.push(TimedDecision {
                time: span.start,
                decision: self.retrieval_decision(retrieval),
                candidates,
            });
        }

        for span in &shape.spans {
            let is_unreadable = span.untaken_attributes.has(attribute::RETRIEVAL_DOCUMENTS)
                && span
                    .documents
                    .as_ref()
                    .is_none_or(|step| step.output.is_none());
            if is_unreadable {
                let detail = attribute::RETRIEVAL_DOCUMENTS.into();
                self.gaps
                    .mark_span(GapKind::Unreadable, span.id, Some(detail));
            }
        }
    }

    fn retrieval_decision(&self, retrieval: &Retrieval<'a>) -> Decision {
        let name = self.observation_source(&self.shape.spans[retrieval.span_index]);
        let evidence = if retrieval.is_inferred {
            Evidence::Inferred
        } else {
            Evidence::Recorded
        };
        Decision {
            kind: DecisionKind::Context,
            source: Some(DecisionSource::Retrieval),
            picker: Some(Picker::Score),
            top_k: retrieval.top_k,
            threshold: retrieval.threshold,
            ..self.decision_from_span(retrieval.span_index, name, evidence)
        }
    }

    fn document_candidate(
        &mut self,
        retrieval: &Retrieval<'a>,
        index: usize,
        decision_id: SpanId,
    ) -> Candidate {
        let found = &retrieval.documents[index];
        let document = &found.document;
        let mut candidate = Candidate {
            decision_id,
            name: self.document_name(document, index),
            rank: found.rank,
            score: document.score,
            selected: !found.is_dropped,
            reason: found.reason,
            is_document: Some(true),
            document_source: self.summariser.document_name(document.source),
            digest: self.summariser.digest(document.text),
            rerank_rank: found.rerank_rank,
            rerank_score: document.rerank_score,
            in_prompt: found.in_prompt,
            ..Candidate::default()
        };
        if retrieval.is_from_sdk && found.is_dropped {
            let sent = document.record.get("reason");
            let reason = self.parse_enum(sent, "reason", decision_id, &mut candidate.other);
            candidate.reason = reason.or(found.reason);
        }
        set_constraint(&mut candidate, retrieval, found);
        candidate
    }

    pub(in crate::rows) fn document_name(&self, document: &Document<'a>, index: usize) -> Text {
        let masked = self.summariser.document_name(document.name());
        masked.unwrap_or_else(|| format!("document {}", index + 1).into())
    }
}

/// Names the limit that dropped a document, if the limit is known.
fn set_constraint(candidate: &mut Candidate, retrieval: &Retrieval<'_>, found: &Retrieved<'_>) {
    let as_json = |number: f64| Text::from(number.to_string());
    if candidate.reason == Some(RejectionReason::BelowThreshold)
        && let Some(threshold) = retrieval.threshold
        && let Some(score) = found.document.score
        && score < threshold
    {
        candidate.constraint_name = Some("threshold".into());
        candidate.constraint_field = Some("score".into());
        candidate.constraint_op = Some(Comparison::Min);
        candidate.constraint_limit = Some(as_json(threshold));
        candidate.constraint_actual = Some(as_json(score));
    }

    if candidate.reason == Some(RejectionReason::Outranked)
        && let Some(top_k) = retrieval.top_k
    {
        // A reranker does not say where it placed the documents that it dropped.
        let is_reranked = retrieval.is_reranked;
        let rank = if is_reranked {
            found.rerank_rank
        } else {
            found.rank
        };
        let field = if is_reranked { "rerank_rank" } else { "rank" };
        candidate.constraint_name = Some("top_k".into());
        candidate.constraint_field = Some(field.into());
        candidate.constraint_op = Some(Comparison::Max);
        candidate.constraint_limit = Some(top_k.to_string().into());
        candidate.constraint_actual = rank.map(|rank| rank.to_string().into());
    }
}
