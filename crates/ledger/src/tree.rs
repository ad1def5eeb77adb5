//! Hashes and proofs. `tlog_tiles` does the arithmetic, over a list of every complete subtree's hash.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use tlog_tiles::{self as tlog, HashReader};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// SHA-256 of a zero byte and then these.
    pub fn of_leaf(bytes: &[u8]) -> Self {
        Self(tlog::record_hash(bytes).0)
    }
}

impl From<Hash> for String {
    fn from(hash: Hash) -> Self {
        BASE64_STANDARD.encode(hash.0)
    }
}

impl TryFrom<String> for Hash {
    type Error = tlog::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        tlog::Hash::parse_hash(&text).map(|hash| Self(hash.0))
    }
}

/// That one leaf is in a tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proof {
    /// From 0.
    pub index: u64,
    pub path: Vec<Hash>,
}

impl Proof {
    pub(crate) fn of(index: u64, size: u64, hashes: &impl HashReader) -> Result<Self, tlog::Error> {
        Ok(Self {
            index,
            path: tlog::prove_record(size, index, hashes)?
                .into_iter()
                .map(|it| Hash(it.0))
                .collect(),
        })
    }

    pub fn holds(&self, leaf: &[u8], size: u64, root: Hash) -> bool {
        let path = self.path.iter().map(|it| tlog::Hash(it.0)).collect();
        tlog::check_record(
            &path,
            size,
            tlog::Hash(root.0),
            self.index,
            tlog::record_hash(leaf),
        )
        .is_ok()
    }
}

/// A tree in memory.
#[derive(Default)]
pub struct Tree {
    size: u64,
    hashes: Vec<tlog::Hash>,
}

impl HashReader for Tree {
    fn read_hashes(&self, indexes: &[u64]) -> Result<Vec<tlog::Hash>, tlog::Error> {
        indexes
            .iter()
            .map(|&index| {
                self.hashes
                    .get(index as usize)
                    .copied()
                    .ok_or(tlog::Error::IndexesNotInTree)
            })
            .collect()
    }
}

impl Tree {
    pub fn push(&mut self, leaf: &[u8]) {
        // This asks only for hashes that earlier calls have added.
        self.hashes
            .extend(tlog::stored_hashes(self.size, leaf, self).unwrap_or_default());
        self.size += 1;
    }

    pub fn root(&self) -> Hash {
        Hash(tlog::tree_hash(self.size, self).unwrap_or_default().0)
    }

    pub fn prove(&self, index: u64) -> Option<Proof> {
        Proof::of(index, self.size, self).ok()
    }
}
