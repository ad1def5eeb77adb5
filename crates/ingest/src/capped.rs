//! Reads a stream into memory, up to a limit.

use std::io::{self, Read};

use crate::limits::MIB;

#[derive(Debug, thiserror::Error)]
pub enum CappedReadError {
    /// Holds the limit, in bytes.
    #[error("it is over the limit of {} MiB (`limits.body_mib`)", .0 / MIB)]
    TooLarge(usize),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Reads to the end of the stream, or fails once it has read more than `max_bytes`. A decompression
/// bomb therefore costs no more memory than the limit.
#[expect(clippy::disallowed_methods, reason = "this is the bounded replacement")]
pub fn read_capped(reader: impl Read, max_bytes: usize) -> Result<Vec<u8>, CappedReadError> {
    let mut bytes = Vec::new();
    reader.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        return Err(CappedReadError::TooLarge(max_bytes));
    }
    Ok(bytes)
}
