//! The files that make up a log, and the trait through which they are read.

use std::io::{self, Read, Seek};
use std::path::Path;

use crate::error::{Error, Result};

/// The entries, one on each line.
pub(crate) const ENTRIES_FILE: &str = "entries.jsonl";
/// The hash of every entry and of every complete subtree, in the order that `tlog_tiles` defines.
pub(crate) const HASHES_FILE: &str = "hashes";
/// The public key of the log's signer.
pub(crate) const PUBLIC_KEY_FILE: &str = "public-key";
/// The latest signed checkpoint.
pub(crate) const CHECKPOINT_FILE: &str = "checkpoint";

/// The names of a log's files, in the order in which they are written.
pub const FILE_NAMES: [&str; 4] = [ENTRIES_FILE, HASHES_FILE, PUBLIC_KEY_FILE, CHECKPOINT_FILE];

/// The most that is read as one entry, key or checkpoint. Real ones are far smaller. The limit
/// bounds the memory that a damaged file can cost.
pub(crate) const MAX_TEXT_BYTES: u64 = 1 << 20;

pub trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// Read access to a log's files. While this value lives, nobody but its holder may change what it
/// reads.
pub trait LogFiles {
    /// Returns the location of the files, for use in error messages.
    fn location(&self) -> &Path;

    /// Opens the file that has one of the [`FILE_NAMES`].
    fn open(&self, name: &str) -> io::Result<Box<dyn ReadSeek>>;

    /// If this value holds a lock, returns one that holds none and reads the files as they are now.
    fn without_lock(&self) -> Result<Option<Box<dyn LogFiles>>> {
        Ok(None)
    }
}

/// A write to one file of a log.
pub enum FileChange {
    /// Adds `bytes` at `offset`, which is where the file ends according to the checkpoint.
    Extend { offset: u64, bytes: Vec<u8> },
    /// Replaces the whole file with this text.
    Replace(String),
}

/// Reads the key or the checkpoint. Returns `None` if the file is missing.
pub(crate) fn read_small_file(files: &dyn LogFiles, name: &str) -> Result<Option<String>> {
    match read_capped_text(files, name) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::from_io(&files.location().join(name), error)),
    }
}

fn read_capped_text(files: &dyn LogFiles, name: &str) -> io::Result<String> {
    let mut file = files.open(name)?.take(MAX_TEXT_BYTES);
    let mut bytes = Vec::new();
    io::copy(&mut file, &mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
