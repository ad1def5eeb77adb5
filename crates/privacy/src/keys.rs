//! The root key wraps a pair of keys for each tenant, so that rotating it changes no hash and no stored object.

use std::cell::RefCell;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use compact_str::{ToCompactString, format_compact};
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use untaken_model::{Identity, RunId, Tenant, Text};

use crate::{Memo, ObjectKey, Packed, Plaintext};

const KEY_FILE_PREFIX: &str = "untaken-key-v1:";
/// It never occurs in UTF-8, so it ends a text unambiguously.
pub(crate) const END_OF_TEXT: u8 = 0xff;

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it is not an Untaken key of a version that this release reads")]
    Malformed,
    #[error("it does not decrypt")]
    DoesNotOpen,
    #[error("the system gave no random bytes: {0}")]
    NoRandomness(#[from] getrandom::Error),
}

fn random<const N: usize>() -> Result<[u8; N], KeyError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

#[expect(
    clippy::expect_used,
    reason = "the only failure is a key that is not 32 bytes long"
)]
pub(crate) fn cipher(key: &[u8; 32]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("a 256-bit key"))
}

/// Encrypts `out[from..]` in place, and appends its tag.
#[expect(
    clippy::expect_used,
    reason = "the only failure is a message over 64 GiB, far past the limit on a run"
)]
pub(crate) fn encrypt(
    cipher: &LessSafeKey,
    nonce: [u8; NONCE_LEN],
    bound_to: &[u8],
    out: &mut Vec<u8>,
    from: usize,
) {
    let nonce = Nonce::assume_unique_for_key(nonce);
    let tag = cipher
        .seal_in_place_separate_tag(nonce, Aad::from(bound_to), &mut out[from..])
        .expect("a short message");
    out.extend_from_slice(tag.as_ref());
}

pub(crate) fn decrypt(
    cipher: &LessSafeKey,
    nonce: [u8; NONCE_LEN],
    bound_to: &[u8],
    mut sealed: Vec<u8>,
) -> Result<Vec<u8>, KeyError> {
    let opened = cipher.open_in_place(
        Nonce::assume_unique_for_key(nonce),
        Aad::from(bound_to),
        &mut sealed,
    );
    let length = opened.map_err(|_| KeyError::DoesNotOpen)?.len();
    sealed.truncate(length);
    Ok(sealed)
}

fn encrypt_after_nonce(
    cipher: &LessSafeKey,
    nonce: [u8; NONCE_LEN],
    tenant: &Tenant,
    message: &[u8],
) -> Vec<u8> {
    let mut out = [&nonce, message].concat();
    encrypt(
        cipher,
        nonce,
        tenant.as_str().as_bytes(),
        &mut out,
        NONCE_LEN,
    );
    out
}

fn decrypt_after_nonce(
    cipher: &LessSafeKey,
    tenant: &Tenant,
    sealed: &[u8],
) -> Result<Vec<u8>, KeyError> {
    let (nonce, rest) = sealed.split_first_chunk().ok_or(KeyError::DoesNotOpen)?;
    decrypt(cipher, *nonce, tenant.as_str().as_bytes(), rest.to_vec())
}

pub struct RootKey([u8; 32]);

impl RootKey {
    pub fn generate() -> Result<Self, KeyError> {
        random().map(Self)
    }

    pub fn from_file_text(text: &str) -> Result<Self, KeyError> {
        let digits = text
            .trim()
            .strip_prefix(KEY_FILE_PREFIX)
            .ok_or(KeyError::Malformed)?;
        hex::FromHex::from_hex(digits)
            .map(Self)
            .map_err(|_| KeyError::Malformed)
    }

    pub fn to_file_text(&self) -> String {
        format!("{KEY_FILE_PREFIX}{}\n", hex::encode(self.0))
    }

    /// Tells keys apart without revealing them.
    pub fn fingerprint(&self) -> String {
        hex::encode(&blake3::derive_key("untaken v1 root key fingerprint", &self.0)[..16])
    }

