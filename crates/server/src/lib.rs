//! OTLP over HTTP and gRPC, the API and the pages. Every port answers all of them, so a sender that picks the wrong one still works.

mod access;
mod admission;
mod api;
mod background;
mod connection;
mod erase;
mod evidence;
mod failure;
mod folder;
mod forward;
mod grpc;
mod import;
mod listener;
mod maintain;
mod metrics;
mod notes;
mod opa;
mod openapi;
mod otlp;
mod refused;
mod retention;
mod service;
mod survey;
mod tokens;
mod web;

use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use axum::{Json, Router};
use tokio_util::sync::CancellationToken;
use untaken_store::{Scope, Which};

pub use self::access::{TENANT_HEADER, link_secret};
use self::admission::Admission;
pub use self::api::{ARROW_STREAM, Statement, guarded_routes};
pub use self::erase::Erase;
pub use self::evidence::{ColdRuns, Export, Restore, Verify};
pub use self::failure::{Failure, FailureKind};
pub use self::folder::{Backup, Repair, RotateKey};
pub use self::forward::{Forward, Forwarder, Summarise, authorities};
pub use self::import::{IMPORT_BATCH, IMPORT_RULES};
pub use self::listener::{Listener, Tls};
pub use self::maintain::{Maintain, Maintained, Upkeep};
use self::metrics::Metrics;
pub use self::notes::AddNote;
pub use self::retention::{ListPins, PinRequest, PositionRequest, Unpin};
pub use self::service::{FixtureOptions, Imported, Operation, Service};
pub use self::survey::{Checkup, CohortRequest, GateRequest, Proposal, Survey};
pub use self::tokens::{ListTokens, MadeToken, MakeToken, RevokeToken};

/// How long requests that are under way get to finish once the server is told to stop.
const DRAIN: Duration = Duration::from_secs(10);

struct App {
    service: Service,
    admission: Admission,
    metrics: Metrics,
    folder_secret: blake3::Hash,
    link_secret: blake3::Hash,
}

/// Serves until `stop` resolves. Then it answers the requests that are under way, and settles everything. A request
/// that bears `folder_secret` may do all that the holder of the folder could.
pub async fn serve(
    service: Service,
    listeners: Vec<Listener>,
    folder_secret: String,
    forward: Option<Forwarder>,
    stop: impl Future<Output = ()>,
) -> Result<(), Failure> {
    let link_secret = blake3::hash(link_secret(&folder_secret).as_bytes());
    let folder_secret = blake3::hash(folder_secret.as_bytes());
    let (admission, metrics) = (Admission::new(service.limits()), Metrics::default());
    let app = Arc::new(App {
        admission,
        metrics,
        service: service.clone(),
        folder_secret,
        link_secret,
    });
    let router = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .merge(otlp::routes())
        .merge(grpc::routes())
        .merge(opa::routes())
        .merge(web::routes(&app))
        .route(
            "/metrics",
            api::guarded(&app, Scope::Read, get(metrics::scrape)),
        )
        .route("/openapi.json", get(async || Json(openapi::document())))
        .nest("/api/v1", api::routes(&app))
        .fallback(web::not_found)
        .with_state(app.clone());
    let (stopping, seats) = (CancellationToken::new(), listener::seats());
    let servers = Vec::from_iter(listeners.into_iter().map(|listener| {
        tokio::spawn(listener.serve(router.clone(), seats.clone(), stopping.clone()))
    }));
    let unavailable =
        |error: &dyn ToString| Failure::new(FailureKind::Unavailable, error.to_string());
    let workers = background::start(&app, forward, &stopping).map_err(|it| unavailable(&it))?;
    stop.await;
    stopping.cancel();
    if tokio::time::timeout(DRAIN, futures::future::join_all(servers))
        .await
        .is_err()
    {
        tracing::warn!("some connections were still open after {DRAIN:?}, and were closed");
    }
    let close = move || {
        workers.into_iter().for_each(|worker| _ = worker.join());
        // In a fleet, the rest of a run that is under way goes to another node.
        if service.store.fleet().is_some() {
            Ok(())
        } else {
            service.settle(Which::All)
        }
    };
    tokio::task::spawn_blocking(close)
        .await
        .map_err(|it| unavailable(&it))?
}
