//! Decompresses the bodies of OTLP requests.

use std::io::{self, BufRead, Read};

use crate::capped::{CappedReadError, read_capped};

/// Snappy's framed format begins with these bytes.
const SNAPPY_FRAMES_MAGIC: &[u8] = b"\xff\x06\0\0sNaPpY";

/// The formats that OTLP senders compress with. Every sender has gzip, Python's exporter also has
/// deflate, and the Collector has all of them.
#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Deflate,
    Zstd,
    Lz4,
    /// Under this one name, the Collector sends a single block over HTTP and frames over gRPC.
    Snappy,
}

impl Compression {
    /// Parses the value of a `content-encoding` or `grpc-encoding` header.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.trim().to_ascii_lowercase().as_str() {
            "gzip" | "x-gzip" => Some(Self::Gzip),
            "deflate" | "zlib" => Some(Self::Deflate),
            "lz4" => Some(Self::Lz4),
            "snappy" | "x-snappy-framed" => Some(Self::Snappy),
            "zstd" => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Decompresses a whole body, or fails if the result would be larger than `max_bytes`.
    pub fn decompress(
        self,
        compressed: &[u8],
        max_bytes: usize,
    ) -> Result<Vec<u8>, CappedReadError> {
        if matches!(self, Self::Snappy) && !compressed.starts_with(SNAPPY_FRAMES_MAGIC) {
            return decompress_snappy_block(compressed, max_bytes);
        }
        read_capped(self.streaming_decoder(compressed)?, max_bytes)
    }

    /// Returns a reader of the decompressed bytes. It applies no limit, and it can read Snappy only
    /// in the framed format.
    pub fn streaming_decoder<'a>(
        self,
        compressed: impl BufRead + 'a,
    ) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self {
            Self::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(compressed)),
            Self::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(compressed)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(compressed)?),
            Self::Lz4 => Box::new(lz4_flex::frame::FrameDecoder::new(compressed)),
            Self::Snappy => Box::new(snap::read::FrameDecoder::new(compressed)),
        })
    }
}

/// A block cannot be streamed, but its header states its decompressed size.
fn decompress_snappy_block(block: &[u8], max_bytes: usize) -> Result<Vec<u8>, CappedReadError> {
    let size = snap::raw::decompress_len(block).map_err(io::Error::from)?;
    if size > max_bytes {
        return Err(CappedReadError::TooLarge(max_bytes));
    }
    let bytes = snap::raw::Decoder::new()
        .decompress_vec(block)
        .map_err(io::Error::from)?;
    Ok(bytes)
}
