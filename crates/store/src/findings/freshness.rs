//! Makes a list of findings include the runs that were acknowledged before it was asked for.

use std::time::{Duration, Instant};

use untaken_model::{Tenant, Time};

use super::Findings;
use crate::error::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(40);

impl Findings {
    /// True if the findings lack some finished runs, and no server is there to add them. A writer can
    /// mend that by settling, and then calling [`Self::update`].
    pub fn is_left_behind(&self, tenant: &Tenant, now: Time) -> Result<bool> {
        Ok(!self.engine.is_settled_by_server()?
            && (self.engine.has_unsettled_finished_runs(tenant, now)?
                || self.needs_update(tenant)?))
    }

    /// Waits until the server has settled and judged the runs that have finished by now, but for no
    /// longer than `limit`. Returns at once if there is no server.
    pub fn wait_for_server(&self, tenant: &Tenant, now: Time, limit: Duration) -> Result<()> {
        if !self.engine.is_settled_by_server()? {
            return Ok(());
        }
        let deadline = Instant::now() + limit;
        // On a full disk nothing can settle, and the findings should still be listed.
        if self.engine.has_unsettled_finished_runs(tenant, now)?
            && self.engine.hurry(tenant, now).is_err()
        {
            return Ok(());
        }
        wait_while(deadline, || {
            self.engine.has_unsettled_finished_runs(tenant, now)
        })?;
        wait_while(deadline, || self.needs_update(tenant))
    }
}

fn wait_while(deadline: Instant, is_waiting: impl Fn() -> Result<bool>) -> Result<()> {
    while Instant::now() < deadline && is_waiting()? {
        std::thread::sleep(POLL_INTERVAL);
    }
    Ok(())
}
