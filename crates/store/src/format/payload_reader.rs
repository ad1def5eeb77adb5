//! Reads a run's raw records, from batches and from payload objects.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use untaken_codec::Bundle;
use untaken_privacy::{CompressedBlock, Keys, Plaintext};

use super::blocks::BlockReader;
use super::recent_batches::RecentBatches;
use crate::catalog::pending::{PendingChunk, PendingRun};
use crate::catalog::run_index::RunIndexEntry;
use crate::error::{Error, Result};
use crate::objects::{Objects, ReadPattern, SegmentId};

const MAX_OPEN_OBJECTS: usize = 4;
const MAX_DECRYPTED_BLOCKS: usize = 4;
const PREFETCH_RUNS: usize = 256;

/// Every record of a run that is still stored, each of them once.
pub(crate) struct MergedRecords {
    pub(crate) all: Bundle,
    /// What the pending chunks add to the settled version.
    pub(crate) added: Addition,
}

#[derive(Clone, Copy)]
pub(crate) struct Addition {
    pub(crate) records: u64,
    pub(crate) has_spans: bool,
    /// True if there is neither a record nor a notice of lost records.
    pub(crate) is_empty: bool,
}

impl Addition {
    pub(crate) fn of(bundle: &Bundle) -> Self {
        Self {
            records: bundle.record_count() as u64,
            has_spans: bundle.has_spans(),
            is_empty: bundle.is_empty(),
        }
    }
}

pub(super) struct DecryptedBlock {
    segment_number: i64,
    offset: u64,
    pub(super) compressed: CompressedBlock,
    pub(super) plaintext: Plaintext,
}

/// A settled run's records as they are stored, for copying them to another segment.
pub(crate) struct StoredPayloads {
    pub(super) plaintext: Plaintext,
    pub(super) block: Arc<DecryptedBlock>,
}

/// Reads for one tenant. Runs that arrived together are stored together, so it keeps the last few
/// objects open and the last few blocks decrypted.
pub(crate) struct PayloadReader<'a> {
    objects: &'a Objects,
    keys: &'a Keys,
    recent_batches: Option<&'a RecentBatches>,
    /// The newest first.
    open_objects: VecDeque<BlockReader<'a>>,
    /// The newest first.
    blocks: VecDeque<Arc<DecryptedBlock>>,
}

impl<'a> PayloadReader<'a> {
    pub(crate) fn new(objects: &'a Objects, keys: &'a Keys) -> Self {
        Self {
            objects,
            keys,
            recent_batches: None,
            open_objects: VecDeque::new(),
            blocks: VecDeque::new(),
        }
    }

    /// Takes pending records from memory where it can. Whoever checks the objects must not use this.
    pub(crate) fn with_recent_batches(mut self, recent_batches: &'a RecentBatches) -> Self {
        self.recent_batches = Some(recent_batches);
        self
    }

    /// For a caller that reads `runs` in order, and is about to read the one at `index`. Every so
    /// many runs, this fetches the batches of the next ones all at once.
    pub(crate) fn prefetch(&self, runs: &[PendingRun], index: usize) {
        if !index.is_multiple_of(PREFETCH_RUNS) {
            return;
        }
        let chunks = runs[index..]
            .iter()
            .take(PREFETCH_RUNS)
            .flat_map(|run| &run.chunks);
        let mut paths = chunks.map(|chunk| self.objects.batch_path(&chunk.batch_name));
        self.objects.backend.prefetch(&mut paths);
    }

    /// The records in these chunks, including any duplicates.
    pub(crate) fn read_pending(&mut self, chunks: &[PendingChunk]) -> Result<Bundle> {
        let mut records = Bundle::default();
        for chunk in chunks {
            if let Some(recent) = self.take_recent(chunk) {
                records.append(recent);
                continue;
            }
            let batch = self.open_batch(&chunk.batch_name)?;
            let plaintext = batch.read(chunk.block, &chunk.run_id.0)?;
            records.append(decode(&plaintext, &batch.path)?);
        }
        Ok(records)
    }

