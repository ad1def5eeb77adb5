//! An HTTP client for tests, and assertions on its replies.

use serde_json::Value;
use ureq::http::{HeaderMap, Response};

pub(crate) const JSON: (&str, &str) = ("content-type", "application/json");
pub(crate) const PROTOBUF: (&str, &str) = ("content-type", "application/x-protobuf");

/// A client that uses no proxy, follows no redirect, and returns a reply of any status.
pub(crate) fn client() -> ureq::Agent {
    ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .max_redirects(0)
        .build()
        .into()
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    /// Reads the whole response.
    pub(crate) fn of(response: Result<Response<ureq::Body>, ureq::Error>) -> Self {
        let (parts, mut body) = response.unwrap().into_parts();
        Self {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: body.read_to_vec().unwrap(),
        }
    }

    /// Asserts the status, and that the body contains the text.
    #[track_caller]
    pub(crate) fn says(self, status: u16, text: &str) -> Self {
        let body = self.text();
        assert!(
            self.status == status && body.contains(text),
            "wanted {status} and {text:?}, got {}: {body}",
            self.status,
        );
        self
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}
