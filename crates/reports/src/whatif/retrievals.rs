//! Works out which documents a stored retrieval would keep under another threshold or `top_k`.
//!
//! The threshold is applied to the retriever's scores. Of the documents that pass, the first `top_k`
//! are kept, in the reranker's order if there was one. A limit that is not tried stays as it was.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use untaken_model::{Candidate, Decision, RejectionReason};

/// The limits to try.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RetrievalLimits {
    pub threshold: Option<f64>,
    pub top_k: Option<u32>,
    /// If set, only the retrievals of this name are evaluated.
    pub name: Option<String>,
}

/// What other limits would change in the stored retrievals.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RetrievalReport {
    pub limits: RetrievalLimits,
    /// The number of retrievals that were evaluated.
    pub evaluated: u64,
    /// The number that would keep other documents.
    pub changed: u64,
    /// The number that would drop a document which lent a value.
    pub lose_used_document: u64,
    /// The number that would keep nothing, and did keep something.
    pub left_empty: u64,
    /// The number of documents that would be dropped.
    pub documents_dropped: u64,
    /// The number of documents that would be added.
    pub documents_added: u64,
    /// The number of retrievals that would add documents which a reranker dropped without placing
    /// them, so that the record does not say which.
    pub unknown_additions: u64,
    /// The number that dropped their last documents for no recorded reason. The limits tried are
    /// taken to replace that cut.
    pub unexplained_cuts: u64,
    /// The number that would keep every recorded document, and so perhaps others too.
    pub exhausted: u64,
    /// The number that were left out, because their scores or ranks are missing, or because a lower
    /// score is better.
    pub unreadable: u64,
}

/// How one retrieval's documents would change.
pub(super) struct DocumentChanges<'r> {
    pub(super) dropped: Vec<&'r Candidate>,
    pub(super) added: Vec<&'r Candidate>,
    /// How many more documents are added than can be named.
    unnamed_additions: usize,
    kept_count: usize,
    replaces_unexplained_cut: bool,
}

impl RetrievalReport {
    /// Evaluates one retrieval and counts it. Returns `None` if it is left out.
    pub(super) fn evaluate<'r>(
        &mut self,
        retrieval: &Decision,
        documents: &'r [Candidate],
    ) -> Option<DocumentChanges<'r>> {
        let limits = &self.limits;
        if limits
            .name
            .as_ref()
            .is_some_and(|name| retrieval.name != name)
        {
            return None;
        }
        let lacks_scores = limits.threshold.is_some() && !has_usable_scores(documents);
        if lacks_scores || documents.iter().any(|document| document.rank.is_none()) {
            self.unreadable += 1;
            return None;
        }
        let changes = apply_limits(limits, retrieval, documents);
        self.count(&changes, documents.len());
        Some(changes)
    }

    fn count(&mut self, changes: &DocumentChanges<'_>, found_count: usize) {
        let added_count = changes.added.len() + changes.unnamed_additions;
        let loses_used = changes
            .dropped
            .iter()
            .any(|document| document.used == Some(true));
        let has_room = self
            .limits
            .top_k
            .is_none_or(|top_k| top_k as usize > found_count);

        self.evaluated += 1;
        self.changed += u64::from(added_count + changes.dropped.len() > 0);
        self.lose_used_document += u64::from(loses_used);
        self.left_empty += u64::from(changes.kept_count == 0 && !changes.dropped.is_empty());
        self.documents_dropped += changes.dropped.len() as u64;
        self.documents_added += added_count as u64;
        self.unknown_additions += u64::from(changes.unnamed_additions > 0);
        self.unexplained_cuts += u64::from(changes.replaces_unexplained_cut);
        self.exhausted += u64::from(changes.kept_count == found_count && has_room);
    }
}

/// Scores that only rise down the list are distances, which a least score cannot be applied to.
fn has_usable_scores(documents: &[Candidate]) -> bool {
    let scores = documents.iter().map(|document| document.score);
    let first_score = scores.clone().next().flatten();
    let last_score = scores.clone().next_back().flatten();
    let are_distances = scores.clone().is_sorted() && first_score < last_score;
    !are_distances && documents.iter().all(|document| document.score.is_some())
}

fn apply_limits<'r>(
    limits: &RetrievalLimits,
    retrieval: &Decision,
    documents: &'r [Candidate],
) -> DocumentChanges<'r> {
    let last_kept = documents.iter().rposition(|document| document.selected);
    let mut eligible = Vec::new();
    let mut replaces_unexplained_cut = false;
    for (index, document) in documents.iter().enumerate() {
        // A cut-off of any kind drops the end of the list, and nothing before a kept document.
        let is_cut_off = document.reason.is_none() && Some(index) > last_kept;
        replaces_unexplained_cut |= is_cut_off;
        let may_return = match document.reason {
            Some(RejectionReason::BelowThreshold) => limits.threshold.is_some(),
            Some(RejectionReason::Outranked) => true,
            _ => is_cut_off,
        };
        let threshold = limits.threshold.or(retrieval.threshold);
        let is_too_low = document
            .score
            .zip(threshold)
            .is_some_and(|(score, least)| score < least);
        let was_let_through = document.selected && limits.threshold.is_none();
        if was_let_through || ((document.selected || may_return) && !is_too_low) {
            eligible.push(document);
        }
    }

    let top_k = limits.top_k.map(|top_k| top_k as usize);
    let room = top_k.unwrap_or_else(|| recorded_room(retrieval, documents));
    let kept_count = eligible.len().min(room);
    let is_reranked = documents
        .iter()
        .any(|document| document.rerank_rank.is_some());
    if is_reranked {
        eligible.sort_by_key(|document| document.rerank_rank.unwrap_or(i64::MAX));
        // Documents that the reranker did not place can be named only if they all fit.
        if eligible.len() > room {
            eligible.retain(|document| document.selected || document.rerank_rank.is_some());
        }
    }
    eligible.truncate(room);

    let kept_ranks: foldhash::HashSet<_> = eligible.iter().map(|document| document.rank).collect();
    let is_dropped =
        |document: &&Candidate| document.selected && !kept_ranks.contains(&document.rank);
    DocumentChanges {
        dropped: documents.iter().filter(is_dropped).collect(),
        unnamed_additions: kept_count - eligible.len(),
        added: eligible
            .into_iter()
            .filter(|document| !document.selected)
            .collect(),
        kept_count,
        replaces_unexplained_cut,
    }
}

/// How many documents the retrieval could keep. If some were outranked, it was full.
fn recorded_room(retrieval: &Decision, documents: &[Candidate]) -> usize {
    let kept_count = documents
        .iter()
        .filter(|document| document.selected)
        .count();
    let was_full = documents
        .iter()
        .any(|document| document.reason == Some(RejectionReason::Outranked));
    if was_full {
        return kept_count;
    }
    let top_k = retrieval
        .top_k
        .and_then(|top_k| usize::try_from(top_k).ok());
    top_k.map_or(usize::MAX, |top_k| top_k.max(kept_count))
}
