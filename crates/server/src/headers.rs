//! Reads request headers: the token, the compression, and where a request was sent to and from.

use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, header};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use untaken_ingest::Compression;
use untaken_outbound::is_loopback_host;
use untaken_service::{Failure, FailureKind};

/// A value that is not visible ASCII reads as empty, and not as absent.
pub(crate) fn header_text<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let value = headers.get(name)?;
    Some(value.to_str().unwrap_or_default())
}

pub(crate) fn bearer_secret(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = header_text(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

/// The token of a sender of telemetry. Besides a bearer token, this may be the password of Basic
/// authentication, as Langfuse's SDKs send it, or `x-api-key`, as LangSmith's do.
pub(crate) fn sender_secret(headers: &HeaderMap) -> Option<String> {
    let as_text = bearer_secret(headers).or(header_text(headers, "x-api-key"));
    match as_text {
        Some(secret) if !secret.is_empty() => Some(secret.to_owned()),
        _ => basic_password(headers),
    }
}

fn basic_password(headers: &HeaderMap) -> Option<String> {
    let (scheme, encoded) = header_text(headers, "authorization")?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("basic") {
        return None;
    }
    let decoded = BASE64_STANDARD.decode(encoded.trim()).ok()?;
    let (_user, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
    Some(password.to_owned())
}

/// The compression of an HTTP request's body.
pub(crate) fn content_encoding(headers: &HeaderMap) -> Result<Option<Compression>, Failure> {
    compression_in(headers, "content-encoding")
}

/// The compression of those gRPC messages that are marked as compressed.
pub(crate) fn grpc_encoding(headers: &HeaderMap) -> Result<Option<Compression>, Failure> {
    compression_in(headers, "grpc-encoding")
}

fn compression_in(headers: &HeaderMap, header_name: &str) -> Result<Option<Compression>, Failure> {
    let Some(value) = headers.get(header_name) else {
        return Ok(None);
    };
    if value.is_empty() || value == "identity" {
        return Ok(None);
    }
    match value.to_str().ok().and_then(Compression::from_name) {
        Some(compression) => Ok(Some(compression)),
        None => Err(Failure::new(
            FailureKind::Unsupported,
            format!("{header_name} must be gzip, deflate, zlib, zstd, snappy or lz4"),
        )),
    }
}

/// The host and port that the client asked for. HTTP/2 has them in the URI, and not in `Host`.
pub(crate) fn requested_authority(headers: &HeaderMap, uri: &Uri) -> Option<Authority> {
    header_text(headers, header::HOST.as_str())
        .and_then(|host| host.parse().ok())
        .or_else(|| uri.authority().cloned())
}

/// True if the client asked for `localhost` or a loopback address. A web page that reaches the
/// server through the user's browser by DNS rebinding asks for its own host name instead.
pub(crate) fn is_addressed_to_loopback(headers: &HeaderMap, uri: &Uri) -> bool {
    requested_authority(headers, uri).is_some_and(|authority| is_loopback_host(authority.host()))
}

/// True if a browser sent the request for a page of another origin.
pub(crate) fn is_cross_site(headers: &HeaderMap, uri: &Uri) -> bool {
    // The browser's own verdict comes first, because it also holds behind a proxy.
    if let Some(site) = header_text(headers, "sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    let Some(origin) = header_text(headers, header::ORIGIN.as_str()) else {
        return false;
    };
    match origin.parse::<Uri>() {
        Ok(origin) => origin.authority() != requested_authority(headers, uri).as_ref(),
        Err(_) => true,
    }
}
