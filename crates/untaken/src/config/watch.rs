//! The `[watch]` section of the configuration: the rules to check as runs settle, and the webhook.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use untaken_findings::{WatchFault, WatchedRules};
use untaken_webhook::{SecretSource, WebhookConfig};

use crate::error::{CliError, Result};

/// It has no `Debug`, since it may hold secrets.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WatchSection {
    rules: Vec<PathBuf>,
    webhook: Option<String>,
    webhook_env: Option<String>,
    secret: Option<String>,
    secret_env: Option<String>,
    pages_url: Option<String>,
    ca_file: Option<PathBuf>,
}

impl WatchSection {
    pub(super) fn resolve_paths(&mut self, config_folder: &Path) {
        for path in self.rules.iter_mut().chain(&mut self.ca_file) {
            *path = config_folder.join(&path);
        }
    }

    /// Reads the files of rules, and returns their texts if all of them can be watched.
    pub(crate) fn read_rules(&self) -> Result<Vec<String>> {
        let mut texts = Vec::new();
        for path in &self.rules {
            let bytes = std::fs::read(path).map_err(|error| {
                CliError::in_file(path, format!("[watch] names this file of rules: {error}"))
            })?;
            texts.push(encoding_rs::UTF_8.decode(&bytes).0.into_owned());
        }

        let Err(error) = WatchedRules::parse(texts.clone()) else {
            return Ok(texts);
        };
        let path = &self.rules[error.file_index];
        Err(match error.fault {
            WatchFault::Parse(mistake) => {
                CliError::in_text(path.display(), &texts[error.file_index], mistake)
            }
            WatchFault::NeedsReplay(_) | WatchFault::DuplicateName(_) => {
                CliError::in_file(path, error)
            }
        })
    }

    pub(crate) fn webhook_config(&self) -> Result<Option<WebhookConfig>> {
        let secret = secret_source("secret", &self.secret, &self.secret_env)?;
        let Some(url) = secret_source("webhook", &self.webhook, &self.webhook_env)? else {
            if secret.is_some() || self.pages_url.is_some() || self.ca_file.is_some() {
                return Err(CliError::usage(
                    "[watch] has settings for a webhook, and no `webhook` or `webhook_env`",
                ));
            }
            return Ok(None);
        };
        Ok(Some(WebhookConfig {
            url,
            secret,
            pages_url: self.pages_url.clone(),
            ca_file: self.ca_file.clone(),
        }))
    }
}

fn secret_source(
    key: &str,
    value: &Option<String>,
    variable: &Option<String>,
) -> Result<Option<SecretSource>> {
    match (value, variable) {
        (Some(_), Some(_)) => Err(CliError::usage(format!(
            "[watch] takes `{key}` or `{key}_env`, and not both"
        ))),
        (Some(value), None) => Ok(Some(SecretSource::Value(value.clone()))),
        (None, Some(name)) => Ok(Some(SecretSource::Variable(name.clone()))),
        (None, None) => Ok(None),
    }
}
