//! Finds each retrieval once, with the documents that it found and those that it kept.
//!
//! One retrieval is often spread over several spans:
//!
//! ```text
//! search_faq                  a tool, whose result has the 3 documents that were kept
//! ├─ CompressionRetriever     a retriever that passes on 4 documents
//! │  └─ VectorRetriever       the search, which found 6
//! └─ Reranker                 given 4 documents, keeps 3
//! ```
//!
//! The innermost search lists the candidates, and each later stage drops some of them:
//!
//! 1. [`searches`] reads the searches, and the retrievers around them.
//! 2. [`filters`] applies rerankers, cut-offs and the results of tools.
//! 3. [`prompts`] looks for the remaining documents in what the models were given.

mod filters;
mod lookup;
mod prompts;
mod searches;

use foldhash::HashSet;
use untaken_dialects::{Document, SpanFacts};
use untaken_model::RejectionReason;
use untaken_privacy::Raw;

use self::lookup::DocumentLookup;
use super::Shape;

/// How many earlier retrievals a span is compared with, which keeps the work linear.
const SEARCH_WINDOW: usize = 16;

#[derive(Default)]
pub(crate) struct Retrievals<'a> {
    /// In the order of their spans.
    pub(crate) all: Vec<Retrieval<'a>>,
    /// The observation spans that are only a stage or a repeat of a retrieval.
    pub(crate) merged_spans: HashSet<usize>,
}

pub(crate) struct Retrieval<'a> {
    /// The span that represents the retrieval.
    pub(crate) span_index: usize,
    /// The call that it ran inside.
    pub(crate) call_index: Option<usize>,
    /// When its last stage ended.
    pub(crate) end: u64,
    pub(crate) query: Raw<'a>,
    /// In the order of the search, the best first.
    pub(crate) documents: Vec<Retrieved<'a>>,
    pub(crate) top_k: Option<i64>,
    pub(crate) threshold: Option<f64>,
    /// An SDK said which documents were kept, so nothing overrules that.
    pub(crate) is_from_sdk: bool,
    /// No span lists which documents were kept, or which text is whose. A rule worked that out.
    pub(crate) is_inferred: bool,
    pub(crate) is_reranked: bool,
    /// A stage drops low scores, by a threshold that it did not report.
    has_score_cutoff: bool,
    lookup: DocumentLookup<'a>,
}

/// A document, and what became of it.
#[derive(Default)]
pub(crate) struct Retrieved<'a> {
    pub(crate) document: Document<'a>,
    pub(crate) rank: Option<i64>,
    pub(crate) rerank_rank: Option<i64>,
    pub(crate) is_dropped: bool,
    pub(crate) reason: Option<RejectionReason>,
    /// `None` if the record cannot tell.
    pub(crate) in_prompt: Option<bool>,
}

impl<'a> Retrievals<'a> {
    /// `shape` needs all its other parts.
    pub(super) fn find(shape: &Shape<'a>) -> Self {
        if shape.spans.iter().all(|span| span.documents.is_none()) {
            return Self::default();
        }
        let mut retrievals = searches::find(shape);
        filters::apply(&mut retrievals, shape);
        prompts::look_for_documents(&mut retrievals.all, shape);
        for retrieval in &mut retrievals.all {
            retrieval.explain_drops();
        }
        retrievals
    }

    /// Whether a span represents a retrieval, or is part of one.
    pub(crate) fn includes_span(&self, span_index: usize) -> bool {
        let represented = self
            .all
            .binary_search_by_key(&span_index, |retrieval| retrieval.span_index);
        represented.is_ok() || self.merged_spans.contains(&span_index)
    }
}

impl<'a> Retrieval<'a> {
    /// A retrieval that has kept all of `documents` so far.
    fn new(span_index: usize, span: &SpanFacts<'a>, documents: &[Document<'a>]) -> Self {
        let step = span.documents.as_deref().copied().unwrap_or_default();
        // A sender that has too many attributes drops the earliest, which shifts the list.
        let has_ranks = span.dropped_by_sender == 0;
        let retrieved = documents
            .iter()
            .zip(1..)
            .map(|(&document, rank)| Retrieved {
                document,
                rank: has_ranks.then_some(rank),
                ..Retrieved::default()
            });
        Self {
            span_index,
            call_index: None,
            end: span.end,
            query: step.query,
            documents: retrieved.collect(),
            top_k: step.top_k,
            threshold: None,
            is_from_sdk: false,
            is_inferred: false,
            is_reranked: false,
            has_score_cutoff: false,
            lookup: DocumentLookup::new(documents),
        }
    }

    pub(crate) fn kept(&self) -> impl Iterator<Item = &Retrieved<'a>> {
        self.documents.iter().filter(|found| !found.is_dropped)
    }

    fn has(&self, document: &Document<'a>) -> bool {
        self.lookup.index_of(document).is_some()
    }

    /// Drops the documents that a later stage did not pass on, and takes from its list the texts
    /// that the search did not report.
    fn keep_only(&mut self, passed_on: &[Document<'a>]) {
        let mut is_passed_on = vec![false; self.documents.len()];
        for later in passed_on {
            let Some(index) = self.lookup.index_of(later) else {
                continue;
            };
            is_passed_on[index] = true;
            let document = &mut self.documents[index].document;
            document.source.fill(later.source);
            // A stage may have shortened the text. The document is still the one that was found.
            if document.text.is_null() {
                document.text = later.text;
                document.record = later.record;
            }
        }
        for (found, is_passed_on) in self.documents.iter_mut().zip(is_passed_on) {
            found.is_dropped |= !is_passed_on;
        }
    }

    /// Notes the place and the score that a reranker gave to each document in its output.
    fn set_reranking(&mut self, reranked: &[Document<'a>]) {
        self.is_reranked = true;
        for (later, rank) in reranked.iter().zip(1..) {
            let Some(index) = self.lookup.index_of(later) else {
                continue;
            };
            let found = &mut self.documents[index];
            let has_new_score = later.score != found.document.score;
            let new_score = if has_new_score { later.score } else { None };
            found.rerank_rank = Some(rank);
            found.document.rerank_score = later.rerank_score.or(new_score);
        }
    }

    /// Gives a reason to each dropped document whose score or rank shows why it was dropped.
    fn explain_drops(&mut self) {
        let kept_count = self.kept().count() as i64;
        let kept_scores = self.kept().filter_map(|kept| kept.document.score);
        let lowest_kept_score = kept_scores.fold(f64::INFINITY, f64::min);
        let mut threshold = self.threshold;
        if self.has_score_cutoff {
            threshold = threshold.or(Some(lowest_kept_score));
        }

        for found in &mut self.documents {
            if !found.is_dropped || found.reason.is_some() {
                continue;
            }
            let score_and_threshold = found.document.score.zip(threshold);
            let is_beyond_top_k = self.top_k == Some(kept_count)
                && found.rerank_rank.or(found.rank) > Some(kept_count);
            if score_and_threshold.is_some_and(|(score, threshold)| score < threshold) {
                found.reason = Some(RejectionReason::BelowThreshold);
            } else if is_beyond_top_k {
                found.reason = Some(RejectionReason::Outranked);
            }
        }
    }
}
