//! The routes of the pages. A handler executes operations of `untaken_service`, and hands their
//! responses to `untaken_pages` to be drawn.

mod compare;
mod conversation;
mod error_page;
mod evidence;
mod experiments;
mod findings;
mod form;
mod overview;
mod run;
mod run_list;
mod selected_runs;
mod session;
mod sql;
mod stepping;
mod tar;
mod visitor;
mod whatif;

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request};
use axum::http::{HeaderValue, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Router, middleware};
use untaken_pages::{ASSETS, CONTENT_SECURITY_POLICY, FINDINGS_PATH};
use untaken_service::{Failure, FailureKind};
use untaken_store::Scope;

use self::error_page::ErrorPage;
use crate::headers::header_text;
use crate::{App, otlp};

const HOME: &str = FINDINGS_PATH;

type PageResult = Result<Response, ErrorPage>;
type PathResult<T> = Result<Path<T>, PathRejection>;

pub(crate) fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    guarded_pages(app)
        .route("/sign-in", post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::map_response(async |response| {
            with_security_headers(response)
        }))
        // An exporter posts here if it is given the endpoint for traces with no path.
        .route("/", get(go_home).fallback(otlp::not_found))
        .merge(assets())
}

/// The pages that need a scope. Their handlers get a `Visitor` from [`session::authorize`].
fn guarded_pages(app: &Arc<App>) -> Router<Arc<App>> {
    use Scope::{Note, Raw, Read};

    let pages: Vec<(&str, Scope, MethodRouter<Arc<App>>)> = vec![
        (FINDINGS_PATH, Read, get(findings::list)),
        ("/findings/{id}", Read, get(findings::page)),
        ("/findings/{id}/state", Note, post(findings::set_state)),
        ("/explain", Read, get(selected_runs::explanation)),
        ("/gate", Raw, get(selected_runs::gate)),
        ("/gate/cases.tar", Raw, get(selected_runs::cases)),
        ("/runs", Read, get(run_list::page)),
        ("/first-words", Raw, post(run_list::first_words)),
        ("/filter-names", Read, get(run_list::filter_names)),
        ("/runs/{id}", Read, get(run::page)),
        ("/runs/{id}/summary", Read, get(run::summary)),
        ("/runs/{id}/session", Raw, get(conversation::session_page)),
        ("/runs/{id}/entries", Raw, get(conversation::part)),
        (
            "/runs/{id}/model-calls/{span}",
            Raw,
            get(conversation::model_call),
        ),
        ("/runs/{id}/steps/{span}", Read, get(run::step)),
        ("/runs/{id}/spans", Read, get(run::spans)),
        ("/runs/{id}/export", Read, get(run::export)),
        (
            "/runs/{id}/payloads",
            Raw,
            get(run::payloads).post(run::payloads),
        ),
        (
            "/runs/{id}/experiments",
            Raw,
            get(experiments::forms).post(experiments::submit),
        ),
        ("/experiments/{job}", Raw, get(experiments::job)),
        ("/experiments/{job}/cancel", Raw, post(experiments::cancel)),
        ("/runs/{id}/notes", Note, post(run::add_note)),
        ("/runs/{id}/notes", Read, get(run::notes)),
        ("/runs/{id}/newer", Read, get(stepping::newer)),
        ("/runs/{id}/older", Read, get(stepping::older)),
        ("/overview", Read, get(overview::page)),
        (
            "/evidence",
            Read,
            get(evidence::page).post(evidence::verify),
        ),
        ("/compare", Read, get(compare::page)),
        ("/compare/export", Read, get(compare::export)),
        ("/whatif", Read, get(whatif::page).post(whatif::submit)),
        ("/sql", Read, get(sql::page)),
        ("/sql/csv", Read, get(sql::export_csv)),
        // The guard shows the sign-in form to anyone who is not signed in already.
        ("/sign-in", Read, get(go_home)),
    ];

    let mut router = Router::new();
    for (path, scope, handler) in pages {
        let guard = middleware::from_fn_with_state((app.clone(), scope), session::authorize);
        router = router.route(path, handler.route_layer(guard));
    }
    router
}

fn assets() -> Router<Arc<App>> {
    let mut router = Router::new();
    for asset in ASSETS.iter() {
        let headers = [
            (header::CONTENT_TYPE, asset.media_type),
            (header::CACHE_CONTROL, "max-age=31536000, immutable"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        router = router.route(&asset.path, get(async move || (headers, asset.content)));
    }
    router
}

async fn go_home() -> Redirect {
    Redirect::to(HOME)
}

async fn wrong_method() -> ErrorPage {
    Failure::new(FailureKind::WrongMethod, "this address is for a form").into()
}

/// A browser gets a page. Anything else is taken for an exporter with the wrong endpoint.
pub(crate) async fn not_found(request: Request) -> Response {
    let accepted = header_text(request.headers(), "accept").unwrap_or_default();
    if !accepted.starts_with("text/html") {
        return otlp::not_found(request).await;
    }
    let page = ErrorPage::from(Failure::not_found("there is no page at this address"));
    with_security_headers(page.into_response())
}

fn with_security_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // A page's address can hold the email that was searched for.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}
