//! What the store needs from wherever its objects are kept.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;
use object_store::path::Path as ObjectKey;
use parquet::file::reader::{ChunkReader, Length};
use untaken_model::Time;

use super::bucket::Bucket;
use crate::error::Result;

/// Local files or S3. Reading an object that is missing fails with `Error::Damaged`, since callers
/// read only what the catalog lists.
pub(crate) trait Backend: Send + Sync {
    /// Starts a new object.
    fn create(&self, path: PathBuf) -> Result<Box<dyn ObjectWriter + '_>>;

    /// Writes whole objects. They are durable when this returns.
    fn put(&self, objects: Vec<(PathBuf, Bytes)>) -> Result<()>;

    /// Like [`Backend::put`], for objects that are all in one new folder.
    fn put_in_new_folder(&self, folder: &Path, objects: Vec<(PathBuf, Bytes)>) -> Result<()>;

    fn open(&self, path: &Path) -> Result<OpenedObject>;

    fn open_ranges(&self, path: &Path, pattern: ReadPattern) -> Result<Box<dyn RangeReader + '_>>;

    /// Deletes objects, and folders of a segment's tables. One that is not there is no error.
    fn delete(&self, paths: &[PathBuf]) -> Result<()>;

    /// The entries of a folder. If `written_before` is given, only those that are older than that.
    fn list(&self, folder: &Path, written_before: Option<Time>) -> Result<Vec<PathBuf>>;

    /// The size of each object in a folder.
    fn sizes(&self, folder: &Path) -> Result<HashMap<PathBuf, u64>>;

    /// The key under which the query engine reads the object.
    fn object_key(&self, path: &Path) -> Result<ObjectKey>;

    /// The object's version, if it can be had without a request.
    fn version(&self, path: &Path) -> Option<ContentVersion>;

    /// The versions of the objects under these folders, for a backend on which [`Backend::version`]
    /// gives none.
    fn list_versions(&self, _folders: &[PathBuf]) -> Result<ObjectKeyVersions> {
        Ok(HashMap::new())
    }

    /// The bucket that holds the hot tables. `None` for local files.
    fn tables_bucket(&self) -> Option<&Bucket> {
        None
    }

    /// Fetches at once objects that are about to be opened one by one.
    fn prefetch(&self, _paths: &mut dyn Iterator<Item = PathBuf>) {}

    /// Drops any cached copy of the object, so that it is read afresh.
    fn evict(&self, _path: &Path) {}

    fn evict_all(&self) {}
}

/// Changes whenever an object's bytes do.
#[derive(Clone, PartialEq)]
pub(crate) enum ContentVersion {
    Modified(SystemTime),
    ETag(String),
}

pub(crate) type ObjectKeyVersions = HashMap<ObjectKey, ContentVersion>;

/// An object that is being written. If it is dropped before `finish`, nothing of it remains.
pub(crate) trait ObjectWriter {
    fn write(&mut self, bytes: &[u8]) -> Result<()>;

    /// When this returns, the object will survive a loss of power.
    fn finish(self: Box<Self>) -> Result<()>;
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct ByteRange {
    pub(crate) offset: u64,
    pub(crate) length: u64,
}

/// How much of an object its reader is likely to want.
#[derive(Clone, Copy)]
pub(crate) enum ReadPattern {
    MostOfIt,
    AFewRanges,
}

pub(crate) trait RangeReader {
    /// Returns exactly the range, or fails.
    fn read(&mut self, range: ByteRange) -> Result<Vec<u8>>;
}

/// A whole object, in a form that Parquet can read.
pub(crate) enum OpenedObject {
    File(File),
    InMemory(Bytes),
}

impl OpenedObject {
    pub(crate) fn checksum(&self) -> io::Result<blake3::Hash> {
        match self {
            Self::File(file) => Ok(blake3::Hasher::new().update_reader(file)?.finalize()),
            Self::InMemory(bytes) => Ok(blake3::hash(bytes)),
        }
    }
}

impl Length for OpenedObject {
    fn len(&self) -> u64 {
        match self {
            Self::File(file) => file.len(),
            Self::InMemory(bytes) => bytes.len() as u64,
        }
    }
}

impl ChunkReader for OpenedObject {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        match self {
            Self::File(file) => Ok(Box::new(file.get_read(start)?)),
            Self::InMemory(bytes) => Ok(Box::new(bytes.get_read(start)?)),
        }
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self {
            Self::File(file) => Ok(read_file_range(file, start, length)?.into()),
            Self::InMemory(bytes) => bytes.get_bytes(start, length),
        }
    }
}

pub(super) fn read_file_range(mut file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}
