//! Checks an evidence bundle, using nothing but a public key.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::de::DeserializeOwned;
use untaken_ledger::{Checkpoint, Hash, PublicKey};
use untaken_model::{Identity, RunId};
use untaken_reports::VerifyReport;
use untaken_retention::cold_extract::{self, ReadableNumbers};

use super::{
    CHECKPOINT_FILE, ENTRIES_FILE, FORMAT, ProvenEntry, ProvenRun, RUNS_FILE, SIGNATURE_FILE,
    manifest,
};
use crate::ledger_entry::{Entry, Event, commitment};

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("{0}: it is missing")]
    MissingFile(&'static str),
    #[error("{0}: this key did not sign it")]
    NotSigned(&'static str),
    #[error("{SIGNATURE_FILE}: it is not of the format `{FORMAT}`; use a newer untaken")]
    UnknownFormat,
    #[error("{0}: it is not the file that was signed")]
    ChangedFile(String),
    #[error("{file}: line {line} cannot be read: {error}")]
    UnreadableLine {
        file: &'static str,
        line: u64,
        error: serde_json::Error,
    },
    #[error("{ENTRIES_FILE}: line {line} is not in the ledger")]
    UnprovenEntry { line: u64 },
    #[error("{RUNS_FILE}: line {line}, run {run_id}, is not what the ledger noted")]
    UnprovenRun { line: u64, run_id: RunId },
}

/// `files` has the text of each of the bundle's files, by its name.
pub fn check(files: &BTreeMap<String, String>, key: &PublicKey) -> VerifyReport {
    let report = VerifyReport {
        public_key: Some(key.clone()),
        ..VerifyReport::default()
    };
    let mut checker = Checker { files, key, report };
    if let Err(fault) = checker.check_all() {
        checker.add_fault(fault);
    }
    checker.report
}

/// A method returns a fault as an error if checking cannot go on after it.
struct Checker<'a> {
    files: &'a BTreeMap<String, String>,
    key: &'a PublicKey,
    report: VerifyReport,
}

impl<'a> Checker<'a> {
    fn check_all(&mut self) -> Result<(), Fault> {
        self.check_signature()?;

        let signed_checkpoint = self.text(CHECKPOINT_FILE)?;
        let checkpoint = Checkpoint::from_signed_note(signed_checkpoint, self.key)
            .ok_or(Fault::NotSigned(CHECKPOINT_FILE))?;
        let entries: Vec<ProvenEntry> = self.parse_lines(ENTRIES_FILE)?;
        let runs: Vec<ProvenRun> = self.parse_lines(RUNS_FILE)?;
        self.report.entries = entries.len() as u64;
        self.report.runs = runs.len() as u64;
        self.report.checkpoint = Some(signed_checkpoint.into());

        for (line, ProvenEntry { entry, proof }) in (1..).zip(&entries) {
            if !proof.proves_inclusion(entry.as_bytes(), checkpoint.size, checkpoint.root) {
                self.add_fault(Fault::UnprovenEntry { line });
            }
        }
        let trees = facts_trees(&entries);
        for (line, run) in (1..).zip(&runs) {
            if !trees
                .get(&run.file)
                .is_some_and(|tree| is_in_tree(run, tree))
            {
                self.add_fault(Fault::UnprovenRun {
                    line,
                    run_id: run.record.run_id,
                });
            }
        }
        Ok(())
    }

    fn check_signature(&mut self) -> Result<(), Fault> {
        let signed_manifest = self
            .key
            .verify_note(self.text(SIGNATURE_FILE)?)
            .ok_or(Fault::NotSigned(SIGNATURE_FILE))?;
        if signed_manifest.lines().next() != Some(FORMAT) {
            return Err(Fault::UnknownFormat);
        }
        for (found, signed) in manifest(self.files).lines().zip(signed_manifest.lines()) {
            if found != signed
                && let Some((_hash, name)) = found.split_once(' ')
            {
                self.add_fault(Fault::ChangedFile(name.into()));
            }
        }
        Ok(())
    }

    fn text(&self, file: &'static str) -> Result<&'a str, Fault> {
        Ok(self.files.get(file).ok_or(Fault::MissingFile(file))?)
    }

    fn parse_lines<T: DeserializeOwned>(&self, file: &'static str) -> Result<Vec<T>, Fault> {
        let mut items = Vec::new();
        for (line, json) in (1..).zip(self.text(file)?.lines()) {
            items.push(
                serde_json::from_str(json).map_err(|error| Fault::UnreadableLine {
                    file,
                    line,
                    error,
                })?,
            );
        }
        Ok(items)
    }

    fn add_fault(&mut self, fault: Fault) {
        self.report.faults.push(fault.to_string());
    }
}

/// What the ledger recorded about the facts of one cold segment's runs.
struct FactsTree {
    leaf_count: u64,
    root: Hash,
}

/// By the name of each cold segment.
fn facts_trees(entries: &[ProvenEntry]) -> HashMap<String, FactsTree> {
    let mut trees = HashMap::default();
    for proven in entries {
        let Some(entry) = Entry::parse(proven.entry.as_bytes()) else {
            continue;
        };
        if let Event::Cold {
            file, runs, facts, ..
        } = entry.event
        {
            trees.insert(
                file,
                FactsTree {
                    leaf_count: runs,
                    root: facts,
                },
            );
        }
    }
    trees
}

fn is_in_tree(run: &ProvenRun, tree: &FactsTree) -> bool {
    // The bundle does not say in which of the two ways the run was redacted when it was stored.
    for readable in [ReadableNumbers::Amounts, ReadableNumbers::AllButIds] {
        let mut redacted = run.record.clone();
        cold_extract::redact(&mut redacted, readable);
        let facts =
            cold_extract::ledger_facts(&redacted, |Identity(name)| commitment(&run.salt, name));
        if run
            .proof
            .proves_inclusion(facts.as_bytes(), tree.leaf_count, tree.root)
        {
            return true;
        }
    }
    false
}
