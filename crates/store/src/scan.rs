//! Every run in turn, a few hundred in memory at a time.

use foldhash::HashSet;
use untaken_model::{Run, Tenant};

use crate::Store;
use crate::catalog::{pending, segments};
use crate::error::{Error, Result};

impl Store {
    /// Visits the latest version of each run once. Settling waits meanwhile, so that no run moves between segments.
    pub fn each_run(&self, tenant: &Tenant, mut visit: impl FnMut(&Run)) -> Result<()> {
        let _settling = self.settling.lock();
        let (all, unsettled) =
            self.catalog.read(|it| Ok((segments::all(it, tenant)?, pending::by_run(it, tenant)?)))?;
        let unsettled: HashSet<_> = unsettled.iter().map(|chunks| chunks[0].run_id).collect();
        for segment in &all {
            let (mut receipts, files) = self
                .catalog
                .read(|it| Ok((segments::receipts_in(it, &segment.id)?, segments::files(it, &segment.id)?)))?;
            receipts.retain(|receipt| !unsettled.contains(&receipt.run_id));
            receipts.sort_by_key(|receipt| (receipt.place.block_offset, receipt.place.start));
            for receipts in receipts.chunks(256) {
                self.reader(&segment.id, &files).runs(receipts)?.iter().flatten().for_each(&mut visit);
            }
        }
        unsettled.into_iter().try_for_each(|run_id| match self.run(tenant, run_id) {
            Err(Error::OnlyLogs(_)) => Ok(()),
            run => run.map(|run| visit(&run)),
        })
    }
}
