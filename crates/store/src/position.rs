//! Where each tier stands against its retention, and whether the sampling policy wants a review.

use untaken_model::{Period, Tenant, Time};
use untaken_retention::sampling::Sampling;
use untaken_retention::{Holding, Keeping, Position};

use crate::catalog::{self, Connection, segments};
use crate::error::Result;
use crate::{Store, aggregates, ledger, pins};

const REVIEW_DAYS: i64 = 90;
/// The volume has shifted if a week has this many times the runs of the policy's first week, or as many times fewer.
const SHIFT: i64 = 2;
/// With fewer in both weeks, that could be chance.
const ENOUGH_RUNS: i64 = 100;

fn setting(tenant: &Tenant) -> String {
    format!("{tenant}/sampling")
}

/// Remembers since when this has been the policy.
pub(crate) fn note_policy(
    catalog: &Connection,
    tenant: &Tenant,
    policy: &Sampling,
    now: Time,
) -> Result<()> {
    let (policy, known) = (
        catalog::to_json(policy)?,
        catalog::setting::<(String, Time)>(catalog, &setting(tenant))?,
    );
    if known.is_some_and(|(known, _)| known == policy) {
        Ok(())
    } else {
        catalog::set(catalog, &setting(tenant), &(policy, now))
    }
}

impl Store {
    pub fn position(&self, tenant: &Tenant, keeping: Keeping, now: Time) -> Result<Position> {
        let payloads = self.objects.payload_sizes()?;
        self.catalog.read(|it| {
            let holding = |table: &str, having: &str, pin: &str, by: Time, bytes: u64| {
                let sql = format!(
                    "SELECT count(DISTINCT run_id), min(arrived_at), count(DISTINCT run_id) FILTER (WHERE arrived_at <= ?2 AND run_id NOT IN
                     (SELECT run_id FROM pins WHERE tenant = ?1 AND {pin} AND (until IS NULL OR until > ?3))) FROM {table} WHERE tenant = ?1 AND {having}"
                );
                catalog::one(it, &sql, (tenant.as_str(), by.0, now.0), |row| {
                    Ok(Holding { runs: row.get(0)?, bytes, oldest: row.get::<Option<i64>>(1)?.map(Time), overdue: row.get(2)? })
                })
            };
            let one = |sql: &str| catalog::one(it, sql, [tenant.as_str()], |row| row.get::<Option<i64>>(0));
            let tables = |tiers| one(&format!("SELECT CAST(sum(size) AS BIGINT) FROM files JOIN segments USING (segment) WHERE tenant = ? AND tier IN ({tiers})")).map(|it| it.unwrap_or(0) as u64);
            let payload_bytes = segments::all(it, tenant)?.iter().filter_map(|it| payloads.get(&self.objects.payloads(&it.id))).sum();
            let (pins, retention) = (pins::of(it, tenant, None, now)?, keeping.retention);
            Ok(Position {
                payloads: holding("receipts", "has_payloads", "payloads", retention.payloads.before(now).max(retention.hot.before(now)), payload_bytes)?,
                hot: holding("receipts", "true", "true", retention.hot.before(now), tables("'hot', 'pinned'")?)?,
                cold: holding("cold", "true", "true", retention.cold.before(now), tables("'cold'")?)?,
                pinned_runs: pins.chunk_by(|a, b| a.run_id == b.run_id).count() as u64,
                held_runs: pins.iter().filter(|pin| pin.hold).count() as u64,
                erased_runs: one("SELECT count(*) FROM erasures WHERE tenant = ?")?.unwrap_or(0) as u64,
                first_aggregate: one("SELECT min(hour) FROM aggregates WHERE tenant = ?")?.map(Time),
                ledger_entries: ledger::head(it, tenant)?.size,
                records: catalog::counts(it, tenant)?,
                keeping,
            })
        })
    }

    /// Why the policy should be looked at again, if it should.
    pub fn sampling_reviews(
        &self,
        tenant: &Tenant,
        policy: &Sampling,
        now: Time,
    ) -> Result<Vec<String>> {
        self.catalog.read(|it| {
            let (text, week) = (catalog::to_json(policy)?, Period::days(7));
            let known = catalog::setting::<(String, Time)>(it, &setting(tenant))?;
            let Some((_, since)) = known.filter(|(known, _)| policy.is_on() && *known == text)
            else {
                return Ok(Vec::new());
            };
            let first = aggregates::runs_between(it, tenant, since, week.after(since))?;
            let last = aggregates::runs_between(it, tenant, week.before(now), now)?;
            let has_shifted = week.after(since) <= week.before(now)
                && first.max(last) >= ENOUGH_RUNS.max(SHIFT * first.min(last));
            let reasons = [
                (Period::days(REVIEW_DAYS).after(since) <= now)
                    .then(|| format!("it has not changed for {REVIEW_DAYS} days or more")),
                has_shifted.then(|| {
                    format!("the last week had {last} runs, and the policy's first had {first}")
                }),
            ];
            Ok(reasons.into_iter().flatten().collect())
        })
    }
}
