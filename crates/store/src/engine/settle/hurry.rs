//! Lets a reader have finished runs settle at once, and not when enough of them have gathered. Their
//! deferred records settle too.
//!
//! The wish is a setting in the catalog, so that every node of a fleet sees it.

use std::sync::atomic::Ordering;

use foldhash::HashSet;
use untaken_model::{RunId, Tenant, Time};

use crate::catalog::{Transaction, pending, settings};
use crate::engine::Engine;
use crate::error::Result;

/// A wish that is older than this has been met, or its reader has given up.
const WISH_NANOS: u64 = 30_000_000_000;

impl Engine {
    /// True if some finished run has records that had arrived by then, and have not settled.
    pub(crate) fn has_unsettled_finished_runs(
        &self,
        tenant: &Tenant,
        arrived_by: Time,
    ) -> Result<bool> {
        self.storage
            .catalog
            .read(|tx| pending::has_finished_runs(tx, tenant, arrived_by))
    }

    /// True if a server settles this store's runs as they come.
    pub(crate) fn is_settled_by_server(&self) -> Result<bool> {
        Ok(self.is_server.load(Ordering::Relaxed) || self.own_shard.shards()?.count() > 0)
    }

    pub(crate) fn hurry(&self, tenant: &Tenant, now: Time) -> Result<()> {
        self.storage.catalog.write(|tx| {
            let earlier = current_wish(tx, tenant, now)?;
            settings::set(
                tx,
                &setting_name(tenant),
                &earlier.map_or(now, |earlier| earlier.max(now)),
            )
        })
    }
}

/// The pending runs that a reader is waiting for.
pub(super) fn awaited_runs(
    tx: &dyn Transaction,
    tenant: &Tenant,
    now: Time,
) -> Result<HashSet<RunId>> {
    match current_wish(tx, tenant, now)? {
        Some(arrived_by) => pending::finished_runs(tx, tenant, arrived_by),
        None => Ok(HashSet::default()),
    }
}

fn current_wish(tx: &dyn Transaction, tenant: &Tenant, now: Time) -> Result<Option<Time>> {
    let wish = settings::get::<Time>(tx, &setting_name(tenant))?;
    Ok(wish.filter(|wished_at| wished_at.0.abs_diff(now.0) < WISH_NANOS))
}

fn setting_name(tenant: &Tenant) -> String {
    format!("{tenant}/hurry")
}
