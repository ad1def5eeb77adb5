//! The keys of one tenant, and the hashing and encryption that is done with them.

use std::cell::RefCell;
use std::io;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use compact_str::{ToCompactString, format_compact};
use ring::aead::NONCE_LEN;
use untaken_model::{Identity, RunId, Tenant, Text};

use crate::cipher::{Cipher, KeyBytes};
use crate::memo::Memo;
use crate::raw::Raw;
use crate::seal::{CompressedBlock, ObjectKey, Plaintext};

/// This byte never occurs in UTF-8, so it marks the end of a text unambiguously.
pub(crate) const END_OF_TEXT: u8 = 0xff;

const VALUE_HASH_BYTES: usize = 6;
const DIGEST_HEX_DIGITS: usize = 16;
const SALT_BYTES: usize = 16;
/// A number of at least this length is hashed without its punctuation.
const MIN_PHONE_NUMBER_BYTES: usize = 9;
const SEALED_TEXTS_ZSTD_LEVEL: i32 = 1;

/// One tenant's keys. Each purpose has its own key, derived from the tenant's hashing key or
/// sealing key.
pub struct Keys {
    tenant: Tenant,
    value_hash_key: KeyBytes,
    digest_key: KeyBytes,
    /// The key of each stored object is derived from this key and the object's name.
    object_master_key: KeyBytes,
    identity_nonce_key: KeyBytes,
    identity_cipher: Cipher,
    salt_key: KeyBytes,
    signing_seed: KeyBytes,
}

/// The hashes that a thread has recently computed with one key.
struct HashCache {
    key: KeyBytes,
    hashes: Memo<i64>,
}

impl HashCache {
    fn new(key: KeyBytes) -> Self {
        Self {
            key,
            hashes: Memo::for_values(),
        }
    }
}

impl Keys {
    pub fn new(tenant: Tenant, hashing_key: &[u8; 32], sealing_key: &[u8; 32]) -> Self {
        let identity_key = blake3::derive_key("untaken v1 identities", sealing_key);
        Self {
            tenant,
            value_hash_key: blake3::derive_key("untaken v1 value hashes", hashing_key),
            digest_key: blake3::derive_key("untaken v1 digests", hashing_key),
            object_master_key: blake3::derive_key("untaken v1 objects", sealing_key),
            identity_nonce_key: blake3::derive_key("untaken v1 identity nonces", sealing_key),
            identity_cipher: Cipher::new(&identity_key),
            salt_key: blake3::derive_key("untaken v1 salts", sealing_key),
            signing_seed: blake3::derive_key("untaken v1 ledger signing", sealing_key),
        }
    }

    pub fn tenant(&self) -> &Tenant {
        &self.tenant
    }

    /// Returns the 48-bit keyed hash that pseudonyms, summaries and the search index use.
    ///
    /// The hash ignores case, a leading `#`, and the punctuation of a phone or card number, so that
    /// a search finds a value however a person types it.
    pub fn hash(&self, value: &str) -> i64 {
        // The same value is hashed for the search index, for its summary and for each later use.
        thread_local!(static CACHE: RefCell<HashCache> = HashCache::new(KeyBytes::default()).into());
        CACHE.with_borrow_mut(|cache| {
            if cache.key != self.value_hash_key {
                *cache = HashCache::new(self.value_hash_key);
            }
            cache.hashes.get(value, |value| self.hash_uncached(value))
        })
    }

    /// Like [`Self::hash`]. Returns `None` for a null.
    pub fn hash_raw(&self, value: Raw<'_>) -> Option<i64> {
        value.with_text(|text| self.hash(text))
    }

    fn hash_uncached(&self, value: &str) -> i64 {
        let full_hash = blake3::keyed_hash(&self.value_hash_key, normalise(value).as_bytes());
        let mut hash = 0;
        for &byte in &full_hash.as_bytes()[..VALUE_HASH_BYTES] {
            hash = (hash << 8) | i64::from(byte);
        }
        hash
    }

