//! Counts what each tier holds for a tenant.

use untaken_model::{Tenant, Time};
use untaken_retention::TierUsage;

use super::sql::Transaction;
use crate::error::Result;

/// Queries about one tenant at one moment. Each method takes the time by which a run must have
/// arrived to be past its retention period.
pub(crate) struct UsageQuery<'a> {
    pub(crate) tx: &'a dyn Transaction,
    pub(crate) tenant: &'a Tenant,
    pub(crate) now: Time,
}

impl UsageQuery<'_> {
    /// The catalog does not know the sizes of payload objects, so the caller gives their sum.
    pub(crate) fn payloads(&self, expires_by: Time, bytes: u64) -> Result<TierUsage> {
        self.count_runs(
            "receipts WHERE has_payloads AND",
            "pins WHERE payloads AND",
            expires_by,
            bytes,
        )
    }

    pub(crate) fn hot(&self, expires_by: Time) -> Result<TierUsage> {
        let bytes = self.table_bytes("'hot', 'pinned'")?;
        self.count_runs("receipts WHERE", "pins WHERE", expires_by, bytes)
    }

    pub(crate) fn cold(&self, expires_by: Time) -> Result<TierUsage> {
        let bytes = self.table_bytes("'cold'")?;
        self.count_runs("cold WHERE", "pins WHERE", expires_by, bytes)
    }

    /// `runs_where` and `pins_where` are each a table and the start of a condition on it. They
    /// select the runs in the tier, and the pins that keep a run there.
    fn count_runs(
        &self,
        runs_where: &str,
        pins_where: &str,
        expires_by: Time,
        bytes: u64,
    ) -> Result<TierUsage> {
        let pinned = format!(
            "SELECT run_id FROM {pins_where} tenant = ?1 AND (until IS NULL OR until > ?3)"
        );
        let sql = format!(
            "SELECT count(DISTINCT run_id) AS runs,
                    min(arrived_at) AS oldest,
                    count(DISTINCT run_id)
                        FILTER (WHERE arrived_at <= ?2 AND run_id NOT IN ({pinned})) AS overdue
             FROM {runs_where} tenant = ?1"
        );
        self.tx
            .row(&sql, &[self.tenant, &expires_by, &self.now], |row| {
                Ok(TierUsage {
                    runs: row.get("runs")?,
                    bytes,
                    oldest: row.get("oldest")?,
                    overdue: row.get("overdue")?,
                })
            })
    }

    fn table_bytes(&self, tiers: &str) -> Result<u64> {
        let sql = format!(
            "SELECT CAST(coalesce(sum(size), 0) AS BIGINT) FROM files JOIN segments USING (segment)
             WHERE tenant = ? AND tier IN ({tiers})"
        );
        self.tx.value(&sql, &[self.tenant])
    }
}
