//! Builds the notes and scores that people and evaluators leave on a run.
//!
//! Each note arrives as an evaluation event of its run, so it is kept and erased with the run.
//! Notes are never edited. A later note supersedes an earlier one, which is then no longer current.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use untaken_dialects::{EvaluatedSubject, Evaluation, conventions};
use untaken_model::{Note, Run, SpanId, Text, Time};
use untaken_privacy::{Raw, Summariser};
use untaken_vocabulary::payload;

use crate::shape::Shape;

/// If a person sends the same note twice within this time, the form was submitted twice.
const DOUBLE_SUBMIT_WINDOW_NS: i64 = 5_000_000_000;

/// Makes a note from each evaluation. `shape` is `None` if the run's spans are no longer stored.
pub(crate) fn from_evaluations(
    evaluations: &[Evaluation<'_>],
    shape: Option<&Shape<'_>>,
    summariser: &Summariser<'_>,
) -> Vec<Note> {
    if evaluations.is_empty() {
        return Vec::new();
    }
    let span_by_response_id = shape.map(spans_by_response_id).unwrap_or_default();

    let mut notes = Vec::with_capacity(evaluations.len());
    for evaluation in evaluations {
        // An evaluation that names a response is about the model call that gave the response,
        // whichever span the evaluation was sent on.
        let response_id = conventions::evaluated_response_id(evaluation.attributes);
        let model_span_id = span_by_response_id.get(&response_id).copied();
        let span_id = model_span_id.or(evaluation.span);
        notes.push(note_from_evaluation(evaluation, span_id, summariser));
    }
    notes
}

/// Makes a note from each score or label that a span reports in its attributes.
pub(crate) fn from_spans(shape: &Shape<'_>, summariser: &Summariser<'_>) -> Vec<Note> {
    let mut notes = Vec::new();
    for (span, node) in shape.spans.iter().zip(&shape.tree.nodes) {
        for reported in &span.evaluations {
            let span_id = match reported.subject {
                EvaluatedSubject::Run => None,
                EvaluatedSubject::ReportingSpan => Some(span.id),
                EvaluatedSubject::EnclosingCall => {
                    node.enclosing_tool.map(|index| shape.spans[index].id)
                }
            };
            let evaluation = Evaluation {
                span: span_id,
                time: span.end,
                attributes: reported.attributes,
            };
            notes.push(note_from_evaluation(&evaluation, span_id, summariser));
        }
    }
    notes
}

fn spans_by_response_id<'a>(shape: &Shape<'a>) -> HashMap<Raw<'a>, SpanId> {
    shape
        .turns
        .iter()
        .filter(|turn| turn.model.response_id.is_some())
        .map(|turn| (turn.model.response_id, shape.spans[turn.span_index].id))
        .collect()
}

fn note_from_evaluation(
    evaluation: &Evaluation<'_>,
    span_id: Option<SpanId>,
    summariser: &Summariser<'_>,
) -> Note {
    let attributes = evaluation.attributes;
    let noted_at = match i64::try_from(evaluation.time) {
        Ok(time) if time > 0 => Some(Time(time)),
        _ => None,
    };
    let name = summariser.name(attributes.get(payload::EVALUATION_NAME));
    let label = summariser.name(attributes.get(payload::EVALUATION_LABEL));
    let score = attributes.get(payload::EVALUATION_SCORE).float();
    let line = summariser.line(attributes.get(payload::EVALUATION_EXPLANATION));
    Note {
        span_id,
        noted_at,
        name: name.unwrap_or_else(|| "evaluation".into()),
        label: label.map(|label| mask_full_name(label, summariser).to_lowercase()),
        score: score.filter(|score| score.is_finite()),
        text: line.map(|line| line.text),
        noted_by: summariser.name(attributes.get(payload::NOTED_BY)),
        is_current: true,
        fingerprint: attributes.get(payload::NOTE_FINGERPRINT).integer(),
    }
}

/// A label is kept as it was typed, like any name that comes from code. But a column of a spreadsheet
/// that has slipped may put a person there, so several capitalised words are read as prose.
fn mask_full_name(label: Text, summariser: &Summariser<'_>) -> Text {
    let mut words = label.split_whitespace();
    if label.contains(' ') && words.all(|word| word.starts_with(char::is_uppercase)) {
        return summariser.stored_line(&label);
    }
    label
}