    /// A 64-bit keyed hash of several texts, exactly as they are.
    pub fn hash_exactly(&self, parts: &[&str]) -> i64 {
        let mut hasher = blake3::Hasher::new_keyed(&self.value_hash_key);
        for part in parts {
            hasher.update(part.as_bytes());
            hasher.update(&[END_OF_TEXT]);
        }
        let mut bytes = [0; 8];
        bytes.copy_from_slice(&hasher.finalize().as_bytes()[..8]);
        i64::from_le_bytes(bytes)
    }

    /// Returns the keyed digest of a value's canonical encoding, in hex.
    pub(crate) fn digest(&self, canonical: &[u8]) -> Text {
        let hex_digits = blake3::keyed_hash(&self.digest_key, canonical).to_hex();
        hex_digits[..DIGEST_HEX_DIGITS].into()
    }

    /// A keyed hash that tells whether two values in one trace are the same, and that links nothing
    /// to another trace. Returns `None` for a null.
    pub fn tag_in_trace(&self, trace_id: RunId, value: Raw<'_>) -> Option<u64> {
        value.with_text(|text| {
            let mut hasher = blake3::Hasher::new_keyed(&self.digest_key);
            hasher.update(&[END_OF_TEXT]);
            hasher.update(&trace_id.0);
            hasher.update(text.as_bytes());
            let mut bytes = [0; 8];
            bytes.copy_from_slice(&hasher.finalize().as_bytes()[..8]);
            u64::from_le_bytes(bytes)
        })
    }

    /// A keyed hash, in hex, by which the store recognises a ticket that it has issued.
    pub fn sign_ticket(&self, terms: &[u8]) -> String {
        let ticket_key = blake3::derive_key("untaken v1 tickets", &self.salt_key);
        hex::encode(&blake3::keyed_hash(&ticket_key, terms).as_bytes()[..SALT_BYTES])
    }

    /// Returns the key of one stored object.
    ///
    /// The name must never be used for another object, because that would repeat a key and nonce.
    pub fn for_object(&self, name: &str) -> ObjectKey {
        let key = blake3::keyed_hash(&self.object_master_key, name.as_bytes());
        ObjectKey::new(key.as_bytes(), &self.tenant)
    }

    /// The seed of the key that signs the ledger.
    pub fn signing_seed(&self) -> &[u8; 32] {
        &self.signing_seed
    }

    /// Returns the salt for the hashes that stand for a run's approvers and principal in the
    /// ledger. Nobody can test a guessed name against those hashes until the salt is handed out
    /// together with the names.
    pub fn salt(&self, run_id: RunId) -> String {
        let hash = blake3::keyed_hash(&self.salt_key, &run_id.0);
        hex::encode(&hash.as_bytes()[..SALT_BYTES])
    }

    /// Encrypts texts so that deleting `secret` makes them unreadable, and returns them in base64.
    ///
    /// The secret must be random, and must never be used for anything else.
    pub fn seal_texts(&self, secret: &[u8], run_id: RunId, texts: &[Text]) -> io::Result<Text> {
        let joined_size = texts.iter().map(|text| text.len() + 1).sum();
        let mut joined = Vec::with_capacity(joined_size);
        for text in texts {
            joined.extend_from_slice(text.as_bytes());
            joined.push(END_OF_TEXT);
        }
        let plaintext = Plaintext::new(joined);
        let block = CompressedBlock::compress_parts(&[plaintext], SEALED_TEXTS_ZSTD_LEVEL)?;

        let mut sealed = Vec::new();
        let key = self.key_for_texts(secret);
        key.seal(&block, 0, &run_id.0, &mut sealed);
        Ok(BASE64.encode(sealed).into())
    }

