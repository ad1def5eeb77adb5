//! A current note labels the run as wrong. The subject is the note's name, so each evaluator has a
//! finding of its own.

use untaken_model::{Note, Run};

use crate::signal::{Signal, SignalKind};

pub(super) fn check(run: &Run, signals: &mut Vec<Signal>) {
    for note in &run.notes {
        if note.is_current && note.label.as_deref() == Some(Note::WRONG) {
            signals.push(Signal::on_step(
                SignalKind::LabelledWrong,
                &note.name,
                note.span_id,
            ));
        }
    }
}
