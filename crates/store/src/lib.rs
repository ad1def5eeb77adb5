//! The store: immutable objects under a catalog. These are a folder and SQLite, or for a fleet S3 and PostgreSQL.
//!
//! Records are first appended to an encrypted batch object. Settling later moves each run into a segment: one Parquet
//! file a table, and one encrypted payload object. An object counts only once the catalog names it, and one catalog
//! transaction makes each change, so a crash leaves at worst a file to sweep.

mod advance;
mod aggregates;
mod alone;
mod append;
mod archive;
mod backup;
pub mod bundle;
mod catalog;
mod clock;
mod cold;
mod columns;
mod erase;
mod error;
mod fleet;
mod folder;
mod forward;
mod join;

mod keyring;
mod ledger;
mod migrate;
mod objects;
mod person;
mod pins;
mod position;
mod read;
mod repair;
mod retire;
mod revise;
mod scan;
mod segment;
mod settings;
mod settle;
mod stream;
mod sweep;
mod tokens;
mod turns;
mod upkeep;
mod verify;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use untaken_assembly::RuleSections;
use untaken_codec::Bundle;
use untaken_ingest::Limits;
use untaken_model::Tenant;
use untaken_retention::{Counts, Sections};

pub use self::aggregates::Total;
pub use self::append::{Appended, Repeats};
pub use self::backup::BackedUp;
use self::catalog::Catalog;
pub use self::cold::{ALL_TIME, Choice, Restored};
pub use self::columns::{ARRIVED_AT, RUN_ID, VERSION, rows, rows_of_runs, schema};
pub use self::erase::Erased;
pub use self::error::{Error, Result};
pub use self::fleet::{CATCH_UP, Fleet};
pub use self::folder::{Access, Announced, holds_store, is_held, server_of, was_written};
use self::keyring::Keyring;
pub use self::ledger::{Asked, Event};
pub use self::migrate::Migrated;
pub use self::objects::Bucket;
use self::objects::Objects;
pub use self::read::{HotFile, Snapshot};
pub use self::repair::Repaired;
pub use self::revise::Revision;
use self::settings::Settings;
pub use self::settings::Waiting;
pub use self::settle::{Settled, Which};
pub use self::tokens::{Scope, Token, new_secret};
pub use self::turns::MissingTurns;
pub use self::upkeep::{Mode, Tended};

#[derive(Clone, Default)]
pub struct Options {
    /// By default the key is in the folder.
    pub key_file: Option<PathBuf>,
    /// A writer records its rules. The rest are the recorded ones, so that a run reads the same whoever settles it.
    pub rules: RuleSections,
    /// Recorded and remembered likewise.
    pub keeping: Sections,
    pub limits: Limits,
    /// With this, the folder holds only what is this node's own.
    pub fleet: Option<Fleet>,
    /// Whether the runs that settle wait for [`Store::forward`].
    pub forwards: bool,
    pub progress: Option<Progress>,
}

/// Is told how many runs [`Store::revise`] has been through, of how many.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

pub struct Store {
    fleet: Option<Fleet>,
    forwards: bool,
    catalog: Catalog,
    objects: Objects,
    keyring: Keyring,
    settings: RwLock<Arc<Settings>>,
    progress: Option<Progress>,
    tokens: RwLock<tokens::Tokens>,
    /// So that an older reading of the tokens or the settings never takes the place of a newer one.
    loading: Mutex<()>,
    limits: Limits,
    appends: append::Queue,
    settling: Mutex<()>,
    retired: retire::Retired,
    footers: segment::Footers,
    backlog: Backlog,
    /// Last, so that the folder is held until all else is closed.
    lock: folder::Lock,
}

