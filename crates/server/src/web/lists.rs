//! The pages about many runs: the list, the overview and the evidence.

use axum::Extension;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse, Redirect};
use untaken_model::RunId;
use untaken_pages::list::{self, Found, ROWS};
use untaken_pages::{Query, evidence, overview, welcome};
use untaken_reports::overview::Window;
use untaken_reports::{Filter, Room};

use super::{Answer, Fields, Visitor, request};
use crate::access::{host, text};
use crate::{Failure, ListPins, PositionRequest, Service, Verify};

/// Anything shorter is more likely an order's number than the start of an id.
const SHORTEST_ID: usize = 8;

async fn named_run(service: &Service, typed: Option<&str>) -> Option<RunId> {
    let prefix = typed
        .filter(|it| it.trim().len() >= SHORTEST_ID)?
        .parse()
        .ok()?;
    service.blocking(move |it| it.find(&prefix)).await.ok()
}

/// One box takes any value, a record or a part of an id. The first of those to find anything is meant.
async fn search(service: &Service, query: &Query, page: u32) -> Result<Found, Failure> {
    let filter = request(
        &["q", "page", "live", "view"]
            .into_iter()
            .fold(query.clone(), |all, name| all.without(name)),
    )?;
    let mut filter = Filter {
        limit: Some(1),
        offset: None,
        ..filter
    };
    if let Some(value) = query.get("q").map(|it| it.trim().to_owned()) {
        let [by_value, by_record, by_id] = [
            Filter {
                find: Some(value.clone()),
                ..filter.clone()
            },
            Filter {
                entity: Some(value.clone()),
                ..filter.clone()
            },
            Filter {
                id: Some(value.to_lowercase()),
                ..filter
            },
        ];
        service.check_searchable(&by_value).await?;
        filter = by_value.clone();
        let mut readings = if value.contains(':') {
            vec![by_record, by_value]
        } else {
            vec![by_value, by_record]
        };
        readings.extend((value.len() >= SHORTEST_ID).then_some(by_id));
        for reading in readings {
            if !service.nameless().runs(&reading).await?.is_empty() {
                filter = reading;
                break;
            }
        }
    }
    let filter = Filter {
        limit: Some(ROWS + 1),
        offset: Some((page - 1).saturating_mul(ROWS)),
        ..filter
    };
    Ok(match query.get("view") {
        Some(_) => Found::Conversations(service.nameless().conversations(&filter).await?),
        None => Found::Runs(service.nameless().runs(&filter).await?),
    })
}

async fn is_empty(service: &Service) -> Result<bool, Failure> {
    service
        .blocking(|it| Ok(it.store.counts(&it.tenant)?))
        .await
        .map(|it| it.received == it.rejected)
}

pub(super) async fn runs(
    Extension(visit): Visitor,
    headers: HeaderMap,
    uri: Uri,
    fields: Fields,
) -> Answer {
    let (query, service) = (fields?.0, &visit.service);
    if is_empty(service).await? {
        let is_secure = uri.scheme_str().or(text(&headers, "x-forwarded-proto")) == Some("https");
        let origin = format!(
            "http{}://{}",
            if is_secure { "s" } else { "" },
            host(&headers, &uri)
                .map(|it| it.to_string())
                .unwrap_or_default()
        );
        return visit
            .show(move |viewer| welcome::first_run(&origin, viewer.account.is_some()))
            .await;
    } else if let Some(run) = named_run(service, query.get("q")).await {
        return Ok(Redirect::to(&format!("/runs/{run}")).into_response());
    } else if uri
        .query()
        .is_some_and(|it| it.contains("=&") || it.ends_with('='))
    {
        // A form sends its empty fields too, and the address is for sharing.
        return Ok(Redirect::to(&query.at("/runs")).into_response());
    }
    let page = query
        .get("page")
        .and_then(|it| it.parse().ok())
        .unwrap_or(1)
        .clamp(1, u32::MAX / ROWS);
    visit
        .show_outcome(search(service, &query, page).await, move |found| {
            list::page(&query, page, found)
        })
        .await
}

pub(super) async fn overview(Extension(visit): Visitor, fields: Fields) -> Answer {
    if is_empty(&visit.service).await? {
        return Ok(Redirect::to("/runs").into_response());
    }
    let (query, reader) = (fields?.0, visit.service.nameless());
    let mut window: Window = request(&query)?;
    let workflows = reader
        .workflows(&Window {
            workflow: None,
            ..window.clone()
        })
        .await?;
    if let [only] = &workflows[..] {
        window.workflow = window.workflow.or(only.name.as_deref().map(String::from));
    }
    let figures = reader.overview(&window).await?;
    visit
        .show(move |_| overview::page(&query, &workflows, &figures))
        .await
}

/// Verifying reads everything, so it waits to be asked.
pub(super) async fn evidence(Extension(visit): Visitor, method: Method) -> Answer {
    let service = &visit.service;
    let verified = if method == Method::POST {
        Some(
            service
                .ask(Verify {
                    every_tenant: true,
                    ..Verify::default()
                })
                .await?,
        )
    } else {
        None
    };
    let (position, pins) = (
        service.ask(PositionRequest::default()).await?,
        service.ask(ListPins {}).await?,
    );
    let entries = service
        .nameless()
        .sheet(evidence::LATEST_ENTRIES, Room::ENDLESS)
        .await?;
    visit
        .show(move |_| evidence::page(&position, &pins, &entries, verified.as_ref()))
        .await
}
