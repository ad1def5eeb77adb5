//! The page of a text search, whose rows are sent as they are found.

use std::convert::Infallible;

use axum::body::Body;
use axum::response::{Html, IntoResponse};
use futures::{StreamExt, stream};
use untaken_pages::QueryParams;
use untaken_pages::list::{self, PAGE_SIZE, SearchPage};
use untaken_reports::{RunFilter, UnknownName};
use untaken_service::{CountRuns, Failure, SearchEvent, SearchEvents, SearchText, Service};
use untaken_store::Scope;

use super::search_box::look_up;
use crate::web::PageResult;
use crate::web::visitor::Visitor;

struct StartedSearch {
    events: SearchEvents,
    /// How many runs have the words as one whole value.
    whole_value_runs: i64,
    unknown_names: Vec<UnknownName>,
}

pub(super) async fn page(visitor: &Visitor, fields: QueryParams) -> PageResult {
    let viewer = visitor.viewer().clone();
    let search = match start(&visitor.service.without_names(), &fields).await {
        Ok(search) => search,
        Err(failure) => {
            let build_page = move |failure| list::page(&fields, 1, failure, &viewer);
            return visitor.render_result(Err(failure), build_page).await;
        }
    };

    let page = SearchPage::new(&fields, search.whole_value_runs, &viewer);
    let first_piece = stream::iter([page.start()]);
    let later_pieces = search.events.map(move |event| match event {
        SearchEvent::Found(found) => page.row(&found),
        // This keeps a proxy from giving up, and shows whether the browser is still there.
        SearchEvent::Progress(_) => "\n".into(),
        SearchEvent::End(progress) => page.end(&progress, &search.unknown_names),
        SearchEvent::Failed(failure) => page.end_with_failure(failure),
    });
    let pieces = first_piece.chain(later_pieces).map(Ok::<_, Infallible>);
    Ok(Html(Body::from_stream(pieces)).into_response())
}

/// The search that a list's fields stand for. `filter` holds those that are not about the text.
pub(in crate::web) fn to_search(fields: &QueryParams, filter: RunFilter) -> Option<SearchText> {
    Some(SearchText {
        text: fields.get("text")?.into(),
        instructions: fields
            .get("instructions")
            .is_some_and(|value| value != "false"),
        filter,
        after: fields.get("after").map(String::from),
    })
}

async fn start(service: &Service, fields: &QueryParams) -> Result<StartedSearch, Failure> {
    service.caller().require_scope(Scope::Raw)?;
    let filter = RunFilter {
        limit: Some(PAGE_SIZE),
        offset: None,
        ..look_up(service, fields).await?.filter
    };
    let by_value = RunFilter {
        find: fields.get("text").map(String::from),
        ..filter.clone()
    };
    let totals = service.execute(CountRuns(by_value)).await?;
    let search = to_search(fields, filter).unwrap_or_default();
    Ok(StartedSearch {
        events: service.execute(search).await?,
        whole_value_runs: totals.runs,
        unknown_names: totals.unknown_names,
    })
}
