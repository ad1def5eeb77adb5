//! Describes a retrieval: which documents it kept, and what became of each.

use std::collections::{BTreeSet, HashMap, HashSet};

use untaken_model::{Candidate, Decision, Evidence, Influence, Observation, SpanId};

use super::Story;
use crate::candidates::describe_rejection;
use crate::facts::{INFERRED_MARK, inferred_mark};
use crate::format::{format_score, join_first_few, pluralize};

/// A document of a retrieval, in words.
pub struct DocumentLine<'r> {
    pub document: &'r Candidate,
    /// For example, "rank 2, score 0.6; reranked 1, score 9".
    pub standing: String,
    /// For example, "lent a value to issue_refund (step 2)", or why it was dropped.
    pub fate: String,
}

impl<'r> Story<'r> {
    /// The decision that has an observation's documents, if the observation is a retrieval.
    pub fn retrieval_of(&self, observation: &Observation) -> Option<&'r Decision> {
        let decision = *self.decisions.get(&observation.span_id)?;
        decision.is_retrieval().then_some(decision)
    }

    /// For example, "kept 3 of 6 documents".
    pub fn describe_retrieval(&self, retrieval: &Decision) -> String {
        let found = self.candidates(retrieval).len();
        if found == 0 {
            return "found no documents".into();
        }
        let kept = self.selected_candidates(retrieval).count();
        let mark = inferred_mark(retrieval.evidence == Evidence::Inferred);
        format!("kept {kept} of {}{mark}", pluralize(found, "document"))
    }

    /// Returns a line for each document, in the order of the search.
    pub fn describe_documents(&self, retrieval: &Decision) -> Vec<DocumentLine<'r>> {
        let mut uses_by_rank: HashMap<Option<i64>, Vec<&Influence>> = HashMap::new();
        for &influence in self.influences_by_source.get(retrieval.decision_id) {
            let uses = uses_by_rank.entry(influence.document_rank).or_default();
            uses.push(influence);
        }

        let mut lines = Vec::new();
        for &document in self.candidates(retrieval) {
            let uses = uses_by_rank
                .get(&document.rank)
                .map_or(&[][..], Vec::as_slice);
            lines.push(DocumentLine {
                document,
                standing: describe_standing(document),
                fate: self.describe_fate(document, uses),
            });
        }
        lines
    }

    fn describe_fate(&self, document: &Candidate, uses: &[&Influence]) -> String {
        if !document.selected {
            if document.in_prompt == Some(false) && document.reason.is_none() {
                return format!("not in the prompt{INFERRED_MARK}; reason not recorded");
            }
            // The standing already gives the score.
            return describe_rejection(&Candidate {
                score: None,
                ..document.clone()
            });
        }

        let place = match document.in_prompt {
            Some(true) => "was in the prompt",
            Some(false) => "was not seen in the prompt",
            None => "was passed on",
        };
        match document.used {
            Some(true) => format!(
                "lent a value to {}{INFERRED_MARK}",
                self.users_of(document, uses)
            ),
            Some(false) => format!("{place} and lent no value{INFERRED_MARK}"),
            None => format!("{place}; its use is unknown"),
        }
    }

    fn users_of(&self, document: &Candidate, uses: &[&Influence]) -> String {
        let mut steps: Vec<SpanId> = uses
            .iter()
            .filter(|influence| influence.document.as_ref() == Some(&document.name))
            .map(|influence| influence.to_span_id)
            .collect();
        steps.dedup();
        let names = join_first_few(steps.into_iter().map(|step| self.name_of_span(step)));
        // A cold record keeps only the influences on the steps that it keeps.
        let other_user = if self.run.spans.is_empty() {
            "a step or a reply"
        } else {
            "a reply"
        };
        names.unwrap_or_else(|| other_user.into())
    }

    /// Names the documents that reached a model and lent no value anywhere in the run.
    pub(super) fn describe_silent_documents(&self) -> Option<String> {
        let documents = self.run.candidates.iter();
        let lenders: HashSet<&str> = documents
            .clone()
            .filter(|document| document.used == Some(true))
            .map(|document| document.name.as_str())
            .collect();
        let silent: BTreeSet<&str> = documents
            .filter(|document| document.in_prompt == Some(true) && document.used == Some(false))
            .map(|document| document.name.as_str())
            .filter(|name| !lenders.contains(name))
            .collect();
        let verb = if silent.len() == 1 { "was" } else { "were" };
        let names = join_first_few(silent.into_iter().map(String::from))?;
        Some(format!("{names} {verb} in the prompt and lent no value"))
    }
}

fn describe_standing(document: &Candidate) -> String {
    let mut stages = Vec::new();
    for (label, rank, score) in [
        ("rank", document.rank, document.score),
        ("reranked", document.rerank_rank, document.rerank_score),
    ] {
        match (rank, score.map(format_score)) {
            (Some(rank), Some(score)) => stages.push(format!("{label} {rank}, score {score}")),
            (Some(rank), None) => stages.push(format!("{label} {rank}")),
            (None, Some(score)) if label == "rank" => stages.push(format!("score {score}")),
            (None, Some(score)) => stages.push(format!("{label} with score {score}")),
            (None, None) => {}
        }
    }
    stages.join("; ")
}
