//! Leaving a note or a score. It is stored as an evaluation event, by the ordinary path of ingest.

mod bulk;
mod targets;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use untaken_ingest::otlp::batch_from_logs;
use untaken_model::{GapKind, Note, Run, RunId, RunPrefix, SpanId, Time};
use untaken_store::{OpenMode, Scope};
use untaken_vocabulary::payload;

pub use self::bulk::{AddNotes, InvalidNote, NotesReport, UnmatchedNote};
use self::targets::Mismatch;
use crate::{Failure, Operation, Service, now};

const MAX_TEXT_BYTES: usize = 200;

/// It has a label, a score or a text.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddNote {
    pub run: RunPrefix,
    /// The step. By default it is about the whole run.
    pub span_id: Option<SpanId>,
    /// What it judges. By default, `review`.
    pub name: Option<String>,
    /// `wrong` marks the run as wrong.
    pub label: Option<String>,
    pub score: Option<f64>,
    /// One line of up to 200 bytes.
    pub text: Option<String>,
}

impl Operation for AddNote {
    const NAME: &str = "add_note";
    const SCOPE: Scope = Scope::Note;
    const OPEN_MODE: OpenMode = OpenMode::Write;
    /// All the notes that the run has afterwards.
    type Response = Vec<Note>;

    async fn run(self, service: &Service) -> Result<Vec<Note>, Failure> {
        service
            .blocking(|service| self.trimmed().add(service))
            .await
    }
}

impl AddNote {
    /// Trims each text, and leaves out those that are blank.
    fn trimmed(self) -> Self {
        Self {
            name: trim_to_none(self.name),
            label: trim_to_none(self.label),
            text: trim_to_none(self.text),
            ..self
        }
    }

    fn add(&self, service: &Service) -> Result<Vec<Note>, Failure> {
        let engine = &service.store.engine;
        let run = engine.read_run(&service.tenant, service.find_run(&self.run)?)?;
        self.check_content()?;
        check_target(&run, self.span_id).map_err(Failure::invalid)?;

        let record = self.to_log_record(run.run_id, &service.caller.ledger_name(), now(), None);
        let batch = batch_from_logs(&[record], service.limits()).map_err(Failure::invalid)?;
        let report = service.import_batch(batch)?;
        if report.rejected > 0 {
            return Err(Failure::invalid(report.reasons));
        }
        Ok(engine.read_run(&service.tenant, run.run_id)?.notes)
    }

    fn check_content(&self) -> Result<(), Failure> {
        if self.label.is_none() && self.text.is_none() && self.score.is_none() {
            return Err(Failure::invalid("a note needs a label, a score or a text"));
        }
        let mut texts = [&self.name, &self.label, &self.text].into_iter().flatten();
        if texts.any(|text| text.len() > MAX_TEXT_BYTES) {
            return Err(Failure::invalid(format!(
                "a note's name, label and text each have up to {MAX_TEXT_BYTES} bytes"
            )));
        }
        if self.score.is_some_and(|score| !score.is_finite()) {
            return Err(Failure::invalid("a score is a finite number"));
        }
        Ok(())
    }

    /// The note as a log record in OTLP's JSON.
    fn to_log_record(
        &self,
        run_id: RunId,
        author: &str,
        time: Time,
        fingerprint: Option<i64>,
    ) -> Value {
        let name = self.name.as_deref().unwrap_or(Note::REVIEW);
        let texts = [
            (payload::EVALUATION_NAME, Some(name)),
            (payload::EVALUATION_LABEL, self.label.as_deref()),
            (payload::EVALUATION_EXPLANATION, self.text.as_deref()),
            (payload::NOTED_BY, Some(author)),
        ];
        let mut attributes = Vec::new();
        for (key, text) in texts {
            if let Some(text) = text {
                attributes.push(json!({ "key": key, "value": { "stringValue": text } }));
            }
        }
        if let Some(score) = self.score {
            let key = payload::EVALUATION_SCORE;
            attributes.push(json!({ "key": key, "value": { "doubleValue": score } }));
        }
        if let Some(fingerprint) = fingerprint {
            let key = payload::NOTE_FINGERPRINT;
            attributes.push(json!({ "key": key, "value": { "intValue": fingerprint } }));
        }

        json!({
            "timeUnixNano": time.0.to_string(),
            "traceId": run_id,
            "spanId": self.span_id,
            "eventName": payload::EVALUATION_EVENT,
            "attributes": attributes,
        })
    }
}

fn check_target(run: &Run, span_id: Option<SpanId>) -> Result<(), Mismatch> {
    if run.gaps.iter().any(|gap| gap.kind == GapKind::Erased) {
        return Err(Mismatch::Erased);
    }
    let step_ids = step_ids(run);
    if step_ids.is_empty() {
        return Err(Mismatch::NoSteps);
    }
    if span_id.is_some_and(|span_id| !step_ids.contains(&span_id)) {
        return Err(Mismatch::NoSuchStep);
    }
    Ok(())
}

fn trim_to_none(text: Option<String>) -> Option<String> {
    let trimmed = text.as_deref()?.trim();
    if trimmed.is_empty() {
        return None;
    }
    Some(trimmed.to_owned())
}

/// The ids that a note can be put on.
fn step_ids(run: &Run) -> Vec<SpanId> {
    let mut ids = Vec::new();
    ids.extend(run.spans.iter().map(|span| span.span_id));
    ids.extend(run.actions.iter().map(|action| action.span_id));
    ids.extend(run.decisions.iter().map(|decision| decision.decision_id));
    ids.extend(run.approvals.iter().map(|approval| approval.span_id));
    ids.extend(
        run.observations
            .iter()
            .map(|observation| observation.span_id),
    );
    ids
}
