//! The pages about the runs that a selector picks: what they share, and a gate against them.

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Form};
use serde_json::json;
use untaken_cases::{FIXTURE_FILE, SETTINGS_FILE};
use untaken_findings::{Finding, FindingId, GateDraft};
use untaken_pages::QueryParams;
use untaken_pages::findings as pages;
use untaken_service::{DraftGate, ExplainRuns, Failure, GetFinding, RunSelection, Service, now};

use super::PageResult;
use super::form::{FormResult, trimmed_field};
use super::tar::TarArchive;
use super::visitor::{Visitor, attachment_header};
use crate::failure::http_status;

pub(super) async fn explanation(
    Extension(visitor): Extension<Visitor>,
    form: FormResult,
) -> PageResult {
    let Form(fields) = form?;
    let Some(selector) = trimmed_field(&fields, "selector") else {
        return visitor
            .render(move |viewer| pages::explanation_page(&fields, None, None, viewer))
            .await;
    };

    let finding = named_finding(&visitor.service, &selector).await;
    let runs = read_selection(&fields);
    let result = visitor
        .service
        .execute(ExplainRuns { selector, runs })
        .await;
    let status = result.as_ref().map_or_else(http_status, |_| StatusCode::OK);
    let page = visitor.render(move |viewer| {
        let result = result.as_ref().map_err(|failure| failure.message.as_str());
        pages::explanation_page(&fields, finding.as_ref(), Some(result), viewer)
    });
    Ok((status, page.await?).into_response())
}

pub(super) async fn gate(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    let Form(fields) = form?;
    let draft = draft_gate(&visitor.service, &fields).await?;
    visitor
        .render(move |_viewer| pages::gate_page(&fields, &draft))
        .await
}

/// The files that `untaken findings --gate` writes.
pub(super) async fn cases(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    let Form(fields) = form?;
    let draft = draft_gate(&visitor.service, &fields).await?;
    if draft.cases.is_empty() {
        return Err(Failure::undetermined("no case could be made from these runs").into());
    }

    let mut archive = TarArchive::new(now().into());
    for case in &draft.cases {
        for (name, text) in [
            (SETTINGS_FILE, &case.settings),
            (FIXTURE_FILE, &case.fixture),
        ] {
            let path = format!("{}/{}/{name}", draft.folder, case.run_id);
            archive.add_file(&path, text).map_err(Failure::invalid)?;
        }
    }
    let headers = [
        attachment_header(pages::CASES_ARCHIVE),
        (header::CONTENT_TYPE, "application/x-tar".into()),
    ];
    Ok((headers, archive.finish()).into_response())
}

async fn draft_gate(service: &Service, fields: &QueryParams) -> Result<GateDraft, Failure> {
    let Some(selector) = trimmed_field(fields, "selector") else {
        return Err(Failure::invalid("a gate needs a finding or a selector"));
    };
    let runs = read_selection(fields);
    service.execute(DraftGate { selector, runs }).await
}

fn read_selection(fields: &QueryParams) -> RunSelection {
    let mut selectors = Vec::from_iter(trimmed_field(fields, "where"));
    if let Some(workflow) = trimmed_field(fields, "workflow") {
        selectors.push(format!("run.workflow == {}", json!(workflow)));
    }
    RunSelection {
        selectors,
        ..RunSelection::default()
    }
}

/// If the finding cannot be read, the explanation fails too, and says why.
async fn named_finding(service: &Service, selector: &str) -> Option<Finding> {
    let request = GetFinding {
        id: FindingId::in_selector(selector)?,
        offset: None,
        limit: Some(0),
    };
    Some(service.execute(request).await.ok()?.finding)
}
