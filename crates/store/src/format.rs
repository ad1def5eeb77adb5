//! How runs are laid out in objects. Everything here is a stored format.
//!
//! Records first go to an encrypted *batch* object. When a run settles it moves to a *segment*: one
//! Parquet file for each table that has rows, and one encrypted object with the payloads. Each
//! run's rows are contiguous in every file, and its entry in the run index says where they are.

mod blocks;
pub(crate) mod columns;
mod parquet_layout;
mod payload_reader;
mod projection;
mod recent_batches;
mod row_group;
pub(crate) mod run_stream;
mod segment_reader;
mod segment_writer;
mod table_files;
mod table_writer;
mod time_range;

pub(crate) use self::blocks::BlockWriter;
pub(crate) use self::payload_reader::{Addition, MergedRecords, PayloadReader};
pub use self::projection::Projection;
pub(crate) use self::recent_batches::RecentBatches;
pub(crate) use self::row_group::RowGroup;
pub use self::run_stream::OverviewFilter;
pub(crate) use self::segment_reader::SegmentReader;
pub(crate) use self::segment_writer::SegmentWriter;
pub(crate) use self::table_files::{TableFileCache, verify_checksum};
