//! Answers with lines of JSON that say how far an operation is, for a client that asks for those.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures::{FutureExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::json;
use untaken_service::{Failure, Operation, Service};
use untaken_store::{ScanMonitor, ScanProgress};

/// What a client accepts in order to get [`ProgressLine`]s. It is for our own command line, and is not
/// a public name.
pub const PROGRESS_LINES: &str = "application/vnd.untaken.progress+x-ndjson";

const INTERVAL: Duration = Duration::from_millis(250);

/// The last line is `done` or `failed`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProgressLine<Response> {
    Progress(ScanProgress),
    Done(Response),
    Failed(Failure),
}

pub(super) fn is_wanted(headers: &HeaderMap) -> bool {
    let accepted = headers.get(header::ACCEPT);
    accepted.is_some_and(|media_type| media_type == PROGRESS_LINES)
}

/// The operation runs inside the body, so it is dropped if the client goes away.
pub(super) fn respond<O>(service: &Service, operation: O) -> Response
where
    O: Operation<Response: Serialize>,
{
    let monitor = ScanMonitor::default();
    let service = service.with_monitor(monitor.clone());
    let execution = async move { service.execute(operation).await }.boxed();

    let lines = stream::unfold(Some(execution), move |execution| {
        let monitor = monitor.clone();
        async move {
            let mut execution = execution?;
            let (line, remaining) = match tokio::time::timeout(INTERVAL, &mut execution).await {
                Ok(Ok(response)) => (ProgressLine::Done(response), None),
                Ok(Err(failure)) => (ProgressLine::Failed(failure), None),
                Err(_elapsed) => (ProgressLine::Progress(monitor.progress()), Some(execution)),
            };
            let text = format!("{}\n", json!(line));
            Some((Ok::<_, Infallible>(text), remaining))
        }
    });
    let headers = [
        (header::CONTENT_TYPE, PROGRESS_LINES),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (headers, Body::from_stream(lines)).into_response()
}
