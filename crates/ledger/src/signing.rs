//! Signed notes (<https://c2sp.org/signed-note>), and checkpoints (<https://c2sp.org/tlog-checkpoint>).

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ed25519_dalek::SigningKey;
use serde::{Deserialize, Serialize};
use signed_note::{Note, StandardSigner, StandardVerifier, VerifierList};

use crate::Hash;

/// The first byte of a key.
const ED25519: u8 = 1;

pub struct Signer {
    signer: StandardSigner,
    public_key: PublicKey,
}

impl Signer {
    /// `None` for a name with a space or a plus sign.
    pub fn new(name: &str, seed: &[u8; 32]) -> Option<Self> {
        let public = signed_note::new_ed25519_verifier_key(
            name,
            &SigningKey::from_bytes(seed).verifying_key(),
        );
        let (id, secret) = (
            public.split('+').nth(1)?,
            BASE64_STANDARD.encode([&[ED25519][..], seed].concat()),
        );
        let signer = StandardSigner::new(&format!("PRIVATE+KEY+{name}+{id}+{secret}")).ok()?;
        Some(Self {
            signer,
            public_key: PublicKey(public),
        })
    }

    pub fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    /// `text` is whole lines, with no control character.
    #[expect(
        clippy::expect_used,
        reason = "it is given only lines of names, numbers and hashes"
    )]
    pub fn sign(&self, text: &str) -> String {
        let signed = Note::new(text.as_bytes(), &[])
            .and_then(|mut note| note.add_sigs(&[&self.signer]).map(|()| note));
        String::from_utf8_lossy(&signed.expect("a valid note").to_bytes()).into()
    }
}

/// `NAME+ID+KEY`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct PublicKey(String);

impl PublicKey {
    pub fn name(&self) -> &str {
        self.0.split('+').next().unwrap_or_default()
    }

    /// The text of a note, if this key signed it. A note that has been through a mail or an editor keeps its meaning.
    pub fn open(&self, note: &str) -> Option<String> {
        let note =
            Note::from_bytes((Vec::from_iter(note.trim().lines()).join("\n") + "\n").as_bytes())
                .ok()?;
        note.verify(&VerifierList::new(vec![Box::new(
            StandardVerifier::new(&self.0).ok()?,
        )]))
        .ok()?;
        String::from_utf8(note.text().into()).ok()
    }
}

impl FromStr for PublicKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        StandardVerifier::new(text.trim())
            .map(|_| Self(text.trim().into()))
            .map_err(|_| "it is not a public key, such as `untaken verify` prints")
    }
}

impl TryFrom<String> for PublicKey {
    type Error = &'static str;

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

/// A log at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub size: u64,
    pub root: Hash,
    /// The length of its file of entries.
    pub bytes: u64,
}

impl Checkpoint {
    pub fn sign(&self, signer: &Signer) -> String {
        let (origin, root) = (signer.public_key().name(), String::from(self.root));
        signer.sign(&format!(
            "{origin}\n{}\n{root}\nbytes {}\n",
            self.size, self.bytes
        ))
    }

    /// `None` unless it is a checkpoint that this key signed.
    pub fn open(note: &str, key: &PublicKey) -> Option<Self> {
        let text = key.open(note)?;
        let [origin, size, root, bytes] = Vec::from_iter(text.lines())[..] else {
            return None;
        };
        let (root, bytes) = (
            root.to_owned().try_into().ok()?,
            bytes.strip_prefix("bytes ")?.parse().ok()?,
        );
        Some(Self {
            size: size.parse().ok()?,
            root,
            bytes,
        })
        .filter(|_| origin == key.name())
    }
}
