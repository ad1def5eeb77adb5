//! The list of runs, and what its script fetches.

mod search;
pub(super) mod search_box;

use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Form};
use untaken_model::RunId;
use untaken_pages::list::{self, Listing, PAGE_SIZE, Rows};
use untaken_pages::{QueryParams, welcome};
use untaken_reports::RunFilter;
use untaken_service::{
    CountCheckedRuns, CountRuns, Failure, GetFirstWords, ListFilterNames, PageOfConversations,
    PageOfRuns, Service,
};

pub(super) use self::search::to_search;
use self::search_box::{Lookup, look_up, run_with_id, wants_text_search};
use super::PageResult;
use super::error_page::ErrorPage;
use super::form::FormResult;
use super::visitor::Visitor;
use crate::headers::{header_text, requested_authority};

pub(super) async fn page(
    Extension(visitor): Extension<Visitor>,
    headers: HeaderMap,
    uri: Uri,
    form: FormResult,
) -> PageResult {
    let Form(fields) = form?;
    let origin = origin(&headers, &uri);
    if visitor.has_no_records().await? {
        return welcome(&visitor, origin, None).await;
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
    if fields.get("text").is_some() {
        return search::page(&visitor, fields).await;
    }

    let service = visitor.service.without_names();
    let lookup = look_up(&service, &fields).await;
    if let Ok(lookup) = &lookup
        && let Some(words) = wants_text_search(&service, &fields, lookup)
    {
        return Ok(Redirect::to(&fields.to_text_search(words).to_url("/runs")).into_response());
    }

    let page_number = page_number(&fields);
    let listing = match lookup {
        Ok(lookup) => read_listing(&service, &fields, lookup, page_number).await,
        Err(failure) => Err(failure),
    };
    let is_unfiltered = fields.fields().next().is_none();
    if is_unfiltered
        && listing
            .as_ref()
            .is_ok_and(|listing| listing.totals.runs == 0)
    {
        return welcome_with_other_traces(&visitor, origin).await;
    }
    let viewer = visitor.viewer().clone();
    visitor
        .render_result(listing, move |listing| {
            list::page(&fields, page_number, listing, &viewer)
        })
        .await
}

/// The value of each field is the id of a run.
pub(super) async fn first_words(
    Extension(visitor): Extension<Visitor>,
    form: FormResult,
) -> PageResult {
    let Form(fields) = form?;
    let mut run_ids = Vec::new();
    for (_name, value) in fields.fields() {
        let run_id = RunId::from_hex(value);
        run_ids.push(run_id.ok_or_else(|| Failure::invalid("a run's id is 32 hex digits"))?);
    }

    let operation = GetFirstWords {
        run_ids: run_ids.clone(),
    };
    let first_words = visitor.service.execute(operation).await?;
    visitor
        .render(move |_viewer| list::first_words_page(&run_ids, &first_words))
        .await
}

pub(super) async fn filter_names(Extension(visitor): Extension<Visitor>) -> PageResult {
    let names = visitor.service.execute(ListFilterNames).await?;
    visitor
        .render(move |_viewer| list::names_page(&names))
        .await
}

/// The page that waits for the first run, if the tenant has no run of an agent.
pub(super) async fn welcome_until_first_run(
    visitor: &Visitor,
    headers: &HeaderMap,
    uri: &Uri,
) -> Result<Option<Response>, ErrorPage> {
    let service = &visitor.service;
    // This count reads no run. The one below also sees the runs that have not settled.
    if service.execute(CountCheckedRuns::default()).await? > 0 {
        return Ok(None);
    }
    let origin = origin(headers, uri);
    if visitor.has_no_records().await? {
        return Ok(Some(welcome(visitor, origin, None).await?));
    }
    if service.execute(CountRuns(RunFilter::default())).await?.runs == 0 {
        return Ok(Some(welcome_with_other_traces(visitor, origin).await?));
    }
    Ok(None)
}

async fn welcome_with_other_traces(visitor: &Visitor, origin: String) -> PageResult {
    let all_traces = RunFilter {
        all: true,
        ..RunFilter::default()
    };
    let other_traces = visitor.service.execute(CountRuns(all_traces)).await?.runs;
    welcome(visitor, origin, Some(other_traces)).await
}

async fn welcome(visitor: &Visitor, origin: String, other_traces: Option<i64>) -> PageResult {
    visitor
        .render(move |viewer| {
            welcome::first_run_page(&origin, viewer.account.is_some(), other_traces)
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
    lookup: Lookup,
    page_number: u32,
) -> Result<Listing, Failure> {
    let mut filter = lookup.filter;
    filter.limit = Some(PAGE_SIZE);
    filter.offset = Some((page_number - 1).saturating_mul(PAGE_SIZE));

    let rows;
    let totals;
    if fields.get("view").is_some() {
        let page = service.execute(PageOfConversations(filter.clone())).await?;
        rows = Rows::Conversations(page.rows);
        totals = page.totals;
    } else {
        let page = service.execute(PageOfRuns(filter.clone())).await?;
        rows = Rows::Runs(page.rows);
        totals = page.totals;
    }
    Ok(Listing {
        rows,
        totals,
        filter,
        remark: lookup.remark,
    })
}