impl Store {
    /// A writer makes the folder and the key if they are new, and sweeps up after a crash.
    pub fn open(folder: &Path, access: Access, options: Options) -> Result<Self> {
        let lock = folder::Lock::take(folder, access)?;
        let (catalog, objects) = match &options.fleet {
            Some(fleet) => join::join(folder, fleet)?,
            None => {
                migrate::must_not_have_moved(folder)?;
                (
                    Catalog::Sqlite(catalog::Sqlite::open(folder, access)?),
                    Objects::new(folder),
                )
            }
        };
        if options.fleet.is_some()
            && Objects::new(folder).exist()
            && catalog.read(join::is_empty)?
        {
            let folder = folder.display();
            return Err(Error::Refused(format!(
                "{folder} holds a store, and the fleet is empty. Move it there with `untaken migrate`, or give another folder"
            )));
        }
        let holds_objects = access == Access::Write && options.fleet.is_none();
        let keyring = Keyring::open(
            options.key_file.unwrap_or_else(|| folder.join("key")),
            &catalog,
            access,
        )?;
        if holds_objects {
            objects.prepare()?;
        }
        let settings = catalog
            .read(|it| Settings::amended(it, options.rules.clone(), options.keeping.clone()))?;
        let store = Self {
            fleet: options.fleet,
            forwards: options.forwards,
            tokens: RwLock::default(),
            loading: Mutex::default(),
            settings: RwLock::new(settings.into()),
            progress: options.progress,
            catalog,
            objects,
            keyring,
            limits: options.limits,
            appends: append::Queue::default(),
            settling: Mutex::default(),
            retired: retire::Retired::default(),
            footers: segment::Footers::default(),
            backlog: Backlog::default(),
            lock,
        };
        if access == Access::Write {
            store.configure(options.rules, options.keeping)?;
        }
        store.catch_up()?;
        holds_objects
            .then(|| store.sweep_folder())
            .transpose()
            .map(|_| store)
    }

    pub fn fleet(&self) -> Option<&Fleet> {
        self.fleet.as_ref()
    }

    /// For a fleet, its catalog's URL without a password.
    pub fn place(&self) -> PathBuf {
        self.catalog
            .postgres()
            .map_or_else(|| self.objects.root().into(), |it| it.place())
    }

    /// Learns what other nodes have done to the tokens and the backlog.
    pub fn catch_up(&self) -> Result<()> {
        *self.backlog.0.lock() = self.catalog.read(catalog::pending::volume)?;
        self.reload_tokens()
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// Tells commands that find the folder held where to reach this process.
    pub fn announce(&self, server: &Announced) -> Result<()> {
        self.lock.announce(server)
    }

    pub fn tenants(&self) -> Result<Vec<Tenant>> {
        self.catalog.read(catalog::tenants)
    }

    /// Returns where the old key now is. No hash, pseudonym, stored object or public key changes.
    pub fn rotate_key(&self, asked: &Asked) -> Result<PathBuf> {
        let mut notes = ledger::Notes::at(asked.at);
        notes.add(Some(asked), Event::KeyRotated);
        let retired = self.keyring.rotate(&self.catalog, &notes)?;
        self.tenants()?
            .iter()
            .for_each(|tenant| self.try_flush_ledger(tenant));
        self.catalog.scrub().map(|_| retired)
    }

    /// Whether so much awaits settling that senders should wait. This bounds the cost of reading fresh runs.
    pub fn is_backlogged(&self) -> bool {
        self.backlog.get().exceeds(Volume {
            records: 200_000,
            bytes: 512 << 20,
        })
    }

    pub fn counts(&self, tenant: &Tenant) -> Result<Counts> {
        self.catalog.read(|it| catalog::counts(it, tenant))
    }
}

/// An amount of spans and log records.
#[derive(Clone, Copy, Default, PartialEq)]
struct Volume {
    records: u64,
    bytes: u64,
}

impl Volume {
    fn of(bundle: &Bundle) -> Self {
        Self {
            records: bundle.records() as u64,
            bytes: bundle.bytes() as u64,
        }
    }

    fn exceeds(self, limit: Self) -> bool {
        self.records >= limit.records || self.bytes >= limit.bytes
    }
}

impl std::ops::AddAssign for Volume {
    fn add_assign(&mut self, other: Self) {
        self.records += other.records;
        self.bytes += other.bytes;
    }
}

/// What has been appended and not settled. In a fleet it is an estimate.
#[derive(Default)]
struct Backlog(Mutex<Volume>);

impl Backlog {
    fn get(&self) -> Volume {
        *self.0.lock()
    }

    fn add(&self, volume: Volume) {
        *self.0.lock() += volume;
    }

    fn remove(&self, volume: Volume) {
        let Volume { records, bytes } = &mut *self.0.lock();
        (*records, *bytes) = (
            records.saturating_sub(volume.records),
            bytes.saturating_sub(volume.bytes),
        );
    }
}
