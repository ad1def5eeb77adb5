//! Evidence that travels: some cold records, their ledger entries, and the proofs that tie both to a signed checkpoint.

mod check;
mod table;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use untaken_ledger::{Checkpoint, Hash, Proof, Tree};
use untaken_model::{Run, RunId, Tenant};

pub use self::check::check;
use crate::error::{Error, Result};
use crate::ledger::{Asked, Entry, Event};
use crate::{Choice, Store, Which, cold};

const TABLE: &str = "evidence.csv";
const RUNS: &str = "runs.jsonl";
const ENTRIES: &str = "ledger.jsonl";
const CHECKPOINT: &str = "checkpoint";
const SIGNATURE: &str = "signature";
pub const FILES: [&str; 5] = [TABLE, RUNS, ENTRIES, CHECKPOINT, SIGNATURE];

const FORMAT: &str = "untaken evidence 1";
const MAX_RUNS: usize = 20_000;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Bundle {
    pub runs: u64,
    /// The text of each of [`FILES`].
    pub files: BTreeMap<String, String>,
    pub public_key: String,
}

/// A line of `runs.jsonl`.
#[derive(Serialize, Deserialize)]
struct Record {
    record: Run,
    /// Opens the commitments to its approvers.
    salt: String,
    /// The cold file that has it, and that its facts are among those which the ledger noted of that file.
    file: String,
    proof: Proof,
}

/// A line of `ledger.jsonl`.
#[derive(Serialize, Deserialize)]
struct Proven {
    entry: String,
    proof: Proof,
}

/// What is signed: the format, and the hash of each other file.
fn manifest(files: &BTreeMap<String, String>) -> String {
    let line = |name: &&str| {
        format!(
            "{} {name}\n",
            String::from(Hash::of_leaf(
                files.get(*name).map_or(&[], |it| it.as_bytes())
            ))
        )
    };
    format!(
        "{FORMAT}\n{}",
        FILES
            .iter()
            .filter(|&&name| name != SIGNATURE)
            .map(line)
            .collect::<String>()
    )
}

fn lines<T: Serialize>(items: &[T]) -> String {
    items
        .iter()
        .map(|item| serde_json::json!(item).to_string() + "\n")
        .collect()
}

impl Store {
    /// It names approvers and principals.
    pub fn export(&self, tenant: &Tenant, choice: &Choice, asked: &Asked) -> Result<Bundle> {
        self.settle(Which::All, asked.at)?;
        let (_alone, mut records) = (self.alone()?, Vec::new());
        self.each_cold_file(tenant, choice, |segment, files, runs| {
            if records.len() + runs.len() > MAX_RUNS {
                return Err(Error::Refused(format!(
                    "a bundle holds up to {MAX_RUNS} runs; give a shorter period"
                )));
            }
            let (keys, reader, mut facts) = (
                self.keyring.keys(tenant, &self.catalog)?,
                self.reader(segment, files),
                Tree::default(),
            );
            reader
                .all_facts()?
                .iter()
                .for_each(|run| facts.push(cold::facts(run, &keys).as_bytes()));
            reader.each(runs, |cold, run| {
                let proof = cold
                    .receipt
                    .place
                    .rows
                    .first()
                    .and_then(|&row| facts.prove(row));
                let (run, proof) = run.zip(proof).ok_or_else(|| {
                    Error::damaged(&self.objects.tables(segment), "it lacks a run")
                })?;
                let mut record = self.unsealed(tenant, cold, run)?;
                self.reveal(tenant, &mut record)?;
                records.push(Record {
                    salt: keys.salt(record.run_id),
                    record,
                    file: segment.name.clone(),
                    proof,
                });
                Ok(())
            })?;
            Ok(true)
        })?;
        if records.is_empty() {
            return Err(Error::Refused(
                "the cold tier has no run that began in that period".into(),
            ));
        }
        records.sort_by_key(|it| (it.record.overview.started_at, it.record.run_id));
        self.note(
            tenant,
            asked,
            [Event::Export {
                runs: records.len() as u64,
            }],
        )?;

        #[derive(Deserialize)]
        struct About {
            run_id: Option<RunId>,
            file: Option<String>,
        }
        let (runs, cold_files): (HashSet<_>, HashSet<_>) = records
            .iter()
            .map(|it| (it.record.run_id, it.file.clone()))
            .unzip();
        let (log, signer, mut entries) =
            (self.open_ledger(tenant)?, self.signer(tenant)?, Vec::new());
        for (line, index) in log.entries_after(&Checkpoint::default())?.zip(0..) {
            let line = line?;
            let is_wanted = |it: About| {
                it.run_id.is_some_and(|id| runs.contains(&id))
                    || it.file.is_some_and(|file| cold_files.contains(&file))
            };
            if serde_json::from_slice(&line).is_ok_and(is_wanted) {
                entries.push(Proven {
                    entry: String::from_utf8_lossy(&line).into(),
                    proof: log.prove(index)?,
                });
            }
        }
        let texts = [
            table::of(records.iter().map(|it| &it.record)),
            lines(&records),
            lines(&entries),
            log.note().unwrap_or_default().into(),
        ];
        let mut files: BTreeMap<_, _> = FILES.map(String::from).into_iter().zip(texts).collect();
        files.insert(SIGNATURE.into(), signer.sign(&manifest(&files)));
        // A store that has been tampered with must not sign for it.
        match check(&files, signer.public_key()).faults.pop() {
            Some(fault) => Err(Error::damaged(
                log.place(),
                format!("{fault}; run `untaken verify`"),
            )),
            None => Ok(Bundle {
                runs: records.len() as u64,
                files,
                public_key: signer.public_key().to_string(),
            }),
        }
    }
}

/// By a cold file's name, how many runs the ledger says that it has, and the root of their facts.
fn cold_files(entries: &[Proven]) -> HashMap<String, (u64, Hash)> {
    let of = |it: &Proven| match Entry::parse(it.entry.as_bytes())?.event {
        Event::Cold {
            file, runs, facts, ..
        } => Some((file, (runs, facts))),
        _ => None,
    };
    entries.iter().filter_map(of).collect()
}
