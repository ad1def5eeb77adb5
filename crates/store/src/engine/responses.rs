//! Finds the run in which a model gave a response, for an evaluation that names nothing else.
//!
//! The search index has a hash of each response's id. It is read while the sender waits, so only
//! the runs that were stored last are searched.

use foldhash::HashMap;
use untaken_ingest::Batch;
use untaken_model::{Mentions, RunId, Tenant};
use untaken_privacy::Keys;

use super::Engine;
use crate::catalog::segments;
use crate::error::Result;

/// No further segment is opened once this many settled runs have been searched.
const MAX_SEARCHED_RUNS: u64 = 50_000;

/// For the hash of each response that is wanted, the runs that have it.
struct RunsByResponse(HashMap<i64, Vec<RunId>>);

impl RunsByResponse {
    fn add(&mut self, run_id: RunId, mentions: &Mentions) {
        for hash in &mentions.hashes {
            if let Some(runs) = self.0.get_mut(hash)
                && !runs.contains(&run_id)
                && runs.len() < 2
            {
                runs.push(run_id);
            }
        }
    }

    fn has_found_all(&self) -> bool {
        self.0.values().all(|runs| !runs.is_empty())
    }

    /// Local model servers reuse their ids, and an id that two runs have names neither.
    fn only_run(&self, hash: i64) -> Option<RunId> {
        match self.0.get(&hash)?.as_slice() {
            &[run_id] => Some(run_id),
            _ => None,
        }
    }
}

impl Engine {
    /// Moves each evaluation that has only a response id to its run, or rejects it.
    pub(super) fn place_evaluations(
        &self,
        tenant: &Tenant,
        keys: &Keys,
        batch: &mut Batch,
    ) -> Result<()> {
        let wanted = batch.evaluated_responses(keys);
        if wanted.is_empty() {
            return Ok(());
        }
        let mut found = RunsByResponse(wanted.into_iter().map(|hash| (hash, Vec::new())).collect());

        let _guard = self.storage.collector.begin_read();
        let (open_runs, readers) = self.read_with_open_runs(tenant, |tx, open_runs| {
            let mut readers = Vec::new();
            let mut run_count = 0;
            for segment in segments::hot(tx, tenant)?.iter().rev() {
                if run_count >= MAX_SEARCHED_RUNS {
                    break;
                }
                run_count += segment.runs;
                readers.push(self.storage.open_segment(tx, &segment.id)?);
            }
            Ok((open_runs, readers))
        })?;

        for group in open_runs.row_groups() {
            for (run_id, mentions) in group.read_table::<Mentions>()? {
                found.add(run_id, &mentions);
            }
        }
        for reader in readers {
            if found.has_found_all() {
                break;
            }
            for (run_id, mentions) in reader.read_table::<Mentions>()? {
                found.add(run_id, &mentions);
            }
        }
        batch.place_evaluations(keys, |hash| found.only_run(hash));
        Ok(())
    }
}
