//! Makes a retrieval from each search, and merges the spans that wrap or repeat one.

use foldhash::HashMap;
use untaken_dialects::{Document, DocumentStepKind, SpanFacts};
use untaken_model::Role;
use untaken_vocabulary::attribute;

use super::{Retrieval, Retrievals, SEARCH_WINDOW};
use crate::shape::Shape;

pub(super) fn find<'a>(shape: &Shape<'a>) -> Retrievals<'a> {
    let outer_searches = find_outer_searches(shape);
    let mut retrievals = Retrievals::default();
    let mut inner_by_outer: HashMap<usize, Vec<Retrieval<'a>>> = HashMap::default();
    for &span_index in shape.tree.top_down.iter().rev() {
        let span = &shape.spans[span_index];
        let outer = outer_searches[span_index];
        let Some(documents) = documents_of_search(span) else {
            if outer.is_some_and(|outer| is_unreadable_repeat(span, &shape.spans[outer])) {
                retrievals.merged_spans.insert(span_index);
            }
            continue;
        };

        let inner = inner_by_outer.remove(&span_index).unwrap_or_default();
        let merged = retrievals.merge_with_inner(span_index, span, documents, inner);
        match outer {
            Some(outer) => inner_by_outer.entry(outer).or_default().extend(merged),
            None => retrievals.all.extend(merged),
        }
    }
    retrievals.all.sort_by_key(|retrieval| retrieval.span_index);
    retrievals.merge_duplicates(shape);
    retrievals
}

fn documents_of_search<'a>(span: &SpanFacts<'a>) -> Option<&'a [Document<'a>]> {
    let step = span.documents.as_ref()?;
    if span.role != Role::Observation || step.kind != DocumentStepKind::Search {
        return None;
    }
    step.output
}

/// For each span, the nearest search that it ran inside, with no tool or agent in between.
fn find_outer_searches(shape: &Shape<'_>) -> Vec<Option<usize>> {
    let mut outer_searches = vec![None; shape.spans.len()];
    for &span_index in &shape.tree.top_down {
        let Some(parent) = shape.tree.nodes[span_index].parent else {
            continue;
        };
        let parent_span = &shape.spans[parent];
        if documents_of_search(parent_span).is_some() {
            outer_searches[span_index] = Some(parent);
        } else if !matches!(parent_span.role, Role::Tool | Role::Agent) {
            outer_searches[span_index] = outer_searches[parent];
        }
    }
    outer_searches
}

/// Some libraries make a span for a retriever's public method, and another without documents for
/// the private method that does the work.
fn is_unreadable_repeat(span: &SpanFacts<'_>, outer: &SpanFacts<'_>) -> bool {
    let is_search = span
        .documents
        .as_ref()
        .is_some_and(|step| step.kind == DocumentStepKind::Search);
    is_search && span.role == Role::Observation && span.scope == outer.scope
}

impl<'a> Retrievals<'a> {
    /// Returns the retrievals whose documents the span passes on to its own parent.
    fn merge_with_inner(
        &mut self,
        span_index: usize,
        span: &SpanFacts<'a>,
        documents: &[Document<'a>],
        mut inner: Vec<Retrieval<'a>>,
    ) -> Vec<Retrieval<'a>> {
        if span.untaken_attributes.has(attribute::RETRIEVAL_DOCUMENTS) {
            for retrieval in inner {
                if retrieval.is_from_sdk {
                    self.all.push(retrieval);
                } else {
                    self.merged_spans.insert(retrieval.span_index);
                }
            }
            return vec![read_recorded(span_index, span, documents)];
        }

        let is_from_inner = |document| inner.iter().any(|search| search.has(document));
        let only_filters = (1..=SEARCH_WINDOW).contains(&inner.len())
            && span.dropped_by_sender == 0
            && documents.iter().all(is_from_inner);
        if !only_filters {
            self.all.append(&mut inner);
            return vec![Retrieval::new(span_index, span, documents)];
        }

        for search in inner.iter_mut().filter(|search| !search.is_from_sdk) {
            search.keep_only(documents);
            search.end = search.end.max(span.end);
        }
        // A retriever that combines several searches stays an observation of its own.
        if let [search] = inner.as_mut_slice() {
            if search.is_from_sdk {
                self.merged_spans.insert(span_index);
            } else {
                self.merged_spans.insert(search.span_index);
                search.span_index = span_index;
                search.note_reranking_by_wrapper(documents);
            }
        }
        inner
    }

    /// Two libraries that instrument one search make overlapping spans with the same documents.
    fn merge_duplicates(&mut self, shape: &Shape<'a>) {
        let mut distinct: Vec<Retrieval<'a>> = Vec::with_capacity(self.all.len());
        for retrieval in self.all.drain(..) {
            let mut recent = distinct.iter_mut().rev().take(SEARCH_WINDOW);
            let Some(earlier) = recent.find(|earlier| is_same_search(earlier, &retrieval, shape))
            else {
                distinct.push(retrieval);
                continue;
            };
            if retrieval.is_from_sdk {
                self.merged_spans.insert(earlier.span_index);
                *earlier = retrieval;
            } else {
                self.merged_spans.insert(retrieval.span_index);
            }
        }
        distinct.sort_by_key(|retrieval| retrieval.span_index);
        self.all = distinct;
    }
}

fn is_same_search<'a>(earlier: &Retrieval<'a>, later: &Retrieval<'a>, shape: &Shape<'a>) -> bool {
    let earlier_span = &shape.spans[earlier.span_index];
    let later_span = &shape.spans[later.span_index];
    earlier_span.scope != later_span.scope
        && !(earlier.is_from_sdk && later.is_from_sdk)
        && later_span.start <= earlier_span.end
        && earlier.documents.len() == later.documents.len()
        && later
            .documents
            .iter()
            .all(|found| earlier.has(&found.document))
}

impl<'a> Retrieval<'a> {
    /// A retriever around a search has reranked if it adds a score or changes the order.
    fn note_reranking_by_wrapper(&mut self, passed_on: &[Document<'a>]) {
        let indexes = passed_on.iter().map(|later| self.lookup.index_of(later));
        let has_rerank_score = passed_on.iter().any(|later| later.rerank_score.is_some());
        if has_rerank_score || !indexes.is_sorted() {
            self.set_reranking(passed_on);
        }
    }
}

/// Reads a retrieval in Untaken's own vocabulary, which says what became of each document.
fn read_recorded<'a>(
    span_index: usize,
    span: &SpanFacts<'a>,
    documents: &[Document<'a>],
) -> Retrieval<'a> {
    let attributes = span.untaken_attributes;
    let mut retrieval = Retrieval::new(span_index, span, documents);
    retrieval.is_from_sdk = true;
    retrieval.threshold = attributes.get(attribute::RETRIEVAL_THRESHOLD).float();
    for found in &mut retrieval.documents {
        let record = found.document.record;
        found.rerank_rank = record.get("rerank_rank").integer();
        retrieval.is_reranked |= found.rerank_rank.is_some();
        found.is_dropped = record.get("kept").boolean() == Some(false);
        if found.is_dropped {
            found.reason = record.get("reason").member_of();
        }
    }
    retrieval
}
