//! Verifies Parquet files before they are read, and caches their footers.
//!
//! Parquet has no checksum that every reader checks, so a flipped bit could be read as another
//! value. Each file is therefore checked against the catalog's checksum the first time that this
//! process uses it, and again whenever it has changed.

use std::path::{Path, PathBuf};

use foldhash::HashMap;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::PageIndexPolicy;

use super::parquet_layout::{FORMAT_KEY, FORMAT_VERSION};
use crate::catalog::segments::{NewSegment, TableFile};
use crate::error::{Error, Result, WithPath};
use crate::objects::{ContentVersion, Objects, OpenedObject};

const MAX_VERIFIED_FILES: usize = 1 << 17;
const MAX_FOOTER_BYTES: usize = 32 << 20;

/// Reads the whole file.
pub(crate) fn verify_checksum(objects: &Objects, path: &Path, file: &TableFile) -> Result<()> {
    let found = objects.backend.open(path)?.checksum().with_path(path)?;
    if found != file.checksum {
        // The file may be restored from a backup, and must then be fetched again.
        objects.backend.evict_all();
        return Err(Error::damaged(
            path,
            "its checksum is not the one in the catalog",
        ));
    }
    Ok(())
}

#[derive(Default)]
pub(crate) struct TableFileCache {
    /// The version that each file had when it was verified, by [`cache_key`].
    verified: Mutex<HashMap<[u8; 32], ContentVersion>>,
    footers: Mutex<Footers>,
}

#[derive(Default)]
struct Footers {
    by_path: HashMap<PathBuf, ArrowReaderMetadata>,
    bytes: usize,
}

impl Footers {
    fn insert(&mut self, path: &Path, footer: ArrowReaderMetadata) {
        self.remove(path);
        self.bytes += footer.metadata().memory_size();
        while self.bytes > MAX_FOOTER_BYTES
            && let Some(arbitrary_path) = self.by_path.keys().next().cloned()
        {
            self.remove(&arbitrary_path);
        }
        self.by_path.insert(path.into(), footer);
    }

    fn remove(&mut self, path: &Path) {
        if let Some(footer) = self.by_path.remove(path) {
            self.bytes -= footer.metadata().memory_size();
        }
    }
}

impl TableFileCache {
    /// Verifies a file that the query engine is about to read by itself. `listed_version` comes
    /// from a listing of the bucket, if the file is in one.
    pub(crate) fn verify_for_query(
        &self,
        objects: &Objects,
        path: &Path,
        file: &TableFile,
        listed_version: Option<&ContentVersion>,
    ) -> Result<()> {
        let version = objects.backend.version(path).or(listed_version.cloned());
        if self.is_verified(path, file, version.as_ref()) {
            return Ok(());
        }
        // The query engine will fetch the file afresh, so a cached copy proves nothing.
        objects.backend.evict(path);
        verify_checksum(objects, path, file)?;
        self.remember_verified(path, file, version);
        Ok(())
    }

    /// Verifying what this process has just written would only read it back from memory.
    pub(crate) fn trust_new_segment(&self, objects: &Objects, segment: &NewSegment) {
        for file in &segment.files {
            let path = objects.table_path(&segment.id, &file.table);
            self.remember_verified(&path, file, objects.backend.version(&path));
        }
    }

    /// Verifies and opens a file, and returns it with its footer.
    pub(super) fn open(
        &self,
        objects: &Objects,
        path: &Path,
        file: &TableFile,
    ) -> Result<(OpenedObject, ArrowReaderMetadata)> {
        // An object in a bucket has no version here, so its bytes are verified every time.
        let version = objects.backend.version(path);
        if !self.is_verified(path, file, version.as_ref()) {
            verify_checksum(objects, path, file)?;
            self.remember_verified(path, file, version);
        }
        let opened = objects.backend.open(path)?;
        let footer = self.footer(path, &opened)?;
        Ok((opened, footer))
    }

    fn is_verified(&self, path: &Path, file: &TableFile, version: Option<&ContentVersion>) -> bool {
        version.is_some() && self.verified.lock().get(&cache_key(path, file)) == version
    }

    fn remember_verified(&self, path: &Path, file: &TableFile, version: Option<ContentVersion>) {
        let Some(version) = version else { return };
        let mut verified = self.verified.lock();
        if verified.len() == MAX_VERIFIED_FILES {
            verified.clear();
        }
        verified.insert(cache_key(path, file), version);
    }

    fn footer(&self, path: &Path, opened: &OpenedObject) -> Result<ArrowReaderMetadata> {
        if let Some(footer) = self.footers.lock().by_path.get(path) {
            return Ok(footer.clone());
        }
        let footer = read_footer(path, opened)?;
        self.footers.lock().insert(path, footer.clone());
        Ok(footer)
    }
}

/// Stands for a path together with the checksum that the file there should have.
fn cache_key(path: &Path, file: &TableFile) -> [u8; 32] {
    blake3::keyed_hash(&file.checksum, path.as_os_str().as_encoded_bytes()).into()
}

fn read_footer(path: &Path, opened: &OpenedObject) -> Result<ArrowReaderMetadata> {
    let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Optional);
    let footer =
        ArrowReaderMetadata::load(opened, options).map_err(|error| Error::damaged(path, error))?;
    if let Some(text) = footer.schema().metadata().get(FORMAT_KEY)
        && let Ok(found) = text.parse()
        && found > FORMAT_VERSION
    {
        return Err(Error::NewerFormat {
            path: path.into(),
            found,
            known: FORMAT_VERSION,
        });
    }
    Ok(footer)
}
