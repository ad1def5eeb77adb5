//! Immutable files. Each has a random name, which is never used twice and from which its key is derived.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use untaken_model::{ClosedSet, Tenant};

use crate::catalog::segments::{SegmentId, Tier};
use crate::error::{At, Error, Result};

const BATCHES: &str = "batches";
pub(crate) const LEDGER: &str = "ledger";
/// Those that are swept.
pub(crate) const FOLDERS: [&str; 6] = [BATCHES, "hot", "payloads", "cold", "pinned", "pinned/payloads"];

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(io::Error::from).at(Path::new("the system's random numbers")).map(|()| bytes)
}

pub(crate) struct Objects(PathBuf);

impl Objects {
    pub(crate) fn new(folder: &Path) -> Self {
        Self(folder.into())
    }

    pub(crate) fn root(&self) -> &Path {
        &self.0
    }

    pub(crate) fn new_name(&self) -> Result<String> {
        random::<16>().map(hex::encode)
    }

    pub(crate) fn batch(&self, name: &str) -> PathBuf {
        self.0.join(BATCHES).join(name)
    }

    pub(crate) fn payloads(&self, segment: &SegmentId) -> PathBuf {
        self.0.join(if segment.tier == Tier::Pinned { "pinned/payloads" } else { "payloads" }).join(&segment.name)
    }

    /// The folder of a segment's tables.
    pub(crate) fn tables(&self, segment: &SegmentId) -> PathBuf {
        self.0.join(segment.tier.as_str()).join(&segment.name)
    }

    pub(crate) fn table(&self, segment: &SegmentId, table: &str) -> PathBuf {
        self.tables(segment).join(format!("{table}.parquet"))
    }

    pub(crate) fn ledger(&self, tenant: &Tenant) -> PathBuf {
        self.0.join(LEDGER).join(tenant.as_str())
    }

    pub(crate) fn prepare(&self) -> Result<()> {
        let mut folders = FOLDERS.into_iter().chain([LEDGER]).map(|name| self.0.join(name));
        folders.try_for_each(|folder| fs::create_dir_all(&folder).at(&folder))?;
        let folder = std::path::absolute(&self.0).at(&self.0)?;
        folder.join("pinned").ancestors().take(3).try_for_each(sync_folder)
    }

    /// The objects that are not among `known`.
    pub(crate) fn others(&self, known: &HashSet<PathBuf>) -> Result<Vec<PathBuf>> {
        let mut others = Vec::new();
        for folder in FOLDERS.map(|name| self.0.join(name)) {
            for entry in fs::read_dir(&folder).at(&folder)? {
                others.extend(Some(entry.at(&folder)?.path()).filter(|path| is_object(path) && !known.contains(path)));
            }
        }
        Ok(others)
    }

    /// Whether anything has been stored, whatever the catalog says.
    pub(crate) fn exist(&self) -> bool {
        let mut entries = FOLDERS.iter().flat_map(|name| fs::read_dir(self.0.join(name))).flatten().flatten();
        entries.any(|entry| entry.file_name() != "payloads")
    }
}

/// A file that the catalog names.
pub(crate) fn open(path: &Path) -> Result<File> {
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Error::damaged(path, "it is missing")),
        opened => opened.at(path),
    }
}

pub(crate) fn is_object(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.len() == 32 && hex::decode(name.as_encoded_bytes()).is_ok())
}

/// What cannot be deleted now is swept later.
pub(crate) fn delete(path: &Path) {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            tracing::warn!("could not delete {}: {error}", path.display())
        }
        _ => {}
    }
}

/// A new file's name is durable only once its folder has been synced.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    // Windows cannot open a folder this way, and its file system journals names itself.
    if cfg!(unix) { File::open(folder).and_then(|folder| folder.sync_all()).at(folder) } else { Ok(()) }
}

/// A file that is being written. Dropped before [`NewFile::finish`], it is deleted.
pub(crate) struct NewFile {
    file: BufWriter<File>,
    path: PathBuf,
    length: u64,
    is_finished: bool,
}

impl NewFile {
    pub(crate) fn create(path: PathBuf) -> Result<Self> {
        let file = BufWriter::with_capacity(256 << 10, File::create_new(&path).at(&path)?);
        Ok(Self { file, path, length: 0, is_finished: false })
    }

    pub(crate) fn length(&self) -> u64 {
        self.length
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.length += bytes.len() as u64;
        self.file.write_all(bytes).at(&self.path)
    }

    /// When this returns, the file and its name will survive a loss of power.
    pub(crate) fn finish(mut self) -> Result<()> {
        self.file.flush().and_then(|()| self.file.get_ref().sync_all()).at(&self.path)?;
        self.path.parent().into_iter().try_for_each(sync_folder)?;
        self.is_finished = true;
        Ok(())
    }
}

impl Drop for NewFile {
    fn drop(&mut self) {
        if !self.is_finished {
            delete(&self.path);
        }
    }
}
