//! The checks of the watched rules that settling leaves for later: those that need a run's earlier
//! turns, and those of the stored runs after the rules have changed.
//!
//! Neither holds up settling. Each step reads runs, checks them, and then commits the results for
//! those that have not changed meanwhile.

mod recheck;
mod sessions;

use std::time::Duration;

use untaken_model::{Tenant, Time};

use super::{Engine, SettleScope};
use crate::catalog::{Job, Transaction, pending, tenants, watch};
use crate::error::{FirstError, Result};

const SECOND: i64 = 1_000_000_000;
/// A turn waits this long for earlier turns that another exporter has yet to send.
const MIN_WAIT: i64 = 10 * SECOND;
/// It also waits for the records that were pending by then, but no longer than it takes a run with
/// no root span to settle.
const MAX_WAIT: i64 = 90 * SECOND;

impl Engine {
    /// Does one step for each tenant, and returns false if there was nothing to do. With
    /// [`SettleScope::All`], a turn does not wait for earlier turns that may still arrive.
    pub fn check_watched_rules(&self, scope: SettleScope, now: Time) -> Result<bool> {
        let catalog = &self.storage.catalog;
        // Claiming the job is a write, so look first.
        let due_tenants = catalog.read(|tx| tenants_with_work(tx, scope, now))?;
        if due_tenants.is_empty() {
            return Ok(false);
        }
        let lease = match scope {
            SettleScope::Due | SettleScope::All => Some(catalog.clone().claim(Job::Watch)?),
            SettleScope::Ready | SettleScope::OwnShard => {
                catalog.clone().try_claim(Job::Watch, Duration::ZERO)?
            }
        };
        if lease.is_none() {
            return Ok(false);
        }

        let mut first_error = FirstError::default();
        for tenant in &due_tenants {
            first_error.record(self.take_watch_step(tenant, scope, now));
        }
        first_error.into_result()?;
        Ok(true)
    }

    /// How many runs wait to be checked with their earlier turns.
    pub fn count_unchecked_turns(&self, tenant: &Tenant) -> Result<u64> {
        let catalog = &self.storage.catalog;
        catalog.read(|tx| watch::count_waiting_turns(tx, tenant))
    }

    fn take_watch_step(&self, tenant: &Tenant, scope: SettleScope, now: Time) -> Result<()> {
        let _span = tracing::info_span!("watch").entered();
        let catalog = &self.storage.catalog;
        if !catalog.read(|tx| self.settings.watch().is_saved(tx))? {
            self.settings.reload()?;
        }
        // Until a recheck has ended, sessions lack the turns that were stored under other rules.
        if let Some(position) = catalog.read(|tx| watch::recheck_position(tx, tenant))? {
            return self.recheck_next_segment(tenant, position, now);
        }
        let latest_due = catalog.read(|tx| latest_due(tx, tenant, scope, now))?;
        self.check_waiting_turns(tenant, latest_due, now)
    }
}

fn tenants_with_work(tx: &dyn Transaction, scope: SettleScope, now: Time) -> Result<Vec<Tenant>> {
    let mut with_work = Vec::new();
    for tenant in tenants::list(tx)? {
        if watch::recheck_position(tx, &tenant)?.is_some() || has_due_turn(tx, &tenant, scope, now)?
        {
            with_work.push(tenant);
        }
    }
    Ok(with_work)
}

fn has_due_turn(
    tx: &dyn Transaction,
    tenant: &Tenant,
    scope: SettleScope,
    now: Time,
) -> Result<bool> {
    let longest = watch::waiting_turns(tx, tenant, Time(i64::MAX), 1)?;
    match longest.first().and_then(|turn| turn.waits_since) {
        Some(since) => Ok(since <= latest_due(tx, tenant, scope, now)?),
        None => Ok(false),
    }
}

/// The turns that have waited since this time are due.
fn latest_due(
    tx: &dyn Transaction,
    tenant: &Tenant,
    scope: SettleScope,
    now: Time,
) -> Result<Time> {
    if scope.is_immediate() {
        return Ok(Time(i64::MAX));
    }
    let settled_until = pending::oldest_arrival(tx, tenant, now)?
        .unwrap_or(now)
        .min(now);
    Ok(Time((settled_until.0 - MIN_WAIT).max(now.0 - MAX_WAIT)))
}
