//! The objects that hold raw content: batches and payloads. Each is a header, then sealed blocks.
//!
//! In a batch a block is one run's records, bound to the run's id. In a payload object it is many runs', which
//! compress far better together. The catalog says where each block is.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use untaken_ingest::Bundle;
use untaken_privacy::{Keys, ObjectKey, Packed, Plaintext};

use crate::catalog::{Chunk, Receipt};
use crate::error::{At, Error, Result};
use crate::objects::{self, NewFile, Objects};

const MAGIC: &[u8; 8] = b"UNTAKEN\0";
const VERSION: u32 = 1;

/// Where a block is in its object.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Extent {
    pub(crate) offset: u64,
    pub(crate) length: u64,
}

pub(crate) struct BlockWriter {
    file: NewFile,
    buffer: Vec<u8>,
}

impl BlockWriter {
    pub(crate) fn create(path: PathBuf) -> Result<Self> {
        let mut file = NewFile::create(path)?;
        file.write(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self { file, buffer: Vec::new() })
    }

    pub(crate) fn write(&mut self, key: &ObjectKey, block: &Packed, record: &[u8]) -> Result<Extent> {
        let offset = self.file.length();
        self.buffer.clear();
        key.seal(block, offset, record, &mut self.buffer);
        self.file.write(&self.buffer).map(|()| Extent { offset, length: self.buffer.len() as u64 })
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.file.finish()
    }
}

struct BlockReader {
    name: String,
    path: PathBuf,
    file: File,
    key: ObjectKey,
}

impl BlockReader {
    fn open(name: &str, path: PathBuf, keys: &Keys) -> Result<Self> {
        let mut file = objects::open(&path)?;
        let (mut magic, mut version) = ([0; 8], [0; 4]);
        file.read_exact(&mut magic)
            .and_then(|()| file.read_exact(&mut version))
            .map_err(|it| Error::damaged(&path, it))?;
        match u32::from_le_bytes(version) {
            _ if magic != *MAGIC => Err(Error::damaged(&path, "it is not an Untaken object")),
            found if found > VERSION => Err(Error::Newer { path, found, known: VERSION }),
            _ => Ok(Self { name: name.into(), key: keys.for_object(name), path, file }),
        }
    }

    fn read(&mut self, extent: Extent, record: &[u8]) -> Result<Plaintext> {
        let mut sealed = vec![0; extent.length as usize];
        self.file.seek(SeekFrom::Start(extent.offset)).at(&self.path)?;
        self.file.read_exact(&mut sealed).map_err(|it| Error::damaged(&self.path, it))?;
        self.key.open(sealed, extent.offset, record).map_err(|it| Error::damaged(&self.path, it))
    }
}

/// Reads the raw records of one tenant's runs. Runs that arrived together are stored together, so it keeps the
/// last few objects open and the last few blocks decoded.
pub(crate) struct Archive<'a> {
    objects: &'a Objects,
    keys: &'a Keys,
    open: VecDeque<BlockReader>,
    blocks: VecDeque<((i64, u64), Plaintext)>,
}

impl<'a> Archive<'a> {
    const KEPT: usize = 4;

    pub(crate) fn new(objects: &'a Objects, keys: &'a Keys) -> Self {
        Self { objects, keys, open: VecDeque::new(), blocks: VecDeque::new() }
    }

    fn reader(&mut self, name: &str, path: impl FnOnce(&Objects) -> PathBuf) -> Result<&mut BlockReader> {
        if let Some(at) = self.open.iter().position(|reader| reader.name == name) {
            return Ok(&mut self.open[at]);
        }
        self.open.truncate(Self::KEPT - 1);
        Ok(self.open.push_front_mut(BlockReader::open(name, path(self.objects), self.keys)?))
    }

    /// The records of these chunks, repeats included.
    pub(crate) fn pending(&mut self, chunks: &[Chunk]) -> Result<Bundle> {
        let mut pending = Bundle::default();
        for chunk in chunks {
            let reader = self.reader(&chunk.batch, |objects| objects.batch(&chunk.batch))?;
            pending.append(decode(&reader.read(chunk.extent, &chunk.run_id.0)?, &reader.path)?);
        }
        Ok(pending)
    }

    /// Every record of a run that is still held, once each, and how many of them its settled version lacks.
    pub(crate) fn merged(&mut self, chunks: &[Chunk], settled: Option<&Receipt>) -> Result<(Bundle, u64)> {
        let mut all = self.settled(settled)?;
        let new = self.pending(chunks)?.minus(&all);
        let count = new.records() as u64;
        all.append(new);
        Ok((all, count))
    }

    /// The records of a run's settled version, if it still has them.
    pub(crate) fn settled(&mut self, receipt: Option<&Receipt>) -> Result<Bundle> {
        let Some(Receipt { segment, place, has_payloads: true, .. }) = receipt else { return Ok(Bundle::default()) };
        let key = (segment.id, place.block_offset);
        let block = match self.blocks.iter().find(|(cached, _)| *cached == key) {
            Some((_, block)) => block.clone(),
            None => {
                let extent = Extent { offset: place.block_offset, length: place.block_length };
                let block = self.reader(&segment.name, |objects| objects.payloads(segment))?.read(extent, &[])?;
                self.blocks.truncate(Self::KEPT - 1);
                self.blocks.push_front((key, block.clone()));
                block
            }
        };
        let path = self.objects.payloads(segment);
        let run = block.slice(place.start as usize..(place.start + place.length) as usize);
        decode(&run.ok_or_else(|| Error::damaged(&path, "a block is shorter than the catalog says"))?, &path)
    }
}

fn decode(plaintext: &Plaintext, path: &Path) -> Result<Bundle> {
    Bundle::from_plaintext(plaintext).ok_or_else(|| Error::damaged(path, "a run's records do not decode"))
}
