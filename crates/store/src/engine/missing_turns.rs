//! Knows which sessions lack a turn that was sampled out, has expired, was erased or was lost. After
//! such a turn, a rule that looks back cannot be evaluated.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use untaken_model::{NANOS_PER_HOUR, Overview, Run, RunId, Tenant, Time};
use untaken_privacy::Keys;

use super::sessions::SESSION_COLUMNS;
use super::{Engine, ScanOptions};
use crate::catalog::missing_turns::{self, Mark, MarkKey, MarkKind};
use crate::catalog::{Transaction, tombstones, watch};
use crate::error::Result;
use crate::format::Projection;
use crate::session_key::{session_key, session_tag};

/// A lost turn may belong to any session that had a turn arrive within this many hours of it.
const HOURS_AROUND_LOSS: i64 = 24;
/// A mark that no stored run matches lasts this long, in case its session goes on.
const MARK_LIFETIME: i64 = 30 * 24 * NANOS_PER_HOUR;
/// A mark may outlive its time by this much, so that the stored runs are seldom scanned.
const SWEEP_INTERVAL: i64 = 7 * 24 * NANOS_PER_HOUR;

pub struct MissingTurns {
    keys: Option<Arc<Keys>>,
    /// When the first missing turn of each marked session started. `None` sorts as the earliest.
    earliest_start: HashMap<MarkKey, Option<Time>>,
    hours_with_loss: BTreeSet<i64>,
}

impl MissingTurns {
    /// True if a turn that came before this run may be missing from its session.
    pub fn any_before(&self, run: &Run, arrived_at: Time) -> bool {
        if self.keys.is_none() && !self.earliest_start.is_empty() {
            // Without the key, there is no telling which sessions the missing turns belong to.
            return run.overview.thread().is_some();
        }
        !self.marks_before(run, arrived_at).is_empty()
    }

    fn marks_before(&self, run: &Run, arrived_at: Time) -> Vec<MarkKey> {
        let mut found = Vec::new();
        if run.overview.thread().is_none() {
            return found;
        }
        let hour = MarkKey::lost(arrived_at).tag;
        let nearby_hours = hour - HOURS_AROUND_LOSS..=hour + HOURS_AROUND_LOSS;
        for &tag in self.hours_with_loss.range(nearby_hours) {
            let kind = MarkKind::Lost;
            found.push(MarkKey { kind, tag });
        }

        let Some(tag) = self.keys.as_ref().and_then(|keys| session_tag(run, keys)) else {
            return found;
        };
        for key in [MarkKey::removed(tag), MarkKey::erased(tag)] {
            let earliest = self.earliest_start.get(&key);
            if earliest.is_some_and(|&started_at| started_at <= run.overview.started_at) {
                found.push(key);
            }
        }
        found
    }

    fn add(&mut self, mark: Mark) {
        match mark.key.kind {
            MarkKind::Lost => _ = self.hours_with_loss.insert(mark.key.tag),
            MarkKind::Removed | MarkKind::Erased => {
                let entry = self.earliest_start.entry(mark.key);
                let earliest = entry.or_insert(mark.started_at);
                *earliest = mark.started_at.min(*earliest);
            }
        }
    }
}

impl Engine {
    /// Call this after taking a snapshot, so that it has every turn which that lacks.
    pub fn missing_turns(&self, tenant: &Tenant) -> Result<MissingTurns> {
        let mut missing = MissingTurns {
            keys: self.keyring.get_if_available(tenant)?,
            earliest_start: HashMap::default(),
            hours_with_loss: BTreeSet::new(),
        };
        self.storage.catalog.read(|tx| {
            tombstones::for_each_dedup_state(tx, tenant, |removed| {
                if let Some(mark) = Mark::of_removed(&removed) {
                    missing.add(mark);
                }
            })?;
            // After the tombstones, since each leaves a mark when it goes.
            for mark in missing_turns::list(tx, tenant)? {
                missing.add(mark);
            }
            Ok(())
        })?;
        Ok(missing)
    }

    /// True if the run's session may lack a turn that came before the run.
    pub fn may_lack_earlier_turn(&self, tenant: &Tenant, run_id: RunId) -> Result<bool> {
        let run = self.read_run(tenant, run_id)?;
        let missing = self.missing_turns(tenant)?;
        let keys = missing.keys.as_deref();
        let Some(session) = session_key(&run, keys) else {
            return Ok(false);
        };
        // Only a loss is matched by the time of arrival, and any of the session's turns may match it.
        let mut may_lack = missing.any_before(&run, Time(0));
        if !may_lack && !missing.hours_with_loss.is_empty() {
            self.scan_turns(tenant, |turn, arrived_at| {
                may_lack |= turn.overview.started_at <= run.overview.started_at
                    && session_key(turn, keys).as_ref() == Some(&session)
                    && missing.any_before(turn, arrived_at);
            })?;
        }
        Ok(may_lack)
    }

    /// For a run that damage has left with no known session.
    pub(crate) fn mark_lost_turn(
        &self,
        tx: &dyn Transaction,
        tenant: &Tenant,
        arrived_at: Time,
        now: Time,
    ) -> Result<()> {
        let mark = Mark {
            key: MarkKey::lost(arrived_at),
            started_at: None,
        };
        missing_turns::add(tx, tenant, mark, now)?;
        // Later turns may have been checked while this one could not be read.
        if self.settings.watch().rules().any_looks_back() {
            watch::set_recheck_position(tx, tenant, 0)?;
        }
        Ok(())
    }

    /// Deletes the old marks that no stored run matches. This may scan all the runs, so call it
    /// without the maintenance lock.
    pub(crate) fn sweep_missing_turns(&self, tenant: &Tenant, now: Time) -> Result<()> {
        let catalog = &self.storage.catalog;
        let expired_by = Time(now.0 - MARK_LIFETIME);
        let overdue_by = Time(expired_by.0 - SWEEP_INTERVAL);
        if !catalog.read(|tx| missing_turns::any_unneeded_since(tx, tenant, overdue_by))? {
            return Ok(());
        }

        let missing = self.missing_turns(tenant)?;
        if missing.keys.is_none() {
            return Ok(());
        }
        let mut needed = HashSet::default();
        self.scan_turns(tenant, |turn, arrived_at| {
            needed.extend(missing.marks_before(turn, arrived_at));
        })?;
        catalog.write(|tx| {
            for &key in &needed {
                missing_turns::renew(tx, tenant, key, now)?;
            }
            missing_turns::delete_unneeded_since(tx, tenant, expired_by)
        })
    }

    /// Visits each run with only its session and its start.
    fn scan_turns(&self, tenant: &Tenant, mut visit: impl FnMut(&Run, Time)) -> Result<()> {
        let options = ScanOptions {
            projection: Projection::default()
                .with_columns::<Overview>(&SESSION_COLUMNS)
                .with_columns::<Overview>(&["started_at"]),
            ..ScanOptions::default()
        };
        self.scan(tenant, &options, |run, arrived_at| {
            visit(&run, arrived_at);
            ControlFlow::Continue(())
        })
    }
}
