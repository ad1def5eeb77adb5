//! Reads the configuration file.

mod secrets;
mod watch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use untaken_assembly::{ActionRules, Dialects, Prices, RuleSections};
use untaken_ingest::Limits;
use untaken_privacy::PrivacyRules;
use untaken_retention::sampling::Sampling;
use untaken_retention::{CheckpointConfig, PinRule, RetentionPeriods, RetentionSections};
use untaken_server::ForwardConfig;
use untaken_service::EndpointConfig;
use untaken_store::{Fleet, Options};

use self::watch::WatchSection;
use crate::error::{CliError, Result};

#[derive(Default)]
pub(crate) struct Config {
    pub(crate) store_options: Options,
    pub(crate) forward: Option<ForwardConfig>,
    pub(crate) models: BTreeMap<String, EndpointConfig>,
    pub(crate) watch: Option<WatchSection>,
}

impl Config {
    /// For a command that records the configuration. No other needs the files of watched rules.
    pub(crate) fn options_with_watched_rules(&self) -> Result<Options> {
        let mut options = self.store_options.clone();
        if let Some(watch) = &self.watch {
            options.watched_rules = Some(watch.read_rules()?);
        }
        Ok(options)
    }
}

/// The file as the user writes it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ConfigFile {
    key_file: Option<PathBuf>,
    actions: Option<ActionRules>,
    privacy: Option<PrivacyRules>,
    prices: Option<Prices>,
    dialect: Option<Dialects>,
    limits: Limits,
    sampling: Option<Sampling>,
    retention: Option<RetentionPeriods>,
    pin: Option<Vec<PinRule>>,
    ledger: Option<CheckpointConfig>,
    fleet: Option<Fleet>,
    forward: Option<ForwardConfig>,
    watch: Option<WatchSection>,
    models: BTreeMap<String, EndpointConfig>,
}

pub(crate) fn load(path: &Path) -> Result<Config> {
    let bytes = std::fs::read(path).map_err(|error| CliError::in_file(path, error))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut file: ConfigFile = toml::from_str(&text).map_err(|error| {
        let error = secrets::hide_in_error(error.into());
        CliError::in_text(path.display(), &secrets::hide_in_file(&text), error)
    })?;

    if let Some(fleet) = &file.fleet
        && fleet.ballista.is_some()
        && !cfg!(feature = "ballista")
    {
        return Err(CliError::in_file(
            path,
            "`ballista` under [fleet] needs an untaken that was built with `--features ballista`",
        ));
    }
    file.resolve_paths(path.parent().unwrap_or(path))
        .map_err(|error| CliError::in_file(path, error))?;
    Ok(file.into_config())
}

impl ConfigFile {
    /// A relative path in the file starts from the folder that the file is in.
    fn resolve_paths(&mut self, config_folder: &Path) -> std::io::Result<()> {
        if let Some(key_file) = &mut self.key_file {
            *key_file = config_folder.join(&key_file);
        }
        if let Some(ledger) = &mut self.ledger
            && let Some(checkpoints) = &mut ledger.checkpoints
        {
            // The store records this path, and other processes read it from other folders.
            *checkpoints = std::path::absolute(config_folder.join(&checkpoints))?;
        }
        if let Some(watch) = &mut self.watch {
            watch.resolve_paths(config_folder);
        }
        if let Some(forward) = &mut self.forward
            && let Some(ca_file) = &mut forward.ca_file
        {
            *ca_file = config_folder.join(&ca_file);
        }
        Ok(())
    }

    fn into_config(self) -> Config {
        let store_options = Options {
            key_file: self.key_file,
            rules: RuleSections {
                actions: self.actions,
                privacy: self.privacy,
                prices: self.prices,
                dialect: self.dialect,
            },
            retention: RetentionSections {
                sampling: self.sampling,
                retention: self.retention,
                pin: self.pin,
                ledger: self.ledger,
            },
            watched_rules: None,
            limits: self.limits,
            fleet: self.fleet,
            forwards: self.forward.is_some(),
            progress: None,
        };
        Config {
            store_options,
            forward: self.forward,
            models: self.models,
            watch: self.watch,
        }
    }
}