    /// Makes a tenant's keys, in the form that is safe to store. The one for hashes follows from this key, so that two
    /// stores begun with one key give one person the same pseudonym.
    pub fn wrap_new_keys(&self, tenant: &Tenant) -> Result<Vec<u8>, KeyError> {
        let hashing = blake3::derive_key(
            "untaken v1 first hashing key",
            &[&self.0, tenant.as_str().as_bytes()].concat(),
        );
        Ok(encrypt_after_nonce(
            &cipher(&self.0),
            random()?,
            tenant,
            &[hashing, random()?].concat(),
        ))
    }

    /// The same keys, under another root.
    pub fn rewrap(&self, tenant: &Tenant, wrapped: &[u8], new: &Self) -> Result<Vec<u8>, KeyError> {
        let keys = decrypt_after_nonce(&cipher(&self.0), tenant, wrapped)?;
        Ok(encrypt_after_nonce(
            &cipher(&new.0),
            random()?,
            tenant,
            &keys,
        ))
    }

    pub fn unwrap_keys(&self, tenant: &Tenant, wrapped: &[u8]) -> Result<Keys, KeyError> {
        match decrypt_after_nonce(&cipher(&self.0), tenant, wrapped)?.as_chunks() {
            ([hashing, sealing], []) => Ok(Keys::new(tenant.clone(), hashing, sealing)),
            _ => Err(KeyError::Malformed),
        }
    }
}

/// One tenant's keys.
pub struct Keys {
    tenant: Tenant,
    values: [u8; 32],
    digests: [u8; 32],
    objects: [u8; 32],
    identity_nonces: [u8; 32],
    identities: LessSafeKey,
    salts: [u8; 32],
    signing: [u8; 32],
}

impl Keys {
    pub fn new(tenant: Tenant, hashing: &[u8; 32], sealing: &[u8; 32]) -> Self {
        Self {
            tenant,
            values: blake3::derive_key("untaken v1 value hashes", hashing),
            digests: blake3::derive_key("untaken v1 digests", hashing),
            objects: blake3::derive_key("untaken v1 objects", sealing),
            identity_nonces: blake3::derive_key("untaken v1 identity nonces", sealing),
            identities: cipher(&blake3::derive_key("untaken v1 identities", sealing)),
            salts: blake3::derive_key("untaken v1 salts", sealing),
            signing: blake3::derive_key("untaken v1 ledger signing", sealing),
        }
    }

    /// The 48-bit hash behind pseudonyms, summaries and the search index. It ignores case, a leading `#`, and the
    /// punctuation of a phone or card number, so that a value is found as a person would type it.
    pub fn hash(&self, value: &str) -> i64 {
        // A value is hashed for the search index, for its summary and for each later use.
        thread_local!(static HASHES: RefCell<([u8; 32], Memo<i64>)> = RefCell::default());
        HASHES.with_borrow_mut(|(key, hashes)| {
            if *key != self.values {
                (*key, *hashes) = (self.values, Memo::default());
            }
            hashes.get(value, |value| self.hash_anew(value))
        })
    }

    fn hash_anew(&self, value: &str) -> i64 {
        let value = value.trim().trim_start_matches('#');
        let is_number = value.len() >= 9
            && value
                .bytes()
                .all(|byte| byte.is_ascii_digit() || b" +-()".contains(&byte));
        let mut normal = Text::new(value);
        match is_number {
            true => normal.retain(|character| character.is_ascii_digit()),
            false if value.is_ascii() => normal.make_ascii_lowercase(),
            false => normal = normal.to_lowercase(),
        }
        let hash = blake3::keyed_hash(&self.values, normal.as_bytes());
        hash.as_bytes()[..6]
            .iter()
            .fold(0, |hash, &byte| hash << 8 | i64::from(byte))
    }

    pub(crate) fn digest(&self, canonical: &[u8]) -> Text {
        blake3::keyed_hash(&self.digests, canonical).to_hex()[..16].into()
    }

    /// The key of one stored object, whose name must never be used again.
    pub fn for_object(&self, name: &str) -> ObjectKey {
        ObjectKey::new(
            blake3::keyed_hash(&self.objects, name.as_bytes()).as_bytes(),
            &self.tenant,
        )
    }

