//! The pages where a viewer asks a question of their own: compare, what-if and SQL.

use axum::Extension;
use axum::http::header;
use axum::response::IntoResponse;
use serde_json::json;
use untaken_model::RunPrefix;
use untaken_pages::{Query, compare, sql, whatif};
use untaken_reports::{Filter, Room, Sheet};

use super::{Answer, Fields, Visit, Visitor, attachment};
use crate::{CohortRequest, Failure, FailureKind, Proposal, Survey};

const PAGE: Room = Room {
    rows: 1000,
    bytes: 2 << 20,
};
const CSV: Room = Room {
    rows: 100_000,
    bytes: 64 << 20,
};

fn runs_of(query: &Query) -> [Option<RunPrefix>; 2] {
    ["a", "b"].map(|side| query.get(side)?.parse().ok())
}

pub(super) async fn compare(Extension(visit): Visitor, fields: Fields) -> Answer {
    let (query, service) = (fields?.0, &visit.service);
    let typed = ["a", "b"].map(|side| query.get(side).map(|it| it.trim().to_owned()));
    match (runs_of(&query), typed) {
        ([Some(a), Some(b)], _) => {
            let page = move |pair: Result<[[_; 1]; 2], String>| match pair {
                Ok([a, b]) => compare::runs(&query, [&a, &b]),
                Err(why) => compare::failed(&query, &why),
            };
            visit.show_outcome(service.pair([a, b]).await, page).await
        }
        ([None, None], [Some(a), Some(b)]) => {
            let only = Vec::from_iter(
                query
                    .get("workflow")
                    .map(|name| format!("run.workflow == {}", json!(name.trim()))),
            );
            let report = service
                .ask(CohortRequest {
                    cohorts: [a, b],
                    runs: Survey {
                        only,
                        actions: None,
                        group_by: query.get("group_by").map(String::from),
                    },
                })
                .await;
            let page = move |report| match report {
                Ok(report) => compare::cohorts(&query, &report),
                Err::<_, String>(why) => compare::failed(&query, &why),
            };
            visit.show_outcome(report, page).await
        }
        (_, [Some(_), Some(_)]) => {
            let mixed = Err::<(), _>(Failure::invalid("give two runs, or else two cohorts"));
            visit
                .show_outcome(mixed, move |why| {
                    compare::failed(&query, &why.err().unwrap_or_default())
                })
                .await
        }
        ([Some(a), _], _) => {
            let run = service.nameless().run(a).await?;
            let filter = Filter {
                workflow: run.overview.workflow.map(String::from),
                limit: Some(30),
                ..Filter::default()
            };
            let mut others = service.nameless().runs(&filter).await?;
            others.retain(|it| it.run_id != run.run_id);
            visit.show(move |_| compare::start(&query, &others)).await
        }
        _ => visit.show(move |_| compare::start(&query, &[])).await,
    }
}

pub(super) async fn export(Extension(visit): Visitor, fields: Fields) -> Answer {
    let [Some(a), Some(b)] = runs_of(&fields?.0) else {
        return Err(Failure::invalid("give two runs, as `a` and `b`").into());
    };
    let [a, b] = visit.service.pair([a, b]).await?;
    visit
        .save(format!("diff-{}-{}", a[0].run_id, b[0].run_id), move || {
            compare::file([&a, &b])
        })
        .await
}

pub(super) async fn whatif(Extension(visit): Visitor, fields: Fields) -> Answer {
    let query = fields?.0;
    let workflow = query.get("workflow").map(|it| it.trim().to_owned());
    let Some(policy) = query.get("policy").map(String::from) else {
        let draft = visit
            .service
            .nameless()
            .draft_policy(workflow.as_deref())
            .await?;
        return visit
            .show(move |_| whatif::page(&query, &draft, None))
            .await;
    };
    let report = visit
        .service
        .ask(Proposal {
            policy: policy.clone(),
            workflow,
        })
        .await;
    visit
        .show_outcome(report, move |report| {
            whatif::page(&query, &policy, Some(report))
        })
        .await
}

async fn sheet(visit: &Visit, statement: &str, room: Room) -> Result<Sheet, Failure> {
    Ok(visit
        .service
        .blocking(|it| it.reader("sql", None))
        .await?
        .sheet(statement, room)
        .await?)
}

pub(super) async fn sql(Extension(visit): Visitor, fields: Fields) -> Answer {
    let Some(statement) = fields?.get("q").map(String::from) else {
        return visit.show(|_| sql::page(None, None)).await;
    };
    visit
        .show_outcome(sheet(&visit, &statement, PAGE).await, move |rows| {
            sql::page(Some(&statement), Some(rows))
        })
        .await
}

/// A file cannot say that it was cut, so one that would be is refused.
pub(super) async fn csv(Extension(visit): Visitor, fields: Fields) -> Answer {
    let mut sheet = sheet(&visit, fields?.get("q").unwrap_or_default(), CSV).await?;
    if sheet.is_cut {
        let why = "the answer is over 100,000 rows or 64 MiB; `untaken sql --format csv` gives any number";
        return Err(Failure::new(FailureKind::TooLarge, why).into());
    }
    // The mark tells a spreadsheet that this is UTF-8.
    let mut file = csv::Writer::from_writer(Vec::from("\u{feff}"));
    [sheet.inert_header()]
        .into_iter()
        .chain(sheet.drain_inert())
        .try_for_each(|row| file.write_record(row))
        .map_err(Failure::invalid)?;
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8".into()),
        attachment("untaken.csv"),
    ];
    Ok((headers, file.into_inner().map_err(Failure::invalid)?).into_response())
}
