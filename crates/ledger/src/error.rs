//! The errors of reading, writing and auditing a log.

use std::io;
use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file of the log is no longer as it was written, because of damage or tampering.
    #[error("{}: {alteration}", .path.display())]
    Altered {
        path: PathBuf,
        alteration: Alteration,
    },
    #[error("{}: {source}", .path.display())]
    Io { path: PathBuf, source: io::Error },
}

/// How a file differs from what was written. Lines are counted from 1.
#[derive(Debug, thiserror::Error)]
pub enum Alteration {
    #[error("it is missing")]
    Missing,
    #[error("it is cut short")]
    Truncated,
    #[error("it holds more than its checkpoint says")]
    UnexpectedTail,
    #[error("{0}")]
    InvalidPublicKey(InvalidPublicKey),
    #[error("the key did not sign it")]
    InvalidSignature,
    #[error("it does not give the checkpoint's hash")]
    HashesDoNotMatchCheckpoint,
    #[error("the entries and their hashes are not those that it signed")]
    CheckpointDoesNotMatchEntries,
    #[error("those of line {line} do not follow from the entries")]
    HashesDoNotMatchEntries { line: u64 },
    #[error("line {line} is past the signed checkpoint")]
    UnsignedEntry { line: u64 },
    #[error("line {line} was written as line {original_line}: entries were removed or moved")]
    MovedEntry { line: u64, original_line: u64 },
    #[error("line {line} is not the entry that was written there")]
    ChangedEntry { line: u64 },
    #[error("it is cut short: line {line} of {line_count} is missing")]
    MissingEntry { line: u64, line_count: u64 },
}

#[derive(Debug, thiserror::Error)]
#[error("it is not a public key, such as `untaken verify` prints")]
pub struct InvalidPublicKey;

impl Error {
    pub(crate) fn altered(path: &Path, alteration: Alteration) -> Self {
        Self::Altered {
            path: path.into(),
            alteration,
        }
    }

    /// Wraps an I/O error. A missing file counts as an alteration, since a log never deletes one.
    pub(crate) fn from_io(path: &Path, source: io::Error) -> Self {
        if source.kind() == io::ErrorKind::NotFound {
            return Self::altered(path, Alteration::Missing);
        }
        Self::Io {
            path: path.into(),
            source,
        }
    }
}
