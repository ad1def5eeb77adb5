//! Writes a new segment.

use std::sync::Arc;

use untaken_codec::Bundle;
use untaken_model::{Run, Tenant};
use untaken_privacy::{CompressedBlock, Keys, ObjectKey, Plaintext};

use super::blocks::BlockWriter;
use super::columns::RunBuffer;
use super::payload_reader::{DecryptedBlock, StoredPayloads};
use super::table_writer::TableWriter;
use crate::catalog::Volume;
use crate::catalog::run_index::{RunIndexEntry, RunLocation};
use crate::catalog::segments::{NewSegment, TableFile};
use crate::error::{Result, WithPath};
use crate::objects::{Objects, SegmentId, Tier};
use crate::random;

/// Payloads are encrypted in blocks of about this size. That is large enough for runs to be
/// compressed against each other, and small enough for one run to be cheap to read.
const BLOCK_BYTES: usize = 4 << 20;
/// Once the tables hold this many bytes of rows in all, the largest writes a row group.
const MAX_UNWRITTEN_BYTES: usize = 6 << 20;

/// If this is dropped before [`SegmentWriter::finish`], it leaves no object behind.
pub(crate) struct SegmentWriter<'a> {
    objects: &'a Objects,
    tenant: &'a Tenant,
    keys: &'a Keys,
    segment: NewSegment,

    buffered_runs: RunBuffer,
    /// How many rows each of `Run::TABLES` has, including those of the buffered runs.
    row_counts: [u64; Run::TABLES.len()],
    /// One for each of `Run::TABLES`. A table gets its writer with its first rows.
    table_writers: Vec<Option<TableWriter>>,

    open_block: OpenBlock,
    /// Created with the first block.
    payload_writer: Option<BlockWriter<'a>>,
    payload_key: ObjectKey,
}

/// The payloads that will make up the next block.
#[derive(Default)]
struct OpenBlock {
    payloads: Vec<Plaintext>,
    bytes: usize,
    /// For each payload, the index of its run in the segment's entries.
    entry_indexes: Vec<usize>,
    /// The stored block that the last payload was copied from.
    source: Option<Arc<DecryptedBlock>>,
    /// How many bytes at the start of this block are the same as at the start of that one.
    bytes_in_common: usize,
}

impl OpenBlock {
    /// The stored block, if this one holds all of it and nothing else.
    fn unchanged_source(&self) -> Option<&DecryptedBlock> {
        let source = self.source.as_deref()?;
        let is_same = self.bytes_in_common == self.bytes && self.bytes == source.plaintext.size();
        is_same.then_some(source)
    }
}

impl<'a> SegmentWriter<'a> {
    pub(crate) fn new(
        objects: &'a Objects,
        tenant: &'a Tenant,
        keys: &'a Keys,
        tier: Tier,
    ) -> Result<Self> {
        let name = random::object_name()?;
        Ok(Self {
            objects,
            tenant,
            keys,
            buffered_runs: RunBuffer::default(),
            row_counts: [0; _],
            table_writers: Run::TABLES.iter().map(|_table| None).collect(),
            open_block: OpenBlock::default(),
            payload_writer: None,
            payload_key: keys.for_object(&name),
            segment: NewSegment {
                id: SegmentId {
                    number: 0,
                    tier,
                    name,
                },
                ..NewSegment::default()
            },
        })
    }

    /// Adds a run, and sets its entry's location. `run` is `None` for a trace of log records alone,
    /// and `payloads` is `None` if they have been deleted.
    pub(crate) fn add(
        &mut self,
        mut entry: RunIndexEntry,
        run: Option<Run>,
        payloads: Option<Bundle>,
    ) -> Result<()> {
        entry.location = RunLocation {
            rules_fingerprint: entry.location.rules_fingerprint,
            ..RunLocation::default()
        };
        entry.has_payloads = payloads.is_some();
        if let Some(payloads) = payloads {
            entry.location.expanded_bytes = payloads.sent_bytes() as u64;
            self.add_payloads(&mut entry.location, payloads.into_plaintext());
        }
        self.add_entry(entry, run)?;
        if self.open_block.bytes >= BLOCK_BYTES {
            self.write_block()?;
        }
        Ok(())
    }

    /// Like [`Self::add`], for a run that is copied from another segment of the same tier. `entry` has
    /// its location there. Compressing is dear, so a block that loses no run is
    /// not compressed again.
    pub(crate) fn copy(
        &mut self,
        mut entry: RunIndexEntry,
        run: Option<Run>,
        payloads: Option<StoredPayloads>,
    ) -> Result<()> {
        let Some(StoredPayloads { plaintext, block }) = payloads else {
            return self.add(entry, run, None);
        };
        let source = self.open_block.source.as_ref();
        if !source.is_some_and(|source| Arc::ptr_eq(source, &block)) {
            // Ending a block where the stored one ends lets the next be the same as its source.
            if self.open_block.bytes >= BLOCK_BYTES / 2 {
                self.write_block()?;
            }
            self.open_block.source = Some(block);
            self.open_block.bytes_in_common = 0;
        }
        let open = &mut self.open_block;
        if open.bytes_in_common == open.bytes && entry.location.payload_start == open.bytes as u64 {
            open.bytes_in_common += plaintext.size();
        }

        entry.location = RunLocation {
            rules_fingerprint: entry.location.rules_fingerprint,
            expanded_bytes: entry.location.expanded_bytes,
            ..RunLocation::default()
        };
        self.add_payloads(&mut entry.location, plaintext.detach());
        self.add_entry(entry, run)
    }

