//! Signs and verifies notes in the C2SP format (<https://c2sp.org/signed-note>), with Ed25519.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ed25519_dalek::SigningKey;
use serde::{Deserialize, Serialize};
use signed_note::{Note, StandardSigner, StandardVerifier, VerifierList};

use crate::error::InvalidPublicKey;

/// The byte that comes before an Ed25519 key in the encoded form of that key.
const ED25519_ALGORITHM_ID: u8 = 1;

/// A named private key.
pub struct Signer {
    signer: StandardSigner,
    public_key: PublicKey,
}

impl Signer {
    /// Derives a key from `seed`. Returns `None` if the name has a space or a plus sign.
    pub fn new(name: &str, seed: &[u8; 32]) -> Option<Self> {
        let verifying_key = SigningKey::from_bytes(seed).verifying_key();
        let public_key = signed_note::new_ed25519_verifier_key(name, &verifying_key);

        // `signed_note` takes a private key only as text, which repeats the public key's id.
        let key_id = public_key.split('+').nth(1)?;
        let mut secret = vec![ED25519_ALGORITHM_ID];
        secret.extend_from_slice(seed);
        let secret = BASE64_STANDARD.encode(secret);
        let signer = StandardSigner::new(&format!("PRIVATE+KEY+{name}+{key_id}+{secret}")).ok()?;
        Some(Self {
            signer,
            public_key: PublicKey(public_key),
        })
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    /// Returns `text` as a signed note.
    ///
    /// # Panics
    ///
    /// Panics unless `text` ends with a line feed and has no other kind of control character.
    #[expect(
        clippy::expect_used,
        reason = "callers pass only lines of names, numbers and hashes"
    )]
    pub fn sign(&self, text: &str) -> String {
        let mut note = Note::new(text.as_bytes(), &[]).expect("a valid note");
        note.add_sigs(&[&self.signer]).expect("a valid note");
        String::from_utf8_lossy(&note.to_bytes()).into_owned()
    }
}

/// A public key for signed notes, in the form `NAME+ID+KEY`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct PublicKey(String);

impl PublicKey {
    pub fn name(&self) -> &str {
        self.0.split('+').next().unwrap_or_default()
    }

    /// Returns the text of a signed note, or `None` unless this key signed it.
    pub fn verify_note(&self, note: &str) -> Option<String> {
        let note = Note::from_bytes(normalize_whitespace(note).as_bytes()).ok()?;
        let verifier = StandardVerifier::new(&self.0).ok()?;
        let verifiers = VerifierList::new(vec![Box::new(verifier)]);
        note.verify(&verifiers).ok()?;
        String::from_utf8(note.text().into()).ok()
    }
}

/// Undoes what e-mail or an editor may do to a note: changed line endings, and whitespace that was
/// added or removed at either end.
fn normalize_whitespace(note: &str) -> String {
    let lines: Vec<&str> = note.trim().lines().collect();
    lines.join("\n") + "\n"
}

impl FromStr for PublicKey {
    type Err = InvalidPublicKey;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if StandardVerifier::new(text).is_err() {
            return Err(InvalidPublicKey);
        }
        Ok(Self(text.into()))
    }
}

impl TryFrom<String> for PublicKey {
    type Error = InvalidPublicKey;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.0
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
