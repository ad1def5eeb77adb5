//! Signing in. The token is kept in a cookie that no script can read, and that only the pages take.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, Uri, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use untaken_pages::{Viewer, welcome};
use untaken_store::Scope;

use super::{Answer, Fields, Refusal, Visit};
use crate::access::{Caller, bearer, forbidden, host, is_cross_site, is_local, not_local, text};
use crate::{App, Failure, FailureKind, Service};

const COOKIE: &str = "untaken_token";

/// A browser gives a host's cookies to all its ports, and each server has a link of its own.
fn link_cookie(headers: &HeaderMap, uri: &Uri) -> String {
    format!(
        "untaken_link_{}",
        host(headers, uri)
            .and_then(|host| host.port_u16())
            .unwrap_or_default()
    )
}

fn secret(headers: &HeaderMap, name: &str) -> Option<String> {
    let cookies = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|it| it.to_str().ok())
        .flat_map(Cookie::split_parse);
    let of_cookie = || {
        cookies
            .flatten()
            .find(|it| it.name() == name)
            .map(|it| it.value().to_owned())
    };
    bearer(headers).map(String::from).or_else(of_cookie)
}

/// The link that `serve` prints signs the browser in, and leads on to the same page without its secret.
fn follow_link(app: &App, headers: &HeaderMap, uri: &Uri) -> Option<Response> {
    let mut fields: Vec<(String, String)> = serde_urlencoded::from_str(uri.query()?).ok()?;
    let (_, secret) = fields.remove(fields.iter().position(|(name, _)| name == "token")?);
    let query = serde_urlencoded::to_string(fields).ok()?;
    let page = Redirect::to(format!("{}?{query}", uri.path()).trim_end_matches('?'));
    Some(
        match app.admit_bearer(Some(&secret), headers, Scope::Read) {
            Ok(Service {
                caller: Caller::Link,
                ..
            }) => {
                let mut cookie = cookie(&secret, headers);
                cookie.set_name(link_cookie(headers, uri));
                ([(header::SET_COOKIE, cookie.to_string())], page).into_response()
            }
            _ => page.into_response(),
        },
    )
}

/// Another site may link to a page, and do no more.
fn check_site(method: &Method, headers: &HeaderMap, uri: &Uri) -> Result<(), Failure> {
    let is_link = method == Method::GET && text(headers, "sec-fetch-dest") == Some("document");
    if is_cross_site(headers, uri) && !is_link {
        Err(forbidden("another site sent this request"))
    } else {
        Ok(())
    }
}

fn viewer(Service { caller, tenant, .. }: &Service) -> Viewer {
    let token = if let Caller::Token(token) = caller {
        Some(token)
    } else {
        None
    };
    Viewer {
        account: token.map(|it| format!("{} · {tenant}", it.name.as_ref().unwrap_or(&it.id))),
        may_note: caller.allows(Scope::Note),
        may_open_payloads: caller.allows(Scope::Raw),
    }
}

fn ask_to_sign_in(failure: &Failure, next: &str, problem: Option<&str>) -> Response {
    failure.with_body(Html(
        welcome::sign_in(next, problem).served(&Viewer::default()),
    ))
}

pub(super) async fn admit(
    State((app, scope)): State<(Arc<App>, Scope)>,
    mut request: Request,
    next: Next,
) -> Answer {
    let (method, headers, uri) = (request.method(), request.headers(), request.uri());
    check_site(method, headers, uri)?;
    if method == Method::GET
        && let Some(redirect) = follow_link(&app, headers, uri)
    {
        return Ok(redirect);
    }
    let secret = secret(
        headers,
        &if app.service.store.has_tokens() {
            COOKIE.into()
        } else {
            link_cookie(headers, uri)
        },
    );
    match app.admit_bearer(secret.as_deref(), headers, scope) {
        Ok(Service {
            caller: Caller::Anyone,
            ..
        }) if !is_local(headers, uri) => Err(not_local().into()),
        Ok(service) => {
            request.extensions_mut().insert(Visit {
                viewer: viewer(&service),
                service,
            });
            Ok(next.run(request).await)
        }
        Err(failure) if failure.kind == FailureKind::Unauthenticated => {
            let next = uri
                .path_and_query()
                .filter(|_| method == Method::GET)
                .map_or("/runs", |it| it.as_str());
            Ok(ask_to_sign_in(
                &failure,
                next,
                secret.and(Some(&failure.message)),
            ))
        }
        Err(failure) => Err(Refusal(failure)),
    }
}

/// `Lax`, so that a link in a chat opens the run. Nothing that changes anything is a GET.
fn cookie(secret: &str, headers: &HeaderMap) -> Cookie<'static> {
    // The browser knows whether it used TLS, even where a proxy ends it.
    let is_secure = text(headers, "origin").is_some_and(|it| it.starts_with("https://"));
    Cookie::build((COOKIE, secret.to_owned()))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(is_secure)
        .build()
}

/// A path of this site. `//host` and `/\host` lead to another.
fn is_own(next: &str) -> bool {
    next.strip_prefix('/')
        .is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_lowercase()))
        && next.bytes().all(|it| it.is_ascii_graphic())
}

pub(super) async fn sign_in(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    uri: Uri,
    fields: Fields,
) -> Answer {
    check_site(&Method::POST, &headers, &uri)?;
    let fields = fields?.0;
    let (secret, next) = (
        fields.get("token").unwrap_or_default().trim(),
        fields
            .get("next")
            .filter(|it| is_own(it))
            .unwrap_or("/runs"),
    );
    Ok(
        match app.admit_bearer(Some(secret), &headers, Scope::Read) {
            Ok(Service {
                caller: Caller::Anyone,
                ..
            }) => Redirect::to(next).into_response(),
            Ok(_) => (
                [(header::SET_COOKIE, cookie(secret, &headers).to_string())],
                Redirect::to(next),
            )
                .into_response(),
            Err(failure) => ask_to_sign_in(&failure, next, Some(&failure.message)),
        },
    )
}

pub(super) async fn sign_out(headers: HeaderMap, uri: Uri) -> Answer {
    check_site(&Method::POST, &headers, &uri)?;
    let mut cookie = cookie("", &headers);
    cookie.make_removal();
    Ok((
        [(header::SET_COOKIE, cookie.to_string())],
        Redirect::to("/runs"),
    )
        .into_response())
}
