//! What every HTTP client of Untaken's shares: the certificates that it trusts, the proxy that it
//! goes through, and how long it is asked to pause.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_rustls::rustls::crypto::CryptoProvider;
use ureq::Proxy;
use ureq::http::{HeaderMap, Uri, header};
use ureq::tls::{PemItem, RootCerts, TlsConfig};

#[derive(Debug, thiserror::Error)]
pub enum CertificatesError {
    #[error("{}: {cause}", path.display())]
    Unreadable {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{}: it holds no certificate in PEM", .0.display())]
    Empty(PathBuf),
}

/// A client's side of TLS. It trusts the certificates in `ca_file`, or else the public authorities.
pub fn client_tls(ca_file: Option<&Path>) -> Result<TlsConfig, CertificatesError> {
    let trusted = match ca_file {
        Some(path) => read_certificates(path)?,
        None => RootCerts::WebPki,
    };
    Ok(TlsConfig::builder()
        .root_certs(trusted)
        .unversioned_rustls_crypto_provider(crypto_provider())
        .build())
}

#[expect(
    deprecated,
    reason = "`ring` is built already, and the other provider needs CMake"
)]
pub fn crypto_provider() -> Arc<CryptoProvider> {
    tokio_rustls::rustls::crypto::ring::default_provider().into()
}

fn read_certificates(path: &Path) -> Result<RootCerts, CertificatesError> {
    let pem = std::fs::read(path).map_err(|cause| CertificatesError::Unreadable {
        path: path.into(),
        cause,
    })?;

    let mut certificates = Vec::new();
    for item in ureq::tls::parse_pem(&pem) {
        if let Ok(PemItem::Certificate(certificate)) = item {
            certificates.push(certificate);
        }
    }
    if certificates.is_empty() {
        return Err(CertificatesError::Empty(path.into()));
    }
    Ok(certificates.into())
}

/// Left to itself, `ureq` would take the first proxy that the environment names, whatever the scheme.
pub fn proxy_for(url: &Uri) -> Option<Proxy> {
    if url.host().is_some_and(is_loopback_host) || Proxy::try_from_env()?.is_no_proxy(url) {
        return None;
    }
    let variables = if is_https(url) {
        ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"]
    } else {
        ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
    };
    variables
        .into_iter()
        .find_map(|variable| Proxy::new(&std::env::var(variable).ok()?).ok())
}

pub fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

pub fn is_loopback_host(host: &str) -> bool {
    if host.eq_ignore_ascii_case("localhost") {
        return true;
    }
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    address.is_ok_and(|address| address.is_loopback())
}

/// The pause that a response asks for. `Retry-After` holds a number of seconds or a date, and model
/// providers add a finer header of their own.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text_of = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse().ok()?).ok();
    if let Some(thousandfold) = text_of("retry-after-ms").and_then(seconds) {
        return Some(thousandfold / 1000);
    }
    let text = text_of(header::RETRY_AFTER.as_str())?;
    if let Some(pause) = seconds(text) {
        return Some(pause);
    }
    let date = httpdate::parse_http_date(text).ok()?;
    date.duration_since(SystemTime::now()).ok()
}
