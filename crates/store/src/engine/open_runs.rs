//! Keeps the rows of the runs that have not settled, so that a read assembles only those that have
//! changed since the last one.
//!
//! Every read checks the cache against the catalog, so nothing has to tell it of a change, not even
//! another node. It holds what the hot tables would hold, and no raw content.

mod groups;
mod tenant_cache;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use untaken_model::{RunId, Tenant, Time};
use untaken_retention::aggregates::AggregateRow;

use self::groups::Group;
use self::tenant_cache::TenantCache;
use super::Engine;
use crate::catalog::Transaction;
use crate::catalog::run_index::StoredVersion;
use crate::error::Result;
use crate::format::RowGroup;

/// Above this, only the tenant that was read last keeps its rows. The backlog's limit bounds those.
const MAX_BYTES: u64 = 256 << 20;
/// After this long, nearly every run that a tenant's cache holds has settled.
const MAX_IDLE_NANOS: u64 = 600 * 1_000_000_000;

/// What a tenant's pending records would change if they settled, at one moment.
#[derive(Default)]
pub(super) struct OpenRuns {
    groups: Vec<Arc<Group>>,
    /// The stored versions that these runs take the place of.
    pub(super) replaced: Vec<StoredVersion>,
    /// The runs that have left the hot tier, and have had only notes since.
    pub(super) removed: HashSet<RunId>,
    /// Whether any of the runs has paused for an approval.
    pub(super) has_interrupts: bool,
    /// The change to the aggregates.
    pub(super) aggregates: Vec<AggregateRow>,
}

impl OpenRuns {
    pub(super) fn row_groups(&self) -> impl Iterator<Item = &RowGroup> {
        self.groups.iter().map(|group| &group.rows)
    }

    pub(super) fn run_ids(&self) -> impl Iterator<Item = RunId> {
        self.groups.iter().flat_map(|group| group.run_ids())
    }
}

/// What reading the runs that have not settled costs this process.
#[derive(Clone, Copy, Debug)]
pub struct OpenRunUsage {
    /// The memory of the cached rows, and what is reserved for the runs that are being assembled.
    pub bytes: u64,
    /// How many runs have been assembled for the cache since the store was opened.
    pub assembled_runs: u64,
}

#[derive(Default)]
pub(super) struct OpenRunCache {
    tenants: Mutex<HashMap<Tenant, Slot>>,
    /// This includes rows that have left the cache, and that a snapshot still has.
    bytes: Arc<AtomicU64>,
    assembled_runs: AtomicU64,
}

#[derive(Default)]
struct Slot {
    /// It is locked while it is brought up to date, so that many readers share one assembly.
    cache: Arc<Mutex<TenantCache>>,
    /// The time of the first [`OpenRunCache::release_idle`] after the last read.
    idle_since: Option<Time>,
}

/// Counts some memory as the cache's until it is dropped.
struct Charge {
    total: Arc<AtomicU64>,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl OpenRunCache {
    fn charge(&self, bytes: usize) -> Charge {
        self.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
        Charge {
            total: self.bytes.clone(),
            bytes: bytes as u64,
        }
    }

    fn of_tenant(&self, tenant: &Tenant) -> Arc<Mutex<TenantCache>> {
        let mut tenants = self.tenants.lock();
        let slot = tenants.entry(tenant.clone()).or_default();
        slot.idle_since = None;
        slot.cache.clone()
    }

    fn make_room_for(&self, tenant: &Tenant) {
        if self.bytes.load(Ordering::Relaxed) > MAX_BYTES {
            self.tenants.lock().retain(|other, _slot| other == tenant);
        }
    }

    /// Frees the rows of the tenants that nobody reads. With an empty backlog, it frees all.
    pub(super) fn release_idle(&self, is_backlog_empty: bool, now: Time) {
        let mut tenants = self.tenants.lock();
        if is_backlog_empty {
            tenants.clear();
        }
        tenants.retain(|_tenant, slot| {
            slot.idle_since
                .is_none_or(|since| now.0.abs_diff(since.0) < MAX_IDLE_NANOS)
        });
        for slot in tenants.values_mut() {
            slot.idle_since.get_or_insert(now);
        }
    }
}

impl Engine {
    /// Runs `work` in a transaction, with the open runs as that transaction sees them. Call it with a
    /// read guard.
    pub(super) fn read_with_open_runs<T>(
        &self,
        tenant: &Tenant,
        work: impl FnOnce(&dyn Transaction, Arc<OpenRuns>) -> Result<T>,
    ) -> Result<T> {
        // Fetching the keys may need a connection of its own, so it is done before one is held.
        _ = self.keyring.get(tenant);
        let shared_cache = self.open_runs.of_tenant(tenant);
        let mut cache = shared_cache.lock();

        let mut reservation = None;
        let transaction = loop {
            let transaction = self.storage.catalog.begin_read()?;
            let changes = cache.find_changes(self, &*transaction, tenant)?;
            if reservation.is_none()
                && let Some(bytes) = changes.largest_run_bytes()
            {
                reservation = self.read_budget.try_reserve(bytes);
                if reservation.is_none() {
                    drop(transaction);
                    reservation = Some(self.read_budget.reserve(bytes));
                    continue;
                }
            }
            cache.apply(self, &*transaction, tenant, changes)?;
            break transaction;
        };
        let open_runs = cache.current();
        drop(reservation);
        drop(cache);
        self.open_runs.make_room_for(tenant);

        let output = work(&*transaction, open_runs)?;
        transaction.commit()?;
        Ok(output)
    }

    pub fn open_run_usage(&self) -> OpenRunUsage {
        let cache = &self.open_runs;
        OpenRunUsage {
            bytes: cache.bytes.load(Ordering::Relaxed) + self.read_budget.reserved_bytes(),
            assembled_runs: cache.assembled_runs.load(Ordering::Relaxed),
        }
    }

    /// No read would show an erased run's cached rows. This takes them out of memory too.
    pub(crate) fn forget_open_runs(&self, tenant: &Tenant) {
        self.open_runs.tenants.lock().remove(tenant);
    }
}
