//! One writer, or any number of readers, hold a folder. The operating system frees the lock however a process ends.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use crate::error::{At, Error, Result};

const LOCK: &str = "lock";
const ADDRESS: &str = "server";

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

pub(crate) struct Lock {
    address: Option<PathBuf>,
    _file: Option<File>,
}

impl Lock {
    pub(crate) fn take(folder: &Path, access: Access) -> Result<Self> {
        let path = folder.join(LOCK);
        if !path.exists() {
            // Sweeping deletes what the catalog does not name, so a store never moves in among someone's own files.
            let is_taken = crate::objects::FOLDERS.iter().any(|name| folder.join(name).exists());
            if is_taken && !folder.join(crate::catalog::FILE).exists() {
                return Err(Error::NotAStore(folder.into()));
            }
            if access == Access::Read {
                return Ok(Self { address: None, _file: None });
            }
            fs::create_dir_all(folder).at(folder)?;
        }
        let is_writer = access == Access::Write;
        let file = File::options().read(true).create(is_writer).append(is_writer).open(&path).at(&path)?;
        match if is_writer { file.try_lock() } else { file.try_lock_shared() } {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Held(folder.into())),
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
        }
        // Whoever has the lock knows that no server does. An address here is that of one which was killed.
        let address = folder.join(ADDRESS);
        _ = fs::remove_file(&address);
        Ok(Self { address: is_writer.then_some(address), _file: Some(file) })
    }

    pub(crate) fn announce(&self, url: &str) -> Result<()> {
        self.address.iter().try_for_each(|path| fs::write(path, format!("{url}\n")).at(path))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.address.iter().for_each(|path| _ = fs::remove_file(path));
    }
}

/// Whether a process has the folder open.
pub fn is_held(folder: &Path) -> bool {
    File::open(folder.join(LOCK)).is_ok_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)))
}

/// The URL of the server that holds `folder`. Meaningful only after opening it has failed with [`Error::Held`].
pub fn server_address(folder: &Path) -> Option<String> {
    fs::read_to_string(folder.join(ADDRESS)).ok()?.strip_suffix('\n').map(str::to_owned)
}
