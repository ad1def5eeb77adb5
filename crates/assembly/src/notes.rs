//! Notes and scores. Each arrives as an evaluation event of its run, so it is kept and erased with the run.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use untaken_dialects::Evaluation;
use untaken_model::{Note, Run, Time};
use untaken_privacy::Summariser;
use untaken_vocabulary::payload;

use crate::shape::Shape;

/// In nanoseconds.
const DOUBLE_CLICK: i64 = 5_000_000_000;

/// An evaluation that names a response is about the model call that gave it, whichever span it was sent on.
pub(crate) fn read(
    evaluations: &[Evaluation<'_>],
    shape: Option<&Shape<'_>>,
    summariser: &Summariser<'_>,
) -> Vec<Note> {
    let turns = shape
        .filter(|_| !evaluations.is_empty())
        .into_iter()
        .flat_map(|shape| shape.turns.iter().map(|it| (it, shape.steps[it.step].id)));
    let responses: HashMap<_, _> = turns
        .filter_map(|(turn, span)| Some((turn.call.response_id.some()?, span)))
        .collect();
    let note = |&Evaluation {
                    span,
                    time,
                    attributes,
                }: &Evaluation<'_>| Note {
        span_id: responses
            .get(&attributes.get("gen_ai.response.id"))
            .copied()
            .or(span),
        noted_at: time.try_into().ok().filter(|&it| it > 0).map(Time),
        name: summariser
            .name(attributes.get(payload::EVALUATION_NAME))
            .unwrap_or_else(|| "evaluation".into()),
        label: summariser
            .name(attributes.get(payload::EVALUATION_LABEL))
            .map(|label| label.to_lowercase()),
        score: attributes
            .get(payload::EVALUATION_SCORE)
            .float()
            .filter(|it| it.is_finite()),
        text: summariser
            .line(attributes.get(payload::EVALUATION_TEXT))
            .map(|line| line.text),
        noted_by: summariser.name(attributes.get(payload::NOTED_BY)),
        is_current: true,
    };
    evaluations.iter().map(note).collect()
}

/// Each note once, the oldest first.
pub(crate) fn add(run: &mut Run, notes: Vec<Note>) {
    if notes.is_empty() && run.notes.is_empty() {
        return;
    }
    let roots: HashSet<_> = run
        .spans
        .iter()
        .filter(|it| it.parent_span_id.is_none())
        .map(|it| it.span_id)
        .collect();
    run.notes.extend(notes.into_iter().map(|it| Note {
        span_id: it.span_id.filter(|id| !roots.contains(id)),
        ..it
    }));
    let content = |it: &Note| {
        (
            it.noted_at,
            it.span_id,
            it.name.clone(),
            it.label.clone(),
            it.score.map(f64::to_bits),
            it.text.clone(),
        )
    };
    run.notes.sort_by_cached_key(content);
    run.notes.dedup_by_key(|it| content(it));
    // A form that is sent twice leaves one note.
    run.notes.dedup_by(|later, earlier| {
        let is_soon = later
            .noted_at
            .zip(earlier.noted_at)
            .is_some_and(|(later, earlier)| later.0 - earlier.0 < DOUBLE_CLICK);
        is_soon
            && later.noted_by.is_some()
            && Note {
                noted_at: earlier.noted_at,
                is_current: earlier.is_current,
                ..later.clone()
            } == *earlier
    });
    let mut is_marked_right = false;
    // A score does not take back a label, and an evaluator does not overrule a person.
    let (mut labelled, mut scored) = (HashSet::default(), HashSet::default());
    for note in run.notes.iter_mut().rev() {
        let subject = || (note.span_id, note.name.clone(), note.noted_by.is_some());
        let latest_label = note.label.is_some().then(|| labelled.insert(subject()));
        let latest_score = note.score.is_some().then(|| scored.insert(subject()));
        // A person who marks the run as right takes back every earlier `wrong`, whoever left it and on whichever step.
        let is_overruled = is_marked_right && note.label.as_deref() == Some(Note::WRONG);
        note.is_current = latest_label.or(latest_score).unwrap_or(true) && !is_overruled;
        is_marked_right |= note.noted_by.is_some()
            && note.span_id.is_none()
            && note.label.as_deref() == Some(Note::RIGHT);
    }
    let labels = run
        .notes
        .iter()
        .filter(|it| it.is_current)
        .filter_map(|it| it.label.clone());
    run.overview.labels = BTreeSet::from_iter(labels).into_iter().collect();
}
