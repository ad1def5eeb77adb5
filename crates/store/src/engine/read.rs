//! Reads particular runs. A run reads the same whether or not it has settled.

use foldhash::HashMap;
use untaken_assembly::content;
use untaken_assembly::split::is_split_off;
use untaken_codec::{Bundle, Records};
use untaken_conversation::Exchange;
use untaken_model::{Run, RunId, RunPrefix, SpanId, Tenant};
use untaken_retention::RemovalReason;

use super::Engine;
use super::next_version::NextVersion;
use super::stored_run::StoredRun;
use crate::catalog::{pending, run_index, segments};
use crate::error::{Error, Result};
use crate::format::PayloadReader;
use crate::ledger_entry::{Event, Requester};

impl Engine {
    /// The id of the one run, in any tier, whose id starts with `prefix`.
    pub fn find_run(&self, tenant: &Tenant, prefix: &RunPrefix) -> Result<RunId> {
        let mut found = Vec::new();
        self.storage.catalog.read(|tx| {
            for range in prefix.ranges() {
                if prefix.has_ending() {
                    found.extend(run_index::all_ids(tx, tenant, range)?);
                } else {
                    found.extend(run_index::first_two_ids(tx, tenant, range)?);
                }
            }
            Ok(())
        })?;
        found.retain(|&run_id| prefix.allows_ending_of(run_id));
        if found.is_empty() {
            let _guard = self.storage.collector.begin_read();
            found = self.find_unsettled_splits(tenant, prefix.ranges())?;
            found.retain(|&run_id| prefix.allows_ending_of(run_id));
        }
        found.sort_unstable();
        found.dedup();
        match found[..] {
            [run_id] => Ok(run_id),
            [first, second, ..] => Err(Error::AmbiguousRun {
                prefix: prefix.to_string(),
                runs: [first, second],
            }),
            [] => match self.record_counts(tenant) {
                Ok(counts) if counts.expired + counts.sampled_out > 0 => {
                    Err(Error::NoSuchRunOrExpired(prefix.to_string()))
                }
                _ => Err(Error::NoSuchRun(prefix.to_string())),
            },
        }
    }

    /// Reads a run from whichever tier has it. If it has been removed from all of them, this returns
    /// a placeholder that says why. The names of approvers and principals stay encrypted.
    pub fn read_run(&self, tenant: &Tenant, run_id: RunId) -> Result<Run> {
        let _guard = self.storage.collector.begin_read();
        let (stored, next) = self.look_up_next_version(tenant, run_id)?;
        if let Some(next) = next {
            return next.run.ok_or(Error::OnlyLogs(run_id));
        }
        if matches!(stored, StoredRun::New) {
            return Err(Error::NoSuchRun(run_id.to_string()));
        }
        self.read_stored(tenant, &stored)?
            .ok_or(Error::OnlyLogs(run_id))
    }

    /// Like [`Self::read_run`] for each of these, in this order. Each hot segment is read once.
    pub fn read_runs(&self, tenant: &Tenant, run_ids: &[RunId]) -> Result<Vec<Run>> {
        let hot_runs = self.read_hot_runs(tenant, run_ids)?.into_iter();
        let mut hot_runs: HashMap<RunId, Run> = hot_runs.map(|run| (run.run_id, run)).collect();
        let mut runs = Vec::with_capacity(run_ids.len());
        for &run_id in run_ids {
            runs.push(match hot_runs.remove(&run_id) {
                Some(run) => run,
                None => self.read_run(tenant, run_id)?,
            });
        }
        Ok(runs)
    }

    /// What has settled of a run, and the version that it would get if everything settled now.
    fn look_up_next_version(
        &self,
        tenant: &Tenant,
        run_id: RunId,
    ) -> Result<(StoredRun, Option<NextVersion>)> {
        let (stored, chunks) = self.look_up(tenant, run_id)?;
        if stored.is_erased() || (chunks.is_empty() && !is_split_off(run_id)) {
            return Ok((stored, None));
        }
        match self.next_versions(tenant, &[run_id])?.remove(&run_id) {
            Some(next) => Ok((stored, Some(next))),
            // The records may have settled since the first look.
            None => Ok((self.look_up(tenant, run_id)?.0, None)),
        }
    }

    /// Those of these runs that the hot tables show, in no particular order.
    pub fn read_hot_runs(&self, tenant: &Tenant, run_ids: &[RunId]) -> Result<Vec<Run>> {
        let _guard = self.storage.collector.begin_read();
        let next_versions = self.next_versions(tenant, run_ids)?;
        let mut settled_ids = run_ids.to_vec();
        settled_ids.retain(|run_id| !next_versions.contains_key(run_id));

        let versions = next_versions.into_values();
        let mut runs: Vec<Run> = versions.filter_map(|next| next.run).collect();
        runs.extend(self.read_settled_runs(tenant, &settled_ids)?);
        Ok(runs)
    }

