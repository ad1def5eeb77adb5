use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;
use untaken_codec::Bundle;
use untaken_model::table::{Kind, Table};
use untaken_model::{Run, Tenant, Time};
use untaken_privacy::{Keys, ObjectKey, Packed, Plaintext};

use super::{FORMAT, FORMAT_KEY};
use crate::Volume;
use crate::archive::BlockWriter;
use crate::catalog::Receipt;
use crate::catalog::segments::{NewSegment, Place, SegmentId, TableFile, Tier};
use crate::columns::{self, Tables};
use crate::error::{At, Result};
use crate::objects::Objects;

/// Payloads are sealed in blocks of about this size: large enough that runs share their repetition, and small enough
/// that one run is cheap to open.
const BLOCK_BYTES: usize = 4 << 20;
/// Reading one run decodes one page of each column.
const PAGE_ROWS: usize = 2048;
/// It also decodes each dictionary whole, so a column whose values seldom repeat must give its dictionary up early.
const DICTIONARY_BYTES: usize = 8 << 10;

pub(crate) struct SegmentWriter<'a> {
    objects: &'a Objects,
    tenant: &'a Tenant,
    keys: &'a Keys,
    segment: NewSegment,
    tables: Tables,
    /// How many rows each table has, those that wait included.
    row_counts: [u64; Run::TABLES.len()],
    parquet: Vec<Option<ArrowWriter<Vec<u8>>>>,
    /// Made with the first block.
    payloads: Option<BlockWriter<'a>>,
    payload_key: ObjectKey,
    /// The payloads that are not in a block yet, and the first receipt that can have one of them.
    unsealed: Vec<Plaintext>,
    unsealed_from: usize,
    unsealed_bytes: usize,
}

impl<'a> SegmentWriter<'a> {
    pub(crate) fn create(
        objects: &'a Objects,
        tenant: &'a Tenant,
        keys: &'a Keys,
        tier: Tier,
    ) -> Result<Self> {
        let name = objects.new_name()?;
        Ok(Self {
            objects,
            tenant,
            keys,
            tables: Tables::default(),
            row_counts: [0; _],
            parquet: Run::TABLES.iter().map(|_| None).collect(),
            payloads: None,
            payload_key: keys.for_object(&name),
            unsealed: Vec::new(),
            unsealed_from: 0,
            unsealed_bytes: 0,
            segment: NewSegment {
                id: SegmentId { id: 0, tier, name },
                ..NewSegment::default()
            },
        })
    }

    /// Adds a run, and gives its receipt a place.
    pub(crate) fn add(
        &mut self,
        receipt: Receipt,
        run: Option<Run>,
        records: Option<Bundle>,
    ) -> Result<()> {
        let (has_payloads, size) = (
            records.is_some(),
            records.as_ref().map_or(0, Bundle::bytes) as u64,
        );
        let payload = records.map(Bundle::into_plaintext).unwrap_or_default();
        let start = if has_payloads {
            self.unsealed_bytes as u64
        } else {
            0
        };
        let mut place = Place {
            start,
            length: payload.size() as u64,
            size,
            rules: receipt.place.rules,
            ..Place::default()
        };
        if let Some(run) = run {
            let rows =
                self.row_counts
                    .iter_mut()
                    .zip(run.row_counts())
                    .flat_map(|(total, count)| {
                        let (first, count) = (
                            std::mem::replace(total, *total + count as u64),
                            count as u64,
                        );
                        [if count == 0 { 0 } else { first }, count]
                    });
            place.rows = rows.collect();
            let thread = run
                .overview
                .thread()
                .filter(|_| run.overview.interrupted && self.segment.id.tier != Tier::Cold);
            self.segment
                .interrupted_threads
                .extend(thread.map(|thread| (run.run_id, self.keys.hash(thread))));
            self.tables
                .add(self.tenant, run, receipt.version, Time(receipt.arrived_at));
        }
        self.segment.volume += Volume {
            records: receipt.records,
            bytes: place.length,
        };
        self.segment.receipts.push(Receipt {
            place,
            has_payloads,
            ..receipt
        });
        self.unsealed_bytes += payload.size();
        self.unsealed.extend(has_payloads.then_some(payload));
        if self.unsealed_bytes >= BLOCK_BYTES {
            self.seal_block()?;
        }
        if self.tables.is_full() {
            self.encode()
        } else {
            Ok(())
        }
    }

