//! Decides what became of each retrieved document, and so of the retrieval as a whole.
//!
//! A document can decide a run without lending it a value. So documents that reached a model never
//! count as `no_use_seen`.

use foldhash::{HashMap, HashSet};
use untaken_model::{ResultUse, SpanId};

use super::RunBuilder;
use super::result_use::ResultUses;
use crate::data_flow::DocumentSource;
use crate::shape::Retrieval;

impl RunBuilder<'_, '_> {
    /// Sets `used` on each document's candidate. `lenders` are the documents that lent a value.
    pub(super) fn set_use_of_documents(
        &mut self,
        lenders: &HashSet<DocumentSource>,
        result_uses: &mut ResultUses,
    ) {
        let shape = self.shape;
        if shape.retrievals.all.is_empty() {
            return;
        }
        let mut first_row_by_decision: HashMap<SpanId, usize> = HashMap::default();
        for (row, candidate) in self.run.candidates.iter().enumerate() {
            first_row_by_decision
                .entry(candidate.decision_id)
                .or_insert(row);
        }

        for (retrieval_index, retrieval) in shape.retrievals.all.iter().enumerate() {
            let span_id = shape.spans[retrieval.span_index].id;
            let Some(&first_row) = first_row_by_decision.get(&span_id) else {
                continue;
            };
            let next_call_index = shape.count_calls_before(retrieval.end);
            let can_see_use = result_uses.sees_arguments_from(next_call_index);
            let mut has_unknown_use = false;
            for (document_index, found) in retrieval.documents.iter().enumerate() {
                let is_used = lenders.contains(&DocumentSource {
                    retrieval_index,
                    document_index,
                });
                let is_known =
                    is_used || found.is_dropped || (can_see_use && found.document.text.is_some());
                self.run.candidates[first_row + document_index].used = is_known.then_some(is_used);
                has_unknown_use |= !is_known;
            }
            self.note_use_of_retrieval(retrieval, has_unknown_use, result_uses);
        }
    }

    /// Notes what to report in place of `no_use_seen`, for a retrieval and for the call around it.
    fn note_use_of_retrieval(
        &self,
        retrieval: &Retrieval<'_>,
        has_unknown_use: bool,
        result_uses: &mut ResultUses,
    ) {
        let shape = self.shape;
        let span_id = shape.spans[retrieval.span_index].id;
        let reached_model =
            retrieval.kept().next().is_some() && shape.first_turn_after(retrieval.end).is_some();
        let replacements = &mut result_uses.in_place_of_no_use;
        if reached_model {
            replacements.insert(span_id, ResultUse::InPrompt);
            if let Some(call_index) = retrieval.call_index {
                replacements.insert(shape.calls[call_index].id, ResultUse::InPrompt);
            }
        }
        if has_unknown_use {
            replacements.insert(span_id, ResultUse::Unknown);
        }
    }
}
