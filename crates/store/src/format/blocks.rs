//! The encrypted objects, which hold raw content: batches and payloads.
//!
//! Each is a header followed by compressed and encrypted blocks, and the catalog says where each
//! block is. In a batch, a block holds one run's records and is bound to that run's id. In a
//! payload object, a block holds the records of many runs, since they compress far better together.

use std::path::PathBuf;

use untaken_privacy::{CompressedBlock, Keys, ObjectKey, Plaintext};

use crate::error::{Error, Result};
use crate::objects::{ByteRange, ObjectWriter, Objects, RangeReader, ReadPattern};

const MAGIC: &[u8; 8] = b"UNTAKEN\0";
const FORMAT_VERSION: u32 = 1;
/// [`MAGIC`], then [`FORMAT_VERSION`] in little-endian order.
const HEADER: ByteRange = ByteRange {
    offset: 0,
    length: 12,
};

pub(crate) struct BlockWriter<'a> {
    object: Box<dyn ObjectWriter + 'a>,
    bytes_written: u64,
    buffer: Vec<u8>,
}

impl<'a> BlockWriter<'a> {
    pub(crate) fn create(objects: &'a Objects, path: PathBuf) -> Result<Self> {
        let mut object = objects.backend.create(path)?;
        object.write(MAGIC)?;
        object.write(&FORMAT_VERSION.to_le_bytes())?;
        Ok(Self {
            object,
            bytes_written: HEADER.length,
            buffer: Vec::new(),
        })
    }

    /// The block can be decrypted only at the returned place, and only with the same `content_id`.
    pub(crate) fn write(
        &mut self,
        key: &ObjectKey,
        block: &CompressedBlock,
        content_id: &[u8],
    ) -> Result<ByteRange> {
        self.buffer.clear();
        key.seal(block, self.bytes_written, content_id, &mut self.buffer);
        self.object.write(&self.buffer)?;
        let range = ByteRange {
            offset: self.bytes_written,
            length: self.buffer.len() as u64,
        };
        self.bytes_written += range.length;
        Ok(range)
    }

    /// Makes the object durable.
    pub(crate) fn finish(self) -> Result<()> {
        self.object.finish()
    }
}

pub(super) struct BlockReader<'a> {
    pub(super) name: String,
    pub(super) path: PathBuf,
    object: Box<dyn RangeReader + 'a>,
    key: ObjectKey,
}

impl<'a> BlockReader<'a> {
    pub(super) fn open(
        objects: &'a Objects,
        keys: &Keys,
        name: &str,
        path: PathBuf,
        pattern: ReadPattern,
    ) -> Result<Self> {
        let mut object = objects.backend.open_ranges(&path, pattern)?;
        let header = object.read(HEADER)?;
        let Some(version_bytes) = header.strip_prefix(MAGIC).and_then(<[u8]>::as_array) else {
            return Err(Error::damaged(&path, "it is not an Untaken object"));
        };
        let found = u32::from_le_bytes(*version_bytes);
        if found > FORMAT_VERSION {
            return Err(Error::NewerFormat {
                path,
                found,
                known: FORMAT_VERSION,
            });
        }
        Ok(Self {
            name: name.into(),
            path,
            object,
            key: keys.for_object(name),
        })
    }

    pub(super) fn read_compressed(&mut self, range: ByteRange) -> Result<CompressedBlock> {
        let sealed = self.object.read(range)?;
        let opened = self.key.open_compressed(sealed, range.offset, &[]);
        opened.map_err(|error| Error::damaged(&self.path, error))
    }

    pub(super) fn read(&mut self, range: ByteRange, content_id: &[u8]) -> Result<Plaintext> {
        let sealed = self.object.read(range)?;
        let opened = self.key.open(sealed, range.offset, content_id);
        opened.map_err(|error| Error::damaged(&self.path, error))
    }
}
