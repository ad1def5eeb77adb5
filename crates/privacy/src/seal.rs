//! Compresses and encrypts ("seals") blocks of raw bytes.
//!
//! A sealed block is the AES-256-GCM encryption of three fields:
//!
//! | Bytes    | Field                                     |
//! |----------|-------------------------------------------|
//! | 1        | The codec                                 |
//! | 8        | The uncompressed length, in little-endian |
//! | The rest | The data                                  |
//!
//! Each stored object has its own key, so a block's offset in the object can serve as the nonce.

use std::cell::RefCell;
use std::io;
use std::ops::Range;

use bytes::Bytes;
use untaken_model::Tenant;
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use crate::cipher::{Cipher, KeyBytes, KeyError, NonceBytes};

const CODEC_UNCOMPRESSED: u8 = 0;
const CODEC_ZSTD: u8 = 1;
const HEADER_BYTES: usize = 9;

/// [`CompressedBlock::compress_fast`] leaves a smaller block uncompressed.
const MIN_FAST_COMPRESSION_BYTES: usize = 48 << 10;
const FAST_ZSTD_LEVEL: i32 = -1;
/// A block up to this size is compressed with a compressor that each thread reuses.
const MAX_NORMAL_BLOCK_BYTES: usize = 8 << 20;

/// How far back zstd searches for repeated data.
struct SearchWindow {
    /// The base-2 logarithm of the window's size in bytes.
    size_log: u32,
    long_distance_matching: bool,
}

const NORMAL_WINDOW: SearchWindow = SearchWindow {
    size_log: 23,
    long_distance_matching: false,
};
const LONG_WINDOW: SearchWindow = SearchWindow {
    size_log: 27,
    long_distance_matching: true,
};

/// Bytes of raw content. This type has no `Debug` and no `AsRef`, so that the bytes cannot be
/// logged or written by accident.
#[derive(Clone, Default)]
pub struct Plaintext(Bytes);

impl Plaintext {
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        Self(bytes.into())
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Returns a part of the bytes without copying, or `None` if the range is out of bounds.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        if range.start > range.end || range.end > self.size() {
            return None;
        }
        Some(Self(self.0.slice(range)))
    }

    /// A slice keeps all of its block in memory. This copy does not.
    #[must_use]
    pub fn detach(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    /// Gives the bytes to the code that decodes them. `clippy.toml` forbids every other call.
    pub fn expose(&self) -> &Bytes {
        &self.0
    }
}

/// A block that has been compressed, if that was worthwhile, and is ready to be sealed.
#[derive(Clone)]
pub struct CompressedBlock {
    codec: u8,
    uncompressed_length: usize,
    data: Bytes,
}

impl CompressedBlock {
    /// Prepares a block that will be deleted within seconds.
    ///
    /// A small block is left uncompressed, because writing it costs less than compressing it. A
    /// large block is usually repetitive, so fast compression pays off.
    pub fn compress_fast(plaintext: Plaintext) -> io::Result<Self> {
        if plaintext.size() >= MIN_FAST_COMPRESSION_BYTES {
            return Self::compress(&plaintext.0, FAST_ZSTD_LEVEL);
        }
        Ok(Self {
            codec: CODEC_UNCOMPRESSED,
            uncompressed_length: plaintext.size(),
            data: plaintext.0,
        })
    }

    /// Joins `parts` into one block for long-term storage, compressed at the given zstd level.
    pub fn compress_parts(parts: &[Plaintext], level: i32) -> io::Result<Self> {
        if let [only_part] = parts {
            return Self::compress(&only_part.0, level);
        }
        let slices: Vec<&[u8]> = parts.iter().map(|part| &part.0[..]).collect();
        Self::compress(&slices.concat(), level)
    }

    /// The number of bytes, as compressed.
    pub fn size(&self) -> usize {
        self.data.len()
    }

    /// Returns `None` if the block is not valid.
    pub fn decompress(self) -> Option<Plaintext> {
        match self.codec {
            CODEC_UNCOMPRESSED => Some(Plaintext(self.data)),
            CODEC_ZSTD => {
                let bytes = zstd::bulk::decompress(&self.data, self.uncompressed_length).ok()?;
                Some(Plaintext::new(bytes))
            }
            _ => None,
        }
    }

