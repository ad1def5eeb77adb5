//! Leads from a run's page to that of the next run in the list that the reader came from.
//!
//! The next run is looked up only when it is asked for, so it costs a run's page nothing.

use axum::Extension;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::response::{IntoResponse, Redirect};
use untaken_model::{RunId, RunPrefix};
use untaken_pages::Browsing;
use untaken_reports::Direction;
use untaken_service::{Failure, FindNeighbour, FindNeighbourWithText, FindRun, Service};

use super::PageResult;
use super::run_list::search_box::look_up;
use super::run_list::to_search;
use super::visitor::Visitor;

type PathResult = Result<Path<RunPrefix>, PathRejection>;

pub(super) async fn newer(Extension(visitor): Extension<Visitor>, path: PathResult) -> PageResult {
    step(&visitor, path, Direction::Newer).await
}

pub(super) async fn older(Extension(visitor): Extension<Visitor>, path: PathResult) -> PageResult {
    step(&visitor, path, Direction::Older).await
}

async fn step(visitor: &Visitor, path: PathResult, direction: Direction) -> PageResult {
    let Path(id) = path?;
    let service = visitor.service.without_names();
    let mut browsing = visitor.viewer().browsing.clone();
    let run_id = service.execute(FindRun { id }).await?;

    let neighbour = find_neighbour(&service, run_id, &browsing, direction).await?;
    browsing.reached_end = neighbour.is_none().then_some(direction);
    Ok(Redirect::to(&browsing.run_url(neighbour.unwrap_or(run_id))).into_response())
}

async fn find_neighbour(
    service: &Service,
    run_id: RunId,
    browsing: &Browsing,
    direction: Direction,
) -> Result<Option<RunId>, Failure> {
    let filter = look_up(service, &browsing.list).await?.filter;
    match to_search(&browsing.list, filter.clone()) {
        Some(search) => {
            service
                .execute(FindNeighbourWithText {
                    run_id,
                    search,
                    direction,
                })
                .await
        }
        None => {
            service
                .execute(FindNeighbour {
                    run_id,
                    filter,
                    direction,
                })
                .await
        }
    }
}
