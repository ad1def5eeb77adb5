//! Signing in and out. The secret is kept in a cookie that no script can read, and that only the
//! pages accept.

use std::sync::Arc;

use axum::Form;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, Method, Uri, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use untaken_pages::{Viewer, welcome};
use untaken_service::{Caller, Failure, FailureKind};
use untaken_store::Scope;

use super::form::FormResult;
use super::visitor::Visitor;
use super::{HOME, PageResult};
use crate::App;
use crate::access::not_local;
use crate::failure::response_with_body;
use crate::headers::{
    bearer_secret, header_text, is_addressed_to_loopback, is_cross_site, requested_authority,
};

const TOKEN_COOKIE: &str = "untaken_token";

/// The middleware in front of each page. It gives the handler a [`Visitor`], or answers in its place.
pub(super) async fn authorize(
    State((app, scope)): State<(Arc<App>, Scope)>,
    mut request: Request,
    next: Next,
) -> PageResult {
    let method = request.method();
    let headers = request.headers();
    let uri = request.uri();

    refuse_cross_site(method, headers, uri)?;
    if method == Method::GET
        && let Some(redirect) = follow_sign_in_link(&app, headers, uri)
    {
        return Ok(redirect);
    }

    let secret = presented_secret(&app, headers, uri);
    let service = match app.authorize_secret(secret.as_deref(), headers, scope) {
        Ok(service) => service,
        Err(failure) if failure.kind == FailureKind::Unauthenticated => {
            let next_url = url_to_return_to(method, uri);
            return Ok(sign_in_form(&failure, next_url, secret.is_some()));
        }
        Err(failure) => return Err(failure.into()),
    };
    if matches!(service.caller(), Caller::Anyone) && !is_addressed_to_loopback(headers, uri) {
        return Err(not_local().into());
    }

    let visitor = Visitor::new(service, uri);
    request.extensions_mut().insert(visitor);
    Ok(next.run(request).await)
}

pub(super) async fn sign_in(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    uri: Uri,
    form: FormResult,
) -> PageResult {
    refuse_cross_site(&Method::POST, &headers, &uri)?;
    let Form(fields) = form?;
    let secret = fields.get("token").unwrap_or_default().trim();
    let next_url = match fields.get("next") {
        Some(url) if is_path_of_this_site(url) => url,
        _ => HOME,
    };

    let service = match app.authorize_secret(Some(secret), &headers, Scope::Read) {
        Ok(service) => service,
        Err(failure) => return Ok(sign_in_form(&failure, next_url, true)),
    };
    if matches!(service.caller(), Caller::Anyone) {
        // The server needs no token, so there is nothing to remember.
        return Ok(Redirect::to(next_url).into_response());
    }
    let cookie = session_cookie(TOKEN_COOKIE, secret, &headers);
    Ok(redirect_with_cookie(next_url, &cookie))
}

pub(super) async fn sign_out(headers: HeaderMap, uri: Uri) -> PageResult {
    refuse_cross_site(&Method::POST, &headers, &uri)?;
    let mut cookie = session_cookie(TOKEN_COOKIE, "", &headers);
    cookie.make_removal();
    Ok(redirect_with_cookie(HOME, &cookie))
}

/// Another site may link to a page, and do no more.
fn refuse_cross_site(method: &Method, headers: &HeaderMap, uri: &Uri) -> Result<(), Failure> {
    let follows_a_link =
        method == Method::GET && header_text(headers, "sec-fetch-dest") == Some("document");
    if is_cross_site(headers, uri) && !follows_a_link {
        return Err(Failure::forbidden("another site sent this request"));
    }
    Ok(())
}

/// The link that `untaken serve` prints has a `token` field. It signs the browser in, and leads on
/// to the same page without the secret. Returns `None` for an address with no such field.
fn follow_sign_in_link(app: &App, headers: &HeaderMap, uri: &Uri) -> Option<Response> {
    let mut fields: Vec<(String, String)> = serde_urlencoded::from_str(uri.query()?).ok()?;
    let token_index = fields.iter().position(|(name, _value)| name == "token")?;
    let (_name, secret) = fields.remove(token_index);
    let other_fields = serde_urlencoded::to_string(fields).ok()?;
    let next_url = format!("{}?{other_fields}", uri.path());
    let next_url = next_url.trim_end_matches('?');

    if let Ok(service) = app.authorize_secret(Some(&secret), headers, Scope::Read)
        && matches!(service.caller(), Caller::Link)
    {
        let cookie_name = link_cookie_name(headers, uri);
        let cookie = session_cookie(&cookie_name, &secret, headers);
        return Some(redirect_with_cookie(next_url, &cookie));
    }
    Some(Redirect::to(next_url).into_response())
}

/// The bearer token, or else the secret in the cookie that this server sets.
fn presented_secret(app: &App, headers: &HeaderMap, uri: &Uri) -> Option<String> {
    if let Some(secret) = bearer_secret(headers) {
        return Some(secret.to_owned());
    }
    if app.requires_token() {
        cookie_value(headers, TOKEN_COOKIE)
    } else {
        cookie_value(headers, &link_cookie_name(headers, uri))
    }
}

/// The name has the port in it, because a browser gives a host's cookies to all of its ports, and
/// each server has a link of its own.
fn link_cookie_name(headers: &HeaderMap, uri: &Uri) -> String {
    let port = requested_authority(headers, uri).and_then(|authority| authority.port_u16());
    format!("untaken_link_{}", port.unwrap_or_default())
}

fn cookie_value(headers: &HeaderMap, name: &str) -> Option<String> {
    for header_value in headers.get_all(header::COOKIE) {
        let Ok(text) = header_value.to_str() else {
            continue;
        };
        for cookie in Cookie::split_parse(text).flatten() {
            if cookie.name() == name {
                return Some(cookie.value().to_owned());
            }
        }
    }
    None
}

fn session_cookie<'a>(name: &'a str, secret: &'a str, headers: &HeaderMap) -> Cookie<'a> {
    // The browser knows whether it used TLS, even where a proxy ends it.
    let origin = header_text(headers, "origin").unwrap_or_default();
    Cookie::build((name, secret))
        .path("/")
        .http_only(true)
        // `Lax` lets a link in a chat open the run. It is safe because a GET changes nothing,
        // and at most adds a reading to the ledger.
        .same_site(SameSite::Lax)
        .secure(origin.starts_with("https://"))
        .build()
}

fn redirect_with_cookie(url: &str, cookie: &Cookie<'_>) -> Response {
    let headers = [(header::SET_COOKIE, cookie.to_string())];
    (headers, Redirect::to(url)).into_response()
}

/// The failure's message is shown only to someone who has tried a secret.
fn sign_in_form(failure: &Failure, next_url: &str, has_tried_secret: bool) -> Response {
    let error = has_tried_secret.then_some(failure.message.as_str());
    let page = welcome::sign_in_page(next_url, error);
    response_with_body(failure, Html(page.render_for_server(&Viewer::default())))
}

/// A redirect cannot repeat a POST, so only a GET is returned to.
fn url_to_return_to<'a>(method: &Method, uri: &'a Uri) -> &'a str {
    match uri.path_and_query() {
        Some(url) if method == Method::GET => url.as_str(),
        _ => HOME,
    }
}

/// A letter must follow the slash, since `//host` and `/\host` lead to another site.
fn is_path_of_this_site(url: &str) -> bool {
    matches!(url.as_bytes(), [b'/', b'a'..=b'z', ..])
        && url.bytes().all(|byte| byte.is_ascii_graphic())
}
