//! Reads and writes the files that cases are made of: fixtures, rules, interventions and policies.

use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use untaken_assembly::fixture::{Fixture, FixtureTurn, ProseArguments};
use untaken_gate::Rule;
use untaken_model::Run;
use untaken_replay::Interventions;
use untaken_vocabulary::policy::Policy;

use crate::error::{CaseError, FileFault, Result};

const MAX_FILE_MIB: u64 = 256;

/// Reads a file of UTF-8, or of UTF-16 that starts with a byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    if let Ok(metadata) = fs::metadata(path)
        && metadata.len() > MAX_FILE_MIB << 20
    {
        let fault = FileFault::TooLarge {
            max_mib: MAX_FILE_MIB,
        };
        return Err(CaseError::in_file(path, fault));
    }
    let bytes = fs::read(path).map_err(|error| CaseError::in_file(path, error))?;
    let (text, _encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err(CaseError::in_file(path, FileFault::NotText));
    }
    Ok(text.into_owned())
}

/// Writes a file, and creates the folders above it if they are missing.
pub(crate) fn write_text(path: &Path, text: &str) -> Result {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(|error| CaseError::in_file(path, error))?;
    }
    fs::write(path, text).map_err(|error| CaseError::in_file(path, error))
}

/// Checks that a policy file loads, and returns its text.
pub fn read_policy_text(path: &Path) -> Result<String> {
    Policy::load(path)?;
    read_text(path)
}

/// A file of rules that has parsed.
pub struct RulesFile {
    pub text: String,
    pub rules: Vec<Rule>,
}

pub fn read_rules(path: &Path) -> Result<RulesFile> {
    let text = read_text(path)?;
    let rules = Rule::parse_all(&text).map_err(|error| CaseError::in_text(path, &text, error))?;
    Ok(RulesFile { text, rules })
}

/// Reads a TOML file of interventions. The file gives a policy as a path from its own folder, and
/// the result has that policy's text.
pub fn read_interventions(path: &Path) -> Result<Interventions> {
    let text = read_text(path)?;
    let mut interventions: Interventions =
        toml::from_str(&text).map_err(|error| CaseError::in_text(path, &text, error))?;
    if let Some(policy) = &mut interventions.policy {
        *policy = read_policy_text(&path.with_file_name(&policy))?;
    }
    Ok(interventions)
}

pub fn read_fixture(path: &Path) -> Result<Fixture> {
    Fixture::parse(&read_text(path)?).map_err(|error| CaseError::in_file(path, error))
}

pub fn write_fixture(path: &Path, fixture: &Fixture) -> Result {
    let write = || -> io::Result<()> {
        if let Some(folder) = path.parent() {
            fs::create_dir_all(folder)?;
        }
        // A fixture can be large, so its text is never all in memory.
        let mut file = BufWriter::new(fs::File::create(path)?);
        serde_json::to_writer_pretty(&mut file, fixture)?;
        writeln!(file)?;
        file.flush()
    };
    write().map_err(|error| CaseError::in_file(path, error))
}

/// The text of a fixture's file.
pub fn format_fixture(fixture: &Fixture) -> String {
    format!("{:#}\n", serde_json::json!(fixture))
}

/// Returns the run of each turn, as `run_of_turn` gives it. Fails if a turn has none, and then
/// names the fixture as `source`.
pub fn runs_of_fixture(
    fixture: &Fixture,
    source: &Path,
    prose: &ProseArguments,
    run_of_turn: fn(&FixtureTurn, &ProseArguments) -> Option<Run>,
) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for turn in &fixture.turns {
        let Some(run) = run_of_turn(turn, prose) else {
            return Err(CaseError::in_file(source, FileFault::TurnWithoutRows));
        };
        runs.push(run);
    }
    Ok(runs)
}
