//! A person's note or score. It goes in as an evaluation event, by the ordinary path.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use untaken_model::{GapKind, Note, RunPrefix, SpanId};
use untaken_store::{Access, Scope};
use untaken_vocabulary::payload;

use crate::service::now;
use crate::{Failure, Operation, Service};

const MAX_BYTES: usize = 200;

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
    const ROUTE: &str = "notes";
    const SCOPE: Scope = Scope::Note;
    const ACCESS: Access = Access::Write;
    /// All of the run's.
    type Answer = Vec<Note>;

    fn run(
        self,
        service @ Service {
            store,
            tenant,
            caller,
        }: &Service,
    ) -> Result<Vec<Note>, Failure> {
        let [name, label, text] = [&self.name, &self.label, &self.text]
            .map(|it| it.as_deref().map(str::trim).filter(|it| !it.is_empty()));
        let run = store.run(tenant, service.find(&self.run)?)?;
        let mut steps = (run
            .spans
            .iter()
            .map(|it| it.span_id)
            .chain(run.actions.iter().map(|it| it.span_id)))
        .chain(
            run.decisions
                .iter()
                .map(|it| it.decision_id)
                .chain(run.approvals.iter().map(|it| it.span_id)),
        )
        .chain(run.observations.iter().map(|it| it.span_id));
        let faults = [
            (
                label.or(text).is_none() && self.score.is_none(),
                "a note needs a label, a score or a text",
            ),
            (
                [name, label, text]
                    .into_iter()
                    .flatten()
                    .any(|it| it.len() > MAX_BYTES),
                "a note's name, label and text each have up to 200 bytes",
            ),
            (
                self.score.is_some_and(|it| !it.is_finite()),
                "a score is a finite number",
            ),
            (
                run.gaps.iter().any(|it| it.kind == GapKind::Erased),
                "the run has been erased",
            ),
            (
                steps.clone().next().is_none(),
                "no step of the run is left to put a note on",
            ),
            (
                self.span_id.is_some_and(|span| !steps.any(|it| it == span)),
                "the run has no such step",
            ),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(applies, _)| *applies) {
            return Err(Failure::invalid(fault));
        }
        let by = caller.name();
        let texts = [
            (payload::EVALUATION_NAME, name.or(Some(Note::REVIEW))),
            (payload::EVALUATION_LABEL, label),
            (payload::EVALUATION_TEXT, text),
            (payload::NOTED_BY, Some(&by)),
        ];
        let texts = texts.into_iter().filter_map(|(key, text)| {
            Some(json!({ "key": key, "value": { "stringValue": text? } }))
        });
        let score = self.score.map(
            |score| json!({ "key": payload::EVALUATION_SCORE, "value": { "doubleValue": score } }),
        );
        let record = json!({
            "timeUnixNano": now().0.to_string(),
            "traceId": run.run_id,
            "spanId": self.span_id,
            "eventName": payload::EVALUATION_EVENT,
            "attributes": Vec::from_iter(texts.chain(score)),
        });
        match service.import(
            untaken_ingest::otlp::batch_of(&record, service.limits()).map_err(Failure::invalid)?,
        )? {
            refused if refused.rejected > 0 => Err(Failure::invalid(refused.reasons)),
            _ => Ok(store.run(tenant, run.run_id)?.notes),
        }
    }
}
