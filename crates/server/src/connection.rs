//! Serves HTTP on one client's connection, and tracks whether that client is keeping the server waiting.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Frame, Incoming, SizeHint};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// How long the server waits for a client to send a request, to send more of its body, or to take
/// more of the response.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// The timeout while every connection slot is taken, so that other clients may be waiting.
const IDLE_TIMEOUT_WHEN_FULL: Duration = Duration::from_secs(1);
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// A request's body must grow by this much to count as progress.
const MIN_PROGRESS_BYTES: usize = 16 << 10;

/// How much is read before admission has charged for it. A request's head must fit.
const READ_AHEAD_BYTES: u32 = 96 << 10;

/// Returns when the connection ends. Once `shutdown` is cancelled, the requests that are under way
/// are answered and no more are taken.
pub(crate) async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    activity: Activity,
    shutdown: &CancellationToken,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |request: hyper::Request<Incoming>| {
        let handling = activity.begin_server_turn();
        let response = router.call(request.map(|body| track_request_body(body, &activity)));
        async move {
            let result = response.await;
            result.map(|response| {
                response.map(|body| TrackedResponseBody::new(body, handling.activity()))
            })
        }
    });

    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder.http1().max_buf_size(READ_AHEAD_BYTES as usize);
    builder
        .http2()
        .initial_connection_window_size(2 * READ_AHEAD_BYTES);

    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let ended = shutdown.run_until_cancelled(connection.as_mut()).await;
    if ended.is_none() {
        connection.as_mut().graceful_shutdown();
        _ = connection.await;
    }
}

/// Whose turn it is on a connection, and since when. Only time in the client's turn counts as idle.
#[derive(Clone)]
pub(crate) struct Activity(Arc<Mutex<ActivityState>>);

struct ActivityState {
    /// The requests that the server is working on, less those whose body is still arriving. It is
    /// negative if a body is read on after its request has been answered.
    server_turns: isize,
    last_progress_at: Instant,
}

impl Activity {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(ActivityState {
            server_turns: 0,
            last_progress_at: Instant::now(),
        })))
    }

    /// Resolves when the client has kept the server waiting for too long.
    pub(crate) async fn wait_until_idle(&self, connection_slots: &Semaphore) {
        loop {
            let timeout = match connection_slots.available_permits() {
                0 => IDLE_TIMEOUT_WHEN_FULL,
                _ => IDLE_TIMEOUT,
            };
            if self.has_been_idle_for(timeout) {
                return;
            }
            sleep(IDLE_CHECK_INTERVAL).await;
        }
    }

    fn has_been_idle_for(&self, duration: Duration) -> bool {
        let state = self.0.lock();
        state.server_turns <= 0 && state.last_progress_at.elapsed() >= duration
    }

    fn begin_server_turn(&self) -> TurnGuard {
        TurnGuard::begin(self, 1)
    }

    /// Cancels out the server's turn for the same request.
    fn begin_client_turn(&self) -> TurnGuard {
        TurnGuard::begin(self, -1)
    }

    fn record_progress(&self, server_turns_change: isize) {
        let mut state = self.0.lock();
        state.server_turns += server_turns_change;
        state.last_progress_at = Instant::now();
    }
}

/// One side's turn, which ends when this is dropped.
struct TurnGuard {
    activity: Activity,
    server_turns_change: isize,
}

impl TurnGuard {
    fn begin(activity: &Activity, server_turns_change: isize) -> Self {
        activity.record_progress(server_turns_change);
        Self {
            activity: activity.clone(),
            server_turns_change,
        }
    }

    fn activity(&self) -> &Activity {
        &self.activity
    }
}

impl Drop for TurnGuard {
    fn drop(&mut self) {
        self.activity.record_progress(-self.server_turns_change);
    }
}

/// It is the client's turn until the returned body is dropped.
fn track_request_body(body: Incoming, activity: &Activity) -> Body {
    if body.is_end_stream() {
        return Body::empty();
    }
    let sending = activity.begin_client_turn();
    let mut bytes_since_progress = 0;
    Body::new(body.inspect_frame(move |frame: &Frame<Bytes>| {
        bytes_since_progress += frame.data_ref().map_or(0, Bytes::len);
        if bytes_since_progress >= MIN_PROGRESS_BYTES {
            bytes_since_progress = 0;
            sending.activity().record_progress(0);
        }
    }))
}

/// It is the server's turn while it produces the next frame, and the client's once that is ready.
struct TrackedResponseBody {
    body: Body,
    activity: Activity,
    producing: Option<TurnGuard>,
}

impl TrackedResponseBody {
    fn new(body: Body, activity: &Activity) -> Self {
        Self {
            body,
            activity: activity.clone(),
            producing: None,
        }
    }
}

impl HttpBody for TrackedResponseBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        self.producing = Some(self.activity.begin_server_turn());
        let frame = Pin::new(&mut self.body).poll_frame(context);
        if frame.is_ready() {
            self.producing = None;
        }
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
