//! Every way in which the store can fail, and the words for each.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use untaken_model::RunId;
use untaken_privacy::KeyError;
use untaken_retention::RemovalReason;

use crate::random::has_object_name;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is in use by another untaken process", .0.display())]
    FolderInUse(PathBuf),
    #[error("{} holds other files and no store; give an empty or new folder", .0.display())]
    NotAStore(PathBuf),
    #[error("{} has format version {found}, and this release reads up to {known}; use a newer untaken", .path.display())]
    NewerFormat {
        path: PathBuf,
        found: u32,
        known: u32,
    },
    #[error("{} is damaged: {reason}. {}", .path.display(), remedy_for_damage(.path))]
    Damaged { path: PathBuf, reason: String },

    #[error("the key {} is missing; give its place with --key-file. No new key is made over existing data", .0.display())]
    KeyMissing(PathBuf),
    #[error("{} is not the key that this store was written with", .0.display())]
    KeyWrong(PathBuf),
    #[error("the key {} cannot be used: {source}", .path.display())]
    KeyUnusable { path: PathBuf, source: KeyError },

    #[error("no run's id starts with {0}")]
    NoSuchRun(String),
    /// The same, for a tenant that has had runs expire or be sampled out.
    #[error(
        "no run's id starts with {0}. If one did, it has expired: nothing is kept of a routine run after the hot tier's time"
    )]
    NoSuchRunOrExpired(String),
    #[error("{prefix} is the start of more than one run's id, such as {} and {}", .runs[0], .runs[1])]
    AmbiguousRun { prefix: String, runs: [RunId; 2] },
    #[error("only log records of run {0} have arrived, and no span")]
    OnlyLogs(RunId),
    #[error("the payloads of run {} have {}", .0, describe_removal(*.1))]
    PayloadsGone(RunId, RemovalReason),
    #[error("the payloads of run {0} have gone already; it can be pinned without them")]
    NoPayloadsToPin(RunId),
    #[error(
        "run {0} has nothing in the cold tier: it did nothing consequential, or that has expired"
    )]
    NotInColdTier(RunId),
    #[error(
        "no finding has that id; `untaken findings` lists them. A finding goes with the last of its runs"
    )]
    NoSuchFinding,

    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}; try again")]
    Conflict(#[from] Conflict),
    #[error("the read was stopped, because nobody waits for it")]
    Cancelled,

    #[error("{}: {source}", .path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("the system's random numbers: {0}")]
    Random(#[from] getrandom::Error),
    #[error("the catalog failed: {0}")]
    Catalog(#[from] rusqlite::Error),
    #[error("the ledger failed: {0}")]
    Ledger(#[from] untaken_ledger::Error),
    #[error("a table could not be encoded: {0}")]
    Encoding(#[from] parquet::errors::ParquetError),
    /// PostgreSQL or S3 failed. A permanent failure, such as a wrong password, will happen again.
    #[error("{service} cannot be used: {reason}")]
    Service {
        service: String,
        reason: String,
        is_permanent: bool,
    },
    /// A write to the store failed, and its sender should retry whatever the cause was. The requests
    /// of one group commit all share this error.
    #[error(transparent)]
    WriteFailed(Arc<Error>),
}

/// A request or a configuration that is wrong as it stands. Retrying will not help.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{} is a backup that did not finish; delete it", .0.display())]
    UnfinishedBackup(PathBuf),
    #[error("{} is not empty; give a new folder elsewhere", .0.display())]
    BackupTargetNotEmpty(PathBuf),
    #[error("{} is inside the data folder; give a new folder elsewhere", .0.display())]
    BackupTargetInsideStore(PathBuf),

    #[error("this store has moved to a fleet; give the fleet's --config, or delete {} to use the old copy", .marker.display())]
    MovedToFleet { marker: PathBuf },
    #[error("{} holds a store, and the fleet is empty. Move it there with `untaken migrate`, or give another folder", .0.display())]
    NotMigrated(PathBuf),
    #[error("{} holds a store already, and two cannot be joined", .0.display())]
    FleetNotEmpty(PathBuf),
    #[error("the store is damaged; `untaken repair --dry-run` says where")]
    MigratingDamagedStore,

    #[error("`catalog` under [fleet] is not like postgres://USER@HOST/DATABASE: {0}")]
    CatalogUrl(String),
    #[error(
        "{catalog} has the encoding {encoding}, which cannot hold every name; make a database with ENCODING 'UTF8'"
    )]
    CatalogEncoding { catalog: String, encoding: String },
    #[error("`sslrootcert` {path} cannot be used: {reason}")]
    RootCertificate { path: String, reason: String },
    #[error("this machine has no root certificates; name some with SSL_CERT_FILE")]
    NoRootCertificates,
    #[error("`endpoint` under [fleet] must begin with http:// or https://")]
    EndpointScheme,
    #[error("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for {endpoint}")]
    NoCredentials { endpoint: String },
    #[error("{service} cannot be used: {reason}")]
    ServiceMisconfigured { service: String, reason: String },
    #[error("{} is in none of this fleet's buckets", .0.display())]
    OutsideBuckets(PathBuf),
    #[error("{} belongs to another catalog; give that catalog, or another place", .0.display())]
    BucketOfAnotherCatalog(PathBuf),
    #[error("{} is not where this catalog's objects are; to move a tier, copy it there first", .0.display())]
    BucketLacksObjects(PathBuf),

    #[error(
        "a token needs a scope and one tenant; only an ingest-only token may have several tenants"
    )]
    TokenShape,
    #[error(
        "no active token has that id, and no single one has that name; see `untaken token list`"
    )]
    NoSuchToken,
    #[error("the tenant's name cannot be used in a signing key")]
    TenantCannotSign,

    #[error("run {0} cannot be held until a time that has passed")]
    HoldInThePast(RunId),
    #[error("run {0} is under a legal hold; lift that first, with --remove")]
    UnderLegalHold(RunId),
    #[error(
        "run {0} is pinned with its payloads; give --payloads again, or --remove that pin first"
    )]
    PinnedWithPayloads(RunId),
    #[error("run {0} is no longer kept; `untaken show` says why")]
    NoLongerKept(RunId),
    #[error("run {0} has no pin that `untaken pin` made")]
    NotPinned(RunId),
    #[error("name one person, by a value with a letter or a digit in it")]
    NotAnIdentifier,

    #[error("a bundle holds up to {0} runs; give a shorter period")]
    BundleTooLarge(usize),
    #[error("the cold tier has no run that began in that period")]
    BundleEmpty,
}

