//! A log's files in a folder. The checkpoint is replaced last, and whatever lies past it has not happened yet.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::{Change, Error, Files, Growth, Readable, Result};

/// Nobody else opens the log while this lives.
pub struct Folder {
    path: PathBuf,
    _lock: Option<File>,
}

impl Folder {
    pub fn hold(folder: &Path) -> Result<Self> {
        let path = folder.join("lock");
        // On a medium that cannot be written there is no writer to wait for.
        // Windows locks only a file that is open for reading or for plain writing.
        let lock = fs::create_dir_all(folder)
            .and_then(|()| {
                File::options()
                    .read(true)
                    .create(true)
                    .append(true)
                    .open(&path)
            })
            .ok();
        lock.iter()
            .try_for_each(File::lock)
            .map_err(Error::at(&path))?;
        Ok(Self {
            path: folder.into(),
            _lock: lock,
        })
    }
}

impl Files for Folder {
    fn place(&self) -> &Path {
        &self.path
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Readable>> {
        Ok(Box::new(File::open(self.path.join(name))?))
    }
}

impl Growth {
    /// To the folder of a log that is open. It is durable when this returns. After a crash, the same entries must come
    /// first again.
    pub(crate) fn write_to(&self, folder: &Path) -> Result<()> {
        let is_first = self
            .changes
            .iter()
            .any(|(_, change)| matches!(change, Change::Extend { at: 0, .. }));
        self.changes
            .iter()
            .try_for_each(|(name, change)| match change {
                Change::Extend { at, bytes } => extend(&folder.join(name), *at, bytes),
                Change::Replace(text) => replace(folder, name, text, is_first),
            })
    }
}

fn replace(folder: &Path, name: &str, text: &str, is_folder_new: bool) -> Result<()> {
    let (path, draft) = (folder.join(name), folder.join("draft"));
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(text.as_bytes())
            .and_then(|()| file.sync_all())
            .and_then(|()| fs::rename(&draft, &path))?;
        let mut folders = folder
            .ancestors()
            .take(if is_folder_new { 2 } else { 1 })
            .filter(|_| cfg!(unix));
        folders.try_for_each(|folder| File::open(folder)?.sync_all())
    };
    write().map_err(Error::at(&path))
}

/// Writes at `offset`, over nothing but an earlier try at the same bytes, of which a loss of power may have left zeros.
fn extend(path: &Path, offset: u64, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        let Some(past) = file.metadata()?.len().checked_sub(offset) else {
            return Ok(Some("it is cut short"));
        };
        let mut found = vec![0; bytes.len().min(past as usize)];
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.read_exact(&mut found))?;
        if found
            .iter()
            .zip(bytes)
            .any(|(&found, &byte)| found != byte && found != 0)
        {
            return Ok(Some("it holds more than its checkpoint says"));
        }
        file.seek(SeekFrom::Start(offset))
            .and_then(|_| file.write_all(bytes))
            .and_then(|()| file.sync_all())
            .map(|()| None)
    };
    write()
        .map_err(Error::at(path))?
        .map_or(Ok(()), |how| Err(Error::altered(path, how)))
}