    /// The seed of the key that signs the ledger.
    pub fn signing_seed(&self) -> &[u8; 32] {
        &self.signing
    }

    /// What hides the names in a run's commitments, until it is given out with them.
    pub fn salt(&self, run_id: RunId) -> String {
        hex::encode(&blake3::keyed_hash(&self.salts, &run_id.0).as_bytes()[..16])
    }

    /// Encrypts texts so that they are lost when `secret` is. It must be random, and never used again.
    pub fn seal_texts(
        &self,
        secret: &[u8],
        run_id: RunId,
        texts: &[Text],
    ) -> std::io::Result<Text> {
        let mut joined = Vec::with_capacity(texts.iter().map(|text| text.len() + 1).sum());
        for text in texts {
            joined.extend_from_slice(text.as_bytes());
            joined.push(END_OF_TEXT);
        }
        let (block, mut sealed) = (Packed::tightly(&[Plaintext::new(joined)], 1)?, Vec::new());
        self.for_object(&format!("run {}", hex::encode(secret)))
            .seal(&block, 0, &run_id.0, &mut sealed);
        Ok(BASE64.encode(sealed).into())
    }

    #[expect(
        clippy::disallowed_methods,
        reason = "these are summaries, and not raw content"
    )]
    pub fn open_texts(&self, secret: &[u8], run_id: RunId, sealed: &str) -> Option<Vec<Text>> {
        let key = self.for_object(&format!("run {}", hex::encode(secret)));
        let joined = key.open(BASE64.decode(sealed).ok()?, 0, &run_id.0).ok()?;
        let texts = joined.expose().split_inclusive(|&byte| byte == END_OF_TEXT);
        texts
            .map(|text| Text::from_utf8(text.split_last()?.1).ok())
            .collect()
    }

    /// The nonce is a keyed hash of the name, so one name always seals alike and a run stays a function of its spans.
    pub(crate) fn seal_identity(&self, name: &str) -> Identity {
        let mut nonce = [0; NONCE_LEN];
        nonce.copy_from_slice(
            &blake3::keyed_hash(&self.identity_nonces, name.as_bytes()).as_bytes()[..NONCE_LEN],
        );
        let sealed = encrypt_after_nonce(&self.identities, nonce, &self.tenant, name.as_bytes());
        Identity(format_compact!(
            "{}{}",
            Identity::SEALED,
            BASE64.encode(sealed)
        ))
    }

    /// The name in a sealed [`Identity`].
    pub fn reveal(&self, sealed: &str) -> Option<Text> {
        let sealed = BASE64.decode(sealed.strip_prefix(Identity::SEALED)?).ok()?;
        let name = decrypt_after_nonce(&self.identities, &self.tenant, &sealed).ok()?;
        Some(String::from_utf8_lossy(&name).to_compact_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenants_keys_open_for_that_tenant_and_root_key_only() {
        let (root, acme) = (RootKey::generate().unwrap(), Tenant::new("acme"));
        let wrapped = root.wrap_new_keys(&acme).unwrap();
        let keys = RootKey::from_file_text(&root.to_file_text())
            .unwrap()
            .unwrap_keys(&acme, &wrapped)
            .unwrap();
        assert!(root.unwrap_keys(&Tenant::default(), &wrapped).is_err());
        assert!(
            RootKey::generate()
                .unwrap()
                .unwrap_keys(&acme, &wrapped)
                .is_err()
        );

        let other = Tenant::new("other");
        let others = root
            .unwrap_keys(&other, &root.wrap_new_keys(&other).unwrap())
            .unwrap();
        let sealed = keys.seal_identity("role:lead");
        assert_eq!(keys.reveal(&sealed.0).unwrap(), "role:lead");
        assert_eq!(others.reveal(&sealed.0), None);
        assert_ne!(keys.hash("a@b.co"), others.hash("a@b.co"));
        assert_eq!(keys.hash(" A@B.co"), keys.hash("a@b.co"));
        assert_eq!(keys.hash("+1 (202) 555-0143"), keys.hash("12025550143"));
    }
}