/// Adds notes to a run, and updates which notes are current and which labels the run has. The run
/// ends up with each note once, the oldest first.
pub(crate) fn add_to_run(run: &mut Run, new_notes: Vec<Note>) {
    if new_notes.is_empty() && run.notes.is_empty() {
        return;
    }
    let root_ids: HashSet<SpanId> = run
        .spans
        .iter()
        .filter(|span| span.parent_span_id.is_none())
        .map(|span| span.span_id)
        .collect();
    for mut note in new_notes {
        // A note on a root span is a note on the whole run.
        if note.span_id.is_some_and(|id| root_ids.contains(&id)) {
            note.span_id = None;
        }
        run.notes.push(note);
    }

    run.notes.sort_by_cached_key(NoteSortKey::new);
    run.notes.dedup_by_key(|note| NoteSortKey::new(note));
    run.notes
        .dedup_by(|later, earlier| is_double_submit(earlier, later));
    mark_current_notes(&mut run.notes);

    let current_labels: BTreeSet<Text> = run
        .notes
        .iter()
        .filter(|note| note.is_current)
        .filter_map(|note| note.label.clone())
        .collect();
    run.overview.labels = current_labels.into_iter().collect();
}

/// Orders notes by time, and then by content. Two notes with equal keys are copies of one note.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct NoteSortKey {
    noted_at: Option<Time>,
    span_id: Option<SpanId>,
    name: Text,
    label: Option<Text>,
    score_bits: Option<u64>,
    text: Option<Text>,
}

impl NoteSortKey {
    fn new(note: &Note) -> Self {
        Self {
            noted_at: note.noted_at,
            span_id: note.span_id,
            name: note.name.clone(),
            label: note.label.clone(),
            score_bits: note.score.map(f64::to_bits),
            text: note.text.clone(),
        }
    }
}

fn is_double_submit(earlier: &Note, later: &Note) -> bool {
    let Some(earlier_time) = earlier.noted_at else {
        return false;
    };
    let Some(later_time) = later.noted_at else {
        return false;
    };
    if later.noted_by.is_none() || later_time.0 - earlier_time.0 >= DOUBLE_SUBMIT_WINDOW_NS {
        return false;
    }
    let later_at_earlier_time = Note {
        noted_at: earlier.noted_at,
        is_current: earlier.is_current,
        ..later.clone()
    };
    later_at_earlier_time == *earlier
}

/// A note supersedes only the earlier notes that have the same subject.
#[derive(PartialEq, Eq, Hash)]
struct NoteSubject {
    span_id: Option<SpanId>,
    name: Text,
    /// This is part of the subject so that an evaluator never overrules a person.
    is_by_person: bool,
}

impl NoteSubject {
    fn new(note: &Note) -> Self {
        Self {
            span_id: note.span_id,
            name: note.name.clone(),
            is_by_person: note.noted_by.is_some(),
        }
    }
}

/// Sets `is_current` on each of the notes, which must be sorted with the oldest first.
fn mark_current_notes(notes: &mut [Note]) {
    // Labels and scores are tracked separately, because a score does not supersede a label.
    let mut labelled_subjects = HashSet::default();
    let mut scored_subjects = HashSet::default();
    let mut run_is_marked_right = false;
    for note in notes.iter_mut().rev() {
        let mut is_latest = true;
        if note.score.is_some() {
            is_latest = scored_subjects.insert(NoteSubject::new(note));
        }
        // If a note has both a score and a label, the label decides.
        if note.label.is_some() {
            is_latest = labelled_subjects.insert(NoteSubject::new(note));
        }

        // A person who marks the whole run as right withdraws every earlier `wrong` label, whoever
        // left it and whichever step it is on.
        let label = note.label.as_deref();
        let is_withdrawn = run_is_marked_right && label == Some(Note::WRONG);
        if note.noted_by.is_some() && note.span_id.is_none() && label == Some(Note::RIGHT) {
            run_is_marked_right = true;
        }
        note.is_current = is_latest && !is_withdrawn;
    }
}
