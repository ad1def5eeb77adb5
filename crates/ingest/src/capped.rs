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
    if bytes.len() > limit {
        Err(CapError::TooLarge(limit))
    } else {
        Ok(bytes)
    }
}

/// What OTLP senders compress with: gzip everywhere, deflate in Python, and all of these in the Collector.
#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Deflate,
    Zstd,
    Lz4,
    Snappy,
}

/// Under the name `snappy` the Collector sends one block over HTTP, and frames over gRPC. Frames begin with this.
const SNAPPY_FRAMES: &[u8] = b"\xff\x06\0\0sNaPpY";

impl Compression {
    pub fn named(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" | "zlib" => Some(Self::Deflate),
            "lz4" => Some(Self::Lz4),
            "snappy" | "x-snappy-framed" => Some(Self::Snappy),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    pub fn undo(self, compressed: &[u8], limit: usize) -> Result<Vec<u8>, CapError> {
        if !matches!(self, Self::Snappy) || compressed.starts_with(SNAPPY_FRAMES) {
            return read_capped(self.reader(compressed)?, limit);
        }
        if snap::raw::decompress_len(compressed).map_err(io::Error::from)? > limit {
            return Err(CapError::TooLarge(limit));
        }
        Ok(snap::raw::Decoder::new()
            .decompress_vec(compressed)
            .map_err(io::Error::from)?)
    }

    /// It has no limit, and reads snappy only as frames.
    pub fn reader<'r>(self, compressed: impl io::BufRead + 'r) -> io::Result<Box<dyn Read + 'r>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(compressed)),
            Self::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(compressed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(compressed)?),
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(compressed)),
            Self::Snappy => Box::new(snap::read::FrameDecoder::new(compressed)),
        })
    }
}
