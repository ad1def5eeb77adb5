//! Keeps a log's files in a folder.
//!
//! An append extends the entries and the hashes, and then atomically replaces the checkpoint. Bytes
//! past the checkpoint are therefore from an append that has not been committed.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::error::{Alteration, Error, Result};
use crate::files::{FileChange, LogFiles, ReadSeek};
use crate::frozen::FrozenFolder;

const LOCK_FILE: &str = "lock";
/// A file's new text is written here first, and then renamed into place.
const TEMPORARY_FILE: &str = "draft";

/// A log's folder. Nobody else can lock the folder while this value lives.
pub struct LockedFolder {
    path: PathBuf,
    _lock_file: Option<File>,
}

impl LockedFolder {
    /// Creates the folder if necessary, and waits for its lock.
    pub fn acquire(folder: &Path) -> Result<Self> {
        // If the lock file cannot be opened, the folder is taken to be read-only. There is then no
        // writer to wait for.
        let lock_file = open_lock_file(folder).ok();
        if let Some(file) = &lock_file {
            file.lock()
                .map_err(|error| Error::from_io(&folder.join(LOCK_FILE), error))?;
        }
        Ok(Self {
            path: folder.into(),
            _lock_file: lock_file,
        })
    }
}

fn open_lock_file(folder: &Path) -> io::Result<File> {
    fs::create_dir_all(folder)?;
    // Windows cannot lock a file that is open only for appending, so this asks for reading too.
    File::options()
        .read(true)
        .create(true)
        .append(true)
        .open(folder.join(LOCK_FILE))
}

impl LogFiles for LockedFolder {
    fn location(&self) -> &Path {
        &self.path
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadSeek>> {
        let file = File::open(self.path.join(name))?;
        Ok(Box::new(file))
    }

    fn without_lock(&self) -> Result<Option<Box<dyn LogFiles>>> {
        Ok(Some(Box::new(FrozenFolder::new(&self.path)?)))
    }
}

/// Writes the changes in order, making each durable before the next. The caller holds the lock.
pub(crate) fn write_changes(folder: &Path, changes: &[(&str, FileChange)]) -> Result<()> {
    let is_new_log = changes
        .iter()
        .any(|(_, change)| matches!(change, FileChange::Extend { offset: 0, .. }));
    // A new log's folder is itself a new entry in its parent, which must be durable too.
    let mut folders_to_sync = vec![folder];
    if is_new_log && let Some(parent) = folder.parent() {
        folders_to_sync.push(parent);
    }

    for (name, change) in changes {
        let path = folder.join(name);
        match change {
            FileChange::Extend { offset, bytes } => extend_file(&path, *offset, bytes)?,
            FileChange::Replace(text) => replace_file(&path, text, &folders_to_sync)
                .map_err(|error| Error::from_io(&path, error))?,
        }
    }
    Ok(())
}

fn replace_file(path: &Path, text: &str, folders_to_sync: &[&Path]) -> io::Result<()> {
    let temporary_path = path.with_file_name(TEMPORARY_FILE);
    let mut file = File::create(&temporary_path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()?;
    fs::rename(&temporary_path, path)?;
    // Only Unix can open a folder in order to sync it.
    if cfg!(unix) {
        for folder in folders_to_sync {
            File::open(folder)?.sync_all()?;
        }
    }
    Ok(())
}

/// Writes `bytes` at `offset`, unless that would leave a hole or overwrite different data.
fn extend_file(path: &Path, offset: u64, bytes: &[u8]) -> Result<()> {
    let io_error = |error| Error::from_io(path, error);
    let mut file = File::options()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)
        .map_err(io_error)?;

    let file_length = file.metadata().map_err(io_error)?.len();
    if file_length < offset {
        return Err(Error::altered(path, Alteration::Truncated));
    }
    let overlap_length = bytes.len().min((file_length - offset) as usize);
    let existing = read_at(&mut file, offset, overlap_length).map_err(io_error)?;
    if !is_interrupted_write_of(&existing, bytes) {
        return Err(Error::altered(path, Alteration::UnexpectedTail));
    }
    write_durably_at(&mut file, offset, bytes).map_err(io_error)
}

/// Returns true if an earlier attempt to write `bytes` could have left `existing` behind. After a
/// loss of power, any part of such an attempt may read as zeros.
fn is_interrupted_write_of(existing: &[u8], bytes: &[u8]) -> bool {
    existing
        .iter()
        .zip(bytes)
        .all(|(&old_byte, &new_byte)| old_byte == new_byte || old_byte == 0)
}

fn read_at(file: &mut File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn write_durably_at(file: &mut File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)?;
    file.sync_all()
}
