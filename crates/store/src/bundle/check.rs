//! Checks a bundle with nothing but a public key.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use untaken_ledger::{Checkpoint, PublicKey};
use untaken_model::Identity;
use untaken_reports::Verified;
use untaken_retention::evidence;
use untaken_retention::evidence::OpenNumbers;

use super::*;
use crate::ledger::commitment;

fn parsed<T: DeserializeOwned>(name: &str, text: &str) -> Result<Vec<T>, String> {
    text.lines()
        .zip(1..)
        .map(|(line, number)| {
            serde_json::from_str(line)
                .map_err(|it| format!("{name}: line {number} cannot be read: {it}"))
        })
        .collect()
}

pub fn check(files: &BTreeMap<String, String>, key: &PublicKey) -> Verified {
    let mut verified = Verified {
        public_key: Some(key.clone()),
        ..Verified::default()
    };
    if let Err(fault) = check_into(files, key, &mut verified) {
        verified.faults.push(fault);
    }
    verified
}

fn check_into(
    files: &BTreeMap<String, String>,
    key: &PublicKey,
    verified: &mut Verified,
) -> Result<(), String> {
    let text = |name: &str| {
        files
            .get(name)
            .ok_or_else(|| format!("{name}: it is missing"))
    };
    let signed = key
        .open(text(SIGNATURE)?)
        .ok_or_else(|| format!("{SIGNATURE}: this key did not sign it"))?;
    if signed.lines().next() != Some(FORMAT) {
        return Err(format!(
            "{SIGNATURE}: it is not of the format `{FORMAT}`; use a newer untaken"
        ));
    }
    let found = manifest(files);
    let changed = found
        .lines()
        .zip(signed.lines())
        .filter(|(found, signed)| found != signed);
    verified.faults.extend(
        changed
            .filter_map(|(it, _)| it.split_once(' '))
            .map(|(_, name)| format!("{name}: it is not the file that was signed")),
    );

    let head = Checkpoint::open(text(CHECKPOINT)?, key)
        .ok_or_else(|| format!("{CHECKPOINT}: this key did not sign it"))?;
    let (entries, records) = (
        parsed::<Proven>(ENTRIES, text(ENTRIES)?)?,
        parsed::<Record>(RUNS, text(RUNS)?)?,
    );
    (verified.entries, verified.runs, verified.checkpoint) = (
        entries.len() as u64,
        records.len() as u64,
        Some(text(CHECKPOINT)?.clone()),
    );
    let unproven = entries
        .iter()
        .zip(1..)
        .filter(|(it, _)| !it.proof.holds(it.entry.as_bytes(), head.size, head.root));
    verified
        .faults
        .extend(unproven.map(|(_, line)| format!("{ENTRIES}: line {line} is not in the ledger")));
    let cold = cold_files(&entries);
    for (
        Record {
            record,
            salt,
            file,
            proof,
        },
        line,
    ) in records.into_iter().zip(1..)
    {
        let is_noted = |open: OpenNumbers| {
            let mut veiled = record.clone();
            evidence::veil(&mut veiled, open);
            let facts = evidence::facts(&veiled, |Identity(name)| commitment(&salt, name));
            cold.get(&file)
                .is_some_and(|&(size, root)| proof.holds(facts.as_bytes(), size, root))
        };
        if !is_noted(OpenNumbers::Amounts) && !is_noted(OpenNumbers::AllButIds) {
            verified.faults.push(format!(
                "{RUNS}: line {line}, run {}, is not what the ledger noted",
                record.run_id
            ));
        }
    }
    Ok(())
}
