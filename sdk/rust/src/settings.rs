//! Where telemetry goes.

use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanProcessor, TracerProviderBuilder};
use percent_encoding::percent_decode_str;

use crate::delivery::{self, Guard, warn};

pub(crate) const DEFAULT_ENDPOINT: &str = "http://127.0.0.1:4318";

/// Whether raw values, rationales and names are sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Payloads {
    /// Only to an endpoint that identifies itself as Untaken.
    Auto,
    /// To the endpoint, whatever it is.
    Always,
    /// Never.
    Off,
}

/// Settings that win over the environment's.
#[derive(Default)]
#[must_use]
pub struct Settings {
    endpoint: Option<String>,
    token: Option<String>,
    payloads: Option<Payloads>,
    pub(crate) resource: Option<Resource>,
    pub(crate) provider: TracerProviderBuilder,
    is_shared: bool,
}

pub(crate) struct Destination {
    pub(crate) url: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) payloads: Payloads,
    /// The app's own exporter sends the same spans to the same place.
    pub(crate) is_shared: bool,
}

impl Settings {
    /// The server's URL, in place of `UNTAKEN_ENDPOINT`.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self {
            endpoint: Some(url.into()),
            ..self
        }
    }

    /// A bearer token, in place of `UNTAKEN_TOKEN`.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self {
            token: Some(token.into()),
            ..self
        }
    }

    /// In place of `UNTAKEN_PAYLOADS`.
    pub fn payloads(self, payloads: Payloads) -> Self {
        Self {
            payloads: Some(payloads),
            ..self
        }
    }

    /// The app's resource, in place of the one that the environment describes.
    pub fn resource(self, resource: Resource) -> Self {
        Self {
            resource: Some(resource),
            ..self
        }
    }

    /// Also hands each span, which holds nothing raw, to a processor that feeds the app's own backend.
    pub fn share_with(self, processor: impl SpanProcessor + 'static) -> Self {
        Self {
            provider: self.provider.with_span_processor(processor),
            is_shared: true,
            ..self
        }
    }

    /// Starts the SDK. It must come before any other use of it.
    pub fn init(self) -> Guard {
        delivery::start(self)
    }

    /// `None` where nothing is to be sent.
    pub(crate) fn destination(&self) -> Option<Destination> {
        if variable("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            return None;
        }
        let own = self
            .endpoint
            .clone()
            .or_else(|| variable("UNTAKEN_ENDPOINT"));
        let general = variable("OTEL_EXPORTER_OTLP_ENDPOINT").filter(|_| own.is_none());
        // They may hold another backend's key.
        let headers = variable("OTEL_EXPORTER_OTLP_HEADERS")
            .filter(|_| general.is_some())
            .unwrap_or_default();
        let decoded = |text: &str| {
            percent_decode_str(text.trim())
                .decode_utf8_lossy()
                .into_owned()
        };
        let headers = headers
            .split(',')
            .filter_map(|pair| pair.split_once('='))
            .map(|(k, v)| (decoded(k), decoded(v)));
        let token = self.token.clone().or_else(|| variable("UNTAKEN_TOKEN"));
        Some(Destination {
            is_shared: self.is_shared && general.is_some(),
            url: own
                .or(general)
                .as_deref()
                .unwrap_or(DEFAULT_ENDPOINT)
                .trim_end_matches('/')
                .into(),
            headers: headers
                .chain(token.map(|token| ("authorization".into(), format!("Bearer {token}"))))
                .collect(),
            payloads: self.payloads.unwrap_or_else(payloads_from_environment),
        })
    }
}

impl Destination {
    pub(crate) fn is_url(&self) -> bool {
        let uri = self.url.parse::<ureq::http::Uri>();
        uri.is_ok_and(|it| {
            matches!(it.scheme_str(), Some("http" | "https"))
                && it.host().is_some_and(|it| !it.is_empty())
        })
    }
}

fn payloads_from_environment() -> Payloads {
    match variable("UNTAKEN_PAYLOADS")
        .map(|it| it.to_lowercase())
        .as_deref()
    {
        None | Some("auto") => Payloads::Auto,
        Some("always") => Payloads::Always,
        Some("off") => Payloads::Off,
        Some(_) => {
            warn(format_args!("UNTAKEN_PAYLOADS must be auto, always or off"));
            Payloads::Off
        }
    }
}

pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}
