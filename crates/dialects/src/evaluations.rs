//! Finds the notes and scores that people or evaluators attached to a run.
//!
//! They are read apart from the spans, because an evaluation may arrive weeks after its span.

use bumpalo::Bump;
use untaken_codec::Records;
use untaken_codec::proto::LogRecord;
use untaken_model::SpanId;
use untaken_privacy::{Keys, Raw};
use untaken_vocabulary::payload;

use crate::conventions;
use crate::event::{Event, log_event_name};
use crate::raw_values::convert_attributes;

/// A note or a score.
#[derive(Clone, Copy)]
pub struct Evaluation<'a> {
    /// The span that was evaluated.
    pub span: Option<SpanId>,
    pub time: u64,
    /// A map of the event's attributes.
    pub attributes: Raw<'a>,
}

impl<'a> Evaluation<'a> {
    fn new(span: Option<SpanId>, event: Event<'a>) -> Self {
        Self {
            span,
            time: event.time,
            attributes: event.attributes.into(),
        }
    }
}

pub fn is_evaluation(log: &LogRecord) -> bool {
    log_event_name(log) == payload::EVALUATION_EVENT
}

/// True for a note or an experiment. These name a run's id, and are made after the run.
pub fn is_about_a_run(log: &LogRecord) -> bool {
    is_evaluation(log) || log_event_name(log) == payload::EXPERIMENT_EVENT
}

/// True if some record is an experiment or a note, which may be an event of a span.
pub fn has_note_or_experiment(records: &Records) -> bool {
    let mut span_events = records.spans.iter().flat_map(|record| &record.span.events);
    records
        .logs
        .iter()
        .any(|record| is_about_a_run(&record.log))
        || span_events.any(|event| event.name == payload::EVALUATION_EVENT)
}

/// True for an evaluation that has the id of a model's response, and no trace id.
pub fn names_only_a_response(log: &LogRecord) -> bool {
    log.trace_id.iter().all(|&byte| byte == 0)
        && is_evaluation(log)
        && evaluated_response(log, &Bump::new()).is_text()
}

/// The hash under which the search index has the response that an evaluation names.
pub fn hash_of_evaluated_response(log: &LogRecord, keys: &Keys) -> Option<i64> {
    keys.response_hash(evaluated_response(log, &Bump::new()))
}

fn evaluated_response<'a>(log: &'a LogRecord, arena: &'a Bump) -> Raw<'a> {
    let attributes = convert_attributes(&log.attributes, arena);
    conventions::evaluated_response_id(attributes.into()).non_empty()
}

/// Returns the evaluations that were sent as log records, and then those sent as span events.
pub fn read_evaluations<'a>(records: &'a Records, arena: &'a Bump) -> Vec<Evaluation<'a>> {
    let mut evaluations = Vec::new();
    for record in &records.logs {
        if is_evaluation(&record.log) {
            let span_id = SpanId::from_bytes(&record.log.span_id);
            let event = Event::from_log(&record.log, arena);
            evaluations.push(Evaluation::new(span_id, event));
        }
    }
    for record in &records.spans {
        for span_event in &record.span.events {
            if span_event.name == payload::EVALUATION_EVENT {
                let event = Event::from_span_event(span_event, arena);
                evaluations.push(Evaluation::new(Some(record.id), event));
            }
        }
    }
    evaluations
}
