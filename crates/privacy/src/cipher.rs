//! Authenticated encryption with AES-256-GCM.
//!
//! Each message is encrypted with associated data, such as the name of its tenant. The associated
//! data is not stored, and decryption fails unless it is given the same associated data.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

pub(crate) type KeyBytes = [u8; 32];
pub(crate) type NonceBytes = [u8; NONCE_LEN];

/// The reason that a key could not be made, read or used.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it is not an Untaken key of a version that this release reads")]
    Malformed,
    /// The key is wrong, or the data is damaged.
    #[error("it does not decrypt")]
    DecryptionFailed,
    #[error("the system gave no random bytes: {0}")]
    NoRandomness(#[from] getrandom::Error),
}

/// A key that is ready for use. The caller must never encrypt two different messages with the same
/// key and nonce.
pub(crate) struct Cipher(LessSafeKey);

impl Cipher {
    #[expect(
        clippy::expect_used,
        reason = "the only failure is a key that is not 32 bytes long"
    )]
    pub(crate) fn new(key: &KeyBytes) -> Self {
        let key = UnboundKey::new(&AES_256_GCM, key).expect("a 256-bit key");
        Self(LessSafeKey::new(key))
    }

    /// Encrypts `buffer[start..]` in place, and appends the authentication tag to `buffer`.
    #[expect(
        clippy::expect_used,
        reason = "the only failure is a message over 64 GiB, far past the limit on a run"
    )]
    pub(crate) fn encrypt_in_place(
        &self,
        nonce: NonceBytes,
        associated_data: &[u8],
        buffer: &mut Vec<u8>,
        start: usize,
    ) {
        let nonce = Nonce::assume_unique_for_key(nonce);
        let tag = self
            .0
            .seal_in_place_separate_tag(nonce, Aad::from(associated_data), &mut buffer[start..])
            .expect("a short message");
        buffer.extend_from_slice(tag.as_ref());
    }

    /// Decrypts a ciphertext that ends with its tag, and returns the message in the same buffer.
    pub(crate) fn decrypt(
        &self,
        nonce: NonceBytes,
        associated_data: &[u8],
        mut buffer: Vec<u8>,
    ) -> Result<Vec<u8>, KeyError> {
        let nonce = Nonce::assume_unique_for_key(nonce);
        let message = self
            .0
            .open_in_place(nonce, Aad::from(associated_data), &mut buffer)
            .map_err(|_| KeyError::DecryptionFailed)?;
        let message_length = message.len();
        buffer.truncate(message_length);
        Ok(buffer)
    }

    /// Returns the nonce, followed by the ciphertext and its tag.
    pub(crate) fn encrypt_with_nonce_prefix(
        &self,
        nonce: NonceBytes,
        associated_data: &[u8],
        message: &[u8],
    ) -> Vec<u8> {
        let mut buffer = [&nonce, message].concat();
        self.encrypt_in_place(nonce, associated_data, &mut buffer, NONCE_LEN);
        buffer
    }

    /// Decrypts the output of [`Cipher::encrypt_with_nonce_prefix`].
    pub(crate) fn decrypt_with_nonce_prefix(
        &self,
        associated_data: &[u8],
        encrypted: &[u8],
    ) -> Result<Vec<u8>, KeyError> {
        let Some((nonce, ciphertext)) = encrypted.split_first_chunk() else {
            return Err(KeyError::DecryptionFailed);
        };
        self.decrypt(*nonce, associated_data, ciphertext.to_vec())
    }
}
