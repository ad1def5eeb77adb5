//! Looks for the text of each kept document in what the models were given afterwards.
//!
//! Apps often cut a list of documents in their own code, which leaves no span. So if some documents
//! of a retrieval are found and others are not, the others were dropped. If none is found, they may
//! have been summarised or sent in another form, and nothing is concluded.

use bumpalo::Bump;
use foldhash::{HashMap, HashSet};
use untaken_dialects::ContentSide;
use untaken_privacy::{PassageIndex, Raw};

use super::Retrieval;
use crate::shape::{ModelTurn, Shape};

/// The distinct texts of a run's kept documents.
struct Texts<'a> {
    index_by_text: HashMap<Raw<'a>, usize>,
    passages: PassageIndex,
}

/// Identifies a document of the run.
#[derive(Clone, Copy)]
struct DocumentRef {
    retrieval_index: usize,
    document_index: usize,
}

pub(super) fn look_for_documents<'a>(retrievals: &mut [Retrieval<'a>], shape: &Shape<'a>) {
    let texts = Texts::new(retrievals);
    if texts.index_by_text.is_empty() {
        return;
    }
    mark_documents_in_prompts(retrievals, &texts, shape);

    let mut quoted_by_call: HashMap<usize, HashSet<usize>> = HashMap::default();
    let nothing_quoted = HashSet::default();
    for retrieval in retrievals {
        // A result that a model wrote inside the tool may quote just one of the documents it read.
        let mut quoted_in_result = &nothing_quoted;
        if let Some(call_index) = retrieval.call_index
            && !shape.has_turn_between(retrieval.end, shape.calls[call_index].end)
        {
            let result = shape.calls[call_index].tool.result;
            quoted_in_result = quoted_by_call
                .entry(call_index)
                .or_insert_with(|| texts.passages.quoted_in(result));
        }
        drop_documents_not_found(retrieval, &texts, quoted_in_result, shape);
    }
}

impl<'a> Texts<'a> {
    /// Dropped documents count too, since they show which passages are not a kept document's own.
    fn new(retrievals: &[Retrieval<'a>]) -> Self {
        let mut texts = Vec::new();
        let mut index_by_text = HashMap::default();
        for found in retrievals.iter().flat_map(|retrieval| &retrieval.documents) {
            let text = found.document.text;
            if text.is_some() && !index_by_text.contains_key(&text) {
                index_by_text.insert(text, texts.len());
                texts.push(text);
            }
        }
        Self {
            index_by_text,
            passages: PassageIndex::new(&texts),
        }
    }

    /// Returns `None` for a text that cannot be told from the others.
    fn index_of(&self, text: Raw<'a>) -> Option<usize> {
        let index = *self.index_by_text.get(&text)?;
        self.passages.can_find(index).then_some(index)
    }
}

/// Reads each prompt once, for as long as some document has not been found.
fn mark_documents_in_prompts<'a>(
    retrievals: &mut [Retrieval<'a>],
    texts: &Texts<'a>,
    shape: &Shape<'a>,
) {
    let mut in_order_of_end: Vec<usize> = (0..retrievals.len()).collect();
    in_order_of_end.sort_by_key(|&index| retrievals[index].end);
    let mut upcoming = in_order_of_end.into_iter().peekable();

    let mut awaited: HashMap<usize, Vec<DocumentRef>> = HashMap::default();
    let mut scratch = Bump::new();
    for turn in &shape.turns {
        let start = shape.spans[turn.span_index].start;
        let mut new_documents: HashMap<usize, Vec<DocumentRef>> = HashMap::default();
        while let Some(retrieval_index) =
            upcoming.next_if(|&index| shape.is_known_by(retrievals[index].end, start))
        {
            let documents = retrievals[retrieval_index].documents.iter().enumerate();
            for (document_index, found) in documents.filter(|(_, found)| !found.is_dropped) {
                if let Some(text_index) = texts.index_of(found.document.text) {
                    new_documents
                        .entry(text_index)
                        .or_default()
                        .push(DocumentRef {
                            retrieval_index,
                            document_index,
                        });
                }
            }
        }
        // Once a text is retrieved again, a prompt that has it says nothing of the earlier search.
        awaited.extend(new_documents);
        if awaited.is_empty() {
            continue;
        }

        for text_index in texts_in_prompt(turn, texts, &mut scratch) {
            for found in awaited.remove(&text_index).unwrap_or_default() {
                let retrieval = &mut retrievals[found.retrieval_index];
                retrieval.documents[found.document_index].in_prompt = Some(true);
            }
        }
    }
}

fn texts_in_prompt(turn: &ModelTurn<'_>, texts: &Texts<'_>, scratch: &mut Bump) -> HashSet<usize> {
    scratch.reset();
    let prompt = [turn.model.instructions, turn.model.input];
    let parsed = Raw::from(prompt.as_slice()).parse_nested_json(scratch);
    texts.passages.quoted_in(parsed)
}

fn drop_documents_not_found<'a>(
    retrieval: &mut Retrieval<'a>,
    texts: &Texts<'a>,
    quoted_in_result: &HashSet<usize>,
    shape: &Shape<'a>,
) {
    let is_in_result = |text| {
        texts
            .index_of(text)
            .is_some_and(|index| quoted_in_result.contains(&index))
    };
    let result_has_some = retrieval
        .kept()
        .any(|kept| is_in_result(kept.document.text));
    let prompt_has_some = retrieval.kept().any(|kept| kept.in_prompt == Some(true));
    let result_can_tell = result_has_some && has_whole_result(retrieval, shape);
    let prompt_can_tell = prompt_has_some && has_whole_next_prompt(retrieval, shape);
    if !result_can_tell && !prompt_can_tell {
        return;
    }

    for found in &mut retrieval.documents {
        let text = found.document.text;
        let is_passed_on = found.in_prompt == Some(true) || is_in_result(text);
        if found.is_dropped || is_passed_on || texts.index_of(text).is_none() {
            continue;
        }
        if prompt_can_tell {
            found.in_prompt = Some(false);
        }
        if !retrieval.is_from_sdk {
            found.is_dropped = true;
            retrieval.is_inferred = true;
        }
    }
}

fn has_whole_result(retrieval: &Retrieval<'_>, shape: &Shape<'_>) -> bool {
    let call = retrieval.call_index.map(|index| &shape.calls[index]);
    let span = call.and_then(|call| shape.call_span(call));
    span.is_some_and(|span| !span.is_redacted_or_truncated(ContentSide::Output))
}

fn has_whole_next_prompt(retrieval: &Retrieval<'_>, shape: &Shape<'_>) -> bool {
    let Some(turn) = shape.first_turn_after(retrieval.end) else {
        return false;
    };
    let span = &shape.spans[turn.span_index];
    turn.model.input.is_some()
        && span.dropped_by_sender == 0
        && !span.is_redacted_or_truncated(ContentSide::Input)
}
