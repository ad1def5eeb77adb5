//! The configuration file.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use untaken_assembly::{ActionRules, Prices, RuleSections};
use untaken_ingest::Limits;
use untaken_privacy::PrivacyRules;
use untaken_retention::sampling::Sampling;
use untaken_retention::{Checkpoints, PinRule, Retention, Sections};
use untaken_server::Forward;
use untaken_store::{Fleet, Options};

use crate::error::{Error, Result};
use crate::input::in_file;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Config {
    key_file: Option<PathBuf>,
    actions: Option<ActionRules>,
    privacy: Option<PrivacyRules>,
    prices: Option<Prices>,
    limits: Limits,
    sampling: Option<Sampling>,
    retention: Option<Retention>,
    pin: Option<Vec<PinRule>>,
    ledger: Option<Checkpoints>,
    fleet: Option<Fleet>,
    forward: Option<Forward>,
}

#[derive(Default)]
pub(crate) struct Loaded {
    pub(crate) options: Options,
    pub(crate) forward: Option<Forward>,
}

pub(crate) fn load(path: &Path) -> Result<Loaded> {
    let bytes = std::fs::read(path).map_err(|error| in_file(path, error))?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let Config {
        key_file,
        actions,
        privacy,
        prices,
        limits,
        sampling,
        retention,
        pin,
        mut ledger,
        fleet,
        mut forward,
    } = toml::from_str(&text)
        .map_err(|error| Error::in_text(path.display(), &text, error.into()))?;
    if !cfg!(feature = "ballista") && fleet.as_ref().is_some_and(|it| it.ballista.is_some()) {
        return Err(in_file(
            path,
            "`ballista` under [fleet] needs an untaken that was built with `--features ballista`",
        ));
    }
    let beside = |other: PathBuf| path.parent().unwrap_or(path).join(other);
    if let Some(Checkpoints {
        checkpoints: Some(folder),
        ..
    }) = &mut ledger
    {
        *folder =
            std::path::absolute(beside(folder.clone())).map_err(|error| in_file(path, error))?;
    }
    if let Some(Forward {
        ca_file: Some(file),
        ..
    }) = &mut forward
    {
        *file = beside(file.clone());
    }
    let keeping = Sections {
        sampling,
        retention,
        pin,
        ledger,
    };
    let rules = RuleSections {
        actions,
        privacy,
        prices,
    };
    let key_file = key_file.map(beside);
    Ok(Loaded {
        options: Options {
            key_file,
            rules,
            keeping,
            limits,
            fleet,
            forwards: forward.is_some(),
            progress: None,
        },
        forward,
    })
}
