//! The store: a folder of immutable objects under a SQLite catalog.
//!
//! Records are first appended to an encrypted batch object. Settling later moves each run into a segment: one Parquet
//! file a table, and one encrypted payload object. An object counts only once the catalog names it, and one catalog
//! transaction makes each change, so a crash leaves at worst a file to sweep.

mod append;
mod archive;
mod catalog;
mod columns;
mod error;
mod folder;
mod keyring;
mod objects;
mod read;
mod retire;
mod scan;
mod segment;
mod settle;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use untaken_analysis::Rules;
use untaken_ingest::{Bundle, Limits};
use untaken_model::Tenant;

pub use self::append::{Appended, Repeats};
use self::catalog::Catalog;
pub use self::catalog::Counts;
pub use self::columns::{ARRIVED_AT, RUN_ID, VERSION, rows, schema};
pub use self::error::{Error, Result};
pub use self::folder::{Access, is_held, server_address};
use self::keyring::Keyring;
use self::objects::Objects;
pub use self::read::{HotFile, Snapshot};
pub use self::settle::{Settled, Which};

#[derive(Clone, Default)]
pub struct Options {
    /// By default the key is in the folder.
    pub key_file: Option<PathBuf>,
    /// A writer records its rules. `None` takes the recorded ones, so that a run reads the same whoever settles it.
    pub rules: Option<Rules>,
    pub limits: Limits,
}

pub struct Store {
    catalog: Catalog,
    objects: Objects,
    keyring: Keyring,
    rules: Rules,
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
        let catalog = Catalog::open(folder, access)?;
        let objects = Objects::new(folder);
        let keyring = Keyring::open(options.key_file.unwrap_or_else(|| folder.join("key")), &catalog, access)?;
        if access == Access::Write {
            objects.prepare(&catalog.read(catalog::object_names)?)?;
        }
        let rules = match options.rules {
            Some(rules) if access == Access::Write => {
                catalog.write(|it| catalog::set_rules(it, &rules)).map(|()| rules)?
            }
            Some(rules) => rules,
            None => catalog.read(catalog::rules)?,
        };
        let backlog = Backlog::default();
        backlog.add(catalog.read(catalog::pending::volume)?);
        Ok(Self {
            catalog,
            objects,
            keyring,
            rules,
            limits: options.limits,
            appends: append::Queue::default(),
            settling: Mutex::default(),
            retired: retire::Retired::default(),
            footers: segment::Footers::default(),
            backlog,
            lock,
        })
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Tells commands that find the folder held where to reach this process.
    pub fn announce(&self, url: &str) -> Result<()> {
        self.lock.announce(url)
    }

    /// Whether so much awaits settling that senders should wait. This bounds the cost of reading fresh runs.
    pub fn is_backlogged(&self) -> bool {
        self.backlog.get().exceeds(Volume { records: 200_000, bytes: 512 << 20 })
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
        Self { records: bundle.records() as u64, bytes: bundle.bytes() as u64 }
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

/// What has been appended and not settled.
#[derive(Default)]
struct Backlog {
    records: AtomicU64,
    bytes: AtomicU64,
}

impl Backlog {
    fn get(&self) -> Volume {
        Volume { records: self.records.load(Ordering::Relaxed), bytes: self.bytes.load(Ordering::Relaxed) }
    }

    fn add(&self, volume: Volume) {
        self.records.fetch_add(volume.records, Ordering::Relaxed);
        self.bytes.fetch_add(volume.bytes, Ordering::Relaxed);
    }

    fn remove(&self, volume: Volume) {
        self.records.fetch_sub(volume.records, Ordering::Relaxed);
        self.bytes.fetch_sub(volume.bytes, Ordering::Relaxed);
    }
}
