//! The objects that hold raw content: batches and payloads. Each is a header, then sealed blocks.
//!
//! In a batch a block is one run's records, bound to the run's id. In a payload object it is many runs', which
//! compress far better together. The catalog says where each block is.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use untaken_codec::Bundle;
use untaken_privacy::{Keys, ObjectKey, Packed, Plaintext};

use crate::catalog::{Chunk, Receipt};
use crate::error::{Error, Result};
use crate::objects::{NewObject, Objects, Parts};

const MAGIC: &[u8; 8] = b"UNTAKEN\0";
const VERSION: u32 = 1;
const HEADER: Extent = Extent {
    offset: 0,
    length: 12,
};

/// Where a block is in its object.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Extent {
    pub(crate) offset: u64,
    pub(crate) length: u64,
}

pub(crate) struct BlockWriter<'o> {
    object: NewObject<'o>,
    length: u64,
    buffer: Vec<u8>,
}

impl<'o> BlockWriter<'o> {
    pub(crate) fn create(objects: &'o Objects, path: PathBuf) -> Result<Self> {
        let mut object = objects.create(path)?;
        object.write(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        Ok(Self {
            object,
            length: HEADER.length,
            buffer: Vec::new(),
        })
    }

    pub(crate) fn write(
        &mut self,
        key: &ObjectKey,
        block: &Packed,
        record: &[u8],
    ) -> Result<Extent> {
        self.buffer.clear();
        key.seal(block, self.length, record, &mut self.buffer);
        let extent = Extent {
            offset: self.length,
            length: self.buffer.len() as u64,
        };
        self.length += extent.length;
        self.object.write(&self.buffer).map(|()| extent)
    }

    pub(crate) fn finish(self) -> Result<()> {
        self.object.finish()
    }
}

struct BlockReader<'o> {
    name: String,
    object: Parts<'o>,
    key: ObjectKey,
}

impl<'o> BlockReader<'o> {
    fn open(name: &str, mut object: Parts<'o>, keys: &Keys) -> Result<Self> {
        match object
            .read(HEADER)?
            .strip_prefix(MAGIC)
            .and_then(<[u8]>::as_array)
            .map(|it| u32::from_le_bytes(*it))
        {
            None => Err(Error::damaged(&object.path, "it is not an Untaken object")),
            Some(found) if found > VERSION => Err(Error::Newer {
                path: object.path,
                found,
                known: VERSION,
            }),
            Some(_) => Ok(Self {
                name: name.into(),
                key: keys.for_object(name),
                object,
            }),
        }
    }

    fn read(&mut self, extent: Extent, record: &[u8]) -> Result<Plaintext> {
        let sealed = self.object.read(extent)?;
        self.key
            .open(sealed, extent.offset, record)
            .map_err(|it| Error::damaged(&self.object.path, it))
    }
}

/// Every record of a run that is still held, once each, and what of that its settled version lacks.
pub(crate) struct Merged {
    pub(crate) all: Bundle,
    pub(crate) new_records: u64,
    /// Records or losses.
    pub(crate) has_news: bool,
    pub(crate) has_new_spans: bool,
}

/// Reads the raw records of one tenant's runs. Runs that arrived together are stored together, so it keeps the
/// last few objects open and the last few blocks decoded.
pub(crate) struct Archive<'a> {
    objects: &'a Objects,
    keys: &'a Keys,
    open: VecDeque<BlockReader<'a>>,
    blocks: VecDeque<((i64, u64), Plaintext)>,
    /// For how many more runs the batches have been fetched.
    ahead: usize,
}

impl<'a> Archive<'a> {
    const KEPT: usize = 4;
    const AHEAD: usize = 256;

    pub(crate) fn new(objects: &'a Objects, keys: &'a Keys) -> Self {
        Self {
            objects,
            keys,
            open: VecDeque::new(),
            blocks: VecDeque::new(),
            ahead: 0,
        }
    }

    fn reader(
        &mut self,
        name: &str,
        path: impl FnOnce(&Objects) -> PathBuf,
    ) -> Result<&mut BlockReader<'a>> {
        if let Some(at) = self.open.iter().position(|reader| reader.name == name) {
            return Ok(&mut self.open[at]);
        }
        self.open.truncate(Self::KEPT - 1);
        Ok(self.open.push_front_mut(BlockReader::open(
            name,
            self.objects.parts(path(self.objects))?,
            self.keys,
        )?))
    }

    /// Call it for each of the runs that are read in turn, with those that are yet to be.
    pub(crate) fn read_ahead<'c>(&mut self, runs: impl Iterator<Item = &'c Vec<Chunk>>) {
        if self.ahead == 0 {
            self.ahead = Self::AHEAD;
            self.objects.prefetch(
                runs.take(Self::AHEAD)
                    .flatten()
                    .map(|chunk| self.objects.batch(&chunk.batch)),
            );
        }
        self.ahead -= 1;
    }

    /// The records of these chunks, repeats included.
    pub(crate) fn pending(&mut self, chunks: &[Chunk]) -> Result<Bundle> {
        let mut pending = Bundle::default();
        for chunk in chunks {
            let reader = self.reader(&chunk.batch, |objects| objects.batch(&chunk.batch))?;
            pending.append(decode(
                &reader.read(chunk.extent, &chunk.run_id.0)?,
                &reader.object.path,
            )?);
        }
        Ok(pending)
    }

    pub(crate) fn merged(&mut self, chunks: &[Chunk], settled: Option<&Receipt>) -> Result<Merged> {
        let mut all = self.settled(settled)?;
        let new = self.pending(chunks)?.minus(&all);
        let (new_records, has_news, has_new_spans) =
            (new.records() as u64, !new.is_empty(), new.has_spans());
        all.append(new);
        Ok(Merged {
            all,
            new_records,
            has_news,
            has_new_spans,
        })
    }

    /// The records of a run's settled version, if it still has them.
    pub(crate) fn settled(&mut self, receipt: Option<&Receipt>) -> Result<Bundle> {
        let Some(Receipt {
            segment,
            place,
            has_payloads: true,
            ..
        }) = receipt
        else {
            return Ok(Bundle::default());
        };
        let key = (segment.id, place.block_offset);
        let block = match self.blocks.iter().find(|(cached, _)| *cached == key) {
            Some((_, block)) => block.clone(),
            None => {
                let extent = Extent {
                    offset: place.block_offset,
                    length: place.block_length,
                };
                let block = self
                    .reader(&segment.name, |objects| objects.payloads(segment))?
                    .read(extent, &[])?;
                self.blocks.truncate(Self::KEPT - 1);
                self.blocks.push_front((key, block.clone()));
                block
            }
        };
        let path = self.objects.payloads(segment);
        let run = block.slice(place.start as usize..(place.start + place.length) as usize);
        decode(
            &run.ok_or_else(|| Error::damaged(&path, "a block is shorter than the catalog says"))?,
            &path,
        )
    }
}

fn decode(plaintext: &Plaintext, path: &Path) -> Result<Bundle> {
    Bundle::from_plaintext(plaintext)
        .ok_or_else(|| Error::damaged(path, "a run's records do not decode"))
}