    fn compress(bytes: &[u8], level: i32) -> io::Result<Self> {
        thread_local!(static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default());
        let mut data = if bytes.len() > MAX_NORMAL_BLOCK_BYTES {
            // Such a large block is a single run that repeats a long history or an image. Only a
            // long window finds those repeats. Its tables are too large to keep in memory, so this
            // compressor is not reused.
            run_zstd(&mut Compressor::default(), bytes, level, LONG_WINDOW)?
        } else {
            COMPRESSOR.with_borrow_mut(|reused| run_zstd(reused, bytes, level, NORMAL_WINDOW))?
        };
        data.shrink_to_fit();
        Ok(Self {
            codec: CODEC_ZSTD,
            uncompressed_length: bytes.len(),
            data: data.into(),
        })
    }
}

fn run_zstd(
    compressor: &mut Compressor<'_>,
    bytes: &[u8],
    level: i32,
    window: SearchWindow,
) -> io::Result<Vec<u8>> {
    let long_matching = CParameter::EnableLongDistanceMatching(window.long_distance_matching);
    compressor.set_compression_level(level)?;
    compressor.set_parameter(CParameter::WindowLog(window.size_log))?;
    compressor.set_parameter(long_matching)?;
    compressor.compress(bytes)
}

/// Seals and opens the blocks of one stored object, for one tenant.
pub struct ObjectKey {
    cipher: Cipher,
    tenant: Tenant,
}

impl ObjectKey {
    pub(crate) fn new(key: &KeyBytes, tenant: &Tenant) -> Self {
        Self {
            cipher: Cipher::new(key),
            tenant: tenant.clone(),
        }
    }

    /// Encrypts the block and appends it to `out`.
    ///
    /// `offset` is the position that the block will have in the object. `content_id` says what the
    /// block holds, and may be a run's id, for example. Both are needed to open the block again.
    pub fn seal(&self, block: &CompressedBlock, offset: u64, content_id: &[u8], out: &mut Vec<u8>) {
        let start = out.len();
        out.push(block.codec);
        out.extend_from_slice(&(block.uncompressed_length as u64).to_le_bytes());
        out.extend_from_slice(&block.data);

        let nonce = nonce_for_offset(offset);
        let associated_data = self.associated_data(content_id);
        self.cipher
            .encrypt_in_place(nonce, &associated_data, out, start);
    }

    /// Decrypts and decompresses a block that [`ObjectKey::seal`] wrote.
    pub fn open(
        &self,
        sealed: Vec<u8>,
        offset: u64,
        content_id: &[u8],
    ) -> Result<Plaintext, KeyError> {
        let compressed = self.open_compressed(sealed, offset, content_id)?;
        compressed.decompress().ok_or(KeyError::DecryptionFailed)
    }

    /// Like [`Self::open`], for a block that may be sealed again as it is.
    pub fn open_compressed(
        &self,
        sealed: Vec<u8>,
        offset: u64,
        content_id: &[u8],
    ) -> Result<CompressedBlock, KeyError> {
        let nonce = nonce_for_offset(offset);
        let associated_data = self.associated_data(content_id);
        let block = Bytes::from(self.cipher.decrypt(nonce, &associated_data, sealed)?);

        let Some(&[codec, length_bytes @ ..]) = block.first_chunk::<HEADER_BYTES>() else {
            return Err(KeyError::DecryptionFailed);
        };
        Ok(CompressedBlock {
            codec,
            uncompressed_length: u64::from_le_bytes(length_bytes) as usize,
            data: block.slice(HEADER_BYTES..),
        })
    }

    fn associated_data(&self, content_id: &[u8]) -> Vec<u8> {
        [self.tenant.as_str().as_bytes(), &[0], content_id].concat()
    }
}

fn nonce_for_offset(offset: u64) -> NonceBytes {
    let mut nonce = NonceBytes::default();
    nonce[..8].copy_from_slice(&offset.to_le_bytes());
    nonce
}
