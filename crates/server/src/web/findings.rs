//! The list of findings, and the page of one.

use axum::extract::Path;
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use serde::Deserialize;
use untaken_findings::{FindingId, FindingState};
use untaken_pages::finding_url;
use untaken_pages::findings::{self as pages, ExampleRun};
use untaken_service::{
    CountCheckedRuns, FailureKind, GetFinding, GetFindingCaveats, GetRun, ListFindings,
    SetFindingState, now,
};

use super::form::{FormResult, parse_fields};
use super::visitor::Visitor;
use super::{PageResult, PathResult, run_list};

const EXAMPLE_RUNS: u32 = 10;

pub(super) async fn list(
    Extension(visitor): Extension<Visitor>,
    headers: HeaderMap,
    uri: Uri,
    form: FormResult,
) -> PageResult {
    let Form(fields) = form?;
    let wanted: ListFindings = parse_fields(&fields)?;
    if let Some(page) = run_list::welcome_until_first_run(&visitor, &headers, &uri).await? {
        return Ok(page);
    }

    let service = &visitor.service;
    let findings = service.execute(ListFindings::default()).await?;
    let workflow = wanted.workflow;
    let checked_runs = service.execute(CountCheckedRuns { workflow }).await?;
    let caveats = service.execute(GetFindingCaveats {}).await?;
    let state = wanted.state.unwrap_or(FindingState::Open);
    visitor
        .render(move |_viewer| pages::list_page(&fields, state, &findings, checked_runs, &caveats))
        .await
}

pub(super) async fn page(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<FindingId>,
) -> PageResult {
    let Path(id) = path?;
    let service = visitor.service.without_names();
    let request = GetFinding {
        id,
        offset: None,
        limit: Some(EXAMPLE_RUNS),
    };
    let found = service.execute(request).await?;

    let mut examples = Vec::new();
    for listed in found.page {
        let id = listed.run_id.into();
        let span_id = listed.span_id;
        match service.execute(GetRun { id }).await {
            Ok(run) => examples.push(ExampleRun { run, span_id }),
            // It has been removed since it was listed.
            Err(failure) if failure.kind == FailureKind::NotFound => {}
            Err(failure) => return Err(failure.into()),
        }
    }
    visitor
        .render(move |viewer| pages::finding_page(&found.finding, &examples, now(), viewer))
        .await
}

pub(super) async fn set_state(
    Extension(visitor): Extension<Visitor>,
    path: PathResult<FindingId>,
    form: FormResult,
) -> PageResult {
    #[derive(Deserialize)]
    struct Fields {
        state: FindingState,
    }

    let Path(id) = path?;
    let Form(fields) = form?;
    let Fields { state } = parse_fields(&fields)?;
    let finding = visitor
        .service
        .execute(SetFindingState { id, state })
        .await?;
    Ok(Redirect::to(&finding_url(&finding.id)).into_response())
}
