//! One writer, or any number of readers, hold a folder. The operating system frees the lock however a process ends.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::{At, Error, Result};

const LOCK: &str = "lock";
const ADDRESS: &str = "server";
const SECRET: &str = "server-secret";

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

pub(crate) struct Lock {
    address: Option<PathBuf>,
    file: Option<File>,
}

impl Lock {
    pub(crate) fn take(folder: &Path, access: Access) -> Result<Self> {
        let path = folder.join(LOCK);
        if !path.exists() {
            if folder.join(crate::backup::UNFINISHED).exists() {
                return Err(Error::Refused(format!(
                    "{} is a backup that did not finish; delete it",
                    folder.display()
                )));
            }
            // Sweeping deletes what the catalog does not name, so a store never moves in among someone's own files.
            let is_taken = crate::objects::FOLDERS
                .iter()
                .any(|name| folder.join(name).exists());
            if is_taken && !holds_store(folder) {
                return Err(Error::NotAStore(folder.into()));
            }
            if access == Access::Read {
                return Ok(Self {
                    address: None,
                    file: None,
                });
            }
            fs::create_dir_all(folder).at(folder)?;
        }
        let is_writer = access == Access::Write;
        let file = File::options()
            .read(true)
            .create(is_writer)
            .append(is_writer)
            .open(&path)
            .at(&path)?;
        match if is_writer {
            file.try_lock()
        } else {
            file.try_lock_shared()
        } {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Held(folder.into())),
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
        }
        // Whoever has the lock knows that no server does. An address here is that of one which was killed.
        let address = folder.join(ADDRESS);
        _ = fs::remove_file(&address);
        Ok(Self {
            address: is_writer.then_some(address),
            file: Some(file),
        })
    }

    pub(crate) fn announce(&self, server: &Announced) -> Result<()> {
        let Some((path, folder)) = self
            .address
            .as_ref()
            .and_then(|path| Some((path, path.parent()?)))
        else {
            return Ok(());
        };
        // `tempfile` makes it for its owner alone, as the key is.
        let mut file = tempfile::NamedTempFile::new_in(folder).at(folder)?;
        file.write_all(server.secret.as_deref().unwrap_or_default().as_bytes())
            .at(folder)?;
        file.persist(folder.join(SECRET))
            .map_err(|failure| failure.error)
            .at(folder)?;
        fs::write(path, format!("{} {}\n", server.url, server.door)).at(path)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.address
            .iter()
            .flat_map(|path| [path.clone(), path.with_file_name(SECRET)])
            .for_each(|path| _ = fs::remove_file(path));
        // A child that another thread is starting shares the file for a moment, so closing it may not free the lock.
        _ = self.file.as_ref().map(File::unlock);
    }
}

/// Whether a process has the folder open.
pub fn is_held(folder: &Path) -> bool {
    File::open(folder.join(LOCK))
        .is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

/// How a command that finds the folder held reaches the server.
#[derive(Clone)]
pub struct Announced {
    /// Where agents reach it.
    pub url: String,
    /// Where it answers in plain HTTP, on loopback.
    pub door: String,
    /// It stands for a token until the server stops. `None` for someone who may not read it.
    pub secret: Option<String>,
}

/// The server that holds `folder`. Meaningful only after opening it has failed with [`Error::Held`].
pub fn server_of(folder: &Path) -> Option<Announced> {
    let text = fs::read_to_string(folder.join(ADDRESS)).ok()?;
    let (url, door) = text.strip_suffix('\n')?.split_once(' ')?;
    Some(Announced {
        url: url.into(),
        door: door.into(),
        secret: fs::read_to_string(folder.join(SECRET)).ok(),
    })
}

/// Whether it has an embedded store.
pub fn holds_store(folder: &Path) -> bool {
    folder.join(crate::catalog::FILE).exists()
}

/// Whether a store was ever made or copied there, whatever is left of it.
pub fn was_written(folder: &Path) -> bool {
    [crate::catalog::FILE, LOCK, crate::backup::UNFINISHED]
        .iter()
        .any(|name| folder.join(name).exists())
}
