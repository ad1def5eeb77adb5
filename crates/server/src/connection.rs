//! One client's connection, which is closed when the client holds it and does nothing.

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

/// How long the server waits for a client: for a request, for more of its body, or to take more of the answer.
const PATIENCE: Duration = Duration::from_secs(120);
/// The same while others wait to connect.
const PATIENCE_IN_A_CROWD: Duration = Duration::from_secs(1);
/// A body must move by this many bytes to count as moving.
const STRIDE: usize = 16 << 10;

/// What is read before the queue has charged for it. A request's head must fit.
const READ_AHEAD: u32 = 96 << 10;

/// Whose turn it is on a connection.
#[derive(Clone)]
pub(crate) struct Watch(Arc<Mutex<State>>);

struct State {
    /// The requests that have no answer yet, less those whose body is still being read.
    working: isize,
    moved_at: Instant,
}

/// Changes `working` for as long as it lives.
struct Turn(Watch, isize);

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.moved(-self.1);
    }
}

/// It is the server's turn while it makes the next piece, and the client's once that is made.
struct Answer {
    body: Body,
    watch: Watch,
    making: Option<Turn>,
}

impl HttpBody for Answer {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let (turn, frame) = (
            self.watch.turn(1),
            Pin::new(&mut self.body).poll_frame(context),
        );
        self.making = frame.is_pending().then_some(turn);
        frame
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl Watch {
    pub(crate) fn new() -> Self {
        Self(Arc::new(Mutex::new(State {
            working: 0,
            moved_at: Instant::now(),
        })))
    }

    fn moved(&self, working: isize) {
        let mut state = self.0.lock();
        *state = State {
            working: state.working + working,
            moved_at: Instant::now(),
        };
    }

    fn turn(&self, working: isize) -> Turn {
        self.moved(working);
        Turn(self.clone(), working)
    }

    /// Resolves when the client has kept the server waiting too long.
    pub(crate) async fn idle(&self, seats: &Semaphore) {
        let is_idle = || {
            let (state, is_crowded) = (self.0.lock(), seats.available_permits() == 0);
            state.working <= 0
                && state.moved_at.elapsed()
                    >= if is_crowded {
                        PATIENCE_IN_A_CROWD
                    } else {
                        PATIENCE
                    }
        };
        while !is_idle() {
            sleep(PATIENCE_IN_A_CROWD).await;
        }
    }

    /// It is the client's turn until the body has been read.
    fn request(&self, body: Incoming) -> Body {
        if body.is_end_stream() {
            return Body::empty();
        }
        let (turn, mut bytes) = (self.turn(-1), 0);
        Body::new(body.inspect_frame(move |frame: &Frame<Bytes>| {
            bytes += frame.data_ref().map_or(0, Bytes::len);
            if bytes >= STRIDE {
                bytes = 0;
                turn.0.moved(0);
            }
        }))
    }

    pub(crate) async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        router: Router,
        stopping: &CancellationToken,
    ) {
        let (router, watch) = (TowerToHyperService::new(router), self.clone());
        let service = service_fn(move |request: hyper::Request<Incoming>| {
            let (turn, answer) = (
                watch.turn(1),
                router.call(request.map(|body| watch.request(body))),
            );
            async move {
                answer.await.map(|response| {
                    response.map(|body| Answer {
                        body,
                        watch: turn.0.clone(),
                        making: None,
                    })
                })
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder.http1().max_buf_size(READ_AHEAD as usize);
        builder
            .http2()
            .initial_connection_window_size(2 * READ_AHEAD);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        if stopping
            .run_until_cancelled(connection.as_mut())
            .await
            .is_none()
        {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}
