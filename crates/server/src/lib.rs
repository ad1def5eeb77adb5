//! The HTTP server: OTLP over HTTP and gRPC, the API and the pages. What these do to the store is
//! in `untaken_service`.
//!
//! Every port answers all of them, so a sender that picks the wrong port still works.
//!
//! | Modules | Job |
//! |---|---|
//! | `listener`, `connection`, `tls` | Accept connections, and close the idle ones |
//! | `headers`, `access` | Find out who is asking, and for which tenant |
//! | `admission` | Bound the memory and the threads that ingest holds |
//! | `otlp`, `grpc`, `export`, `refused_body`, `platforms`, `opa` | Receive telemetry |
//! | `api`, `openapi`, `web`, `metrics`, `failure` | Answer programs, browsers and Prometheus |
//! | `background`, `forward`, `notify` | Settle, apply retention, forward runs, and tell the webhook of findings |

mod access;
mod admission;
mod api;
mod background;
mod connection;
mod export;
mod failure;
mod forward;
mod grpc;
mod headers;
mod listener;
mod metrics;
mod notify;
mod opa;
mod openapi;
mod otlp;
mod platforms;
mod refused_body;
mod tls;
mod web;

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use axum::routing::get;
use axum::{Json, Router};
use futures::future::join_all;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use untaken_service::{Failure, Service};
use untaken_store::{Scope, SettleScope};
use untaken_webhook::Webhook;

use self::access::Secrets;
pub use self::access::{TENANT_HEADER, link_secret};
use self::admission::Admission;
pub use self::api::{
    ARROW_STREAM, Endpoint, IMPORT_BATCH, IMPORT_RULES, PROGRESS_LINES, ProgressLine,
    find_endpoint, guarded_routes,
};
pub use self::forward::{ForwardConfig, Forwarder};
use self::listener::ConnectionContext;
pub use self::listener::Listener;
use self::metrics::Metrics;
pub use self::tls::{Tls, client_tls};

/// How long the requests that are under way get to finish, once the server is told to stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// What all requests and background tasks share.
struct App {
    /// This may do anything. A request gets its own from [`App::authorize`].
    service: Service,
    secrets: Secrets,
    admission: Admission,
    metrics: Metrics,
    has_webhook: bool,
}

/// Where a server sends anything unasked.
#[derive(Default)]
pub struct Destinations {
    pub forwarder: Option<Forwarder>,
    pub webhook: Option<Webhook>,
}

/// Serves until `stop` resolves. Then it answers the requests that are under way, and settles everything.
///
/// A request that bears `folder_secret` may do all that the owner of the data folder could.
pub async fn serve(
    service: Service,
    listeners: Vec<Listener>,
    folder_secret: String,
    destinations: Destinations,
    stop: impl Future<Output = ()>,
) -> Result<(), Failure> {
    let app = Arc::new(App {
        secrets: Secrets::new(&folder_secret),
        admission: Admission::new(service.limits()),
        metrics: Metrics::default(),
        has_webhook: destinations.webhook.is_some(),
        service,
    });

    let shutdown = CancellationToken::new();
    let context = ConnectionContext::new(router(&app), shutdown.clone());
    let mut listener_tasks = Vec::new();
    for listener in listeners {
        listener_tasks.push(tokio::spawn(listener.serve(context.clone())));
    }
    let background_threads =
        background::start(&app, destinations, &shutdown).map_err(Failure::unavailable)?;

    stop.await;
    shutdown.cancel();
    app.service.cancel_experiments();
    let drained = timeout(DRAIN_TIMEOUT, join_all(listener_tasks)).await;
    if drained.is_err() {
        tracing::warn!("some connections were still open after {DRAIN_TIMEOUT:?}, and were closed");
    }
    tokio::task::spawn_blocking(move || finish_background_work(&app.service, background_threads))
        .await
        .map_err(Failure::unavailable)?
}

fn router(app: &Arc<App>) -> Router {
    let scrape = api::guarded(app, Scope::Read, get(metrics::scrape));
    Router::new()
        .route("/healthz", get(async || "ok\n"))
        .merge(otlp::routes())
        .merge(platforms::routes())
        .merge(grpc::routes())
        .merge(opa::routes())
        .merge(web::routes(app))
        .route("/metrics", scrape)
        .route("/openapi.json", get(async || Json(openapi::document())))
        .nest("/api/v1", api::routes(app))
        .fallback(web::not_found)
        .with_state(app.clone())
}

fn finish_background_work(service: &Service, threads: Vec<JoinHandle<()>>) -> Result<(), Failure> {
    service.wait_for_experiments();
    for thread in threads {
        _ = thread.join();
    }
    // In a fleet, the rest of a run that is under way goes to another node.
    if service.store().fleet().is_some() {
        service.store().engine.release_shard();
        return Ok(());
    }
    service.settle(SettleScope::All)?;

    // What is left of a long recheck goes on at the next start.
    let deadline = Instant::now() + DRAIN_TIMEOUT;
    while Instant::now() < deadline && service.check_watched_rules(SettleScope::All)? {}
    Ok(())
}
