//! The store: immutable objects, and a catalog that lists them.
//!
//! An embedded store keeps its objects in a folder and its catalog in SQLite. A fleet of nodes shares
//! S3 buckets and PostgreSQL. An object counts only once the catalog lists it, and each change is one
//! catalog transaction, so a crash leaves at worst a file that nothing refers to.
//!
//! The modules are in layers, and each uses only those before it in this list:
//!
//! | Modules | Job |
//! |---|---|
//! | `objects`, `catalog`, `format`, `storage` | Files, catalog tables, and how runs are laid out in them |
//! | `settings`, `access` | The configuration that the store remembers; keys and tokens |
//! | `evidence` | The ledger, the cold tier and evidence bundles |
//! | `signals` | Keeps each run's signals, and counts them into findings |
//! | `engine` | Appending, settling, compacting and reading runs |
//! | `retention` | Sampling, expiry, pins and erasure |
//! | `findings` | Lists findings, changes their states, and does the judging that follows settling |
//! | [`admin`] | Backup, verification, repair and moving to a fleet |

mod access;
pub mod admin;
mod catalog;
mod engine;
mod error;
mod evidence;
mod findings;
mod fleet;
mod folder;
mod format;
mod ledger_entry;
mod monitor;
mod objects;
mod parallel;
mod random;
mod retention;
mod session_key;
mod settings;
mod signals;
mod storage;
mod streamed_tables;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use untaken_assembly::RuleSections;
use untaken_ingest::Limits;
use untaken_model::Tenant;
use untaken_retention::RetentionSections;

pub use self::access::{Keyring, NewToken, Scope, Token, Tokens, new_secret};
pub use self::catalog::aggregates::Total;
pub use self::catalog::notices::{Notice, NoticeCounts};
pub use self::engine::{
    AppendReport, DuplicateCheck, Engine, HotFile, MissingTurns, OpenRunUsage, Reading, RunsNeeded,
    ScanOptions, ScanPermit, ScanPurpose, ScannedRun, SessionTurn, SettleReport, SettleScope,
    Snapshot,
};
pub use self::error::{Conflict, Error, Refusal, Result};
use self::evidence::ColdTier;
pub use self::evidence::{ALL_TIME, ColdSelection, Ledger, bundle};
pub use self::findings::{Delivery, Findings, NoticeQueue};
pub use self::fleet::{CATCH_UP_INTERVAL, Fleet};
pub use self::folder::{
    OpenMode, ServerAddress, has_embedded_store, is_in_use, server_address, was_ever_a_store,
};
pub use self::format::columns::{ARRIVED_AT, RUN_ID, VERSION, rows, rows_of_runs, schema};
pub use self::format::{OverviewFilter, Projection};
use self::ledger_entry::Outbox;
pub use self::ledger_entry::{Event, Requester};
pub use self::monitor::{ScanMonitor, ScanProgress};
pub use self::objects::Bucket;
pub use self::retention::{
    EraseReport, EraseRequest, ErasedRun, PassMode, Progress, RestoreReport, Retention,
    RevisionRequest,
};
pub use self::settings::{CheckCounts, Settings, Watch};
use self::storage::Storage;

#[derive(Clone, Default)]
pub struct Options {
    /// By default the key is the file `key` in the data folder.
    pub key_file: Option<PathBuf>,
    /// Sections of the configuration that shape a run. A writer records them in the catalog. For a
    /// section that is left out the recorded one applies, so a run comes out the same whichever
    /// process settles it.
    pub rules: RuleSections,
    /// Recorded in the same way as `rules`.
    pub retention: RetentionSections,
    /// The texts of the files of rules that runs are checked against as they settle. A writer
    /// records them, and with `None` the recorded ones apply.
    pub watched_rules: Option<Vec<String>>,
    pub limits: Limits,
    /// If set, the data is in the fleet's services and the folder holds only this node's key and lock.
    pub fleet: Option<Fleet>,
    /// Whether each run that settles is queued for [`Engine::forward`].
    pub forwards: bool,
    pub progress: Option<Progress>,
}

/// An open store. Most work is done through one of its parts. The methods here are those that need
/// several parts.
pub struct Store {
    pub engine: Arc<Engine>,
    pub retention: Retention,
    pub findings: Findings,
    pub ledger: Arc<Ledger>,
    pub keyring: Arc<Keyring>,
    pub tokens: Arc<Tokens>,
    pub settings: Arc<Settings>,
    cold: Arc<ColdTier>,
    storage: Arc<Storage>,
    fleet: Option<Fleet>,
}

