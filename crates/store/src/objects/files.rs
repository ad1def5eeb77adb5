//! Objects in a folder.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use crate::error::{At, Error, Result};

/// A file that the catalog names.
pub(super) fn open(path: &Path) -> Result<File> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Error::damaged(path, "it is missing"))
        }
        opened => opened.at(path),
    }
}

/// What cannot be deleted now is swept later.
pub(crate) fn delete(path: &Path) {
    match if path.is_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    } {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!("could not delete {}: {error}", path.display())
        }
        _ => {}
    }
}

/// A new file's name is durable only once its folder has been synced.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    // Windows cannot open a folder this way, and its file system journals names itself.
    if cfg!(unix) {
        File::open(folder)
            .and_then(|folder| folder.sync_all())
            .at(folder)
    } else {
        Ok(())
    }
}

/// A file that is being written. Dropped before [`NewFile::finish`], it is deleted.
pub(crate) struct NewFile {
    file: BufWriter<File>,
    path: PathBuf,
    is_finished: bool,
}

impl NewFile {
    pub(crate) fn create(path: PathBuf) -> Result<Self> {
        let file = BufWriter::with_capacity(256 << 10, File::create_new(&path).at(&path)?);
        Ok(Self {
            file,
            path,
            is_finished: false,
        })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).at(&self.path)
    }

    /// When this returns, the file and its name will survive a loss of power.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.file
            .flush()
            .and_then(|()| self.file.get_ref().sync_all())
            .at(&self.path)?;
        self.path.parent().into_iter().try_for_each(sync_folder)?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if !self.is_finished {
            delete(&self.path);
        }
    }
}

/// A new file, durable when it returns.
pub(crate) fn save(path: PathBuf, bytes: &[u8]) -> Result<()> {
    let mut file = NewFile::create(path)?;
    file.write(bytes).and_then(|()| file.finish())
}

pub(super) fn entries(folder: &Path) -> Result<Vec<fs::DirEntry>> {
    fs::read_dir(folder).and_then(Iterator::collect).at(folder)
}
