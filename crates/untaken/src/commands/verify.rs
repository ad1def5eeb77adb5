//! `untaken verify`: checks that a store, or a bundle of evidence, is as it was written.

mod checkpoints;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use untaken_cases::read_text;
use untaken_ledger::PublicKey;
use untaken_reports::VerifyReport;
use untaken_store::{OpenMode, bundle};
use untaken_wording::{format_number, join, pluralize};

use self::checkpoints::{read_checkpoints, require_checkpoint};
use crate::backend::Backend;
use crate::error::{CliError, Result};
use crate::location::StoreLocation;
use crate::output::{is_file_with_content, write_file};
use crate::terminal::{BAD, BOLD, DIM, escape_controls, print_json, print_note, stdout};

/// More than this would exceed the limit on a request's size.
const CHECKPOINTS_PER_REQUEST: usize = 4000;

#[derive(clap::Args)]
#[command(after_help = "Exit codes: 0 nothing was altered; 1 something was altered.")]
pub(crate) struct Verify {
    /// A folder that `untaken export` wrote [default: the store, with every tenant]
    #[arg(requires = "public_key", conflicts_with_all = ["checkpoint", "save_checkpoint"])]
    bundle: Option<PathBuf>,
    /// The ledger's public key, or a file that holds it. Get it from a trusted source, not from the bundle or store that you are checking
    #[arg(long, value_name = "KEY")]
    public_key: Option<String>,
    /// A checkpoint that you saved earlier, or a folder of them. Checks that the ledger has only been appended to since
    #[arg(long, value_name = "PATH")]
    checkpoint: Vec<PathBuf>,
    /// If the checks pass, write the latest checkpoint to this file. A checkpoint that is already in the file is checked first
    #[arg(long, value_name = "FILE")]
    save_checkpoint: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: StoreLocation,
}

impl Verify {
    pub(crate) fn run(mut self) -> Result {
        // The file that would be overwritten may be the proof that history has changed.
        if let Some(path) = &self.save_checkpoint
            && is_file_with_content(path)
        {
            require_checkpoint(path)?;
            self.checkpoint.push(path.clone());
        }
        let public_key = match &self.public_key {
            Some(key_or_path) => Some(read_public_key(key_or_path)?),
            None => None,
        };
        // clap ensures that a bundle comes with a key.
        let report = match (&self.bundle, public_key) {
            (Some(folder), Some(public_key)) => verify_bundle(folder, &public_key)?,
            (_, public_key) => self.verify_store(public_key)?,
        };

        let printed = if self.json {
            print_json(&report)
        } else {
            self.write_report(&report, &mut stdout())
        };
        // A fault decides the exit code, even if the report could not be printed.
        if !report.faults.is_empty() {
            return Err(CliError::Difference);
        }
        if let Some(path) = &self.save_checkpoint {
            let Some(checkpoint) = &report.checkpoint else {
                return Err(CliError::undetermined(
                    "the ledger is empty, and has no checkpoint",
                ));
            };
            write_file(path, checkpoint)?;
        }
        Ok(printed?)
    }

    fn verify_store(&self, public_key: Option<PublicKey>) -> Result<VerifyReport> {
        self.location.require_store()?;
        let backend = self.location.open(OpenMode::Read)?;
        let mut report = backend.execute(untaken_service::Verify {
            public_key,
            checkpoints: Vec::new(),
            every_tenant: self.location.tenant.is_none(),
        })?;
        if let Some(tenant) = &self.location.tenant
            && report.public_key.is_none()
            && report.faults.is_empty()
        {
            return Err(CliError::usage(format!(
                "the store has no tenant `{tenant}`"
            )));
        }
        // The checkpoints come second, because the ledger's key tells which of them are its own.
        self.verify_checkpoints(&backend, &mut report)?;
        Ok(report)
    }

