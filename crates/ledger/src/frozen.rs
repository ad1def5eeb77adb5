//! A log's folder as it was at one moment, for a reader that must not hold up appends.
//!
//! An append only extends the entries and the hashes, so their lengths stand for them. The key and
//! the checkpoint are small enough to copy.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};
use crate::files::{ENTRIES_FILE, FILE_NAMES, HASHES_FILE, LogFiles, MAX_TEXT_BYTES, ReadSeek};

pub(crate) struct FrozenFolder {
    path: PathBuf,
    /// By each file's name. A file that was missing is not here.
    files: HashMap<&'static str, FrozenFile>,
}

enum FrozenFile {
    Length(u64),
    Copy(Vec<u8>),
}

impl FrozenFolder {
    /// The caller holds the folder's lock.
    pub(crate) fn new(folder: &Path) -> Result<Self> {
        let mut files = HashMap::new();
        for name in FILE_NAMES {
            match freeze_file(folder, name) {
                Ok(file) => _ = files.insert(name, file),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(Error::from_io(&folder.join(name), error)),
            }
        }
        Ok(Self {
            path: folder.into(),
            files,
        })
    }
}

fn freeze_file(folder: &Path, name: &str) -> io::Result<FrozenFile> {
    let file = File::open(folder.join(name))?;
    if name == ENTRIES_FILE || name == HASHES_FILE {
        return Ok(FrozenFile::Length(file.metadata()?.len()));
    }
    let mut bytes = Vec::new();
    io::copy(&mut file.take(MAX_TEXT_BYTES), &mut bytes)?;
    Ok(FrozenFile::Copy(bytes))
}

impl LogFiles for FrozenFolder {
    fn location(&self) -> &Path {
        &self.path
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadSeek>> {
        match self.files.get(name).ok_or(io::ErrorKind::NotFound)? {
            FrozenFile::Copy(bytes) => Ok(Box::new(Cursor::new(bytes.clone()))),
            &FrozenFile::Length(length) => Ok(Box::new(FilePrefix {
                file: File::open(self.path.join(name))?,
                length,
                position: 0,
            })),
        }
    }
}

/// A file that seems to end after `length` bytes.
struct FilePrefix {
    file: File,
    length: u64,
    position: u64,
}

impl Read for FilePrefix {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let remaining = self.length.saturating_sub(self.position);
        let count = (&self.file).take(remaining).read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for FilePrefix {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        self.position = self.file.seek(match target {
            SeekFrom::End(offset) => SeekFrom::Start(self.length.saturating_add_signed(offset)),
            SeekFrom::Start(_) | SeekFrom::Current(_) => target,
        })?;
        Ok(self.position)
    }
}
