//! The API under `/api/v1`: its router, and the check that each request passes.
//!
//! A route is a thin view of one operation of `untaken_service`. The table in [`table`] is the only
//! list of them. The router, `/openapi.json` and the command line's client are all made from it.

mod handlers;
mod import;
mod progress;
mod route;
mod search;
mod sql;
mod table;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Json, Router};
use serde_json::{Value, json};
use untaken_service::{Caller, Failure, FailureKind, Service};
use untaken_store::Scope;

pub use self::import::{IMPORT_BATCH, IMPORT_RULES};
pub use self::progress::{PROGRESS_LINES, ProgressLine};
pub(crate) use self::route::{Input, Route, SchemaFn};
pub use self::sql::ARROW_STREAM;
pub(crate) use self::table::all_routes;
use crate::App;
use crate::access::not_local;
use crate::admission::discard;
use crate::failure::HttpFailure;
use crate::headers::{is_addressed_to_loopback, is_cross_site};

/// Where a client sends an operation.
pub struct Endpoint {
    /// A POST takes the operation as its JSON body. A GET takes its fields in the URL.
    pub method: Method,
    /// Under `/api/v1`. A part such as `{id}` stands for the operation's field of that name.
    pub path: &'static str,
}

/// `None` if the API has no route for the operation of that name.
pub fn find_endpoint(operation_name: &str) -> Option<Endpoint> {
    let route = all_routes()
        .into_iter()
        .find(|route| route.operation_name == Some(operation_name))?;
    Some(Endpoint {
        method: route.input.method(),
        path: route.path,
    })
}

/// Each route that needs a scope, so that a test can leave none out.
pub fn guarded_routes() -> Vec<(&'static str, Scope)> {
    all_routes()
        .into_iter()
        .map(|route| (route.path, route.scope))
        .collect()
}

pub(crate) fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    // `/info` has no guard: an SDK asks for it before it sends raw values, by whatever host name it
    // uses for the OTLP routes.
    let mut router = Router::new().route("/info", get(info));
    for route in all_routes() {
        let path = format!("/{}", route.path);
        router = router.route(&path, guarded(app, route.scope, route.handler));
    }
    router
        .method_not_allowed_fallback(wrong_method)
        .fallback(no_such_route)
}

/// Lets only a caller with `scope` reach `handler`, which gets their [`Service`] as an extension.
pub(crate) fn guarded(
    app: &Arc<App>,
    scope: Scope,
    handler: MethodRouter<Arc<App>>,
) -> MethodRouter<Arc<App>> {
    handler.route_layer(middleware::from_fn_with_state((app.clone(), scope), guard))
}

async fn guard(
    State((app, scope)): State<(Arc<App>, Scope)>,
    mut request: Request,
    next: Next,
) -> Response {
    match authorize_request(&app, &request, scope) {
        Ok(service) => {
            request.extensions_mut().insert(service);
            next.run(request).await
        }
        Err(failure) => {
            discard(request.into_body().into_data_stream());
            HttpFailure(failure).into_response()
        }
    }
}

fn authorize_request(app: &App, request: &Request, scope: Scope) -> Result<Service, Failure> {
    let headers = request.headers();
    let uri = request.uri();
    let service = app.authorize(headers, scope)?;
    // A caller with no secret may be a browser that another site has sent here.
    let is_anonymous = matches!(service.caller(), Caller::Anyone);
    if is_anonymous && (!is_addressed_to_loopback(headers, uri) || is_cross_site(headers, uri)) {
        return Err(not_local());
    }
    Ok(service)
}

async fn info() -> Json<Value> {
    Json(json!({
        "name": "untaken",
        "version": env!("CARGO_PKG_VERSION"),
        "schema": untaken_vocabulary::SCHEMA_VERSION,
    }))
}

async fn wrong_method() -> HttpFailure {
    HttpFailure(Failure::new(
        FailureKind::WrongMethod,
        "the route takes another method; /openapi.json has it",
    ))
}

async fn no_such_route() -> HttpFailure {
    HttpFailure(Failure::not_found(
        "the API has no such route; /openapi.json lists them",
    ))
}