    /// Those of these runs that the hot tier has, as they were when they last settled.
    pub(super) fn read_settled_runs(&self, tenant: &Tenant, run_ids: &[RunId]) -> Result<Vec<Run>> {
        let _guard = self.storage.collector.begin_read();
        self.storage.catalog.read(|tx| {
            let mut entries = Vec::new();
            for &run_id in run_ids {
                entries.extend(run_index::get(tx, tenant, run_id)?);
            }
            entries.sort_by_key(|entry| entry.segment.number);

            let mut runs = Vec::new();
            for in_one_segment in
                entries.chunk_by(|left, right| left.segment.number == right.segment.number)
            {
                let reader = self.storage.open_segment(tx, &in_one_segment[0].segment)?;
                reader.visit_runs(in_one_segment.iter().collect(), |_entry, run| {
                    runs.extend(run);
                    Ok(())
                })?;
            }
            Ok(runs)
        })
    }

    /// The runs that held every one of these values, and that only the cold tier has.
    pub fn search_cold(&self, tenant: &Tenant, values: &[&str]) -> Result<Vec<Run>> {
        let run_ids = self.cold.search(tenant, values)?;
        run_ids
            .into_iter()
            .map(|run_id| self.read_run(tenant, run_id))
            .collect()
    }

    /// False only if no run in this thread has paused for an approval.
    pub fn may_have_interrupt(&self, tenant: &Tenant, thread: &str) -> Result<bool> {
        // Without the key the thread cannot be hashed, so an interrupt in any thread counts.
        let thread_hash = self
            .keyring
            .get_if_available(tenant)?
            .map(|keys| keys.hash(thread));
        self.storage.catalog.read(|tx| {
            Ok(segments::has_interrupted_thread(tx, tenant, thread_hash)?
                || pending::any_may_be_interrupted(tx, tenant)?)
        })
    }

    /// A run's spans and log records as they were sent. The ledger records the request.
    pub fn read_raw(
        &self,
        tenant: &Tenant,
        run_id: RunId,
        requester: &Requester,
    ) -> Result<serde_json::Value> {
        let records = self.disclose_payloads(tenant, run_id, requester)?;
        Ok(Records::new(&records).to_raw_json())
    }

    /// What a run's model calls were sent and what they answered. `span_ids` chooses among the calls.
    /// The ledger records the request.
    pub fn read_exchanges(
        &self,
        tenant: &Tenant,
        run_id: RunId,
        span_ids: Option<&[SpanId]>,
        requester: &Requester,
    ) -> Result<Vec<Exchange>> {
        let records = self.disclose_payloads(tenant, run_id, requester)?;
        Ok(content::exchanges(
            &records,
            &self.settings.rules(),
            span_ids,
        ))
    }

    /// Returns the run's records, but only once the ledger has recorded who asked for them.
    fn disclose_payloads(
        &self,
        tenant: &Tenant,
        run_id: RunId,
        requester: &Requester,
    ) -> Result<Bundle> {
        let _guard = self.storage.collector.begin_read();
        // A tenant without keys has never written anything.
        let Some(keys) = self.keyring.get(tenant)? else {
            return Err(Error::NoSuchRun(run_id.to_string()));
        };
        let mut reader = PayloadReader::new(&self.storage.objects, &keys);
        let records = self.read_payloads(tenant, &mut reader, run_id)?;
        let event = Event::RawRead {
            run_id,
            other_runs: None,
        };
        self.ledger.record(tenant, requester, [event])?;
        Ok(records)
    }

    pub(super) fn read_payloads(
        &self,
        tenant: &Tenant,
        reader: &mut PayloadReader<'_>,
        run_id: RunId,
    ) -> Result<Bundle> {
        let (stored, next) = self.look_up_next_version(tenant, run_id)?;
        if !stored.can_be_reassembled() {
            let reason = stored
                .tombstone()
                .map_or(RemovalReason::Expired, |tombstone| tombstone.reason);
            return Err(Error::PayloadsGone(run_id, reason));
        }
        if let Some(next) = next {
            return Ok(next.records);
        }
        let Some(entry) = stored.entry() else {
            return Err(Error::NoSuchRun(run_id.to_string()));
        };
        Ok(reader.read_settled(entry)?.unwrap_or_default())
    }
}
