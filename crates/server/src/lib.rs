//! OTLP over HTTP and gRPC, and the API. Both ports answer all three, so a sender that picks the wrong one still works.

mod admission;
mod api;
mod failure;
mod grpc;
mod otlp;
mod service;
mod survey;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use self::admission::Admission;
pub use self::api::{ARROW_STREAM, IMPORT_BATCH, IMPORT_RULES, Statement};
pub use self::failure::{Failure, FailureKind};
pub use self::service::{FixtureOptions, Imported, Maintained, Service};
pub use self::survey::{Checkup, CohortRequest, GateRequest, Proposal, Survey};

/// How long requests that are under way get to finish once the server is told to stop.
const DRAIN: Duration = Duration::from_secs(10);

struct App {
    service: Service,
    admission: Admission,
}

/// Serves until `stop` resolves. Then it answers the requests that are under way, and settles everything.
pub async fn serve(
    service: Service,
    listeners: [TcpListener; 2],
    stop: impl Future<Output = ()>,
) -> Result<(), Failure> {
    let app = Arc::new(App { admission: Admission::new(service.limits()), service: service.clone() });
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .merge(otlp::routes())
        .merge(grpc::routes())
        .nest("/api/v1", api::routes())
        .fallback(otlp::not_found)
        .with_state(app);
    let stopping = CancellationToken::new();
    let servers = listeners.map(|listener| {
        let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
        tokio::spawn(
            axum::serve(listener, router.clone())
                .with_graceful_shutdown(stopping.clone().cancelled_owned())
                .into_future(),
        )
    });
    let settler = settle_in_background(service.clone(), stopping.clone())
        .map_err(|error| Failure::new(FailureKind::Unavailable, error))?;
    stop.await;
    stopping.cancel();
    if tokio::time::timeout(DRAIN, futures::future::join_all(servers)).await.is_err() {
        tracing::warn!("some connections were still open after {DRAIN:?}, and were closed");
    }
    _ = tokio::task::spawn_blocking(move || settler.join()).await;
    service.maintain().await.map(drop)
}

/// On a thread of its own, so that its caches and its allocator's pages stay warm.
fn settle_in_background(service: Service, stopping: CancellationToken) -> io::Result<std::thread::JoinHandle<()>> {
    const PAUSE: Duration = Duration::from_millis(200);
    const PAUSES_AFTER_FAILURE: u32 = 25;
    std::thread::Builder::new().name("settle".into()).spawn(move || {
        let mut pauses = 0;
        while !stopping.is_cancelled() {
            if pauses > 0 {
                pauses -= 1;
            } else if let Err(error) = service.settle_ripe() {
                tracing::error!("settling failed, and will be tried again: {error}");
                pauses = PAUSES_AFTER_FAILURE;
            }
            std::thread::sleep(PAUSE);
        }
    })
}
