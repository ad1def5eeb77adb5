//! Objects as files in a folder.
//!
//! This uses `std::fs` because the local store of the `object_store` crate does not fsync.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use bytes::Bytes;
use object_store::path::Path as ObjectKey;
use untaken_model::Time;

use super::backend::{
    Backend, ByteRange, ContentVersion, ObjectWriter, OpenedObject, RangeReader, ReadPattern,
    read_file_range,
};
use crate::error::{Error, Result, WithPath};

const WRITE_BUFFER_BYTES: usize = 256 << 10;

pub(super) struct LocalFiles;

impl Backend for LocalFiles {
    fn create(&self, path: PathBuf) -> Result<Box<dyn ObjectWriter + '_>> {
        Ok(Box::new(NewFile::create(path)?))
    }

    fn put(&self, objects: Vec<(PathBuf, Bytes)>) -> Result<()> {
        for (path, bytes) in objects {
            save(path, &bytes)?;
        }
        Ok(())
    }

    fn put_in_new_folder(&self, folder: &Path, objects: Vec<(PathBuf, Bytes)>) -> Result<()> {
        let write_all = || {
            fs::create_dir(folder).with_path(folder)?;
            self.put(objects)?;
            sync_parent(folder)
        };
        let result = write_all();
        if result.is_err() {
            delete(folder);
        }
        result
    }

    fn open(&self, path: &Path) -> Result<OpenedObject> {
        Ok(OpenedObject::File(open_listed_file(path)?))
    }

    fn open_ranges(&self, path: &Path, _pattern: ReadPattern) -> Result<Box<dyn RangeReader + '_>> {
        Ok(Box::new(FileRanges {
            file: open_listed_file(path)?,
            path: path.into(),
        }))
    }

    fn delete(&self, paths: &[PathBuf]) -> Result<()> {
        for path in paths {
            delete(path);
        }
        Ok(())
    }

    fn list(&self, folder: &Path, written_before: Option<Time>) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        for entry in fs::read_dir(folder).with_path(folder)? {
            let path = entry.with_path(folder)?.path();
            if written_before.is_none_or(|time| was_written_before(&path, time)) {
                paths.push(path);
            }
        }
        Ok(paths)
    }

    fn sizes(&self, folder: &Path) -> Result<HashMap<PathBuf, u64>> {
        let mut sizes = HashMap::new();
        // A store that has only been read has no folders, and a file may be deleted meanwhile.
        for path in self.list(folder, None).unwrap_or_default() {
            if let Ok(metadata) = path.metadata() {
                sizes.insert(path, metadata.len());
            }
        }
        Ok(sizes)
    }

    fn object_key(&self, path: &Path) -> Result<ObjectKey> {
        ObjectKey::from_filesystem_path(path)
            .map_err(io::Error::other)
            .with_path(path)
    }

    fn version(&self, path: &Path) -> Option<ContentVersion> {
        let modified = path.metadata().ok()?.modified().ok()?;
        Some(ContentVersion::Modified(modified))
    }
}

fn was_written_before(path: &Path, time: Time) -> bool {
    let modified = path.metadata().and_then(|metadata| metadata.modified());
    let limit = UNIX_EPOCH + Duration::from_nanos(time.0.max(0) as u64);
    modified.is_ok_and(|modified| modified < limit)
}

fn open_listed_file(path: &Path) -> Result<File> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            Err(Error::damaged(path, "it is missing"))
        }
        opened => opened.with_path(path),
    }
}

struct FileRanges {
    file: File,
    path: PathBuf,
}

impl RangeReader for FileRanges {
    fn read(&mut self, range: ByteRange) -> Result<Vec<u8>> {
        read_file_range(&self.file, range.offset, range.length as usize)
            .map_err(|error| Error::damaged(&self.path, error))
    }
}

/// Deletes a file or a folder. A failure is only logged, since the next sweep tries again.
pub(crate) fn delete(path: &Path) {
    let result = if path.is_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    };
    if let Err(error) = result
        && error.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!("could not delete {}: {error}", path.display());
    }
}

/// A new file's name is durable only once the folder that contains it has been synced.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    // Windows cannot open a folder this way, and its file system journals names itself.
    if cfg!(unix) {
        File::open(folder)
            .with_path(folder)?
            .sync_all()
            .with_path(folder)?;
    }
    Ok(())
}

fn sync_parent(path: &Path) -> Result<()> {
    match path.parent() {
        Some(parent) => sync_folder(parent),
        None => Ok(()),
    }
}

/// Writes a new file. It is durable when this returns.
pub(crate) fn save(path: PathBuf, bytes: &[u8]) -> Result<()> {
    let mut file = Box::new(NewFile::create(path)?);
    file.write(bytes)?;
    file.finish()
}

struct NewFile {
    file: BufWriter<File>,
    path: PathBuf,
    is_finished: bool,
}

impl NewFile {
    fn create(path: PathBuf) -> Result<Self> {
        let file = File::create_new(&path).with_path(&path)?;
        Ok(Self {
            file: BufWriter::with_capacity(WRITE_BUFFER_BYTES, file),
            path,
            is_finished: false,
        })
    }
}

impl ObjectWriter for NewFile {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).with_path(&self.path)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.file.flush().with_path(&self.path)?;
        self.file.get_ref().sync_all().with_path(&self.path)?;
        sync_parent(&self.path)?;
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
