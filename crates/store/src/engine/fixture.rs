//! Builds a fixture from stored runs, with the records of one run in memory at a time.

use untaken_assembly::fixture::{self, Disclosure, Fixture};
use untaken_codec::Bundle;
use untaken_model::{RunId, Tenant};
use untaken_retention::RemovalReason;

use super::Engine;
use super::stored_run::StoredRun;
use crate::catalog::run_index::RunIndexEntry;
use crate::error::{Error, Result};
use crate::format::PayloadReader;
use crate::ledger_entry::{Event, Requester};

/// One version of a run. A fixture reads each run several times, and must get the same records each
/// time: a name that arrived after the search for names would not be disguised.
enum RecordSource {
    Settled(Box<RunIndexEntry>),
    Unsettled(Bundle),
}

impl Engine {
    /// A fixture that has these runs as its turns. The ledger records the request.
    pub fn build_fixture(
        &self,
        tenant: &Tenant,
        run_ids: &[RunId],
        disclosure: Disclosure,
        requester: &Requester,
    ) -> Result<Fixture> {
        let _guard = self.storage.collector.begin_read();
        let sources = self.find_records(tenant, run_ids)?;
        let keys = self.keyring.get_or_create(tenant)?;

        let mut payloads = PayloadReader::new(&self.storage.objects, &keys);
        let load = |index: usize| match &sources[index] {
            RecordSource::Settled(entry) => Ok(payloads.read_settled(entry)?.unwrap_or_default()),
            RecordSource::Unsettled(records) => Ok::<_, Error>(records.clone()),
        };
        let fixture = fixture::build(run_ids, load, &self.settings.rules(), &keys, disclosure)?;

        let events = run_ids.iter().map(|&run_id| Event::RawRead {
            run_id,
            other_runs: None,
        });
        self.ledger.record(tenant, requester, events)?;
        Ok(fixture)
    }

    fn find_records(&self, tenant: &Tenant, run_ids: &[RunId]) -> Result<Vec<RecordSource>> {
        // This comes first, so that a run which settles meanwhile is found either way.
        let mut next_versions = self.next_versions(tenant, run_ids)?;
        let mut sources = Vec::with_capacity(run_ids.len());
        for &run_id in run_ids {
            let catalog = &self.storage.catalog;
            let stored = catalog.read(|tx| StoredRun::load(tx, tenant, run_id))?;
            if !stored.can_be_reassembled() {
                let tombstone = stored.tombstone();
                let reason = tombstone.map_or(RemovalReason::Expired, |removed| removed.reason);
                return Err(Error::PayloadsGone(run_id, reason));
            }
            sources.push(match (next_versions.remove(&run_id), stored.entry()) {
                (Some(next), _) => RecordSource::Unsettled(next.records),
                (None, Some(entry)) => RecordSource::Settled(Box::new(entry.clone())),
                (None, None) => return Err(Error::NoSuchRun(run_id.to_string())),
            });
        }
        Ok(sources)
    }
}
