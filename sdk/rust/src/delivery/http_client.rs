//! Sets up the exporter's HTTP client: its timeout, its proxy and the certificates that it trusts.

use std::time::Duration;

use ureq::Proxy;
use ureq::http::Uri;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn build_http_client(endpoint: &str) -> ureq::Agent {
    let endpoint: Uri = endpoint.parse().unwrap_or_default();
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_global(Some(REQUEST_TIMEOUT))
        .proxy(proxy_for(&endpoint));
    #[cfg(feature = "tls")]
    let config = config.tls_config(tls_config());
    config.build().into()
}

/// Returns the proxy that the environment names for the endpoint's scheme.
///
/// An endpoint on this machine is never reached through a proxy, because raw values would then
/// leave the machine.
fn proxy_for(endpoint: &Uri) -> Option<Proxy> {
    if matches!(endpoint.host(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        return None;
    }
    // `try_from_env` picks a proxy regardless of the scheme, so it is used only for `NO_PROXY`.
    if Proxy::try_from_env()?.is_no_proxy(endpoint) {
        return None;
    }
    let scheme_variable = format!("{}_proxy", endpoint.scheme_str()?);
    let variables = [
        &scheme_variable.to_uppercase(),
        &scheme_variable,
        "ALL_PROXY",
        "all_proxy",
    ];
    for variable in variables {
        if let Ok(url) = std::env::var(variable)
            && let Ok(proxy) = Proxy::new(&url)
        {
            return Some(proxy);
        }
    }
    None
}

#[cfg(feature = "tls")]
fn tls_config() -> ureq::tls::TlsConfig {
    #[allow(
        deprecated,
        reason = "the other provider, aws-lc, adds minutes to every build"
    )]
    let crypto_provider = std::sync::Arc::new(rustls::crypto::ring::default_provider());
    ureq::tls::TlsConfig::builder()
        .root_certs(root_certificates())
        .unversioned_rustls_crypto_provider(crypto_provider)
        .build()
}

/// Returns the certificates in the PEM file that the environment names, or the public roots if it
/// names none. If the file cannot be read, no certificate is trusted.
#[cfg(feature = "tls")]
fn root_certificates() -> ureq::tls::RootCerts {
    use ureq::tls::{PemItem, RootCerts, parse_pem};

    let variables = [
        "UNTAKEN_CA_FILE",
        "OTEL_EXPORTER_OTLP_CERTIFICATE",
        "SSL_CERT_FILE",
    ];
    let Some(path) = variables.into_iter().find_map(std::env::var_os) else {
        return RootCerts::WebPki;
    };
    let pem = std::fs::read(path).unwrap_or_default();
    let mut certificates = Vec::new();
    for item in parse_pem(&pem) {
        if let Ok(PemItem::Certificate(certificate)) = item {
            certificates.push(certificate);
        }
    }
    RootCerts::from(certificates)
}
