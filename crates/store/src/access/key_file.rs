//! The file that holds the root key.

use std::fs;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use untaken_privacy::{KeyError, RootKey};

use crate::error::{Error, Result, WithPath};
use crate::folder::OpenMode;
use crate::objects::files;

pub(super) struct KeyFile {
    pub(super) path: PathBuf,
}

impl KeyFile {
    /// Returns `None` if the file does not exist, or if a reader has no permission to read it.
    pub(super) fn read(&self, mode: OpenMode) -> Result<Option<RootKey>> {
        let bytes = match fs::read(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) if error.kind() == ErrorKind::PermissionDenied && mode == OpenMode::Read => {
                return Ok(None);
            }
            result => result.with_path(&self.path)?,
        };
        let key = RootKey::from_file_text(&String::from_utf8_lossy(&bytes));
        Ok(Some(key.map_err(|error| self.unusable(error))?))
    }

    /// The key in the file, if that can be read and has this fingerprint.
    pub(super) fn read_matching(&self, fingerprint: &str) -> Option<RootKey> {
        read_matching(&self.path, fingerprint)
    }

    pub(super) fn create(&self) -> Result<RootKey> {
        self.generate_at(&self.path)
    }

    /// Keeps a copy of a key that is about to be replaced, and returns the copy's path.
    pub(super) fn archive(&self, old_key: &RootKey) -> Result<PathBuf> {
        let path = self
            .path
            .with_added_extension(format!("old-{}", &old_key.fingerprint()[..8]));
        files::delete(&path);
        save(old_key, &path)?;
        Ok(path)
    }

    /// Generates the next key, and saves it beside the current one.
    pub(super) fn stage_new_key(&self) -> Result<RootKey> {
        files::delete(&self.staged_path());
        self.generate_at(&self.staged_path())
    }

    pub(super) fn is_staged(&self, fingerprint: &str) -> bool {
        read_matching(&self.staged_path(), fingerprint).is_some()
    }

    /// Replaces the current key with the staged one.
    pub(super) fn install_staged_key(&self) -> Result<()> {
        fs::rename(self.staged_path(), &self.path).with_path(&self.path)
    }

    pub(super) fn unusable(&self, source: KeyError) -> Error {
        Error::KeyUnusable {
            path: self.path.clone(),
            source,
        }
    }

    fn staged_path(&self) -> PathBuf {
        self.path.with_added_extension("new")
    }

    fn generate_at(&self, path: &Path) -> Result<RootKey> {
        let key = RootKey::generate().map_err(|error| self.unusable(error))?;
        save(&key, path)?;
        Ok(key)
    }
}

fn read_matching(path: &Path, fingerprint: &str) -> Option<RootKey> {
    let key = RootKey::from_file_text(&fs::read_to_string(path).ok()?).ok()?;
    (key.fingerprint() == fingerprint).then_some(key)
}

/// `tempfile` creates a file that only its owner can read. It gets its name once it is complete,
/// and never replaces an existing file.
fn save(key: &RootKey, path: &Path) -> Result<()> {
    let path = std::path::absolute(path).with_path(path)?;
    let folder = path.parent().unwrap_or(&path);
    fs::create_dir_all(folder).with_path(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder).with_path(folder)?;
    file.write_all(key.to_file_text().as_bytes())
        .with_path(&path)?;
    file.as_file().sync_all().with_path(&path)?;
    file.persist_noclobber(&path)
        .map_err(|failure| failure.error)
        .with_path(&path)?;
    files::sync_folder(folder)
}
