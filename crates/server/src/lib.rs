//! OTLP over HTTP and gRPC, and the API. Every port answers all three, so a sender that picks the wrong one still works.

mod access;
mod admission;
mod api;
mod evidence;
mod failure;
mod grpc;
mod listener;
mod opa;
mod otlp;
mod retention;
mod service;
mod survey;
mod tokens;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;
use tokio_util::sync::CancellationToken;
use untaken_store::Which;

pub use self::access::TENANT_HEADER;
use self::admission::Admission;
pub use self::api::{ARROW_STREAM, IMPORT_BATCH, IMPORT_RULES, Statement, guarded_routes};
pub use self::evidence::{ColdRuns, Export, Restore, Verify};
pub use self::failure::{Failure, FailureKind};
pub use self::listener::{Listener, Tls};
pub use self::retention::{
    Erase, ListPins, Maintain, Maintained, PinRequest, PositionRequest, RotateKey, Unpin, Upkeep,
};
pub use self::service::{FixtureOptions, Imported, Operation, Service};
pub use self::survey::{Checkup, CohortRequest, GateRequest, Proposal, Survey};
pub use self::tokens::{ListTokens, MadeToken, MakeToken, RevokeToken};

/// How long requests that are under way get to finish once the server is told to stop.
const DRAIN: Duration = Duration::from_secs(10);

struct App {
    service: Service,
    admission: Admission,
    folder_secret: blake3::Hash,
}

/// Serves until `stop` resolves. Then it answers the requests that are under way, and settles everything. A request
/// that bears `folder_secret` may do all that the holder of the folder could.
pub async fn serve(
    service: Service,
    listeners: Vec<Listener>,
    folder_secret: String,
    stop: impl Future<Output = ()>,
) -> Result<(), Failure> {
    let folder_secret = blake3::hash(folder_secret.as_bytes());
    let app = Arc::new(App { admission: Admission::new(service.limits()), service: service.clone(), folder_secret });
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .merge(otlp::routes())
        .merge(grpc::routes())
        .merge(opa::routes())
        .nest("/api/v1", api::routes(&app))
        .fallback(otlp::not_found)
        .with_state(app);
    let stopping = CancellationToken::new();
    let servers = Vec::from_iter(
        listeners.into_iter().map(|listener| tokio::spawn(listener.serve(router.clone(), stopping.clone()))),
    );
    let unavailable = |error: &dyn ToString| Failure::new(FailureKind::Unavailable, error.to_string());
    let worker = work_in_background(service.clone(), stopping.clone()).map_err(|it| unavailable(&it))?;
    stop.await;
    stopping.cancel();
    if tokio::time::timeout(DRAIN, futures::future::join_all(servers)).await.is_err() {
        tracing::warn!("some connections were still open after {DRAIN:?}, and were closed");
    }
    let close = move || {
        _ = worker.join();
        service.settle(Which::All)
    };
    tokio::task::spawn_blocking(close).await.map_err(|it| unavailable(&it))?
}

/// On a thread of its own, so that its caches and its allocator's pages stay warm.
fn work_in_background(service: Service, stopping: CancellationToken) -> io::Result<std::thread::JoinHandle<()>> {
    const PAUSE: Duration = Duration::from_millis(200);
    const AFTER_FAILURE: Duration = Duration::from_secs(5);
    std::thread::Builder::new().name("settle".into()).spawn(move || {
        let (mut next_settle, mut next_pass) = (Instant::now(), Instant::now());
        while !stopping.is_cancelled() {
            if next_pass <= Instant::now() {
                service
                    .tend()
                    .unwrap_or_else(|error| tracing::error!("upkeep failed, and will be tried again: {error}"));
                next_pass = Instant::now() + service.store.keeping().pause();
            }
            if next_settle <= Instant::now()
                && let Err(error) = service.settle(Which::Ripe)
            {
                tracing::error!("settling failed, and will be tried again: {error}");
                next_settle = Instant::now() + AFTER_FAILURE;
            }
            std::thread::sleep(PAUSE);
        }
    })
}