impl Store {
    /// A writer creates the folder and the key if they are new, and cleans up after a crash.
    pub fn open(folder: &Path, mode: OpenMode, options: Options) -> Result<Self> {
        let storage = Arc::new(Storage::open(folder, mode, options.fleet.as_ref())?);
        let key_file = options
            .key_file
            .unwrap_or_else(|| folder.join(folder::KEY_FILE));
        let keyring = Arc::new(Keyring::open(storage.clone(), key_file, mode)?);
        if mode == OpenMode::Write && options.fleet.is_none() {
            objects::create_folders(folder)?;
        }

        let settings = Arc::new(Settings::open(
            storage.clone(),
            mode,
            options.rules,
            options.retention,
        )?);
        if mode == OpenMode::Write
            && let Some(file_texts) = options.watched_rules
        {
            settings.set_watched_rules(file_texts)?;
        }
        let tokens = Arc::new(Tokens::new(storage.clone()));
        let ledger = Arc::new(match options.fleet {
            None => Ledger::in_folder(storage.clone(), keyring.clone(), tokens.clone()),
            Some(_) => Ledger::in_catalog(storage.clone(), keyring.clone()),
        });
        let cold = Arc::new(ColdTier::new(storage.clone(), keyring.clone()));
        let parts = engine::Dependencies {
            storage: storage.clone(),
            keyring: keyring.clone(),
            settings: settings.clone(),
            ledger: ledger.clone(),
            cold: cold.clone(),
        };
        let engine = Arc::new(Engine::new(parts.clone(), options.limits, options.forwards));
        let findings = Findings::new(parts.clone(), engine.clone());
        let retention = Retention::new(parts, engine.clone(), options.progress);
        let store = Self {
            engine,
            retention,
            findings,
            ledger,
            keyring,
            tokens,
            settings,
            cold,
            storage,
            fleet: options.fleet,
        };

        store.catch_up()?;
        if mode == OpenMode::Write {
            store.storage.collector.clean_up_after_crash()?;
        }
        Ok(store)
    }

    pub fn fleet(&self) -> Option<&Fleet> {
        self.fleet.as_ref()
    }

    /// The data folder, or for a fleet its catalog's URL without the password.
    pub fn location(&self) -> PathBuf {
        match self.fleet {
            None => self.storage.folder.clone(),
            Some(_) => self.storage.catalog.location(),
        }
    }

    pub fn tenants(&self) -> Result<Vec<Tenant>> {
        self.storage.catalog.read(catalog::tenants::list)
    }

    /// How long this process has held the lock that all writers of the catalog share.
    pub fn time_under_writers_lock(&self) -> Duration {
        *self.storage.catalog.time_under_lock().lock()
    }

    /// Reloads the backlog and the tokens, which other nodes of a fleet may have changed.
    pub fn catch_up(&self) -> Result<()> {
        self.engine.reload_backlog()?;
        self.tokens.reload()
    }

    /// Tells commands that find the folder in use how to reach this process instead.
    pub fn announce(&self, server: &ServerAddress) -> Result<()> {
        self.storage.folder_lock.announce(server)
    }

    /// Returns the token and its secret. The secret is not stored.
    pub fn create_token(&self, new: NewToken, requester: &Requester) -> Result<(Token, String)> {
        let (token, secret) = self.tokens.create(new, requester)?;
        self.publish_token_change(&token);
        Ok((token, secret))
    }

    /// Only the tokens that `may_revoke` accepts are considered.
    pub fn revoke_token(
        &self,
        id_or_name: &str,
        may_revoke: impl Fn(&Token) -> bool,
        requester: &Requester,
    ) -> Result<Token> {
        let token = self.tokens.revoke(id_or_name, may_revoke, requester)?;
        self.publish_token_change(&token);
        Ok(token)
    }

    fn publish_token_change(&self, token: &Token) {
        for tenant in &token.tenants {
            self.ledger.flush_or_log(tenant);
        }
        if self.fleet.is_some() {
            // Wait until every node has reloaded its tokens, so that the next request sees the change.
            std::thread::sleep(2 * CATCH_UP_INTERVAL);
        }
    }

    /// Replaces the root key, and returns the path that the old one was moved to. No hash,
    /// pseudonym, stored object or public key changes.
    pub fn rotate_key(&self, requester: &Requester) -> Result<PathBuf> {
        let mut outbox = Outbox::new(requester.at);
        outbox.add_by(requester, Event::KeyRotated);
        let old_key_file = self.keyring.rotate(&outbox)?;
        for tenant in self.tenants()? {
            self.ledger.flush_or_log(&tenant);
        }
        self.storage.catalog.scrub_deleted_rows()?;
        Ok(old_key_file)
    }

    /// Exports cold records with their proofs. The bundle names approvers and principals.
    pub fn export_bundle(
        &self,
        tenant: &Tenant,
        selection: &ColdSelection,
        requester: &Requester,
        monitor: &ScanMonitor,
    ) -> Result<bundle::EvidenceBundle> {
        // Settling also writes the cold records that are still pending.
        self.engine.settle(SettleScope::All, requester.at)?;
        let exporter = bundle::Exporter {
            storage: &self.storage,
            keyring: &self.keyring,
            cold: &self.cold,
            ledger: &self.ledger,
            tenant,
            monitor,
        };
        exporter.export(selection, requester)
    }
}
