//! The list of runs, and its search box.

use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Redirect};
use axum::{Extension, Form};
use untaken_model::RunId;
use untaken_pages::list::{self, Listing, PAGE_SIZE};
use untaken_pages::{QueryParams, welcome};
use untaken_reports::RunFilter;
use untaken_service::{Failure, FindRun, ListConversations, ListRuns, Service};

use super::PageResult;
use super::form::{FormResult, parse_fields};
use super::visitor::Visitor;
use crate::headers::{header_text, requested_authority};

/// Anything shorter is more likely an order's number than the start of an id.
const MIN_ID_PREFIX_LENGTH: usize = 8;

/// The page's own fields. All others are those of a [`RunFilter`].
const PAGE_FIELDS: [&str; 4] = ["q", "page", "live", "view"];

pub(super) async fn page(
    Extension(visitor): Extension<Visitor>,
    headers: HeaderMap,
    uri: Uri,
    form: FormResult,
) -> PageResult {
    let Form(fields) = form?;
    if visitor.has_no_records().await? {
        let origin = origin(&headers, &uri);
        return visitor
            .render(move |viewer| welcome::first_run_page(&origin, viewer.account.is_some()))
            .await;
    }
    if let Some(search) = fields.get("q")
        && let Some(run_id) = run_with_id(&visitor.service, search).await
    {
        return Ok(Redirect::to(&format!("/runs/{run_id}")).into_response());
    }
    // A form sends its empty fields too. The address is for sharing, so they are dropped from it.
    if has_empty_field(&uri) {
        return Ok(Redirect::to(&fields.to_url("/runs")).into_response());
    }

    let page_number = page_number(&fields);
    let listing = read_listing(&visitor.service.without_names(), &fields, page_number).await;
    visitor
        .render_result(listing, move |listing| {
            list::page(&fields, page_number, listing)
        })
        .await
}

/// The scheme and the host by which the browser reached the server.
fn origin(headers: &HeaderMap, uri: &Uri) -> String {
    let scheme = match uri
        .scheme_str()
        .or(header_text(headers, "x-forwarded-proto"))
    {
        Some("https") => "https",
        _ => "http",
    };
    match requested_authority(headers, uri) {
        Some(authority) => format!("{scheme}://{authority}"),
        None => format!("{scheme}://"),
    }
}

/// The one run whose id starts with `search`, if there is one.
async fn run_with_id(service: &Service, search: &str) -> Option<RunId> {
    if search.trim().len() < MIN_ID_PREFIX_LENGTH {
        return None;
    }
    let id = search.parse().ok()?;
    service.execute(FindRun { id }).await.ok()
}

fn has_empty_field(uri: &Uri) -> bool {
    let query = uri.query().unwrap_or_default();
    query.contains("=&") || query.ends_with('=')
}

/// Pages count from 1.
fn page_number(fields: &QueryParams) -> u32 {
    let requested = fields.get("page").and_then(|text| text.parse().ok());
    requested.unwrap_or(1).clamp(1, u32::MAX / PAGE_SIZE)
}

async fn read_listing(
    service: &Service,
    fields: &QueryParams,
    page_number: u32,
) -> Result<Listing, Failure> {
    let mut filter_fields = fields.clone();
    for name in PAGE_FIELDS {
        filter_fields = filter_fields.without(name);
    }
    let mut filter: RunFilter = parse_fields(&filter_fields)?;
    if let Some(search) = fields.get("q") {
        filter = add_search(service, filter, search.trim()).await?;
    }

    // The extra row tells the page that there is a next one.
    filter.limit = Some(PAGE_SIZE + 1);
    filter.offset = Some((page_number - 1).saturating_mul(PAGE_SIZE));
    if fields.get("view").is_some() {
        let conversations = service.execute(ListConversations(filter)).await?;
        return Ok(Listing::Conversations(conversations));
    }
    Ok(Listing::Runs(service.execute(ListRuns(filter)).await?))
}

/// The one search box takes a value, an entity or a part of a trace's or a run's id. The search is
/// read as the first of those that finds a run.
async fn add_search(
    service: &Service,
    filter: RunFilter,
    search: &str,
) -> Result<RunFilter, Failure> {
    let by_value = RunFilter {
        find: Some(search.to_owned()),
        ..filter.clone()
    };
    let by_entity = RunFilter {
        entity: Some(search.to_owned()),
        ..filter.clone()
    };
    let by_trace = RunFilter {
        trace: Some(search.to_owned()),
        ..filter.clone()
    };
    let by_id = RunFilter {
        id: Some(search.to_lowercase()),
        ..filter
    };

    // An entity is written as `kind:id`.
    let mut candidates = if search.contains(':') {
        vec![&by_entity, &by_value]
    } else {
        vec![&by_value, &by_entity]
    };
    if search.len() >= MIN_ID_PREFIX_LENGTH {
        candidates.extend([&by_trace, &by_id]);
    }
    for candidate in candidates {
        if matches_any_run(service, candidate).await? {
            return Ok(candidate.clone());
        }
    }
    Ok(by_value)
}

async fn matches_any_run(service: &Service, filter: &RunFilter) -> Result<bool, Failure> {
    let first_only = RunFilter {
        limit: Some(1),
        offset: None,
        ..filter.clone()
    };
    let runs = service.execute(ListRuns(first_only)).await?;
    Ok(!runs.is_empty())
}