/// Another node of the fleet got in the way. Retrying should help.
#[derive(Debug, thiserror::Error)]
pub enum Conflict {
    #[error("another node has been busy with the store for {minutes} minutes")]
    Busy { minutes: u64 },
    #[error("this node's lease on {job} ran out, and another node has taken over")]
    LeaseLost { job: &'static str },
    #[error("the key has been rotated, and {} is not the new one yet", .0.display())]
    StaleKey(PathBuf),
    #[error("the clean-up of unused files interrupted this write")]
    Swept,
    #[error("another node changed these runs while they were being settled")]
    Overtaken,
    #[error(
        "a file that this read needed has been deleted, by an erasure or because the read took longer than `grace_seconds` under [fleet]"
    )]
    ReadOutlived,
}

fn remedy_for_damage(path: &Path) -> &'static str {
    // A table's file is inside a folder that has an object's name.
    let is_object = has_object_name(path) || path.parent().is_some_and(has_object_name);
    if is_object {
        "Put back its copy from a backup, or run `untaken repair --dry-run`"
    } else {
        "Restore the store from a backup"
    }
}

fn describe_removal(reason: RemovalReason) -> &'static str {
    match reason {
        RemovalReason::Erased => "been erased",
        RemovalReason::SampledOut | RemovalReason::NoAgent => "been sampled out",
        RemovalReason::Expired => "expired",
    }
}

impl Error {
    pub(crate) fn damaged(path: &Path, reason: impl ToString) -> Self {
        Self::Damaged {
            path: path.into(),
            reason: reason.to_string(),
        }
    }

    pub(crate) fn damaged_catalog(reason: impl ToString) -> Self {
        Self::damaged(Path::new("the catalog"), reason)
    }
}

pub(crate) trait WithPath<T> {
    /// Adds to an I/O error the file that it is about.
    fn with_path(self, path: &Path) -> Result<T>;
}

impl<T> WithPath<T> for io::Result<T> {
    fn with_path(self, path: &Path) -> Result<T> {
        self.map_err(|source| Error::Io {
            path: path.into(),
            source,
        })
    }
}

/// For work that goes on after one of its steps has failed, and reports the first failure at the end.
#[derive(Default)]
pub(crate) struct FirstError(Option<Error>);

impl FirstError {
    /// Returns the step's value if the step succeeded.
    pub(crate) fn record<T>(&mut self, result: Result<T>) -> Option<T> {
        match result {
            Ok(value) => Some(value),
            Err(error) => {
                self.0.get_or_insert(error);
                None
            }
        }
    }

    pub(crate) fn into_result(self) -> Result<()> {
        match self.0 {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}
