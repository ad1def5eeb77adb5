//! Reports what each tier holds, and how much of that is past its retention period.

use untaken_model::{Tenant, Time};
use untaken_retention::{RetentionConfig, RetentionStatus};

use super::Retention;
use crate::catalog::usage::UsageQuery;
use crate::catalog::{self, aggregates, erasures, pins, segments, tenants};
use crate::error::Result;
use crate::objects;

impl Retention {
    pub fn status(
        &self,
        tenant: &Tenant,
        config: RetentionConfig,
        now: Time,
    ) -> Result<RetentionStatus> {
        let objects = &self.storage.objects;
        let mut payload_sizes = objects.backend.sizes(&objects.folder(objects::PAYLOADS))?;
        payload_sizes.extend(
            objects
                .backend
                .sizes(&objects.folder(objects::PINNED_PAYLOADS))?,
        );

        let periods = config.retention;
        let hot_cutoff = periods.hot.before(now);
        // Payloads never outlast the hot period.
        let payloads_cutoff = periods.payloads.before(now).max(hot_cutoff);

        self.storage.catalog.read(|tx| {
            let mut payload_bytes = 0;
            for segment in segments::hot(tx, tenant)? {
                payload_bytes += payload_sizes
                    .get(&objects.payloads_path(&segment.id))
                    .unwrap_or(&0);
            }
            let pins = pins::in_force(tx, tenant, now)?;
            let usage = UsageQuery { tx, tenant, now };
            Ok(RetentionStatus {
                config,
                payloads: usage.payloads(payloads_cutoff, payload_bytes)?,
                hot: usage.hot(hot_cutoff)?,
                cold: usage.cold(periods.cold.before(now))?,
                pinned_runs: pins
                    .chunk_by(|left, right| left.run_id == right.run_id)
                    .count() as u64,
                held_runs: pins.iter().filter(|pin| pin.hold).count() as u64,
                erased_runs: erasures::count(tx, tenant)?,
                first_aggregate: aggregates::first_hour(tx, tenant)?,
                ledger_entries: catalog::ledger::head(tx, tenant)?.size,
                records: tenants::record_counts(tx, tenant)?,
            })
        })
    }
}
