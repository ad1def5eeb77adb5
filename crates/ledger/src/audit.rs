//! Checks a log's entries against its stored hashes, and says how they differ.

use tlog_tiles as tlog;

use crate::checkpoint::Checkpoint;
use crate::entries::Entries;
use crate::error::{Alteration, Error, Result};
use crate::files::{ENTRIES_FILE, HASHES_FILE, LogFiles};
use crate::stored_hashes::StoredHashes;

/// Checks that the entries file has exactly `head.size` lines, and that they give the stored
/// hashes. `visit` is called with each entry that passes.
pub(crate) fn audit_entries(
    files: &dyn LogFiles,
    head: &Checkpoint,
    mut visit: impl FnMut(&[u8]),
) -> Result<()> {
    let entries_path = files.location().join(ENTRIES_FILE);
    let hashes_path = files.location().join(HASHES_FILE);
    let hashes = StoredHashes::open(files, head.size)?;

    let mut index = 0;
    for entry in open_all_entries(files, head)? {
        let entry = entry?;
        let line = index + 1;
        if index == head.size {
            return Err(Error::altered(
                &entries_path,
                Alteration::UnsignedEntry { line },
            ));
        }
        let computed = hashes.compute_for_entry(index, &entry)?;
        let stored = hashes.read_for_entry(index, computed.len())?;
        let leaf_hash = computed[0];
        if leaf_hash != stored[0] {
            let alteration = explain_wrong_entry(&hashes, head.size, leaf_hash, line);
            return Err(Error::altered(&entries_path, alteration));
        }
        if computed != stored {
            let alteration = Alteration::HashesDoNotMatchEntries { line };
            return Err(Error::altered(&hashes_path, alteration));
        }
        visit(&entry);
        index += 1;
    }

    if index < head.size {
        let alteration = Alteration::MissingEntry {
            line: index + 1,
            line_count: head.size,
        };
        return Err(Error::altered(&entries_path, alteration));
    }
    Ok(())
}

/// Opens the whole entries file, including any lines past the checkpoint.
fn open_all_entries(files: &dyn LogFiles, head: &Checkpoint) -> Result<Entries> {
    if files.open(ENTRIES_FILE).is_ok() {
        return Entries::open(files, 0..u64::MAX);
    }
    // An empty log needs no file. For any other log, this reports why the file cannot be opened.
    Entries::open(files, 0..head.bytes)
}

/// Tells a moved entry from a changed one, by searching for its hash among all the stored leaves.
fn explain_wrong_entry(
    hashes: &StoredHashes,
    entry_count: u64,
    leaf_hash: tlog::Hash,
    line: u64,
) -> Alteration {
    for index in 0..entry_count {
        if let Ok(stored) = hashes.read_for_entry(index, 1)
            && stored[0] == leaf_hash
        {
            return Alteration::MovedEntry {
                line,
                original_line: index + 1,
            };
        }
    }
    Alteration::ChangedEntry { line }
}
