use std::io::{self, Read};

#[derive(Debug, thiserror::Error)]
pub enum CapError {
    #[error("it is over the limit of {} MiB (`limits.body_mib`)", .0 >> 20)]
    TooLarge(usize),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Reads to the end, but stops one byte past `limit`, so that a decompression bomb costs no more than that.
#[expect(clippy::disallowed_methods, reason = "this is the bounded replacement")]
pub fn read_capped(reader: impl Read, limit: usize) -> Result<Vec<u8>, CapError> {
    let mut bytes = Vec::new();
    reader.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(CapError::TooLarge(limit)) } else { Ok(bytes) }
}

/// What OTLP senders compress with: gzip everywhere, deflate in Python, zstd in the Collector.
#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Deflate,
    Zstd,
}

impl Compression {
    pub fn named(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" => Some(Self::Deflate),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn undo(self, compressed: &[u8], limit: usize) -> Result<Vec<u8>, CapError> {
        match self {
            Self::Gzip => read_capped(flate2::bufread::MultiGzDecoder::new(compressed), limit),
            Self::Deflate => read_capped(flate2::bufread::ZlibDecoder::new(compressed), limit),
            Self::Zstd => read_capped(zstd::Decoder::with_buffer(compressed)?, limit),
        }
    }
}
