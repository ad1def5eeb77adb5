//! An object that is being read.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use bytes::Bytes;
use parquet::file::reader::{ChunkReader, Length};

use super::Buckets;
use crate::archive::Extent;
use crate::error::{Error, Result};

/// One that is read a block at a time.
pub(crate) struct Parts<'o> {
    pub(crate) path: PathBuf,
    pub(super) source: Source<'o>,
}

pub(super) enum Source<'o> {
    File(File),
    Fetched(Bytes),
    Bucket(&'o Buckets),
}

impl Parts<'_> {
    pub(crate) fn read(&mut self, Extent { offset, length }: Extent) -> Result<Vec<u8>> {
        let path = &self.path;
        let part = match &mut self.source {
            Source::Fetched(whole) => whole
                .get(offset as usize..(offset + length) as usize)
                .map(Vec::from),
            Source::Bucket(buckets) => Some(buckets.part(path, offset..offset + length)?.into()),
            Source::File(file) => Some(
                read_at(file, offset, length as usize).map_err(|it| Error::damaged(path, it))?,
            ),
        };
        part.filter(|it| it.len() as u64 == length)
            .ok_or_else(|| Error::damaged(path, "it is cut short"))
    }
}

fn read_at(mut file: &File, offset: u64, length: usize) -> io::Result<Vec<u8>> {
    let mut part = vec![0; length];
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(&mut part).map(|()| part)
}

/// A Parquet file.
pub(crate) enum Opened {
    File(File),
    Fetched(Bytes),
}

impl Opened {
    pub(crate) fn checksum(&self) -> io::Result<blake3::Hash> {
        match self {
            Self::File(file) => Ok(blake3::Hasher::new().update_reader(file)?.finalize()),
            Self::Fetched(bytes) => Ok(blake3::hash(bytes)),
        }
    }
}

impl Length for Opened {
    fn len(&self) -> u64 {
        match self {
            Self::File(file) => file.len(),
            Self::Fetched(bytes) => bytes.len() as u64,
        }
    }
}

impl ChunkReader for Opened {
    type T = Box<dyn Read>;

    fn get_read(&self, start: u64) -> parquet::errors::Result<Self::T> {
        match self {
            Self::File(file) => Ok(Box::new(file.get_read(start)?)),
            Self::Fetched(bytes) => Ok(Box::new(bytes.get_read(start)?)),
        }
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        match self {
            Self::File(file) => Ok(read_at(file, start, length)?.into()),
            Self::Fetched(bytes) => bytes.get_bytes(start, length),
        }
    }
}
