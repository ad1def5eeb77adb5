//! The storage engine: appends records, settles them into segments, compacts those, and reads runs.
//!
//! A record is *pending* from when it is appended until its run *settles*, which writes the run's
//! rows to a segment. A read assembles pending records on the fly, with the same code that settling
//! uses. So settling changes what is on disk, and never what a read returns.

mod aggregates;
mod append;
mod backlog;
mod compact;
mod conversation;
mod fixture;
mod forward;
mod group_commit;
mod missing_turns;
mod next_version;
mod open_runs;
mod payload_scan;
mod read;
mod read_budget;
mod responses;
mod scan;
mod sessions;
mod settle;
mod snapshot;
mod stored_run;
mod trace_update;
mod unsettled;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64};

use foldhash::HashMap;
use parking_lot::Mutex;
use untaken_ingest::Limits;
use untaken_model::{Tenant, Text, Time};
use untaken_retention::RecordCounts;

pub use self::append::{AppendReport, DuplicateCheck};
use self::backlog::Backlog;
pub(crate) use self::compact::Candidates;
pub use self::conversation::Reading;
use self::group_commit::GroupCommit;
pub use self::missing_turns::MissingTurns;
pub(crate) use self::next_version::assemble;
use self::open_runs::OpenRunCache;
pub use self::open_runs::OpenRunUsage;
pub use self::payload_scan::{ScanPermit, ScanPurpose, ScannedRun};
use self::read_budget::ReadBudget;
pub use self::scan::ScanOptions;
pub use self::sessions::SessionTurn;
use self::settle::OwnShard;
pub use self::settle::{SettleReport, SettleScope};
pub use self::snapshot::{HotFile, RunsNeeded, Snapshot};
pub(crate) use self::stored_run::StoredRun;
use crate::access::Keyring;
use crate::catalog::{pending, tenants};
use crate::error::Result;
use crate::evidence::{ColdTier, Ledger};
use crate::settings::Settings;
use crate::storage::Storage;

/// The parts of the store that the engine is built on.
#[derive(Clone)]
pub(crate) struct Dependencies {
    pub(crate) storage: Arc<Storage>,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) settings: Arc<Settings>,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) cold: Arc<ColdTier>,
}

pub struct Engine {
    storage: Arc<Storage>,
    keyring: Arc<Keyring>,
    settings: Arc<Settings>,
    ledger: Arc<Ledger>,
    cold: Arc<ColdTier>,
    limits: Limits,
    /// Whether each run that settles is queued for [`Engine::forward`].
    forwards: bool,
    backlog: Arc<Backlog>,
    group_commit: GroupCommit,
    own_shard: OwnShard,
    /// Whether this process settles continually.
    is_server: AtomicBool,
    settled_runs: AtomicU64,
    open_runs: OpenRunCache,
    read_budget: ReadBudget,
    /// When the ledger last noted that a reader saw the first words of a tenant's runs.
    first_words_noted: Mutex<HashMap<(Tenant, Text), Time>>,
}

impl Engine {
    /// Call [`Engine::reload_backlog`] before using it.
    pub(crate) fn new(dependencies: Dependencies, limits: Limits, forwards: bool) -> Self {
        let Dependencies {
            storage,
            keyring,
            settings,
            ledger,
            cold,
        } = dependencies;
        let backlog = Arc::new(Backlog::default());
        let group_commit = GroupCommit::new(storage.clone(), backlog.clone());
        Self {
            own_shard: OwnShard::new(storage.catalog.clone()),
            is_server: AtomicBool::new(false),
            settled_runs: AtomicU64::default(),
            storage,
            keyring,
            settings,
            ledger,
            cold,
            limits,
            forwards,
            backlog,
            group_commit,
            open_runs: OpenRunCache::default(),
            read_budget: ReadBudget::default(),
            first_words_noted: Mutex::default(),
        }
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// True if so much is pending that senders should wait. This bounds the memory of a read,
    /// which has the rows of every pending run.
    pub fn is_backlogged(&self) -> bool {
        self.backlog.is_full()
    }

    /// Frees the cached rows of open runs that nobody reads. A server calls this continually.
    pub fn release_idle_memory(&self, now: Time) {
        self.open_runs.release_idle(self.backlog.is_empty(), now);
    }

    pub fn record_counts(&self, tenant: &Tenant) -> Result<RecordCounts> {
        self.storage
            .catalog
            .read(|tx| tenants::record_counts(tx, tenant))
    }

    /// When the tenant's oldest pending record arrived. A deferred one counts from its deadline.
    pub fn oldest_pending_arrival(&self, tenant: &Tenant, now: Time) -> Result<Option<Time>> {
        self.storage
            .catalog
            .read(|tx| pending::oldest_arrival(tx, tenant, now))
    }

    pub(crate) fn reload_backlog(&self) -> Result<()> {
        let shard_count = self.own_shard.live_count()?;
        let volume = self.storage.catalog.read(pending::total_volume)?;
        self.backlog.set(volume, shard_count);
        Ok(())
    }
}
