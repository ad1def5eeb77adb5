//! An RFC 6962 log of lines of text, with checkpoints in the C2SP signed-note form. It does not know what a line means.

mod audit;
mod folder;
mod log;
mod signing;
mod tree;

use std::io;
use std::path::{Path, PathBuf};

pub use self::folder::Folder;
pub use self::log::{Change, Entries, FILES, Files, Growth, Log, Readable};
pub use self::signing::{Checkpoint, PublicKey, Signer};
pub use self::tree::{Hash, Proof, Tree};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// It is not as it was written.
    #[error("{}: {how}", .path.display())]
    Altered { path: PathBuf, how: String },
    #[error("{}: {source}", .path.display())]
    Io { path: PathBuf, source: io::Error },
}

impl Error {
    fn altered(path: &Path, how: impl ToString) -> Self {
        Self::Altered {
            path: path.into(),
            how: how.to_string(),
        }
    }

    fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::NotFound => Self::altered(path, "it is missing"),
            _ => Self::Io {
                path: path.into(),
                source,
            },
        }
    }
}
