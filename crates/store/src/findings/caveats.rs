//! Says why the findings may show less than the stored runs hold.

use untaken_findings::{FindingCaveats, MisspeltTool};
use untaken_model::Tenant;

use super::Findings;
use crate::catalog::{aggregates, signal_backlog, watch};
use crate::error::Result;

impl Findings {
    pub fn caveats(&self, tenant: &Tenant) -> Result<FindingCaveats> {
        let misspelt_tools = self.misspelt_tools(tenant)?;
        self.storage.catalog.read(|tx| {
            Ok(FindingCaveats {
                unread_runs: signal_backlog::count(tx, tenant)?,
                is_rechecking_rules: watch::recheck_position(tx, tenant)?.is_some(),
                misspelt_tools,
            })
        })
    }

    /// The watched rules are compared with every tool that the tenant's runs have ever called.
    pub fn misspelt_tools(&self, tenant: &Tenant) -> Result<Vec<MisspeltTool>> {
        let watch = self.settings.watch();
        if watch.rules().rules().is_empty() {
            return Ok(Vec::new());
        }
        let catalog = &self.storage.catalog;
        let called = catalog.read(|tx| aggregates::action_names(tx, tenant))?;
        Ok(watch.rules().misspelt_tools(&called))
    }
}
