//! An append-only Merkle log (RFC 6962) of lines of text, with checkpoints in the C2SP signed-note
//! format. The log does not interpret its lines.
//!
//! A log consists of the files in [`FILE_NAMES`]. [`Log`] reads them through the [`LogFiles`]
//! trait, so they can be kept in a folder or elsewhere.

mod audit;
mod checkpoint;
mod entries;
mod error;
mod files;
mod folder;
mod frozen;
mod log;
mod signing;
mod stored_hashes;
#[cfg(test)]
mod tests;
mod tree;

pub use self::checkpoint::Checkpoint;
pub use self::entries::Entries;
pub use self::error::{Alteration, Error, InvalidPublicKey, Result};
pub use self::files::{FILE_NAMES, FileChange, LogFiles, ReadSeek};
pub use self::folder::LockedFolder;
pub use self::log::{AppendPlan, Log};
pub use self::signing::{PublicKey, Signer};
pub use self::tree::{Hash, MerkleTree, Proof};
