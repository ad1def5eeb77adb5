//! The `[forward]` section of the configuration.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Uri};

const TRACES_PATH: &str = "/v1/traces";

/// Where each run's spans are sent once it has settled.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Section")]
pub struct ForwardConfig {
    pub(super) url: Uri,
    pub(super) headers: HeaderMap,
    /// The certificates to trust, in place of the public authorities.
    pub ca_file: Option<PathBuf>,
}

/// The section as the user writes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    endpoint: String,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    ca_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
enum SectionError {
    #[error("`endpoint` must be that of OTLP over HTTP, such as http://collector:4318")]
    Endpoint,
    #[error("HTTP cannot carry one of the `headers`")]
    Header,
}

impl TryFrom<Section> for ForwardConfig {
    type Error = SectionError;

    fn try_from(section: Section) -> Result<Self, SectionError> {
        Ok(Self {
            url: traces_url(&section.endpoint)?,
            headers: header_map(section.headers)?,
            ca_file: section.ca_file,
        })
    }
}

/// The endpoint may be written with the path for traces or without.
fn traces_url(endpoint: &str) -> Result<Uri, SectionError> {
    let base = endpoint.trim_end_matches('/').trim_end_matches(TRACES_PATH);
    match format!("{base}{TRACES_PATH}").parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(url),
        _ => Err(SectionError::Endpoint),
    }
}

fn header_map(written: BTreeMap<String, String>) -> Result<HeaderMap, SectionError> {
    let mut headers = HeaderMap::new();
    for (name, value) in written {
        let name = HeaderName::try_from(name).map_err(|_| SectionError::Header)?;
        let value = HeaderValue::try_from(value).map_err(|_| SectionError::Header)?;
        headers.append(name, value);
    }
    Ok(headers)
}
