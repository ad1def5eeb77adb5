//! Reads the aggregates.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use untaken_model::{Aggregate, Tenant};
use untaken_retention::aggregates::AggregateDelta;

use super::Engine;
use crate::catalog::aggregates::{self, Names, Total};
use crate::error::Result;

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
        mut visit: impl FnMut(Aggregate) -> ControlFlow<()>,
    ) -> Result<()> {
        let _guard = self.storage.collector.begin_read();
        self.storage.catalog.read(|tx| {
            let mut delta = AggregateDelta::default();
            self.visit_all_next_versions(tx, tenant, |stored, next| {
                next.update_aggregates(stored, &mut delta);
                Ok(())
            })?;
            let mut unsettled: BTreeMap<_, _> = Names::load(tx, tenant)?
                .apply_cap(delta)
                .into_iter()
                .collect();

            let mut flow = ControlFlow::Continue(());
            aggregates::visit_rows(tx, tenant, |(key, mut totals)| {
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
        })
    }
}
