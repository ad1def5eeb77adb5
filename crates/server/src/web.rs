//! The pages' routes. A handler here reads through a [`Service`], and hands what it found to `untaken_pages`.

mod lab;
mod lists;
mod run;
mod session;

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Router, middleware};
use untaken_model::Time;
use untaken_pages::{ASSETS, POLICY, Page, Query, Viewer, welcome};
use untaken_store::Scope;

use crate::{App, Failure, FailureKind, Service, access, otlp};

/// Who a page is for.
#[derive(Clone)]
struct Visit {
    service: Service,
    viewer: Viewer,
}

/// A failure, as a page.
struct Refusal(Failure);

type Answer = Result<Response, Refusal>;
type Visitor = axum::Extension<Visit>;
type Fields = Result<axum::Form<Query>, axum::extract::rejection::FormRejection>;

pub(crate) fn routes(app: &Arc<App>) -> Router<Arc<App>> {
    let pages: [(_, _, MethodRouter<_>); 15] = [
        ("/runs", Scope::Read, get(lists::runs)),
        ("/runs/{id}", Scope::Read, get(run::page)),
        ("/runs/{id}/steps/{span}", Scope::Read, get(run::step)),
        ("/runs/{id}/spans", Scope::Read, get(run::spans)),
        ("/runs/{id}/export", Scope::Read, get(run::export)),
        ("/runs/{id}/payloads", Scope::Raw, post(run::payloads)),
        ("/runs/{id}/notes", Scope::Note, post(run::note)),
        ("/overview", Scope::Read, get(lists::overview)),
        (
            "/evidence",
            Scope::Read,
            get(lists::evidence).post(lists::evidence),
        ),
        ("/compare", Scope::Read, get(lab::compare)),
        ("/compare/export", Scope::Read, get(lab::export)),
        ("/whatif", Scope::Read, get(lab::whatif).post(lab::whatif)),
        ("/sql", Scope::Read, get(lab::sql)),
        ("/sql/csv", Scope::Read, get(lab::csv)),
        ("/sign-in", Scope::Read, get(async || Redirect::to("/runs"))),
    ];
    let router = pages
        .into_iter()
        .fold(Router::new(), |router, (path, scope, handler)| {
            router.route(
                path,
                handler.route_layer(middleware::from_fn_with_state(
                    (app.clone(), scope),
                    session::admit,
                )),
            )
        });
    let router = router
        .route("/sign-in", post(session::sign_in))
        .route("/sign-out", post(session::sign_out))
        .method_not_allowed_fallback(async || {
            Refusal(Failure::new(
                FailureKind::WrongMethod,
                "this address is for a form",
            ))
        })
        .layer(middleware::map_response(async |response| {
            protected(response)
        }));
    // An exporter that is given the endpoint for traces with no path posts here.
    let router = router.route(
        "/",
        get(async || Redirect::to("/runs")).fallback(otlp::not_found),
    );
    ASSETS.iter().fold(router, |router, asset| {
        let headers = [
            (header::CONTENT_TYPE, asset.media_type),
            (header::CACHE_CONTROL, "max-age=31536000, immutable"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ];
        router.route(&asset.path, get(async move || (headers, asset.content)))
    })
}

pub(crate) async fn not_found(request: Request) -> Response {
    match access::text(request.headers(), "accept").is_some_and(|it| it.starts_with("text/html")) {
        true => protected(
            Refusal(Failure::new(
                FailureKind::NotFound,
                "there is no page at this address",
            ))
            .into_response(),
        ),
        false => otlp::not_found(request).await,
    }
}

fn protected(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // An address can hold the email that was searched for.
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl Visit {
    /// Off the async threads, since a long run takes a while to draw.
    async fn show(&self, page: impl FnOnce(&Viewer) -> Page + Send + 'static) -> Answer {
        let viewer = self.viewer.clone();
        Ok(self
            .service
            .blocking(move |_| Ok(Html(page(&viewer).served(&viewer))))
            .await?
            .into_response())
    }

    /// A page that has a place of its own for a fault in what was typed.
    async fn show_outcome<T: Send + 'static>(
        &self,
        outcome: Result<T, Failure>,
        page: impl FnOnce(Result<T, String>) -> Page + Send + 'static,
    ) -> Answer {
        let status = outcome
            .as_ref()
            .err()
            .map(|it| it.codes().0)
            .unwrap_or_default();
        Ok((
            status,
            self.show(|_| page(outcome.map_err(|it| it.message)))
                .await?,
        )
            .into_response())
    }

    async fn save(&self, name: String, page: impl FnOnce() -> Page + Send + 'static) -> Answer {
        let file = self.service.blocking(|_| Ok(page().file())).await?;
        Ok(([attachment(&format!("{name}.html"))], Html(file)).into_response())
    }
}

/// The name is never a user's text.
fn attachment(name: &str) -> (header::HeaderName, String) {
    (
        header::CONTENT_DISPOSITION,
        format!("attachment; filename=\"{name}\""),
    )
}

/// The fields of an address as a request of the API, whose times may here be such as `2h`.
fn request<T: serde::de::DeserializeOwned>(query: &Query) -> Result<T, Failure> {
    let field = |(name, value): (&str, &str)| match name {
        "since" | "until" => Time::parse(value.trim(), crate::service::now())
            .map(|time| (name.to_owned(), jiff::Timestamp::from(time).to_string()))
            .map_err(|remedy| Failure::invalid(format!("for `{name}`, {remedy}"))),
        _ => Ok((name.into(), value.trim().into())),
    };
    let fields: Vec<(String, String)> = query.fields().map(field).collect::<Result<_, _>>()?;
    serde_urlencoded::from_str(Query::from(fields).at("").trim_start_matches('?'))
        .map_err(Failure::invalid)
}

impl<E: Into<Failure>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (title, remedy) = match self.0.kind {
            FailureKind::NotFound => (
                "Not found",
                "Check the address, or search by an id, a record or an email.",
            ),
            FailureKind::Forbidden | FailureKind::Unauthenticated => (
                "Not allowed",
                "Whoever holds the data folder can make a token with `untaken token create`.",
            ),
            FailureKind::Unavailable => (
                "Not available now",
                "Try again in a moment. The server's log has more.",
            ),
            _ => ("That did not work", "Go back, and change what you sent."),
        };
        self.0.with_body(Html(
            welcome::failure(title, &self.0.message, remedy).served(&Viewer::default()),
        ))
    }
}
