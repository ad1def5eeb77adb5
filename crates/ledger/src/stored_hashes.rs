//! Computes roots and proofs from a log's hashes file.

use std::cell::{Cell, RefCell};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use tlog_tiles::{self as tlog, HashReader};

use crate::error::{Alteration, Error, Result};
use crate::files::{FileChange, HASHES_FILE, LogFiles, ReadSeek};
use crate::tree::{Hash, Proof};

const HASH_BYTES: u64 = 32;

/// The hashes in the file, followed by any that have been added and not yet written.
///
/// Each entry adds its own leaf hash, and then the hash of every subtree that the entry completes.
pub(crate) struct StoredHashes {
    path: PathBuf,
    /// An empty log has no file.
    file: Option<RefCell<Box<dyn ReadSeek>>>,
    /// How many hashes in the file belong to the checkpoint. Any further ones are ignored.
    written_count: u64,
    unwritten: Vec<tlog::Hash>,
    /// The latest I/O error. It is kept here because `tlog_tiles` cannot pass one on.
    io_error: Cell<Option<io::Error>>,
}

impl StoredHashes {
    /// Opens the hashes of a log that has `entry_count` entries.
    pub(crate) fn open(files: &dyn LogFiles, entry_count: u64) -> Result<Self> {
        let path = files.location().join(HASHES_FILE);
        let mut file = None;
        if entry_count > 0 {
            let opened = files
                .open(HASHES_FILE)
                .map_err(|error| Error::from_io(&path, error))?;
            file = Some(RefCell::new(opened));
        }
        Ok(Self {
            path,
            file,
            written_count: tlog::stored_hash_count(entry_count),
            unwritten: Vec::new(),
            io_error: Cell::default(),
        })
    }

    /// How long the file of a log with `entry_count` entries is.
    pub(crate) fn file_length(entry_count: u64) -> u64 {
        tlog::stored_hash_count(entry_count) * HASH_BYTES
    }

    /// Returns the root of the tree of the first `entry_count` entries.
    pub(crate) fn root(&self, entry_count: u64) -> Result<Hash> {
        let root = tlog::tree_hash(entry_count, self).map_err(|_| self.read_error())?;
        Ok(Hash(root.0))
    }

    pub(crate) fn prove(&self, index: u64, entry_count: u64) -> Result<Proof> {
        Proof::build(index, entry_count, self).map_err(|_| self.read_error())
    }

    /// Computes the hashes that `entry` adds at `index`. The first is the entry's leaf hash.
    pub(crate) fn compute_for_entry(&self, index: u64, entry: &[u8]) -> Result<Vec<tlog::Hash>> {
        tlog::stored_hashes(index, entry, self).map_err(|_| self.read_error())
    }

    /// Reads the first `count` hashes that were stored for the entry at `index`.
    pub(crate) fn read_for_entry(&self, index: u64, count: usize) -> Result<Vec<tlog::Hash>> {
        let leaf_level = 0;
        let first_position = tlog::stored_hash_index(leaf_level, index);
        let positions: Vec<u64> = (first_position..).take(count).collect();
        self.read_hashes(&positions).map_err(|_| self.read_error())
    }

    /// Adds the hashes of a new entry, in memory only.
    pub(crate) fn add_entry(&mut self, index: u64, entry: &[u8]) -> Result<()> {
        let new_hashes = self.compute_for_entry(index, entry)?;
        self.unwritten.extend(new_hashes);
        Ok(())
    }

    /// Returns the write that puts the added hashes in the file.
    pub(crate) fn into_file_change(self) -> FileChange {
        FileChange::Extend {
            offset: self.written_count * HASH_BYTES,
            bytes: self.unwritten.iter().flat_map(|hash| hash.0).collect(),
        }
    }

    /// Explains a failure of `tlog_tiles`, which means that it could not get a hash.
    fn read_error(&self) -> Error {
        match self.io_error.take() {
            Some(error) if error.kind() != io::ErrorKind::UnexpectedEof => {
                Error::from_io(&self.path, error)
            }
            _ => Error::altered(&self.path, Alteration::Truncated),
        }
    }

    fn hash_at(&self, position: u64) -> Option<tlog::Hash> {
        if position >= self.written_count {
            let unwritten_index = (position - self.written_count) as usize;
            return self.unwritten.get(unwritten_index).copied();
        }
        let mut file = self.file.as_ref()?.borrow_mut();
        match read_hash(&mut *file, position) {
            Ok(hash) => Some(hash),
            Err(error) => {
                self.io_error.set(Some(error));
                None
            }
        }
    }
}

fn read_hash(file: &mut (impl Read + Seek), position: u64) -> io::Result<tlog::Hash> {
    let mut hash = tlog::Hash::default();
    file.seek(SeekFrom::Start(position * HASH_BYTES))?;
    file.read_exact(&mut hash.0)?;
    Ok(hash)
}

impl HashReader for StoredHashes {
    fn read_hashes(&self, positions: &[u64]) -> Result<Vec<tlog::Hash>, tlog::Error> {
        let mut hashes = Vec::with_capacity(positions.len());
        for &position in positions {
            let hash = self
                .hash_at(position)
                .ok_or(tlog::Error::IndexesNotInTree)?;
            hashes.push(hash);
        }
        Ok(hashes)
    }
}
