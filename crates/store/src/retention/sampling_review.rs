//! Tells when the sampling policy is due for a review: it is old, or traffic has changed under it.

use untaken_model::{Period, Tenant, Time};
use untaken_retention::sampling::Sampling;

use super::Retention;
use crate::catalog::{Transaction, aggregates, settings, to_json};
use crate::error::Result;

const REVIEW_AFTER_DAYS: i64 = 90;
/// Traffic has changed if one week has this many times the runs of another.
const CHANGE_FACTOR: i64 = 2;
/// If both weeks have fewer runs than this, the difference could be chance.
const MIN_RUNS: i64 = 100;

impl Retention {
    /// The reasons to review the policy. There are none if sampling is off.
    pub fn sampling_review_reasons(
        &self,
        tenant: &Tenant,
        policy: &Sampling,
        now: Time,
    ) -> Result<Vec<String>> {
        let mut reasons = Vec::new();
        if !policy.is_enabled() {
            return Ok(reasons);
        }
        let catalog = &self.storage.catalog;
        let Some(since) = catalog.read(|tx| in_force_since(tx, tenant, policy))? else {
            return Ok(reasons);
        };
        if Period::days(REVIEW_AFTER_DAYS).after(since) <= now {
            reasons.push(format!(
                "it has not changed for {REVIEW_AFTER_DAYS} days or more"
            ));
        }

        let first_week_end = Period::days(7).after(since);
        let last_week_start = Period::days(7).before(now);
        if first_week_end <= last_week_start {
            let first =
                catalog.read(|tx| aggregates::count_runs(tx, tenant, since, first_week_end))?;
            let last =
                catalog.read(|tx| aggregates::count_runs(tx, tenant, last_week_start, now))?;
            let busier = first.max(last);
            if busier >= MIN_RUNS && busier >= CHANGE_FACTOR * first.min(last) {
                reasons.push(format!(
                    "the last week had {last} runs, and the policy's first had {first}"
                ));
            }
        }
        Ok(reasons)
    }
}

/// If the policy has changed, records that it is in force from `now`.
pub(super) fn record_policy(
    tx: &dyn Transaction,
    tenant: &Tenant,
    policy: &Sampling,
    now: Time,
) -> Result<()> {
    if in_force_since(tx, tenant, policy)?.is_none() {
        settings::set(tx, &policy_setting(tenant), &(to_json(policy)?, now))?;
    }
    Ok(())
}

/// `None` if this is not the policy that was last recorded.
fn in_force_since(
    tx: &dyn Transaction,
    tenant: &Tenant,
    policy: &Sampling,
) -> Result<Option<Time>> {
    match settings::get::<(String, Time)>(tx, &policy_setting(tenant))? {
        Some((recorded_json, since)) if recorded_json == to_json(policy)? => Ok(Some(since)),
        _ => Ok(None),
    }
}

fn policy_setting(tenant: &Tenant) -> String {
    format!("{tenant}/sampling")
}
