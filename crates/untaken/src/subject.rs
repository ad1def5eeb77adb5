//! What a command is pointed at: a fixture file, or a stored run.

use std::path::{Path, PathBuf};

use untaken_assembly::fixture::Fixture;
use untaken_cases::read_fixture;
use untaken_model::RunPrefix;
use untaken_service::{FixtureOptions, GetFixture};
use untaken_store::OpenMode;

use crate::error::Result;
use crate::location::StoreLocation;

pub(crate) enum Subject {
    File(PathBuf),
    Stored(RunPrefix),
}

impl Subject {
    /// An argument names a stored run if it reads as the start of an id, and no file has that name.
    pub(crate) fn from_argument(argument: &Path) -> Self {
        if !argument.exists()
            && let Some(text) = argument.to_str()
            && let Ok(prefix) = text.parse()
        {
            return Self::Stored(prefix);
        }
        Self::File(argument.into())
    }

    pub(crate) fn is_stored(&self) -> bool {
        matches!(self, Self::Stored(_))
    }

    /// `options` apply only to a stored run.
    pub(crate) fn load_fixture(
        &self,
        location: &StoreLocation,
        options: FixtureOptions,
    ) -> Result<Fixture> {
        match self {
            Self::File(path) => Ok(read_fixture(path)?),
            Self::Stored(prefix) => location.open(OpenMode::Read)?.execute(GetFixture {
                id: prefix.clone(),
                options,
            }),
        }
    }

    /// A stored run is replayed with its values as they were sent, since they are written nowhere.
    pub(crate) fn load_fixture_to_replay(&self, location: &StoreLocation) -> Result<Fixture> {
        let options = FixtureOptions {
            session: false,
            keep_sensitive: true,
        };
        self.load_fixture(location, options)
    }
}
