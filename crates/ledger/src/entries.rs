//! Reads a log's entries one at a time.

use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use crate::error::{Error, Result};
use crate::files::{ENTRIES_FILE, LogFiles, MAX_TEXT_BYTES, ReadSeek};

type RangeReader = io::Take<BufReader<Box<dyn ReadSeek>>>;

/// An iterator over the lines in part of the entries file, each without its line feed.
pub struct Entries {
    path: PathBuf,
    /// An empty range has no reader, because the file of an empty log need not exist.
    reader: Option<RangeReader>,
}

impl Entries {
    pub(crate) fn open(files: &dyn LogFiles, byte_range: Range<u64>) -> Result<Self> {
        let path = files.location().join(ENTRIES_FILE);
        if byte_range.is_empty() {
            return Ok(Self { path, reader: None });
        }
        let reader = open_range(files, byte_range).map_err(|error| Error::from_io(&path, error))?;
        Ok(Self {
            path,
            reader: Some(reader),
        })
    }
}

fn open_range(files: &dyn LogFiles, byte_range: Range<u64>) -> io::Result<RangeReader> {
    let mut file = files.open(ENTRIES_FILE)?;
    file.seek(SeekFrom::Start(byte_range.start))?;
    Ok(BufReader::new(file).take(byte_range.end - byte_range.start))
}

impl Iterator for Entries {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        let reader = self.reader.as_mut()?;
        let mut line = Vec::new();
        if let Err(error) = reader.take(MAX_TEXT_BYTES).read_until(b'\n', &mut line) {
            return Some(Err(Error::from_io(&self.path, error)));
        }
        if line.is_empty() {
            return None;
        }
        if line.ends_with(b"\n") {
            line.pop();
        } else {
            // The line was cut off, perhaps by no more than its line feed. No real entry holds a
            // line feed, so adding one makes sure that this line fails an audit.
            line.push(b'\n');
        }
        Some(Ok(line))
    }
}
