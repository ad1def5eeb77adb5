//! The page that compares two runs, or two cohorts of runs.

use axum::{Extension, Form};
use serde_json::json;
use untaken_model::{Run, RunPrefix};
use untaken_pages::{QueryParams, compare};
use untaken_reports::{ListedRun, RunFilter};
use untaken_service::{
    CohortRequest, Failure, GetRun, GetRunPair, ListRuns, RunSelection, Service,
};

use super::PageResult;
use super::form::{FormResult, trimmed_field};
use super::visitor::Visitor;
use crate::failure::http_status;

/// How many runs are offered as the second of a pair.
const MAX_CHOICES: u32 = 30;

/// What the visitor typed into one of the form's two boxes.
enum Side {
    Run(RunPrefix),
    /// A selector.
    Cohort(String),
}

impl Side {
    fn from_field(fields: &QueryParams, name: &str) -> Option<Self> {
        let text = fields.get(name)?;
        match text.parse() {
            Ok(id) => Some(Self::Run(id)),
            Err(_) => Some(Self::Cohort(text.trim().to_owned())),
        }
    }
}

pub(super) async fn page(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    let Form(fields) = form?;
    match (
        Side::from_field(&fields, "a"),
        Side::from_field(&fields, "b"),
    ) {
        (Some(Side::Run(a)), Some(Side::Run(b))) => {
            compare_runs(&visitor, fields, GetRunPair { a, b }).await
        }
        (Some(Side::Cohort(a)), Some(Side::Cohort(b))) => {
            compare_cohorts(&visitor, fields, [a, b]).await
        }
        (Some(_), Some(_)) => {
            let failure = Failure::invalid("give two runs, or else two cohorts");
            render_failure(&visitor, fields, failure).await
        }
        (Some(Side::Run(a)), None) => {
            let choices = other_runs_of_workflow(&visitor.service.without_names(), a).await?;
            visitor
                .render(move |_viewer| compare::start_page(&fields, &choices))
                .await
        }
        (Some(Side::Cohort(_)), None) | (None, _) => {
            visitor
                .render(move |_viewer| compare::start_page(&fields, &[]))
                .await
        }
    }
}

pub(super) async fn export(Extension(visitor): Extension<Visitor>, form: FormResult) -> PageResult {
    let Form(fields) = form?;
    let Some(Side::Run(a)) = Side::from_field(&fields, "a") else {
        return Err(needs_two_runs().into());
    };
    let Some(Side::Run(b)) = Side::from_field(&fields, "b") else {
        return Err(needs_two_runs().into());
    };

    let runs = visitor.service.execute(GetRunPair { a, b }).await?;
    let file_name = format!("diff-{}-{}.html", runs[0].run_id, runs[1].run_id);
    visitor
        .download(&file_name, move || {
            compare::standalone_page(as_sides(&runs))
        })
        .await
}

fn needs_two_runs() -> Failure {
    Failure::invalid("give two runs, as `a` and `b`")
}

async fn compare_runs(visitor: &Visitor, fields: QueryParams, request: GetRunPair) -> PageResult {
    let runs = match visitor.service.execute(request).await {
        Ok(runs) => runs,
        Err(failure) => return render_failure(visitor, fields, failure).await,
    };
    visitor
        .render(move |_viewer| compare::runs_page(&fields, as_sides(&runs)))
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
    id: RunPrefix,
) -> Result<Vec<ListedRun>, Failure> {
    let run = service.execute(GetRun { id }).await?;
    let filter = RunFilter {
        workflow: run.overview.workflow.map(String::from),
        limit: Some(MAX_CHOICES),
        ..RunFilter::default()
    };
    let mut others = service.execute(ListRuns(filter)).await?;
    others.retain(|other| other.run_id != run.run_id);
    Ok(others)
}

/// A side of a diff can have several runs. Here each has one.
fn as_sides(runs: &[Run; 2]) -> [&[Run]; 2] {
    runs.each_ref().map(std::slice::from_ref)
}
