//! Makes an evidence bundle.

use std::collections::BTreeMap;
use std::ops::ControlFlow;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use untaken_ledger::{Checkpoint, Log, MerkleTree};
use untaken_model::{RunId, Tenant};

use super::check::check;
use super::{
    CHECKPOINT_FILE, ENTRIES_FILE, EvidenceBundle, ProvenEntry, ProvenRun, RUNS_FILE,
    SIGNATURE_FILE, SPREADSHEET_FILE, manifest, spreadsheet,
};
use crate::access::Keyring;
use crate::catalog::cold::ColdRecord;
use crate::error::{Error, Refusal, Result};
use crate::evidence::cold_tier::{ColdSelection, ColdTier};
use crate::evidence::cold_writer::ledger_facts;
use crate::evidence::ledger::Ledger;
use crate::format::SegmentReader;
use crate::ledger_entry::{Event, Requester};
use crate::monitor::ScanMonitor;
use crate::storage::Storage;

const MAX_RUNS: usize = 20_000;

pub(crate) struct Exporter<'a> {
    pub(crate) storage: &'a Storage,
    pub(crate) keyring: &'a Keyring,
    pub(crate) cold: &'a ColdTier,
    pub(crate) ledger: &'a Ledger,
    pub(crate) tenant: &'a Tenant,
    pub(crate) monitor: &'a ScanMonitor,
}

impl Exporter<'_> {
    pub(crate) fn export(
        &self,
        selection: &ColdSelection,
        requester: &Requester,
    ) -> Result<EvidenceBundle> {
        let runs = self.prove_runs(selection)?;
        let run_count = runs.len() as u64;
        self.ledger
            .record(self.tenant, requester, [Event::Export { runs: run_count }])?;

        let mut log = self.ledger.sync(self.tenant)?;
        log.release_lock()?;
        let signer = self.ledger.signer(self.tenant)?;
        let entries = prove_related_entries(&log, &runs)?;
        let mut files = BTreeMap::from([
            (
                SPREADSHEET_FILE.into(),
                spreadsheet::to_csv(runs.iter().map(|run| &run.record)),
            ),
            (RUNS_FILE.into(), to_json_lines(&runs)),
            (ENTRIES_FILE.into(), to_json_lines(&entries)),
            (
                CHECKPOINT_FILE.into(),
                log.signed_checkpoint().unwrap_or_default().into(),
            ),
        ]);
        files.insert(SIGNATURE_FILE.into(), signer.sign(&manifest(&files)));

        // If the store has been tampered with, it must not hand out a signed bundle.
        if let Some(fault) = check(&files, signer.public_key()).faults.pop() {
            return Err(Error::damaged(
                log.location(),
                format!("{fault}; run `untaken verify`"),
            ));
        }
        Ok(EvidenceBundle {
            runs: run_count,
            files,
            public_key: signer.public_key().to_string(),
        })
    }

    /// The selected runs, in order of their start.
    fn prove_runs(&self, selection: &ColdSelection) -> Result<Vec<ProvenRun>> {
        let mut runs = Vec::new();
        self.cold
            .visit_segments(self.tenant, selection, self.monitor, |reader, records| {
                if runs.len() + records.len() > MAX_RUNS {
                    return Err(Refusal::BundleTooLarge(MAX_RUNS).into());
                }
                runs.extend(self.prove_runs_in_segment(reader, records)?);
                Ok(ControlFlow::Continue(()))
            })?;
        if runs.is_empty() {
            return Err(Refusal::BundleEmpty.into());
        }
        runs.sort_by_key(|run| (run.record.overview.started_at, run.record.run_id));
        Ok(runs)
    }

    fn prove_runs_in_segment(
        &self,
        reader: &SegmentReader<'_>,
        records: Vec<ColdRecord>,
    ) -> Result<Vec<ProvenRun>> {
        // Rebuild the tree whose root the ledger recorded when the segment was written.
        let keys = self.keyring.get_or_create(self.tenant)?;
        let mut tree = MerkleTree::default();
        for run in reader.read_all_for_ledger_facts()? {
            tree.push(ledger_facts(&run, &keys).as_bytes());
        }

        let mut proven = Vec::new();
        reader.visit_runs(records, |record, run| {
            // The leaves are in the order of the rows.
            let leaf_index = record.entry.location.overview_row();
            let proof = leaf_index.and_then(|index| tree.prove(index));
            let Some((mut run, proof)) = run.zip(proof) else {
                return Err(Error::damaged(
                    &self.storage.objects.tables_path(&reader.segment),
                    "it lacks a run",
                ));
            };
            self.cold.unredact(self.tenant, &record, &mut run)?;
            self.keyring.reveal_names(self.tenant, &mut run)?;
            proven.push(ProvenRun {
                salt: keys.salt(run.run_id),
                record: run,
                file: reader.segment.name.clone(),
                proof,
            });
            Ok(())
        })?;
        Ok(proven)
    }
}

/// The entries that are about one of the runs, or about a cold segment that holds one.
fn prove_related_entries(log: &Log, runs: &[ProvenRun]) -> Result<Vec<ProvenEntry>> {
    #[derive(Deserialize)]
    struct Subject {
        run_id: Option<RunId>,
        file: Option<String>,
    }

    let run_ids: HashSet<RunId> = runs.iter().map(|run| run.record.run_id).collect();
    let segment_names: HashSet<&str> = runs.iter().map(|run| run.file.as_str()).collect();
    let mut entries = Vec::new();
    for (index, line) in (0..).zip(log.entries_after(&Checkpoint::default())?) {
        let line = line?;
        let Ok(subject) = serde_json::from_slice::<Subject>(&line) else {
            continue;
        };
        let is_about_run = subject
            .run_id
            .is_some_and(|run_id| run_ids.contains(&run_id));
        let is_about_segment = subject
            .file
            .is_some_and(|name| segment_names.contains(name.as_str()));
        if is_about_run || is_about_segment {
            entries.push(ProvenEntry {
                entry: String::from_utf8_lossy(&line).into(),
                proof: log.prove(index)?,
            });
        }
    }
    Ok(entries)
}

fn to_json_lines(items: &[impl Serialize]) -> String {
    let mut text = String::new();
    for item in items {
        text += &serde_json::json!(item).to_string();
        text.push('\n');
    }
    text
}
