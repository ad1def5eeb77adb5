//! An evidence bundle: some cold records, their ledger entries, and the proofs that tie both to a
//! signed checkpoint. Anyone who has the public key can check it. Its files are a stored format.

mod check;
mod export;
mod spreadsheet;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use untaken_ledger::{Hash, Proof};
use untaken_model::Run;

pub use self::check::check;
pub(crate) use self::export::Exporter;

const SPREADSHEET_FILE: &str = "evidence.csv";
const RUNS_FILE: &str = "runs.jsonl";
const ENTRIES_FILE: &str = "ledger.jsonl";
const CHECKPOINT_FILE: &str = "checkpoint";
const SIGNATURE_FILE: &str = "signature";
pub const FILES: [&str; 5] = [
    SPREADSHEET_FILE,
    RUNS_FILE,
    ENTRIES_FILE,
    CHECKPOINT_FILE,
    SIGNATURE_FILE,
];

/// The first line of the manifest.
const FORMAT: &str = "untaken evidence 1";

/// An exported evidence bundle.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Bundle")]
pub struct EvidenceBundle {
    pub runs: u64,
    /// The text of each of the bundle's files, by its name.
    pub files: BTreeMap<String, String>,
    pub public_key: String,
}

/// A line of `runs.jsonl`.
#[derive(Serialize, Deserialize)]
struct ProvenRun {
    record: Run,
    /// The ledger holds salted hashes of the approvers' names. This salt is needed to check them.
    salt: String,
    /// The name of the cold segment that holds the run.
    file: String,
    /// Proves that the run's facts are among those which the ledger recorded for that segment.
    proof: Proof,
}

/// A line of `ledger.jsonl`.
#[derive(Serialize, Deserialize)]
struct ProvenEntry {
    entry: String,
    /// Proves that the entry is in the log at the bundle's checkpoint.
    proof: Proof,
}

/// The text that is signed: the format, then a line with the hash and name of each other file.
fn manifest(files: &BTreeMap<String, String>) -> String {
    let mut manifest = format!("{FORMAT}\n");
    for name in FILES {
        if name != SIGNATURE_FILE {
            let text = files.get(name).map_or("", String::as_str);
            let hash = String::from(Hash::of_leaf(text.as_bytes()));
            manifest += &format!("{hash} {name}\n");
        }
    }
    manifest
}