    fn add_entry(&mut self, mut entry: RunIndexEntry, run: Option<Run>) -> Result<()> {
        if let Some(run) = run {
            self.add_rows(&mut entry, run);
        }
        self.segment.volume += Volume {
            records: entry.records,
            bytes: entry.location.payload_length,
        };
        self.segment.entries.push(entry);

        if self.buffered_runs.is_full() {
            self.encode_buffered_runs()?;
        }
        Ok(())
    }

    /// Makes the segment's objects durable. With no runs, this writes nothing and returns `None`.
    pub(crate) fn finish(mut self) -> Result<Option<NewSegment>> {
        if self.segment.entries.is_empty() {
            return Ok(None);
        }
        if !self.open_block.payloads.is_empty() {
            self.write_block()?;
        }
        self.encode_buffered_runs()?;

        let mut files = Vec::new();
        for (table, writer) in Run::TABLES.iter().zip(self.table_writers) {
            let Some(writer) = writer else { continue };
            let (bytes, times) = writer.finish()?;
            self.segment.times.extend(times);
            self.segment.files.push(TableFile {
                table: table.name.into(),
                size: bytes.len() as u64,
                checksum: blake3::hash(&bytes).into(),
            });
            files.push((
                self.objects.table_path(&self.segment.id, table.name),
                bytes.into(),
            ));
        }
        let folder = self.objects.tables_path(&self.segment.id);
        self.objects.backend.put_in_new_folder(&folder, files)?;
        if let Some(payload_writer) = self.payload_writer {
            payload_writer.finish()?;
        }
        Ok(Some(self.segment))
    }

    fn add_payloads(&mut self, location: &mut RunLocation, plaintext: Plaintext) {
        location.payload_start = self.open_block.bytes as u64;
        location.payload_length = plaintext.size() as u64;

        self.open_block.bytes += plaintext.size();
        self.open_block.payloads.push(plaintext);
        self.open_block
            .entry_indexes
            .push(self.segment.entries.len());
    }

    fn add_rows(&mut self, entry: &mut RunIndexEntry, run: Run) {
        let row_ranges = &mut entry.location.row_ranges;
        row_ranges.reserve_exact(2 * Run::TABLES.len());
        for (rows_in_table, rows_in_run) in self.row_counts.iter_mut().zip(run.row_counts()) {
            // With no rows any start would do, and zero takes the least space.
            let first_row = if rows_in_run == 0 { 0 } else { *rows_in_table };
            row_ranges.extend([first_row, rows_in_run as u64]);
            *rows_in_table += rows_in_run as u64;
        }
        if run.overview.interrupted
            && self.segment.id.tier != Tier::Cold
            && let Some(thread) = run.overview.thread()
        {
            self.segment
                .interrupted_threads
                .push((run.run_id, self.keys.hash(thread)));
        }
        self.buffered_runs
            .add(self.tenant, run, entry.version, entry.arrived_at);
    }

    fn write_block(&mut self) -> Result<()> {
        let block = std::mem::take(&mut self.open_block);
        let path = self.objects.payloads_path(&self.segment.id);
        let zstd_level = if self.segment.id.tier == Tier::Pinned {
            15
        } else {
            3
        };
        let compressed = match block.unchanged_source() {
            Some(source) => source.compressed.clone(),
            None => {
                CompressedBlock::compress_parts(&block.payloads, zstd_level).with_path(&path)?
            }
        };

        let writer = match &mut self.payload_writer {
            Some(writer) => writer,
            None => self
                .payload_writer
                .insert(BlockWriter::create(self.objects, path)?),
        };
        let range = writer.write(&self.payload_key, &compressed, &[])?;
        for index in block.entry_indexes {
            let location = &mut self.segment.entries[index].location;
            location.block_offset = range.offset;
            location.block_length = range.length;
        }
        Ok(())
    }

    fn encode_buffered_runs(&mut self) -> Result<()> {
        for (index, batch) in self.buffered_runs.take_batches()?.into_iter().enumerate() {
            let Some(batch) = batch else { continue };
            let slot = &mut self.table_writers[index];
            let writer = match slot {
                Some(writer) => writer,
                None => slot.insert(TableWriter::new(&Run::TABLES[index], self.segment.id.tier)?),
            };
            writer.add(batch);
        }

        let writers = self.table_writers.iter().flatten();
        if writers.map(TableWriter::unwritten_bytes).sum::<usize>() >= MAX_UNWRITTEN_BYTES {
            let writers = self.table_writers.iter_mut().flatten();
            if let Some(largest) = writers.max_by_key(|writer| writer.unwritten_bytes()) {
                largest.write_row_group()?;
            }
        }
        Ok(())
    }
}
