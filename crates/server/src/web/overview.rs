//! The overview of the workflows.

use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use untaken_pages::overview;
use untaken_reports::overview::OverviewWindow;
use untaken_service::{GetOverview, ListWorkflows};

use super::form::{FormResult, parse_fields};
use super::visitor::Visitor;
use super::{HOME, PageResult};

pub(super) async fn page(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    if visitor.has_no_records().await? {
        return Ok(Redirect::to(HOME).into_response());
    }
    let Form(fields) = form?;
    let mut window: OverviewWindow = parse_fields(&fields)?;

    let service = &visitor.service;
    let every_workflow = OverviewWindow {
        workflow: None,
        ..window.clone()
    };
    let workflows = service.execute(ListWorkflows(every_workflow)).await?;
    if window.workflow.is_none()
        && let [only_workflow] = workflows.as_slice()
    {
        window.workflow = only_workflow.name.as_deref().map(String::from);
    }

    let details = service.execute(GetOverview(window)).await?;
    visitor
        .render(move |_viewer| overview::page(&fields, &workflows, &details))
        .await
}
