//! Compresses and encrypts blocks of raw bytes.
//!
//! A block is AES-256-GCM over one byte that names the codec, the length as eight little-endian bytes, and the data.
//! Each object has a key of its own, so the block's offset in its object serves as the nonce.

use std::cell::RefCell;
use std::io;

use bytes::Bytes;
use ring::aead::{LessSafeKey, NONCE_LEN};
use untaken_model::Tenant;
use zstd::bulk::Compressor;
use zstd::zstd_safe::CParameter;

use crate::KeyError;
use crate::keys::{cipher, decrypt, encrypt};

const STORED: u8 = 0;
const ZSTD: u8 = 1;
const HEADER: usize = 9;
const COMPRESS_FROM: usize = 48 << 10;

/// Bytes that hold raw content. It has no `Debug` and no `AsRef`, so it cannot be logged or written by accident.
#[derive(Clone, Default)]
pub struct Plaintext(Bytes);

impl Plaintext {
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        Self(bytes.into())
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// `None` if the range runs past the end.
    pub fn slice(&self, range: std::ops::Range<usize>) -> Option<Self> {
        self.0.get(range.clone()).map(|_| Self(self.0.slice(range)))
    }

    /// For the decoder alone: `clippy.toml` bans every other call.
    pub fn expose(&self) -> &Bytes {
        &self.0
    }
}

/// A block that is ready to be sealed.
pub struct Packed {
    codec: u8,
    length: usize,
    data: Bytes,
}

impl Packed {
    /// For a block that is deleted within seconds. A small one costs less to write than to compress, and a large one
    /// repeats itself.
    pub fn quickly(plaintext: Plaintext) -> io::Result<Self> {
        match plaintext.size() {
            length @ ..COMPRESS_FROM => Ok(Self {
                codec: STORED,
                length,
                data: plaintext.0,
            }),
            _ => Self::compressed(&plaintext.0, -1),
        }
    }

    /// For a block that is kept.
    pub fn tightly(parts: &[Plaintext], level: i32) -> io::Result<Self> {
        // Fresh pages cost more than the copy does.
        thread_local!(static JOINED: RefCell<Vec<u8>> = RefCell::default());
        match parts {
            [only] => Self::compressed(&only.0, level),
            _ => JOINED.with_borrow_mut(|joined| {
                parts
                    .iter()
                    .for_each(|part| joined.extend_from_slice(&part.0));
                let packed = Self::compressed(joined, level);
                joined.clear();
                joined.shrink_to(8 << 20);
                packed
            }),
        }
    }

    fn compressed(bytes: &[u8], level: i32) -> io::Result<Self> {
        thread_local!(static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::default());
        let compress = |compressor: &mut Compressor<'_>, window_log, far: bool| {
            compressor.set_compression_level(level)?;
            compressor.set_parameter(CParameter::WindowLog(window_log))?;
            compressor.set_parameter(CParameter::EnableLongDistanceMatching(far))?;
            compressor.compress(bytes)
        };
        // A very large block is one run that repeats a long history or an image. Only a far search stores that once,
        // and its tables are too large to keep.
        let mut data = match bytes.len() > 8 << 20 {
            true => compress(&mut Compressor::default(), 27, true),
            false => COMPRESSOR.with_borrow_mut(|compressor| compress(compressor, 23, false)),
        }?;
        data.shrink_to_fit();
        Ok(Self {
            codec: ZSTD,
            length: bytes.len(),
            data: data.into(),
        })
    }
}

/// Seals and opens the blocks of one object, for one tenant.
pub struct ObjectKey {
    cipher: LessSafeKey,
    tenant: Tenant,
}

impl ObjectKey {
    pub(crate) fn new(key: &[u8; 32], tenant: &Tenant) -> Self {
        Self {
            cipher: cipher(key),
            tenant: tenant.clone(),
        }
    }

    /// Appends the block to `out`. `offset` is where it will stand in the object, and `record` names what it holds.
    pub fn seal(&self, block: &Packed, offset: u64, record: &[u8], out: &mut Vec<u8>) {
        let from = out.len();
        out.push(block.codec);
        out.extend_from_slice(&(block.length as u64).to_le_bytes());
        out.extend_from_slice(&block.data);
        encrypt(
            &self.cipher,
            nonce(offset),
            &self.bound_to(record),
            out,
            from,
        );
    }

    pub fn open(&self, sealed: Vec<u8>, offset: u64, record: &[u8]) -> Result<Plaintext, KeyError> {
        let block = Bytes::from(decrypt(
            &self.cipher,
            nonce(offset),
            &self.bound_to(record),
            sealed,
        )?);
        match block.first_chunk::<HEADER>() {
            Some([STORED, ..]) => Ok(Plaintext(block.slice(HEADER..))),
            Some(&[ZSTD, ref length @ ..]) => {
                zstd::bulk::decompress(&block[HEADER..], u64::from_le_bytes(*length) as usize)
                    .map(Plaintext::new)
                    .map_err(|_| KeyError::DoesNotOpen)
            }
            _ => Err(KeyError::DoesNotOpen),
        }
    }

    fn bound_to(&self, record: &[u8]) -> Vec<u8> {
        [self.tenant.as_str().as_bytes(), &[0], record].concat()
    }
}

fn nonce(offset: u64) -> [u8; NONCE_LEN] {
    let mut nonce = [0; NONCE_LEN];
    nonce[..8].copy_from_slice(&offset.to_le_bytes());
    nonce
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Keys;

    #[test]
    fn a_block_opens_only_whole_and_in_its_place() {
        let keys = Keys::new(Tenant::default(), &[1; 32], &[2; 32]);
        let mut sealed = Vec::new();
        let block =
            Packed::tightly(&[Plaintext::new("dana@"), Plaintext::new("example.com")], 3).unwrap();
        keys.for_object("a").seal(&block, 8, b"run", &mut sealed);

        assert_eq!(
            keys.for_object("a")
                .open(sealed.clone(), 8, b"run")
                .unwrap()
                .0,
            "dana@example.com"
        );
        assert!(
            keys.for_object("b")
                .open(sealed.clone(), 8, b"run")
                .is_err()
        );
        assert!(
            keys.for_object("a")
                .open(sealed.clone(), 9, b"run")
                .is_err()
        );
        assert!(
            keys.for_object("a")
                .open(sealed.clone(), 8, b"other")
                .is_err()
        );
        sealed[3] ^= 1;
        assert!(keys.for_object("a").open(sealed, 8, b"run").is_err());
    }
}
