//! Which Parquet files have been checked, and their parsed footers.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashMap;
use parking_lot::Mutex;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::PageIndexPolicy;

use super::{FORMAT, FORMAT_KEY};
use crate::catalog::segments::{NewSegment, TableFile};
use crate::error::{At, Error, Result};
use crate::objects::{Objects, Opened};

pub(crate) fn check(objects: &Objects, path: &Path, file: &TableFile) -> Result<()> {
    if objects.open(path)?.checksum().at(path)? == file.checksum {
        return Ok(());
    }
    objects.forget();
    Err(Error::damaged(
        path,
        "its checksum is not the one in the catalog",
    ))
}

/// What is known of the Parquet files that have been read.
#[derive(Default)]
pub(crate) struct Footers {
    verified: Mutex<HashMap<[u8; 32], Option<SystemTime>>>,
    parsed: Mutex<HashMap<PathBuf, ArrowReaderMetadata>>,
}

impl Footers {
    const MAX_VERIFIED: usize = 1 << 17;
    const MAX_PARSED: usize = 512;

    /// Parquet has no checksum of its own that every reader checks, so a flipped bit could read as another value.
    /// Each file is checked against the catalog the first time that this process uses it, and again if it has been written to.
    pub(crate) fn verify(&self, objects: &Objects, path: &Path, file: &TableFile) -> Result<()> {
        if objects.buckets().is_some() {
            // These bytes are in memory, and may not be those that were fetched last time.
            return check(objects, path, file);
        }
        let (key, modified) = Self::identity(path, file);
        if self.verified.lock().get(&key) == Some(&modified) {
            return Ok(());
        }
        check(objects, path, file).map(|()| self.remember((key, modified)))
    }

    /// For a file in a bucket that a query is about to read by itself. It is fetched and checked the first time, and
    /// again when its tag, which the bucket changes with its bytes, is another.
    pub(crate) fn verify_tagged(
        &self,
        objects: &Objects,
        path: &Path,
        file: &TableFile,
        tag: Option<&String>,
    ) -> Result<()> {
        let key = blake3::keyed_hash(
            &file.checksum,
            format!("{} {tag:?}", path.display()).as_bytes(),
        )
        .into();
        if tag.is_some() && self.verified.lock().contains_key(&key) {
            return Ok(());
        }
        objects.forget_one(path);
        check(objects, path, file).map(|()| self.remember((key, None)))
    }

    /// A check of what this process has just written would only read its own bytes back from memory.
    pub(crate) fn note_written(&self, objects: &Objects, segment: &NewSegment) {
        for file in segment.files.iter().filter(|_| objects.buckets().is_none()) {
            self.remember(Self::identity(
                &objects.table(&segment.id, &file.table),
                file,
            ));
        }
    }

    fn identity(path: &Path, file: &TableFile) -> ([u8; 32], Option<SystemTime>) {
        let key = blake3::keyed_hash(&file.checksum, path.as_os_str().as_encoded_bytes());
        (
            key.into(),
            path.metadata().and_then(|it| it.modified()).ok(),
        )
    }

    fn remember(&self, (key, modified): ([u8; 32], Option<SystemTime>)) {
        let mut verified = self.verified.lock();
        if verified.len() == Self::MAX_VERIFIED {
            verified.clear();
        }
        verified.insert(key, modified);
    }

    pub(super) fn of(&self, path: &Path, opened: &Opened) -> Result<ArrowReaderMetadata> {
        if let Some(footer) = self.parsed.lock().get(path) {
            return Ok(footer.clone());
        }
        let options = ArrowReaderOptions::new().with_offset_index_policy(PageIndexPolicy::Optional);
        let footer = ArrowReaderMetadata::load(opened, options)
            .map_err(|error| Error::damaged(path, error))?;
        if let Some(found) = footer
            .schema()
            .metadata()
            .get(FORMAT_KEY)
            .and_then(|it| it.parse().ok())
            .filter(|&it| it > FORMAT)
        {
            return Err(Error::Newer {
                path: path.into(),
                found,
                known: FORMAT,
            });
        }
        let mut parsed = self.parsed.lock();
        if let Some(any) = parsed
            .keys()
            .next()
            .filter(|_| parsed.len() == Self::MAX_PARSED)
            .cloned()
        {
            parsed.remove(&any);
        }
        parsed.insert(path.into(), footer.clone());
        Ok(footer)
    }
}