    fn verify_checkpoints(&self, backend: &Backend, report: &mut VerifyReport) -> Result {
        let mut checkpoints = Vec::new();
        for path in &self.checkpoint {
            for file in read_checkpoints(path, report.public_key.as_ref())? {
                checkpoints.push((file.name, file.text));
            }
        }
        for chunk in checkpoints.chunks(CHECKPOINTS_PER_REQUEST) {
            let mut chunk_report = backend.execute(untaken_service::Verify {
                public_key: report.public_key.clone(),
                checkpoints: chunk.into(),
                every_tenant: false,
            })?;
            report.checkpoints += chunk_report.checkpoints;
            // Each request finds the store's own faults again.
            chunk_report
                .faults
                .retain(|fault| !report.faults.contains(fault));
            report.faults.extend(chunk_report.faults);
        }
        Ok(())
    }

    fn write_report(&self, report: &VerifyReport, out: &mut impl Write) -> io::Result<()> {
        if !report.faults.is_empty() {
            writeln!(out, "{BAD}The record has changed.{BAD:#}")?;
            for fault in &report.faults {
                writeln!(out, "  {}", escape_controls(fault))?;
            }
        } else if self.bundle.is_some() {
            let runs = pluralize(report.runs, "run");
            let entries = format_entry_count(report.entries);
            writeln!(
                out,
                "{BOLD}Verified{BOLD:#} {runs} and {entries} against the key."
            )?;
        } else {
            write_sound_store(report, out)?;
        }
        out.flush()
    }
}

fn read_public_key(key_or_path: &str) -> Result<PublicKey> {
    let path = Path::new(key_or_path);
    let text = if path.is_file() {
        read_text(path)?
    } else {
        key_or_path.into()
    };
    text.parse().map_err(|error| {
        CliError::usage(format!("--public-key: {error}, nor a file that holds one"))
    })
}

fn verify_bundle(folder: &Path, public_key: &PublicKey) -> Result<VerifyReport> {
    if !bundle::FILES.iter().any(|name| folder.join(name).exists()) {
        return Err(CliError::in_file(folder, "it is not a bundle of evidence"));
    }
    note_extra_files(folder);

    let mut files = BTreeMap::new();
    for name in bundle::FILES {
        // A file that cannot be read is left out, and the check reports it as a fault.
        if let Ok(bytes) = fs::read(folder.join(name)) {
            files.insert(name.into(), String::from_utf8_lossy(&bytes).into());
        }
    }
    Ok(bundle::check(&files, public_key))
}

fn note_extra_files(bundle_folder: &Path) {
    let Ok(entries) = bundle_folder.read_dir() else {
        return;
    };
    for entry in entries.flatten() {
        let name = entry.file_name().display().to_string();
        if !name.starts_with('.') && !bundle::FILES.contains(&name.as_str()) {
            print_note(&format!(
                "{name} is not part of the bundle, and is not checked"
            ));
        }
    }
}

fn write_sound_store(report: &VerifyReport, out: &mut impl Write) -> io::Result<()> {
    let entries = format_entry_count(report.entries);
    let cold_files = pluralize(report.cold_files, "cold file");
    let hot_files = pluralize(report.hot_files, "hot file");
    writeln!(out, "{BOLD}Verified{BOLD:#} {entries} and {cold_files}.")?;
    writeln!(out, "The catalog agrees with them, and with {hot_files}.")?;

    if let [first_tenant, _, ..] = report.tenants.as_slice() {
        writeln!(
            out,
            "That covers the tenants {}. Each has a key and checkpoints of its own; \
             any here are of {first_tenant}.",
            join(&report.tenants, ", ")
        )?;
    }
    if report.checkpoints == 0 {
        writeln!(
            out,
            "{DIM}Whoever has the store's key could have rewritten all of it. \
             Only a --checkpoint that was kept elsewhere rules that out.{DIM:#}"
        )?;
    } else {
        let checkpoints = pluralize(report.checkpoints, "checkpoint");
        writeln!(out, "The ledger has only grown since {checkpoints}.")?;
    }
    if let Some(key) = &report.public_key {
        writeln!(out, "Public key: {}", escape_controls(&key.to_string()))?;
    }
    Ok(())
}

fn format_entry_count(count: u64) -> String {
    let noun = if count == 1 { "entry" } else { "entries" };
    format!("{} ledger {noun}", format_number(count))
}
