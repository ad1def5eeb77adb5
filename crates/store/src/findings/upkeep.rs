//! The work on findings that settling leaves for later.

use untaken_model::{Tenant, Time};

use super::Findings;
use crate::catalog::{shifts, signal_backlog, tenants};
use crate::error::{FirstError, Result};

impl Findings {
    /// True if [`Self::update`] has something to do.
    pub(super) fn needs_update(&self, tenant: &Tenant) -> Result<bool> {
        self.storage.catalog.read(|tx| {
            Ok(!signal_backlog::is_empty(tx, tenant)?
                || !shifts::workflows_to_judge(tx, tenant)?.is_empty()
                || !shifts::unmarked(tx, tenant)?.is_empty())
        })
    }

    /// Reads the signals of runs that an earlier release stored, and judges shifts. It holds up
    /// settling for no longer than one segment takes, and stops early if `should_stop` says so.
    pub fn update(&self, tenant: &Tenant, now: Time, should_stop: &dyn Fn() -> bool) -> Result<()> {
        let has_backlog = !self
            .storage
            .catalog
            .read(|tx| signal_backlog::is_empty(tx, tenant))?;
        while has_backlog && self.read_backlog_segment(tenant, now)? {
            if should_stop() {
                return Ok(());
            }
        }
        self.judge_shifts(tenant, has_backlog, now)
    }

    /// A failure in one tenant does not hold up the others, and the first is returned at the end.
    pub fn update_all(&self, now: Time, should_stop: &dyn Fn() -> bool) -> Result<()> {
        let mut first_error = FirstError::default();
        for tenant in &self.storage.catalog.read(tenants::list)? {
            first_error.record(self.update(tenant, now, should_stop));
        }
        first_error.into_result()
    }
}
