//! The configuration file.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use untaken_analysis::sampling::Sampling;
use untaken_analysis::{ActionRules, Prices, Rules};
use untaken_ingest::Limits;
use untaken_privacy::PrivacyRules;
use untaken_store::{Checkpoints, Keeping, Options, PinRule, Retention};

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

/// A file that is not the store's own, and says nothing of what is kept, must not shorten that to the defaults.
pub(crate) fn load(path: &Path, is_the_stores: bool) -> Result<Options> {
    let bytes = std::fs::read(path).map_err(|error| in_file(path, error))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let Config { key_file, actions, privacy, prices, limits, sampling, retention, pin, ledger } =
        toml::from_str(&text).map_err(|error| Error::in_text(path.display(), &text, error.into()))?;
    let beside = |other: PathBuf| path.parent().unwrap_or(path).join(other);
    let says_what_is_kept =
        is_the_stores || sampling.is_some() || retention.is_some() || pin.is_some() || ledger.is_some();
    let mut ledger = ledger.unwrap_or_default();
    ledger.checkpoints = ledger
        .checkpoints
        .map(|it| std::path::absolute(beside(it)))
        .transpose()
        .map_err(|error| in_file(path, error))?;
    let keeping = Keeping {
        sampling: sampling.unwrap_or_default(),
        retention: retention.unwrap_or_default(),
        pin: pin.unwrap_or_default(),
        ledger,
    };
    Ok(Options {
        key_file: key_file.map(beside),
        rules: Some(Rules { actions, privacy, prices }),
        keeping: says_what_is_kept.then_some(keeping),
        limits,
    })
}
