//! A segment is the settled form of some runs: a Parquet file for each table that has rows, and their payloads.
//! Each run's rows lie together in every file, and its receipt says where.

mod footers;
mod reader;

mod writer;

pub(crate) use self::footers::{Footers, check};
pub(crate) use self::reader::SegmentReader;
pub(crate) use self::writer::SegmentWriter;

/// The key, in a Parquet file's metadata, of the version of our layout.
const FORMAT_KEY: &str = "untaken.format";
const FORMAT: u32 = 1;