    /// Decrypts the output of [`Keys::seal_texts`].
    #[expect(
        clippy::disallowed_methods,
        reason = "these texts are summaries, and not raw content"
    )]
    pub fn open_texts(&self, secret: &[u8], run_id: RunId, sealed: &str) -> Option<Vec<Text>> {
        let sealed = BASE64.decode(sealed).ok()?;
        let joined = self.key_for_texts(secret).open(sealed, 0, &run_id.0).ok()?;
        let mut texts = Vec::new();
        for terminated in joined.expose().split_inclusive(|&byte| byte == END_OF_TEXT) {
            let (_terminator, text) = terminated.split_last()?;
            texts.push(Text::from_utf8(text).ok()?);
        }
        Some(texts)
    }

    fn key_for_texts(&self, secret: &[u8]) -> ObjectKey {
        self.for_object(&format!("run {}", hex::encode(secret)))
    }

    /// Encrypts the name of an approver or a principal.
    ///
    /// The nonce is a keyed hash of the name, so the same name always gives the same result. This
    /// keeps a run a pure function of its spans.
    pub(crate) fn seal_identity(&self, name: &str) -> Identity {
        let name_hash = blake3::keyed_hash(&self.identity_nonce_key, name.as_bytes());
        let mut nonce = [0; NONCE_LEN];
        nonce.copy_from_slice(&name_hash.as_bytes()[..NONCE_LEN]);

        let tenant = self.tenant.as_str().as_bytes();
        let encrypted =
            self.identity_cipher
                .encrypt_with_nonce_prefix(nonce, tenant, name.as_bytes());
        let encoded = BASE64.encode(encrypted);
        Identity(format_compact!("{}{encoded}", Identity::SEALED))
    }

    /// Decrypts the text of a sealed [`Identity`], and returns the name.
    pub fn reveal(&self, sealed: &str) -> Option<Text> {
        let encoded = sealed.strip_prefix(Identity::SEALED)?;
        let encrypted = BASE64.decode(encoded).ok()?;
        let tenant = self.tenant.as_str().as_bytes();
        let name = self
            .identity_cipher
            .decrypt_with_nonce_prefix(tenant, &encrypted)
            .ok()?;
        Some(String::from_utf8_lossy(&name).to_compact_string())
    }
}

/// Returns the form of a value that is hashed. For example, `#INV-7` becomes `inv-7`, and
/// `+1 (202) 555-0143` becomes `12025550143`.
fn normalise(value: &str) -> Text {
    let value = value.trim().trim_start_matches('#');
    let mut normalised = Text::new(value);
    if value.len() >= MIN_PHONE_NUMBER_BYTES && is_formatted_number(value) {
        normalised.retain(|character| character.is_ascii_digit());
    } else if value.is_ascii() {
        normalised.make_ascii_lowercase();
    } else {
        normalised = normalised.to_lowercase();
    }
    normalised
}

/// True if the value has only digits and the punctuation of a phone or card number.
pub(crate) fn is_formatted_number(value: &str) -> bool {
    value
        .bytes()
        .all(|byte| byte.is_ascii_digit() || b" +-()".contains(&byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_ignores_case_and_the_punctuation_of_a_phone_number() {
        let keys = Keys::new(Tenant::default(), &[1; 32], &[2; 32]);
        assert_eq!(keys.hash(" A@B.co"), keys.hash("a@b.co"));
        assert_eq!(keys.hash("+1 (202) 555-0143"), keys.hash("12025550143"));
    }

    #[test]
    #[expect(
        clippy::disallowed_methods,
        reason = "the test checks the decrypted bytes"
    )]
    fn a_block_opens_only_undamaged_and_with_the_same_object_offset_and_content_id() {
        let keys = Keys::new(Tenant::default(), &[1; 32], &[2; 32]);
        let key = keys.for_object("a");
        let parts = [Plaintext::new("dana@"), Plaintext::new("example.com")];
        let block = CompressedBlock::compress_parts(&parts, 3).unwrap();
        let mut sealed = Vec::new();
        key.seal(&block, 8, b"run", &mut sealed);

        let opened = key.open(sealed.clone(), 8, b"run").unwrap();
        assert_eq!(opened.expose(), "dana@example.com");

        let other_key = keys.for_object("b");
        assert!(other_key.open(sealed.clone(), 8, b"run").is_err());
        assert!(key.open(sealed.clone(), 9, b"run").is_err());
        assert!(key.open(sealed.clone(), 8, b"other").is_err());
        sealed[3] ^= 1;
        assert!(key.open(sealed, 8, b"run").is_err());
    }
}
