//! What a command is pointed at: a fixture file, or a stored run.

use std::path::{Path, PathBuf};

use untaken_assembly::fixture::{Fixture, Prose, Turn};
use untaken_model::{Run, RunPrefix};
use untaken_server::FixtureOptions;
use untaken_store::Access;

use crate::error::Result;
use crate::input::{self, in_file};
use crate::location::Location;

pub(crate) enum Subject {
    File(PathBuf),
    Stored(RunPrefix),
}

impl Subject {
    pub(crate) fn of(typed: &Path) -> Self {
        let run = typed
            .to_str()
            .filter(|_| !typed.exists())
            .and_then(|text| text.parse().ok());
        run.map_or_else(|| Self::File(typed.into()), Self::Stored)
    }

    /// `options` are for a stored run.
    pub(crate) fn fixture(&self, location: &Location, options: FixtureOptions) -> Result<Fixture> {
        match self {
            Self::File(path) => read(path),
            Self::Stored(run) => location.open(Access::Read)?.fixture(run.clone(), options),
        }
    }
}

pub(crate) fn read(path: &Path) -> Result<Fixture> {
    Fixture::parse(&input::text(path)?).map_err(|error| in_file(path, error))
}

pub(crate) fn write(path: &Path, fixture: &Fixture) -> Result {
    crate::output::write(path, &format!("{:#}\n", serde_json::json!(fixture)))
}

/// The run of each turn, as `view` gives it.
pub(crate) fn runs(
    fixture: &Fixture,
    source: &Path,
    prose: &Prose,
    view: fn(&Turn, &Prose) -> Option<Run>,
) -> Result<Vec<Run>> {
    let runs = fixture
        .turns
        .iter()
        .map(|turn| view(turn, prose))
        .collect::<Option<Vec<_>>>();
    runs.ok_or_else(|| in_file(source, "a turn has no `rows`, so it can only be replayed"))
}
