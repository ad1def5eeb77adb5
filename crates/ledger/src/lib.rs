//! An append-only Merkle log (RFC 6962) of lines of text, with checkpoints in the C2SP signed-note
//! format. The log does not interpret its lines.
//!
//! A log consists of the files in [`FILES`]. [`Log`] reads them through the [`Files`]
//! trait, so they can be kept in a folder or elsewhere.

mod audit;
mod checkpoint;
mod entries;
mod error;
mod files;
mod folder;
mod log;
mod signing;
mod stored_hashes;
#[cfg(test)]
mod tests;
mod tree;

pub use self::checkpoint::Checkpoint;
pub use self::entries::Entries;
pub use self::error::{Alteration, Error, InvalidPublicKey, Result};
pub use self::files::{Change, FILES, Files, Readable};
pub use self::folder::Folder;
pub use self::log::{Growth, Log};
pub use self::signing::{PublicKey, Signer};
pub use self::tree::{Hash, Proof, Tree};
