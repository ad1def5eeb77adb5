//! The overview of the workflows.

use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use untaken_pages::overview;
use untaken_reports::overview::OverviewWindow;
use untaken_service::PageOfOverview;

use super::form::{FormResult, parse_fields};
use super::visitor::Visitor;
use super::{HOME, PageResult};

pub(super) async fn page(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    if visitor.has_no_records().await? {
        return Ok(Redirect::to(HOME).into_response());
    }
    let Form(fields) = form?;
    let window: OverviewWindow = parse_fields(&fields)?;
    let page = visitor.service.execute(PageOfOverview(window)).await?;
    visitor
        .render(move |_viewer| overview::page(&fields, &page.workflows, &page.details))
        .await
}
