//! The pages of one run.

use axum::Extension;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::response::{IntoResponse, Redirect};
use untaken_model::{RunPrefix, SpanId};
use untaken_pages::run as pages;

use super::{Answer, Fields, Visitor, request};
use crate::notes::AddNote;
use crate::{Failure, FailureKind};

type Id = Result<Path<RunPrefix>, PathRejection>;

pub(super) async fn page(Extension(visit): Visitor, id: Id) -> Answer {
    let run = visit.service.run(id?.0).await?;
    visit
        .show(move |viewer| pages::page(&run, Some(viewer)))
        .await
}

pub(super) async fn export(Extension(visit): Visitor, id: Id) -> Answer {
    let run = visit.service.run(id?.0).await?;
    visit
        .save(format!("run-{}", run.run_id), move || {
            pages::page(&run, None)
        })
        .await
}

pub(super) async fn spans(Extension(visit): Visitor, id: Id) -> Answer {
    let run = visit.service.run(id?.0).await?;
    visit
        .show(move |viewer| pages::spans::page(&run, viewer))
        .await
}

pub(super) async fn step(
    Extension(visit): Visitor,
    path: Result<Path<(RunPrefix, SpanId)>, PathRejection>,
) -> Answer {
    let Path((id, span)) = path?;
    let (run, viewer) = (visit.service.run(id).await?, visit.viewer.clone());
    let page = visit.service.blocking(move |_| {
        pages::step(&run, span, &viewer)
            .ok_or_else(|| Failure::new(FailureKind::NotFound, "the run has no such step"))
    });
    let page = page.await?;
    visit.show(|_| page).await
}

pub(super) async fn payloads(Extension(visit): Visitor, id: Id, fields: Fields) -> Answer {
    let spans: Option<Vec<_>> = fields?
        .fields()
        .map(|(_, span)| SpanId::from_hex(span))
        .collect();
    let spans = spans.ok_or_else(|| Failure::invalid("a span's id is 16 hex digits"))?;
    let run = visit.service.nameless().run(id?.0).await?;
    let raw = visit.service.raw(run.run_id.into()).await?;
    visit
        .show(move |viewer| pages::spans::payloads(&run, &raw, &spans, viewer))
        .await
}

pub(super) async fn note(Extension(visit): Visitor, id: Id, fields: Fields) -> Answer {
    let id = id?.0;
    visit
        .service
        .ask(request::<AddNote>(&fields?.with("run", &id))?)
        .await?;
    Ok(Redirect::to(&format!("/runs/{id}#notes")).into_response())
}
