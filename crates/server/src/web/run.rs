//! The pages of one run.

use axum::extract::Path;
use axum::http::Uri;
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use untaken_model::{RunPrefix, SpanId};
use untaken_pages::{QueryParams, run as pages};
use untaken_service::{AddNote, Failure, FindRun, GetRun, GetRunWithPayloads};

use super::form::{FormResult, parse_fields};
use super::visitor::Visitor;
use super::{PageResult, PathResult, conversation};

pub(super) async fn page(
    Extension(mut visitor): Extension<Visitor>,
    path: PathResult<RunPrefix>,
) -> PageResult {
    let Path(id) = path?;
    let run = visitor.service.execute(GetRun { id }).await?;
    visitor.look_up_findings(run.run_id).await?;
    conversation::run_page(&visitor, run).await
}

pub(super) async fn summary(
    Extension(mut visitor): Extension<Visitor>,
    path: PathResult<RunPrefix>,
) -> PageResult {
    let Path(id) = path?;
    let run = visitor.service.execute(GetRun { id }).await?;
    visitor.look_up_findings(run.run_id).await?;
    visitor
        .render(move |viewer| pages::page(&run, Some(viewer)))
        .await
}

pub(super) async fn export(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<RunPrefix>,
) -> PageResult {
    let Path(id) = path?;
    let run = visitor.service.execute(GetRun { id }).await?;
    let file_name = format!("run-{}.html", run.run_id);
    visitor
        .download(&file_name, move || pages::page(&run, None))
        .await
}

pub(super) async fn spans(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<RunPrefix>,
) -> PageResult {
    let Path(id) = path?;
    let run = visitor.service.execute(GetRun { id }).await?;
    visitor
        .render(move |viewer| pages::spans_page(&run, viewer))
        .await
}

pub(super) async fn step(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<(RunPrefix, SpanId)>,
) -> PageResult {
    let Path((id, span_id)) = path?;
    let run = visitor.service.execute(GetRun { id }).await?;
    visitor
        .try_render(move |viewer| {
            pages::step_page(&run, span_id, viewer)
                .ok_or_else(|| Failure::not_found("the run has no such step"))
        })
        .await
}

/// The value of each field named `span` is the id of a span to show.
pub(super) async fn payloads(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<RunPrefix>,
    form: FormResult,
) -> PageResult {
    let Form(fields) = form?;
    let mut span_ids = Vec::new();
    for (_name, value) in fields.fields().filter(|&(name, _)| name == "span") {
        let span_id = SpanId::from_hex(value)
            .ok_or_else(|| Failure::invalid("a span's id is 16 hex digits"))?;
        span_ids.push(span_id);
    }

    let Path(id) = path?;
    let found = visitor.service.execute(GetRunWithPayloads { id }).await?;
    visitor
        .render_content(move |viewer| {
            pages::payloads_page(&found.run, &found.payloads, &span_ids, &fields, viewer)
                .ok_or_else(|| Failure::not_found("the payloads have no such part"))
        })
        .await
}

pub(super) async fn notes(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<RunPrefix>,
) -> PageResult {
    let Path(id) = path?;
    let run = visitor
        .service
        .without_names()
        .execute(GetRun { id })
        .await?;
    visitor
        .render(move |viewer| pages::notes_page(&run, viewer))
        .await
}

/// Leads back to the run or, for the script that asks with `then=notes`, to its notes alone.
pub(super) async fn add_note(
    Extension(visitor): Extension<Visitor>,
    uri: Uri,
    path: PathResult<RunPrefix>,
    form: FormResult,
) -> PageResult {
    let Path(id) = path?;
    let Form(fields) = form?;
    let note: AddNote = parse_fields(&fields.with("run", &id))?;
    visitor.service.execute(note).await?;

    let run_id = visitor.service.execute(FindRun { id }).await?;
    let url = match QueryParams::parse(uri.query().unwrap_or_default()).get("then") {
        Some("notes") => format!("/runs/{run_id}/notes"),
        _ => visitor.viewer().browsing.run_url(run_id) + "#notes",
    };
    Ok(Redirect::to(&url).into_response())
}
