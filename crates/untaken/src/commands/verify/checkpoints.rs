//! Reads the ledger checkpoints that were kept outside the store.

use std::io;
use std::path::{Path, PathBuf};

use untaken_cases::read_text;
use untaken_ledger::PublicKey;

use crate::error::{CliError, Result};

/// A checkpoint's first line is the name of its ledger, which always starts with this.
const LEDGER_NAME_PREFIX: &str = "untaken/";

pub(super) struct CheckpointFile {
    /// What a fault calls this checkpoint.
    pub(super) name: String,
    pub(super) text: String,
}

impl CheckpointFile {
    fn read(path: &Path) -> Result<Self> {
        Ok(Self {
            name: path.display().to_string(),
            text: read_text(path)?,
        })
    }

    fn is_of_another_ledger(&self, own_key: Option<&PublicKey>) -> bool {
        let Some(own_key) = own_key else {
            return false;
        };
        let own_first_line = format!("{}\n", own_key.name());
        self.text.starts_with(LEDGER_NAME_PREFIX)
            && !self.text.replace('\r', "").starts_with(&own_first_line)
    }
}

/// Fails if saving a checkpoint over this file would destroy something else.
pub(super) fn require_checkpoint(path: &Path) -> Result {
    if read_text(path)?.starts_with(LEDGER_NAME_PREFIX) {
        return Ok(());
    }
    Err(CliError::in_file(
        path,
        "it is not a checkpoint, and would be lost; give another name",
    ))
}

/// Reads one file, or the checkpoints in a folder.
///
/// Every tenant's checkpoints go to the same folder, so only those of the ledger with `own_key` are
/// returned. If it has none there, the ledger may have been replaced, and the others are returned.
pub(super) fn read_checkpoints(
    path: &Path,
    own_key: Option<&PublicKey>,
) -> Result<Vec<CheckpointFile>> {
    if !path.is_dir() {
        return Ok(vec![CheckpointFile::read(path)?]);
    }
    let files = list_checkpoint_files(path).map_err(|error| CliError::in_file(path, error))?;
    if files.is_empty() {
        return Err(CliError::in_file(path, "it holds no checkpoint"));
    }

    let mut own = Vec::new();
    let mut others = Vec::new();
    for file in files {
        let checkpoint = CheckpointFile::read(&file)?;
        if checkpoint.is_of_another_ledger(own_key) {
            others.push(checkpoint);
        } else {
            own.push(checkpoint);
        }
    }
    Ok(if own.is_empty() { others } else { own })
}

fn list_checkpoint_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()?.flatten() {
        let path = entry.path();
        if path
            .extension()
            .is_some_and(|ending| ending == "checkpoint")
        {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}