    /// The records of a settled version. `None` if its payloads have been deleted.
    pub(crate) fn read_settled(&mut self, entry: &RunIndexEntry) -> Result<Option<Bundle>> {
        let Some(stored) = self.read_stored(entry)? else {
            return Ok(None);
        };
        let path = self.objects.payloads_path(&entry.segment);
        Ok(Some(decode(&stored.plaintext, &path)?))
    }

    /// Like [`Self::read_settled`], without decoding the records.
    pub(crate) fn read_stored(&mut self, entry: &RunIndexEntry) -> Result<Option<StoredPayloads>> {
        if !entry.has_payloads {
            return Ok(None);
        }
        let block = self.decrypt_block(entry)?;
        let start = entry.location.payload_start as usize;
        let end = start + entry.location.payload_length as usize;
        let Some(plaintext) = block.plaintext.slice(start..end) else {
            let path = self.objects.payloads_path(&entry.segment);
            return Err(Error::damaged(
                &path,
                "a block is shorter than the catalog says",
            ));
        };
        Ok(Some(StoredPayloads { plaintext, block }))
    }

    /// A run's settled records, followed by those of its pending records that are not duplicates.
    pub(crate) fn read_merged(
        &mut self,
        settled: Option<&RunIndexEntry>,
        chunks: &[PendingChunk],
    ) -> Result<MergedRecords> {
        let mut all = match settled {
            Some(entry) => self.read_settled(entry)?.unwrap_or_default(),
            None => Bundle::default(),
        };
        let new = self.read_pending(chunks)?.without_known(&all);
        let added = Addition::of(&new);
        all.append(new);
        Ok(MergedRecords { all, added })
    }

    fn take_recent(&self, chunk: &PendingChunk) -> Option<Bundle> {
        let block = self
            .recent_batches?
            .take(&chunk.batch_name, chunk.block.offset)?;
        Bundle::from_plaintext(&block.decompress()?)
    }

    fn decrypt_block(&mut self, entry: &RunIndexEntry) -> Result<Arc<DecryptedBlock>> {
        let segment_number = entry.segment.number;
        let range = entry.location.block();
        for block in &self.blocks {
            if block.segment_number == segment_number && block.offset == range.offset {
                return Ok(block.clone());
            }
        }
        let object = self.open_payloads(&entry.segment)?;
        let compressed = object.read_compressed(range)?;
        let Some(plaintext) = compressed.clone().decompress() else {
            return Err(Error::damaged(&object.path, "a block does not decompress"));
        };
        let block = Arc::new(DecryptedBlock {
            segment_number,
            offset: range.offset,
            compressed,
            plaintext,
        });
        self.blocks.truncate(MAX_DECRYPTED_BLOCKS - 1);
        self.blocks.push_front(block.clone());
        Ok(block)
    }

    fn open_batch(&mut self, name: &str) -> Result<&mut BlockReader<'a>> {
        if let Some(index) = self.find_open(name) {
            return Ok(&mut self.open_objects[index]);
        }
        // The batch's other runs will be read next.
        let path = self.objects.batch_path(name);
        let reader = BlockReader::open(self.objects, self.keys, name, path, ReadPattern::MostOfIt)?;
        Ok(self.keep_open(reader))
    }

    fn open_payloads(&mut self, segment: &SegmentId) -> Result<&mut BlockReader<'a>> {
        if let Some(index) = self.find_open(&segment.name) {
            return Ok(&mut self.open_objects[index]);
        }
        let path = self.objects.payloads_path(segment);
        let reader = BlockReader::open(
            self.objects,
            self.keys,
            &segment.name,
            path,
            ReadPattern::AFewRanges,
        )?;
        Ok(self.keep_open(reader))
    }

    fn find_open(&self, name: &str) -> Option<usize> {
        self.open_objects
            .iter()
            .position(|reader| reader.name == name)
    }

    fn keep_open(&mut self, reader: BlockReader<'a>) -> &mut BlockReader<'a> {
        self.open_objects.truncate(MAX_OPEN_OBJECTS - 1);
        self.open_objects.push_front_mut(reader)
    }
}

fn decode(plaintext: &Plaintext, path: &Path) -> Result<Bundle> {
    Bundle::from_plaintext(plaintext)
        .ok_or_else(|| Error::damaged(path, "a run's records do not decode"))
}