    fn seal_block(&mut self) -> Result<()> {
        let path = self.objects.payloads(&self.segment.id);
        let block =
            Packed::tightly(&self.unsealed, levels(self.segment.id.tier).payloads).at(&path)?;
        let payloads = match &mut self.payloads {
            Some(payloads) => payloads,
            none => none.insert(BlockWriter::create(self.objects, path)?),
        };
        let extent = payloads.write(&self.payload_key, &block, &[])?;
        for Receipt { place, .. } in self.segment.receipts[self.unsealed_from..]
            .iter_mut()
            .filter(|it| it.has_payloads)
        {
            (place.block_offset, place.block_length) = (extent.offset, extent.length);
        }
        self.unsealed_from = self.segment.receipts.len();
        self.unsealed.clear();
        self.unsealed_bytes = 0;
        Ok(())
    }

    /// Hands the waiting rows to Parquet.
    fn encode(&mut self) -> Result<()> {
        let batches = self.tables.take().map_err(ParquetError::from)?;
        for ((batch, writer), table) in batches.into_iter().zip(&mut self.parquet).zip(Run::TABLES)
        {
            let Some(batch) = batch else { continue };
            let writer = match writer {
                Some(writer) => writer,
                None => writer.insert(parquet_writer(table, self.segment.id.tier)?),
            };
            writer.write(&batch)?;
        }
        Ok(())
    }

    /// Makes the segment's files durable. `None`, and no files, if it has no runs.
    pub(crate) fn finish(mut self) -> Result<Option<NewSegment>> {
        if self.segment.receipts.is_empty() {
            return Ok(None);
        }
        if !self.unsealed.is_empty() {
            self.seal_block()?;
        }
        self.encode()?;
        let Self {
            objects,
            mut segment,
            parquet,
            payloads,
            ..
        } = self;
        let mut tables = Vec::new();
        for (writer, table) in parquet.into_iter().zip(Run::TABLES) {
            let Some(writer) = writer else { continue };
            let bytes = writer.into_inner()?;
            let (size, checksum) = (bytes.len() as u64, blake3::hash(&bytes).into());
            segment.files.push(TableFile {
                table: table.name.into(),
                size,
                checksum,
            });
            tables.push((objects.table(&segment.id, table.name), bytes.into()));
        }
        objects.save_tables(&objects.tables(&segment.id), tables)?;
        payloads
            .map_or(Ok(()), BlockWriter::finish)
            .map(|()| Some(segment))
    }
}

/// zstd's.
struct Levels {
    tables: i32,
    payloads: i32,
}

fn levels(tier: Tier) -> Levels {
    match tier {
        // A page is too short to gain from a longer search.
        Tier::Hot | Tier::Cold => Levels {
            tables: 1,
            payloads: 3,
        },
        Tier::Pinned => Levels {
            tables: 15,
            payloads: 15,
        },
    }
}

fn parquet_writer(table: &Table, tier: Tier) -> Result<ArrowWriter<Vec<u8>>> {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(levels(tier).tables)?))
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_dictionary_page_size_limit(DICTIONARY_BYTES)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_key_value_metadata(Some(vec![KeyValue::new(
            FORMAT_KEY.into(),
            FORMAT.to_string(),
        )]));
    for column in columns::stored_columns(table) {
        let depth = if matches!(column.kind, Kind::Texts | Kind::Integers) {
            3
        } else {
            1
        };
        let path = || {
            ColumnPath::new(
                [column.name, "list", "item"]
                    .into_iter()
                    .take(depth)
                    .map(String::from)
                    .collect(),
            )
        };
        let (encoding, has_dictionary) = match column.kind {
            Kind::Label | Kind::Text | Kind::Identity | Kind::Texts => {
                (Encoding::DELTA_BYTE_ARRAY, true)
            }
            Kind::Id => (Encoding::DELTA_BYTE_ARRAY, false),
            Kind::Integer | Kind::Integers | Kind::Time => (Encoding::DELTA_BINARY_PACKED, false),
            Kind::Float | Kind::Boolean => (Encoding::PLAIN, false),
        };
        properties = properties
            .set_column_dictionary_enabled(path(), has_dictionary)
            .set_column_encoding(path(), encoding);
        // A few bits a row leave nothing to compress.
        if matches!(column.kind, Kind::Label | Kind::Boolean) && tier != Tier::Pinned {
            properties = properties.set_column_compression(path(), Compression::UNCOMPRESSED);
        }
        if column.kind == Kind::Time {
            properties = properties.set_column_statistics_enabled(path(), EnabledStatistics::Chunk);
        }
    }
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    Ok(ArrowWriter::try_new_with_options(
        Vec::new(),
        columns::schema(table),
        options,
    )?)
}
