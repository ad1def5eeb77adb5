//! The data folder's own files, and the lock on it.
//!
//! One writer, or any number of readers, may have a folder open. The operating system releases the
//! lock however a process ends.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{Error, Refusal, Result, WithPath};
use crate::objects::OBJECT_FOLDERS;

pub(crate) const CATALOG_FILE: &str = "catalog.sqlite";
pub(crate) const KEY_FILE: &str = "key";
/// The name that a backup's catalog has until everything else has been copied.
pub(crate) const UNFINISHED_BACKUP_FILE: &str = "unfinished";
/// Marks a folder whose store has been copied to a fleet.
pub(crate) const MOVED_FILE: &str = "moved-to-fleet";
const LOCK_FILE: &str = "lock";
const SERVER_FILE: &str = "server";
const SERVER_SECRET_FILE: &str = "server-secret";

#[derive(Clone, Copy, PartialEq)]
pub enum OpenMode {
    Read,
    Write,
}

/// How a command reaches the server that has the folder open.
#[derive(Clone)]
pub struct ServerAddress {
    /// The URL that agents send to.
    pub url: String,
    /// Where the server answers commands, in plain HTTP on loopback.
    pub api_url: String,
    /// Accepted in place of a token until the server stops. `None` if this user may not read it.
    pub secret: Option<String>,
}

pub(crate) struct FolderLock {
    folder: PathBuf,
    mode: OpenMode,
    /// `None` for a reader of a folder that nothing has been written to.
    file: Option<File>,
}

impl FolderLock {
    pub(crate) fn acquire(folder: &Path, mode: OpenMode) -> Result<Self> {
        let path = folder.join(LOCK_FILE);
        if !path.exists() {
            check_can_become_store(folder)?;
            if mode == OpenMode::Read {
                return Ok(Self {
                    folder: folder.into(),
                    mode,
                    file: None,
                });
            }
            fs::create_dir_all(folder).with_path(folder)?;
        }
        let is_writer = mode == OpenMode::Write;
        let file = File::options()
            .read(true)
            .create(is_writer)
            .append(is_writer)
            .open(&path)
            .with_path(&path)?;
        let locked = if is_writer {
            file.try_lock()
        } else {
            file.try_lock_shared()
        };
        match locked {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::FolderInUse(folder.into())),
            Err(TryLockError::Error(source)) => return Err(Error::Io { path, source }),
        }
        // We got the lock, so no server is running. Any address here was left by one that was killed.
        _ = fs::remove_file(folder.join(SERVER_FILE));
        Ok(Self {
            folder: folder.into(),
            mode,
            file: Some(file),
        })
    }

    pub(crate) fn announce(&self, server: &ServerAddress) -> Result<()> {
        if self.mode == OpenMode::Read {
            return Ok(());
        }
        let folder = &self.folder;
        // `tempfile` creates a file that only its owner can read.
        let mut secret_file = tempfile::NamedTempFile::new_in(folder).with_path(folder)?;
        let secret = server.secret.as_deref().unwrap_or_default();
        secret_file.write_all(secret.as_bytes()).with_path(folder)?;
        secret_file
            .persist(folder.join(SERVER_SECRET_FILE))
            .map_err(|failure| failure.error)
            .with_path(folder)?;

        let path = folder.join(SERVER_FILE);
        fs::write(&path, format!("{} {}\n", server.url, server.api_url)).with_path(&path)
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        if self.mode == OpenMode::Write {
            _ = fs::remove_file(self.folder.join(SERVER_FILE));
            _ = fs::remove_file(self.folder.join(SERVER_SECRET_FILE));
        }
        // Closing the file is not enough. A child process that another thread is starting shares it
        // for a moment, and would keep it locked.
        if let Some(file) = &self.file {
            _ = file.unlock();
        }
    }
}

fn check_can_become_store(folder: &Path) -> Result<()> {
    if folder.join(UNFINISHED_BACKUP_FILE).exists() {
        return Err(Refusal::UnfinishedBackup(folder.into()).into());
    }
    // The store deletes files that its catalog does not list, so it must never adopt a folder in
    // which someone already has a subfolder with one of its names.
    let has_name_clash = OBJECT_FOLDERS.iter().any(|name| folder.join(name).exists());
    if has_name_clash && !has_embedded_store(folder) {
        return Err(Error::NotAStore(folder.into()));
    }
    Ok(())
}

/// True if a process has the folder open.
pub fn is_in_use(folder: &Path) -> bool {
    let Ok(file) = File::open(folder.join(LOCK_FILE)) else {
        return false;
    };
    matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

/// The server that has the folder open. Ask only after [`Error::FolderInUse`], since a server that
/// was killed leaves its address behind.
pub fn server_address(folder: &Path) -> Option<ServerAddress> {
    let text = fs::read_to_string(folder.join(SERVER_FILE)).ok()?;
    let (url, api_url) = text.strip_suffix('\n')?.split_once(' ')?;
    let secret = fs::read_to_string(folder.join(SERVER_SECRET_FILE)).ok();
    Some(ServerAddress {
        url: url.into(),
        api_url: api_url.into(),
        secret,
    })
}

pub fn has_embedded_store(folder: &Path) -> bool {
    folder.join(CATALOG_FILE).exists()
}

/// True if a store was ever created in the folder or copied to it, however little is left.
pub fn was_ever_a_store(folder: &Path) -> bool {
    [CATALOG_FILE, LOCK_FILE, UNFINISHED_BACKUP_FILE]
        .iter()
        .any(|name| folder.join(name).exists())
}
