//! Applies the stages that follow a search: rerankers, cut-offs, and the tool that ran the search.

use foldhash::{HashMap, HashSet};
use untaken_dialects::{DocumentStep, DocumentStepKind, read_documents};
use untaken_model::{RejectionReason, Role};
use untaken_privacy::Raw;

use super::{Retrieval, Retrievals, SEARCH_WINDOW};
use crate::shape::{Call, Shape};

pub(super) fn apply<'a>(retrievals: &mut Retrievals<'a>, shape: &Shape<'a>) {
    let mut lone_rerankers = Vec::new();
    for (span_index, span) in shape.spans.iter().enumerate() {
        let Some(step) = &span.documents else {
            continue;
        };
        if step.kind == DocumentStepKind::Search {
            continue;
        }
        let mut searches = searches_before(&mut retrievals.all, span_index, shape);
        if step.kind == DocumentStepKind::ScoreCutoff {
            if let Some(latest) = searches.next() {
                latest.has_score_cutoff = true;
            }
        } else if rerank(searches, step, span.end, span.dropped_by_sender == 0) {
            retrievals.merged_spans.insert(span_index);
        } else if span.role == Role::Observation {
            lone_rerankers.extend(retrieval_of_reranker(span_index, step, shape));
        }
    }
    retrievals.all.append(&mut lone_rerankers);
    retrievals.all.sort_by_key(|retrieval| retrieval.span_index);
    apply_tool_results(&mut retrievals.all, shape);
}

/// The recent retrievals of the same tool call that began before a stage ended, the latest first.
fn searches_before<'r, 'a>(
    retrievals: &'r mut [Retrieval<'a>],
    stage_index: usize,
    shape: &'r Shape<'a>,
) -> impl Iterator<Item = &'r mut Retrieval<'a>> {
    let stage = &shape.spans[stage_index];
    let mut tool = shape.tree.nodes[stage_index].enclosing_tool;
    let mut latest_start = stage.start;
    if stage.role == Role::Tool {
        tool = Some(stage_index);
        latest_start = stage.end;
    }
    let count =
        retrievals.partition_point(|search| shape.spans[search.span_index].start <= latest_start);
    let recent = retrievals[..count].iter_mut().rev().take(SEARCH_WINDOW);
    recent.filter(move |search| shape.tree.nodes[search.span_index].enclosing_tool == tool)
}

/// Applies a reranker to the searches that found its documents. Returns false if there are none.
///
/// Each document belongs to the latest search that found it, so an earlier search for the same
/// documents is left as it is.
fn rerank<'r, 'a: 'r>(
    searches: impl Iterator<Item = &'r mut Retrieval<'a>>,
    step: &DocumentStep<'a>,
    end: u64,
    is_whole: bool,
) -> bool {
    let mut unclaimed = step.input.or(step.output).unwrap_or_default().to_vec();
    let mut has_search = false;
    for search in searches {
        let count_before = unclaimed.len();
        unclaimed.retain(|document| !search.has(document));
        if unclaimed.len() == count_before {
            continue;
        }
        has_search = true;
        if !search.is_from_sdk {
            search.end = search.end.max(end);
        }
        if is_whole && !search.is_from_sdk {
            search.apply_reranker(step);
        }
    }
    has_search
}

/// A reranker whose documents come from no recorded search is a retrieval by itself.
fn retrieval_of_reranker<'a>(
    span_index: usize,
    step: &DocumentStep<'a>,
    shape: &Shape<'a>,
) -> Option<Retrieval<'a>> {
    let span = &shape.spans[span_index];
    let mut retrieval = Retrieval::new(span_index, span, step.input.or(step.output)?);
    if span.dropped_by_sender == 0 {
        retrieval.apply_reranker(step);
    }
    Some(retrieval)
}

impl<'a> Retrieval<'a> {
    fn apply_reranker(&mut self, step: &DocumentStep<'a>) {
        // A reranker that failed or hid its output says nothing about what was kept.
        let Some(output) = step.output else {
            return;
        };
        self.keep_only(output);
        self.set_reranking(output);
        self.top_k = step.top_k.or(self.top_k);

        let kept: HashSet<usize> = output
            .iter()
            .filter_map(|document| self.lookup.index_of(document))
            .collect();
        // If it kept fewer than it could, it also has a threshold, and either may be the reason.
        let is_full = step.top_k.is_none_or(|top_k| output.len() as i64 >= top_k);
        for document in step.input.unwrap_or_default() {
            if let Some(index) = self.lookup.index_of(document)
                && !kept.contains(&index)
            {
                self.documents[index].reason = Some(if is_full {
                    RejectionReason::Outranked
                } else {
                    RejectionReason::NotChosen
                });
            }
        }
    }

    /// Some instrumentations send no texts, while the tool returns them with blank lines in between.
    /// If there are as many paragraphs as documents, they are taken to be in the same order.
    fn take_texts_from_paragraphs(&mut self, result: Raw<'a>) {
        let paragraphs: Vec<Raw<'a>> = result.paragraphs().collect();
        let has_no_texts = self.kept().all(|kept| kept.document.text.is_null());
        if !has_no_texts || paragraphs.len() < 2 || paragraphs.len() != self.kept().count() {
            return;
        }
        let kept = self.documents.iter_mut().filter(|found| !found.is_dropped);
        for (found, paragraph) in kept.zip(paragraphs) {
            found.document.text = paragraph;
            found.document.record = paragraph;
        }
        self.is_inferred = true;
    }
}

/// Links each retrieval to the call that it ran inside, and compares it with that call's result.
fn apply_tool_results<'a>(retrievals: &mut [Retrieval<'a>], shape: &Shape<'a>) {
    let mut call_index_by_span = HashMap::default();
    for (call_index, call) in shape.calls.iter().enumerate() {
        call_index_by_span.extend(call.span_indexes().map(|span| (span, call_index)));
    }
    let mut searches_by_call: HashMap<usize, Vec<&mut Retrieval<'a>>> = HashMap::default();
    for retrieval in retrievals {
        let tool = shape.tree.nodes[retrieval.span_index].enclosing_tool;
        retrieval.call_index = tool.and_then(|span| call_index_by_span.get(&span).copied());
        if let Some(call_index) = retrieval.call_index
            && !retrieval.is_from_sdk
        {
            let searches = searches_by_call.entry(call_index).or_default();
            searches.push(retrieval);
        }
    }
    for (call_index, mut searches) in searches_by_call {
        apply_tool_result(&shape.calls[call_index], &mut searches, shape);
    }
}

fn apply_tool_result<'a>(call: &Call<'a>, searches: &mut [&mut Retrieval<'a>], shape: &Shape<'a>) {
    let goes_to_result =
        |search: &&mut Retrieval<'a>| !shape.has_turn_between(search.end, call.end);
    if call.failure.has_failed
        || searches.len() > SEARCH_WINDOW
        || !searches.iter().all(goes_to_result)
    {
        return;
    }

    if let Some(returned) = read_documents(call.tool.result, shape.arena) {
        let is_found = |document| searches.iter().any(|search| search.has(document));
        if returned.iter().all(is_found) {
            for search in searches {
                search.keep_only(returned);
            }
        }
    } else if let [search] = searches
        && !search.is_reranked
    {
        search.take_texts_from_paragraphs(call.tool.result);
    }
}
