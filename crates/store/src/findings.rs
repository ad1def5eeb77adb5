//! Findings, as the store's users see them. Only runs that have settled are in them.

mod backlog;
mod caveats;
mod freshness;
mod listing;
mod notices;
mod shifts;
mod upkeep;

use std::ops::ControlFlow;
use std::sync::Arc;

use foldhash::HashMap;
use untaken_findings::{Finding, FindingId, FindingRun, FindingState, SignalKind, list_order};
use untaken_model::{RunId, Tenant, Time};

pub use self::notices::{Delivery, NoticeQueue};
use crate::access::Keyring;
use crate::catalog::findings::{self, StoredFinding, StoredState};
use crate::catalog::{Transaction, signals};
use crate::engine::{Dependencies, Engine};
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::storage::Storage;

pub struct Findings {
    storage: Arc<Storage>,
    keyring: Arc<Keyring>,
    settings: Arc<Settings>,
    engine: Arc<Engine>,
}

impl Findings {
    pub(crate) fn new(dependencies: Dependencies, engine: Arc<Engine>) -> Self {
        Self {
            storage: dependencies.storage,
            keyring: dependencies.keyring,
            settings: dependencies.settings,
            engine,
        }
    }

    /// Every finding, in any state, the most pressing first. The cost does not depend on the number
    /// of runs.
    pub fn list(&self, tenant: &Tenant, now: Time) -> Result<Vec<Finding>> {
        let mut listed = self.storage.catalog.read(|tx| {
            let stored = findings::list(tx, tenant)?;
            listing::describe(tx, tenant, stored, now)
        })?;
        listed.sort_by(list_order);
        Ok(listed)
    }

    pub fn get(&self, tenant: &Tenant, id: &FindingId, now: Time) -> Result<Finding> {
        let mut listed = self.storage.catalog.read(|tx| {
            let stored = require(tx, tenant, id)?;
            listing::describe(tx, tenant, vec![stored], now)
        })?;
        listed.pop().ok_or(Error::NoSuchFinding)
    }

    /// The findings that the run belongs to, the most pressing first.
    pub fn of_run(&self, tenant: &Tenant, run_id: RunId, now: Time) -> Result<Vec<Finding>> {
        let mut listed = self.storage.catalog.read(|tx| {
            let mut stored = Vec::new();
            for id in signals::findings_of_run(tx, tenant, run_id)? {
                stored.extend(findings::get(tx, tenant, &id)?);
            }
            listing::describe(tx, tenant, stored, now)
        })?;
        listed.sort_by(list_order);
        Ok(listed)
    }

    /// A page of the finding's runs, the latest first.
    pub fn runs(
        &self,
        tenant: &Tenant,
        id: &FindingId,
        offset: u32,
        limit: u32,
    ) -> Result<Vec<FindingRun>> {
        let page = self.storage.catalog.read(|tx| {
            require(tx, tenant, id)?;
            signals::latest(tx, tenant, id, offset as usize, limit as usize)
        })?;
        Ok(page.into_iter().map(|signal| signal.run).collect())
    }

    /// All of the finding's runs, in no order.
    pub fn run_ids(&self, tenant: &Tenant, id: &FindingId) -> Result<Vec<RunId>> {
        self.storage.catalog.read(|tx| {
            require(tx, tenant, id)?;
            signals::run_ids(tx, tenant, id)
        })
    }

    /// Visits each signal of each run.
    pub fn visit_signals(
        &self,
        tenant: &Tenant,
        mut visit: impl FnMut(&FindingId, SignalKind, FindingRun) -> ControlFlow<()>,
    ) -> Result<()> {
        self.storage.catalog.read(|tx| {
            let mut kinds = HashMap::default();
            for finding in findings::list(tx, tenant)? {
                kinds.insert(finding.id, finding.subject.kind);
            }
            signals::visit_all(tx, tenant, |signal| match kinds.get(&signal.finding) {
                Some(&kind) => visit(&signal.finding, kind, signal.run),
                None => ControlFlow::Continue(()),
            })
        })
    }

    pub fn set_state(
        &self,
        tenant: &Tenant,
        id: &FindingId,
        state: FindingState,
        now: Time,
    ) -> Result<()> {
        self.storage.catalog.write(|tx| {
            let changed = StoredState {
                state,
                changed_at: now,
                ..require(tx, tenant, id)?.state
            };
            findings::save_state(tx, tenant, id, changed)
        })
    }
}

fn require(tx: &dyn Transaction, tenant: &Tenant, id: &FindingId) -> Result<StoredFinding> {
    findings::get(tx, tenant, id)?.ok_or(Error::NoSuchFinding)
}
