//! Reads the aggregates.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use untaken_model::{Aggregate, Tenant, Time};
use untaken_retention::aggregates::AggregateDelta;

use super::open_runs::OpenRuns;
use super::{Engine, RunsNeeded, Snapshot};
use crate::catalog::Transaction;
use crate::catalog::aggregates::{self, Names, Total};
use crate::error::Result;
use crate::evidence::ALL_TIME;

impl Engine {
    /// The counts for all time. Only runs that have settled are included.
    pub fn totals(&self, tenant: &Tenant) -> Result<Vec<Total>> {
        self.storage
            .catalog
            .read(|tx| aggregates::totals(tx, tenant))
    }

    /// Visits each hourly row. Runs that have not settled are included.
    pub(crate) fn visit_aggregates(
        &self,
        tenant: &Tenant,
        visit: impl FnMut(Aggregate) -> ControlFlow<()>,
    ) -> Result<()> {
        let _guard = self.storage.collector.begin_read();
        self.read_with_open_runs(tenant, |tx, open_runs| {
            visit_rows(tx, tenant, &open_runs, &ALL_TIME, visit)
        })
    }

    /// Takes a snapshot of these hours, and visits the rows that the aggregates have for them at that moment.
    pub(crate) fn snapshot_visiting_aggregates(
        &self,
        tenant: &Tenant,
        hours: &Range<Time>,
        visit: impl FnMut(Aggregate) -> ControlFlow<()>,
    ) -> Result<Snapshot> {
        self.snapshot_and(
            tenant,
            &RunsNeeded::linked(hours.clone()),
            |tx, open_runs| visit_rows(tx, tenant, open_runs, hours, visit),
        )
    }
}

fn visit_rows(
    tx: &dyn Transaction,
    tenant: &Tenant,
    open_runs: &OpenRuns,
    hours: &Range<Time>,
    mut visit: impl FnMut(Aggregate) -> ControlFlow<()>,
) -> Result<()> {
    let mut delta = AggregateDelta::default();
    for (key, totals) in &open_runs.aggregates {
        delta.add_row(key.clone(), totals);
    }
    let mut unsettled = BTreeMap::from_iter(Names::load(tx, tenant)?.apply_cap(delta));
    unsettled.retain(|key, _totals| hours.contains(&key.hour));

    let mut flow = ControlFlow::Continue(());
    aggregates::visit_rows(tx, tenant, hours, |(key, mut totals)| {
        if let Some(change) = unsettled.remove(&key) {
            totals.add(&change);
        }
        if !totals.is_zero() {
            flow = visit(totals.to_row(key));
        }
        flow
    })?;
    // What remains are rows that the catalog does not have yet.
    for (key, totals) in unsettled {
        if flow.is_break() {
            break;
        }
        flow = visit(totals.to_row(key));
    }
    Ok(())
}
