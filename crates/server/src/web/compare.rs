//! The page that compares two runs or conversations, or two cohorts of runs.

mod side;

use axum::{Extension, Form};
use serde_json::json;
use untaken_model::{Run, RunId};
use untaken_pages::{QueryParams, compare};
use untaken_reports::{ListedRun, RunFilter};
use untaken_service::{CohortRequest, Failure, GetRun, ListRuns, RunSelection, Service};

use self::side::{Side, read_runs};
use super::PageResult;
use super::form::{FormResult, trimmed_field};
use super::visitor::Visitor;
use crate::failure::http_status;

/// How many runs are offered as the second of a pair.
const MAX_CHOICES: u32 = 30;

pub(super) async fn page(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    let Form(fields) = form?;
    let sides = match find_sides(&visitor.service, &fields).await {
        Ok(sides) => sides,
        Err(failure) => return render_failure(&visitor, fields, failure).await,
    };
    match sides {
        [Some(Side::Runs(a)), Some(Side::Runs(b))] => {
            compare_runs(&visitor, fields, [&a, &b]).await
        }
        [Some(Side::Cohort(a)), Some(Side::Cohort(b))] => {
            compare_cohorts(&visitor, fields, [a, b]).await
        }
        [Some(_), Some(_)] => {
            let failure = Failure::invalid("give two runs, or else two cohorts");
            render_failure(&visitor, fields, failure).await
        }
        [Some(Side::Runs(a)), None] => {
            let choices = other_runs_of_workflow(&visitor.service.without_names(), &a).await?;
            visitor
                .render(move |_viewer| compare::start_page(&fields, &choices))
                .await
        }
        [Some(Side::Cohort(_)), None] | [None, _] => {
            visitor
                .render(move |_viewer| compare::start_page(&fields, &[]))
                .await
        }
    }
}

pub(super) async fn export(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    let Form(fields) = form?;
    let service = &visitor.service;
    let [Some(Side::Runs(a)), Some(Side::Runs(b))] = find_sides(service, &fields).await? else {
        return Err(Failure::invalid("give two runs, as `a` and `b`").into());
    };

    let [runs_a, runs_b] = read_sides(service, [&a, &b]).await?;
    let file_name = format!("diff-{}-{}.html", a[0], b[0]);
    visitor
        .download(&file_name, move || {
            compare::standalone_page([&runs_a, &runs_b])
        })
        .await
}

async fn find_sides(service: &Service, fields: &QueryParams) -> Result<[Option<Side>; 2], Failure> {
    let mut sides = [None, None];
    for (side, name) in sides.iter_mut().zip(["a", "b"]) {
        if let Some(text) = fields.get(name) {
            *side = Some(Side::find(service, text).await?);
        }
    }
    Ok(sides)
}

async fn read_sides(service: &Service, [a, b]: [&[RunId]; 2]) -> Result<[Vec<Run>; 2], Failure> {
    Ok([read_runs(service, a).await?, read_runs(service, b).await?])
}

async fn compare_runs(visitor: &Visitor, fields: QueryParams, sides: [&[RunId]; 2]) -> PageResult {
    let [runs_a, runs_b] = match read_sides(&visitor.service, sides).await {
        Ok(runs) => runs,
        Err(failure) => return render_failure(visitor, fields, failure).await,
    };
    visitor
        .render(move |_viewer| compare::runs_page(&fields, [&runs_a, &runs_b]))
        .await
}

async fn compare_cohorts(
    visitor: &Visitor,
    fields: QueryParams,
    cohorts: [String; 2],
) -> PageResult {
    let mut runs = RunSelection {
        group_by: fields.get("group_by").map(String::from),
        ..RunSelection::default()
    };
    if let Some(workflow) = trimmed_field(&fields, "workflow") {
        // JSON's quoting is also that of a selector.
        let selector = format!("run.workflow == {}", json!(workflow));
        runs.selectors.push(selector);
    }

    let report = match visitor
        .service
        .execute(CohortRequest { cohorts, runs })
        .await
    {
        Ok(report) => report,
        Err(failure) => return render_failure(visitor, fields, failure).await,
    };
    visitor
        .render(move |_viewer| compare::cohorts_page(&fields, &report))
        .await
}

/// Shows the failure under the form, so that the visitor can correct what they typed.
async fn render_failure(visitor: &Visitor, fields: QueryParams, failure: Failure) -> PageResult {
    let status = http_status(&failure);
    let mut response = visitor
        .render(move |_viewer| compare::error_page(&fields, &failure.message))
        .await?;
    *response.status_mut() = status;
    Ok(response)
}

async fn other_runs_of_workflow(
    service: &Service,
    ids: &[RunId],
) -> Result<Vec<ListedRun>, Failure> {
    let run = service.execute(GetRun { id: ids[0].into() }).await?;
    let filter = RunFilter {
        workflow: run.overview.workflow.map(String::from),
        limit: Some(MAX_CHOICES),
        ..RunFilter::default()
    };
    let mut others = service.execute(ListRuns(filter)).await?;
    others.retain(|other| !ids.contains(&other.run_id));
    Ok(others)
}
