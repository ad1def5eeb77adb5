//! The configuration file.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Deserializer, de};
use untaken_analysis::{ActionRules, Rules};
use untaken_ingest::Limits;
use untaken_privacy::PrivacyRules;
use untaken_store::Options;

use crate::error::{Error, Result};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Config {
    key_file: Option<PathBuf>,
    actions: ActionRules,
    privacy: PrivacyRules,
    limits: Limits,
    sampling: Option<Sampling>,
    retention: Option<Retention>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Sampling {
    #[serde(deserialize_with = "share")]
    keep_rate: f64,
    grace: jiff::Span,
    never: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Retention {
    payloads: jiff::Span,
    hot: jiff::Span,
    cold: jiff::Span,
}

fn share<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    let share = f64::deserialize(deserializer)?;
    if (0.0..=1.0).contains(&share) { Ok(share) } else { Err(de::Error::custom("a rate must be from 0.0 to 1.0")) }
}

impl Config {
    pub(crate) fn load(path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| Error::usage(format!("{}: {error}", path.display())))?;
        let text = encoding_rs::UTF_8.decode(&bytes).0;
        let mut config: Self =
            toml::from_str(&text).map_err(|error| Error::in_text(path.display(), &text, error.into()))?;
        config.key_file = config.key_file.map(|key| path.parent().unwrap_or(path).join(key));
        Ok(config)
    }

    /// Whether it has sections that are checked and that this release does not act on.
    pub(crate) fn asks_to_drop_data(&self) -> bool {
        self.sampling.is_some() || self.retention.is_some()
    }

    pub(crate) fn into_options(self) -> Options {
        Options {
            key_file: self.key_file,
            rules: Some(Rules { actions: self.actions, privacy: self.privacy }),
            limits: self.limits,
        }
    }
}
