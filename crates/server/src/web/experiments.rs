//! The pages that start an experiment on a run, follow it and cancel it.

use axum::extract::Path;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use untaken_model::{Run, RunPrefix, SpanId};
use untaken_pages::run::{self as pages, ExperimentForms};
use untaken_pages::{QueryParams, job_url};
use untaken_reports::experiment::{ExperimentKind, ExperimentRequest};
use untaken_service::{
    CancelExperiment, Failure, GetChangeableParts, GetExperiment, GetRun, ListExperiments,
    ListModels, PlanExperiment, StartExperiment,
};

use super::form::{FormResult, parse_fields};
use super::visitor::Visitor;
use super::{PageResult, PathResult};
use crate::failure::http_status;

pub(super) async fn forms(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<RunPrefix>,
    form: FormResult,
) -> PageResult {
    let Path(id) = path?;
    let Form(params) = form?;
    let run = read_run(&visitor, id).await?;
    // A link must not be able to fill in the instructions.
    let mut fields = QueryParams::default();
    if let Some(step) = params.get("step") {
        fields = fields.with("step", step);
    }
    forms_page(&visitor, run, fields, None).await
}

/// Answers with what the experiment would send. The form of that page has `start` or `back`.
pub(super) async fn submit(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<RunPrefix>,
    form: FormResult,
) -> PageResult {
    let Path(id) = path?;
    let Form(fields) = form?;
    let run = read_run(&visitor, id).await?;
    if fields.get("back").is_some() {
        return forms_page(&visitor, run, fields, None).await;
    }

    let request = read_request(&run, &fields)?;
    let failure = if fields.get("start").is_some() {
        match visitor.service.execute(StartExperiment(request)).await {
            Ok(job) => return Ok(Redirect::to(&job_url(&job.id)).into_response()),
            Err(failure) => failure,
        }
    } else {
        match visitor.service.execute(PlanExperiment(request)).await {
            Ok(plan) => {
                return visitor
                    .render(move |viewer| pages::plan_page(&run, &plan, &fields, viewer))
                    .await;
            }
            Err(failure) => failure,
        }
    };
    forms_page(&visitor, run, fields, Some(failure)).await
}

pub(super) async fn job(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<String>,
) -> PageResult {
    let Path(id) = path?;
    let job = visitor.service.execute(GetExperiment { id }).await?;
    let run = read_run(&visitor, job.run_id.into()).await?;
    visitor
        .render(move |viewer| pages::job_page(&run, &job, viewer))
        .await
}

pub(super) async fn cancel(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<String>,
) -> PageResult {
    let Path(id) = path?;
    let job = visitor.service.execute(CancelExperiment { id }).await?;
    Ok(Redirect::to(&job_url(&job.id)).into_response())
}

async fn read_run(visitor: &Visitor, id: RunPrefix) -> Result<Run, Failure> {
    visitor.service.without_names().execute(GetRun { id }).await
}

async fn forms_page(
    visitor: &Visitor,
    run: Run,
    fields: QueryParams,
    failure: Option<Failure>,
) -> PageResult {
    let service = &visitor.service;
    let run_id = run.run_id;
    let step = read_step(&fields)?;
    let parts = service.execute(GetChangeableParts { run_id, step }).await;
    let status = failure.as_ref().map_or(StatusCode::OK, http_status);
    let forms = ExperimentForms {
        endpoints: service.execute(ListModels {}).await?,
        parts: parts.map_err(|failure| failure.message),
        jobs: service.execute(ListExperiments { run_id }).await?,
        fields,
        error: failure.map(|failure| failure.message),
    };
    let page = visitor.render(move |viewer| pages::experiments_page(&run, &forms, viewer));
    Ok((status, page.await?).into_response())
}

fn read_step(fields: &QueryParams) -> Result<Option<SpanId>, Failure> {
    match fields.get("step").map(SpanId::from_hex) {
        Some(None) => Err(Failure::invalid("a span's id is 16 hex digits")),
        step => Ok(step.flatten()),
    }
}

fn read_request(run: &Run, fields: &QueryParams) -> Result<ExperimentRequest, Failure> {
    #[derive(serde::Deserialize)]
    struct SingleFields {
        endpoint: String,
        kind: ExperimentKind,
        model: Option<String>,
        tries: Option<u32>,
        /// The limit on calls that the reader was shown.
        start: Option<u32>,
    }

    let single: SingleFields = parse_fields(fields)?;
    let values_of = |wanted: &str| -> Vec<String> {
        let named = fields.fields().filter(|&(name, _)| name == wanted);
        named.map(|(_, value)| value.to_owned()).collect()
    };
    let mut request = ExperimentRequest {
        run: run.run_id.into(),
        endpoint: single.endpoint,
        kind: single.kind,
        step: read_step(fields)?,
        instructions: None,
        drop: values_of("drop"),
        model: single.model,
        selectors: Vec::new(),
        tries: single.tries,
        max_calls: single.start,
    };
    if request.kind == ExperimentKind::History {
        request.selectors = values_of("where");
    }

    let text_of = |name| Some(fields.get(name)?.replace("\r\n", "\n").trim().to_owned());
    let instructions = text_of("instructions");
    if instructions != text_of("recorded_instructions") {
        request.instructions = Some(instructions.unwrap_or_default());
    }
    Ok(request)
}
