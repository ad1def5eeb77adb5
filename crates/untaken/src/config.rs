//! The configuration file.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use untaken_analysis::sampling::Sampling;
use untaken_analysis::{ActionRules, Prices, Rules};
use untaken_ingest::Limits;
use untaken_privacy::PrivacyRules;
use untaken_store::{Checkpoints, Keeping, Options, PinRule, Retention, Sections};

use crate::error::{Error, Result};
use crate::input::in_file;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    key_file: Option<PathBuf>,
    actions: ActionRules,
    privacy: PrivacyRules,
    prices: Prices,
    limits: Limits,
    sampling: Option<Sampling>,
    retention: Option<Retention>,
    pin: Option<Vec<PinRule>>,
    ledger: Option<Checkpoints>,
}

/// Only the store's own file sets what it leaves out back to the defaults, which could delete what another had kept.
pub(crate) fn load(path: &Path, is_the_stores: bool) -> Result<Options> {
    let bytes = std::fs::read(path).map_err(|error| in_file(path, error))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let Config { key_file, actions, privacy, prices, limits, sampling, retention, pin, mut ledger } =
        toml::from_str(&text).map_err(|error| Error::in_text(path.display(), &text, error.into()))?;
    let beside = |other: PathBuf| path.parent().unwrap_or(path).join(other);
    if let Some(Checkpoints { checkpoints: Some(folder), .. }) = &mut ledger {
        *folder = std::path::absolute(beside(folder.clone())).map_err(|error| in_file(path, error))?;
    }
    let mut keeping = Sections { sampling, retention, pin, ledger };
    if is_the_stores {
        let Keeping { sampling, retention, pin, ledger } = keeping.over(Keeping::default());
        keeping =
            Sections { sampling: Some(sampling), retention: Some(retention), pin: Some(pin), ledger: Some(ledger) };
    }
    Ok(Options { key_file: key_file.map(beside), rules: Some(Rules { actions, privacy, prices }), keeping, limits })
}
