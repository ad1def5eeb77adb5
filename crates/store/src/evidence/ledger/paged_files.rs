//! Presents the pages in a fleet's catalog as the files of a log.
//!
//! Only a file's last page can change. Those are all read in one transaction, so the files are seen
//! as they were at one moment even though their other pages are read later.

use std::cmp::Ordering;
use std::io::{self, Read, Seek, SeekFrom};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use lru::LruCache;
use untaken_ledger::{FILE_NAMES, LogFiles, ReadSeek};
use untaken_model::Tenant;

use crate::catalog::Catalog;
use crate::catalog::ledger_pages::{self, PAGE_BYTES, Page};
use crate::error::Result;
use crate::objects::ledger_path;

/// A proof or an audit goes back and forth among a few pages.
const CACHED_PAGES: NonZeroUsize = NonZeroUsize::new(64).unwrap();

pub(super) struct PagedFiles {
    catalog: Arc<dyn Catalog>,
    tenant: Tenant,
    /// Names the log in messages.
    location: PathBuf,
    /// By the file's name.
    last_pages: HashMap<&'static str, Page>,
}

impl PagedFiles {
    pub(super) fn open(catalog: Arc<dyn Catalog>, tenant: &Tenant) -> Result<Self> {
        let mut last_pages = HashMap::default();
        catalog.read(|tx| {
            for file in FILE_NAMES {
                if let Some(page) = ledger_pages::last_page(tx, tenant, file)? {
                    last_pages.insert(file, page);
                }
            }
            Ok(())
        })?;
        Ok(Self {
            location: ledger_path(&catalog.location(), tenant),
            catalog,
            tenant: tenant.clone(),
            last_pages,
        })
    }
}

impl LogFiles for PagedFiles {
    fn location(&self) -> &Path {
        &self.location
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadSeek>> {
        let (&file, last_page) = self
            .last_pages
            .get_key_value(name)
            .ok_or(io::ErrorKind::NotFound)?;
        Ok(Box::new(PagedFile {
            catalog: self.catalog.clone(),
            tenant: self.tenant.clone(),
            file,
            last_page: last_page.clone(),
            full_pages: LruCache::new(CACHED_PAGES),
            position: 0,
        }))
    }
}

struct PagedFile {
    catalog: Arc<dyn Catalog>,
    tenant: Tenant,
    file: &'static str,
    last_page: Page,
    full_pages: LruCache<u64, Vec<u8>>,
    position: u64,
}

impl PagedFile {
    fn page(&mut self, number: u64) -> Result<&[u8]> {
        match number.cmp(&self.last_page.number) {
            Ordering::Less => {
                let fetch = || {
                    self.catalog
                        .read(|tx| ledger_pages::page_bytes(tx, &self.tenant, self.file, number))
                };
                Ok(self.full_pages.try_get_or_insert(number, fetch)?)
            }
            Ordering::Equal => Ok(&self.last_page.bytes),
            Ordering::Greater => Ok(&[]),
        }
    }
}

impl Read for PagedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let offset_in_page = (self.position % PAGE_BYTES) as usize;
        let page = self
            .page(self.position / PAGE_BYTES)
            .map_err(io::Error::other)?;
        let mut rest_of_page = page.get(offset_in_page..).unwrap_or_default();
        let count = rest_of_page.read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for PagedFile {
    /// A log seeks only from the start.
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = target else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        self.position = position;
        Ok(position)
    }
}
