//! Works out where telemetry goes, from the app's settings and the environment.

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanProcessor, TracerProviderBuilder};
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

use crate::environment::env_var;
use crate::warning::warn;

pub(crate) const DEFAULT_ENDPOINT: &str = "http://127.0.0.1:4318";

/// Whether to send payloads, which hold raw values, rationales and people's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payloads {
    /// Send them only if the endpoint identifies itself as Untaken.
    Auto,
    /// Send them to the endpoint, whatever it is.
    Always,
    /// Never send them.
    Off,
}

/// Settings that override the environment variables. Apply them with [`Settings::init`].
#[derive(Default)]
#[must_use]
pub struct Settings {
    endpoint: Option<String>,
    token: Option<String>,
    payloads: Option<Payloads>,
    pub(crate) resource: Option<Resource>,
    /// Holds the span processors that the app has added.
    pub(crate) provider_builder: TracerProviderBuilder,
    has_app_processor: bool,
}

/// The endpoint to export to, and what to send there.
pub(crate) struct Destination {
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) payloads: Payloads,
    /// True if the app's own exporter sends the same spans to the same endpoint.
    pub(crate) is_shared_with_app: bool,
}

impl Settings {
    /// Sets the server's URL, overriding `UNTAKEN_ENDPOINT`.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self {
            endpoint: Some(url.into()),
            ..self
        }
    }

    /// Sets the bearer token, overriding `UNTAKEN_TOKEN`.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self {
            token: Some(token.into()),
            ..self
        }
    }

    /// Sets whether payloads are sent, overriding `UNTAKEN_PAYLOADS`.
    pub fn payloads(self, payloads: Payloads) -> Self {
        Self {
            payloads: Some(payloads),
            ..self
        }
    }

    /// Sets the OpenTelemetry resource, overriding the one that the environment describes.
    pub fn resource(self, resource: Resource) -> Self {
        Self {
            resource: Some(resource),
            ..self
        }
    }

    /// Also hands each span to a processor that feeds the app's own backend. Spans hold no raw
    /// values.
    pub fn share_with(self, processor: impl SpanProcessor + 'static) -> Self {
        Self {
            provider_builder: self.provider_builder.with_span_processor(processor),
            has_app_processor: true,
            ..self
        }
    }

    /// Returns `None` if the SDK is disabled.
    pub(crate) fn destination(&self) -> Option<Destination> {
        if env_var("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return None;
        }

        let mut headers = Vec::new();
        let mut is_shared_with_app = false;
        let endpoint = if let Some(endpoint) = &self.endpoint {
            endpoint.clone()
        } else if let Some(endpoint) = env_var("UNTAKEN_ENDPOINT") {
            endpoint
        } else if let Some(endpoint) = env_var("OTEL_EXPORTER_OTLP_ENDPOINT") {
            // These headers may hold the key of another backend, so they go to no other endpoint.
            headers = otlp_headers_from_environment();
            is_shared_with_app = self.has_app_processor;
            endpoint
        } else {
            DEFAULT_ENDPOINT.to_owned()
        };

        if let Some(token) = self.token.clone().or_else(|| env_var("UNTAKEN_TOKEN")) {
            headers.push(("authorization".into(), format!("Bearer {token}")));
        }
        Some(Destination {
            url: endpoint.trim_end_matches('/').to_owned(),
            headers,
            payloads: self.payloads.unwrap_or_else(payloads_from_environment),
            is_shared_with_app,
        })
    }
}

impl Destination {
    /// Returns true if the URL has a host and its scheme is `http` or `https`.
    pub(crate) fn has_valid_url(&self) -> bool {
        let Ok(uri) = self.url.parse::<Uri>() else {
            return false;
        };
        let has_host = uri.host().is_some_and(|host| !host.is_empty());
        has_host && matches!(uri.scheme_str(), Some("http" | "https"))
    }
}

/// Parses `OTEL_EXPORTER_OTLP_HEADERS`, which has the form `name=value,name=value`.
fn otlp_headers_from_environment() -> Vec<(String, String)> {
    let list = env_var("OTEL_EXPORTER_OTLP_HEADERS").unwrap_or_default();
    list.split(',')
        .filter_map(|header| header.split_once('='))
        .map(|(name, value)| (percent_decode(name), percent_decode(value)))
        .collect()
}

fn percent_decode(text: &str) -> String {
    percent_decode_str(text.trim())
        .decode_utf8_lossy()
        .into_owned()
}

fn payloads_from_environment() -> Payloads {
    let Some(value) = env_var("UNTAKEN_PAYLOADS") else {
        return Payloads::Auto;
    };
    match value.to_lowercase().as_str() {
        "auto" => Payloads::Auto,
        "always" => Payloads::Always,
        "off" => Payloads::Off,
        _ => {
            warn("UNTAKEN_PAYLOADS must be auto, always or off");
            Payloads::Off
        }
    }
}
