//! Checkpoints in the C2SP format (<https://c2sp.org/tlog-checkpoint>).
//!
//! The signed text has four lines: the signer's name, the number of entries, the root hash in
//! base64, and an extension line `bytes N` with the length of the entries file.

use serde::{Deserialize, Serialize};

use crate::signing::{PublicKey, Signer};
use crate::tree::Hash;

/// The state of a log at one moment. The default is that of an empty log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The number of entries.
    pub size: u64,
    pub root: Hash,
    /// The length of the entries file.
    pub bytes: u64,
}

impl Checkpoint {
    /// Returns the checkpoint as a signed note.
    pub fn sign(&self, signer: &Signer) -> String {
        let origin = signer.public_key().name();
        let size = self.size;
        let root = String::from(self.root);
        let bytes = self.bytes;
        signer.sign(&format!("{origin}\n{size}\n{root}\nbytes {bytes}\n"))
    }

    /// Parses a signed note. Returns `None` unless it is a checkpoint that `key` signed.
    pub fn from_signed_note(note: &str, key: &PublicKey) -> Option<Self> {
        let text = key.verify_note(note)?;
        let lines: Vec<&str> = text.lines().collect();
        let [origin, size, root, bytes_line] = lines[..] else {
            return None;
        };
        if origin != key.name() {
            return None;
        }
        Some(Self {
            size: size.parse().ok()?,
            root: Hash::try_from(root.to_owned()).ok()?,
            bytes: bytes_line.strip_prefix("bytes ")?.parse().ok()?,
        })
    }
}
