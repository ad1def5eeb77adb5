//! Merkle hashes, inclusion proofs, and a tree in memory.
//!
//! `tlog_tiles` does the arithmetic. It works on a list that holds the hash of every leaf and of
//! every complete subtree.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use tlog_tiles::{self as tlog, HashReader};

/// A SHA-256 hash. As text it is in base64.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// Returns RFC 6962's hash of a leaf: the SHA-256 of a zero byte followed by `bytes`.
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
        let hash = tlog::Hash::parse_hash(&text)?;
        Ok(Self(hash.0))
    }
}

/// A proof that one leaf is included in a tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Proof {
    /// The position of the leaf, counting from 0.
    pub index: u64,
    /// The hashes of the siblings on the way from the leaf up to the root.
    pub path: Vec<Hash>,
}

impl Proof {
    pub(crate) fn build(
        index: u64,
        leaf_count: u64,
        hashes: &impl HashReader,
    ) -> Result<Self, tlog::Error> {
        let path = tlog::prove_record(leaf_count, index, hashes)?;
        Ok(Self {
            index,
            path: path.into_iter().map(|hash| Hash(hash.0)).collect(),
        })
    }

    /// Returns true if this proves that `leaf` is in the tree with this size and root.
    pub fn proves_inclusion(&self, leaf: &[u8], leaf_count: u64, root: Hash) -> bool {
        let path = self.path.iter().map(|hash| tlog::Hash(hash.0)).collect();
        let root = tlog::Hash(root.0);
        let leaf_hash = tlog::record_hash(leaf);
        tlog::check_record(&path, leaf_count, root, self.index, leaf_hash).is_ok()
    }
}

/// A Merkle tree in memory. It keeps only hashes, and not the leaves themselves.
#[derive(Default)]
pub struct MerkleTree {
    leaf_count: u64,
    hashes: Vec<tlog::Hash>,
}

impl MerkleTree {
    pub fn push(&mut self, leaf: &[u8]) {
        // This cannot fail, because it reads only hashes that earlier calls have added.
        let new_hashes = tlog::stored_hashes(self.leaf_count, leaf, self).unwrap_or_default();
        self.hashes.extend(new_hashes);
        self.leaf_count += 1;
    }

    pub fn root(&self) -> Hash {
        let root = tlog::tree_hash(self.leaf_count, self).unwrap_or_default();
        Hash(root.0)
    }

    /// Returns `None` if the tree has no leaf at `index`.
    pub fn prove(&self, index: u64) -> Option<Proof> {
        Proof::build(index, self.leaf_count, self).ok()
    }
}

impl HashReader for MerkleTree {
    fn read_hashes(&self, positions: &[u64]) -> Result<Vec<tlog::Hash>, tlog::Error> {
        let mut hashes = Vec::with_capacity(positions.len());
        for &position in positions {
            let hash = self.hashes.get(position as usize);
            hashes.push(*hash.ok_or(tlog::Error::IndexesNotInTree)?);
        }
        Ok(hashes)
    }
}
