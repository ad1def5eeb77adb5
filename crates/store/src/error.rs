use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use untaken_model::RunId;
use untaken_privacy::KeyError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is in use by another untaken process", .0.display())]
    Held(PathBuf),
    #[error("{} holds other files and no store; give an empty or new folder", .0.display())]
    NotAStore(PathBuf),
    #[error("the key {} is missing; give its place with --key-file. No new key is made over existing data", .0.display())]
    KeyMissing(PathBuf),
    #[error("{} is not the key that this store was written with", .0.display())]
    KeyWrong(PathBuf),
    #[error("the key {} cannot be used: {source}", .path.display())]
    Key { path: PathBuf, source: KeyError },
    #[error("{} has format version {found}, and this release reads up to {known}; use a newer untaken", .path.display())]
    Newer {
        path: PathBuf,
        found: u32,
        known: u32,
    },
    #[error("{} is damaged: {reason}. {}", .path.display(), way_on(.path))]
    Damaged { path: PathBuf, reason: String },
    #[error("no run's id starts with {0}")]
    NoSuchRun(String),
    #[error(
        "no run's id starts with {0}. If one did, it has expired: nothing is kept of a routine run after the hot tier's time"
    )]
    NoSuchRunNow(String),
    #[error("the payloads of run {0} have {1}")]
    PayloadsGone(RunId, &'static str),
    #[error(
        "run {0} has nothing in the cold tier: it did nothing consequential, or that has expired"
    )]
    NotCold(RunId),
    /// A request that cannot be met as it stands.
    #[error("{0}")]
    Refused(String),
    #[error("the ledger failed: {0}")]
    Ledger(#[from] untaken_ledger::Error),
    #[error("{prefix} is the start of more than one run's id, such as {} and {}", .runs[0], .runs[1])]
    AmbiguousRun { prefix: String, runs: [RunId; 2] },
    #[error("only log records of run {0} have arrived, and no span")]
    OnlyLogs(RunId),
    #[error("{}: {source}", .path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("the catalog failed: {0}")]
    Catalog(#[from] rusqlite::Error),
    /// PostgreSQL or S3. A refusal will be the same next time.
    #[error("{place} cannot be used: {why}")]
    Service {
        place: String,
        why: String,
        is_refusal: bool,
    },
    /// Another node got in the way.
    #[error("{0}; try again")]
    Again(String),
    #[error("a table could not be encoded: {0}")]
    Encoding(#[from] parquet::errors::ParquetError),
    /// One write failed for all the requests that shared it.
    #[error(transparent)]
    Shared(Arc<Error>),
}

fn way_on(path: &Path) -> &'static str {
    match path.ancestors().take(2).any(crate::objects::is_object) {
        true => "Put back its copy from a backup, or run `untaken repair --dry-run`",
        false => "Restore the store from a backup",
    }
}

impl Error {
    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged {
            path: path.into(),
            reason: reason.to_string(),
        }
    }
}

pub(crate) trait At<T> {
    /// Names the file that an I/O error is about.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io {
            path: path.into(),
            source,
        })
    }
}
