//! A fleet's ledger: the same files, cut into pages in the catalog. A page that is full never changes.

use std::io::{self, Read, Seek, SeekFrom};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lru::LruCache;
use untaken_ledger::{Change, FILES, Files, Readable};
use untaken_model::Tenant;

use crate::catalog::postgres::Postgres;
use crate::catalog::{Connection, execute, optional};
use crate::error::Result;

const PAGE: u64 = 16 << 10;
/// A proof or an audit goes back and forth among a few.
const KEPT: NonZeroUsize = NonZeroUsize::MIN.saturating_add(63);

pub(super) struct Pages {
    postgres: Arc<Postgres>,
    tenant: Tenant,
    place: PathBuf,
    /// Each file's last page and its number, as they were at one moment.
    ends: Vec<(&'static str, u64, Vec<u8>)>,
}

impl Pages {
    pub(super) fn open(postgres: &Arc<Postgres>, tenant: &Tenant) -> Result<Self> {
        let sql = "SELECT page, bytes FROM ledger_pages WHERE tenant = ? AND file = ? ORDER BY page DESC LIMIT 1";
        let end = |it: &Connection, file| {
            optional(it, sql, [tenant.as_str(), file], |row| {
                Ok((file, row.get(0)?, row.get(1)?))
            })
        };
        let ends = postgres.read(|it| {
            FILES
                .into_iter()
                .filter_map(|file| end(it, file).transpose())
                .collect()
        })?;
        let place = postgres
            .place()
            .join(crate::objects::LEDGER)
            .join(tenant.as_str());
        Ok(Self {
            postgres: postgres.clone(),
            tenant: tenant.clone(),
            place,
            ends,
        })
    }
}

impl Files for Pages {
    fn place(&self) -> &Path {
        &self.place
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn Readable>> {
        let (file, last, end) = self
            .ends
            .iter()
            .find(|it| it.0 == name)
            .cloned()
            .ok_or(io::ErrorKind::NotFound)?;
        let (postgres, tenant) = (self.postgres.clone(), self.tenant.clone());
        Ok(Box::new(Reader {
            postgres,
            tenant,
            file,
            last,
            end,
            pages: LruCache::new(KEPT),
            position: 0,
        }))
    }
}

struct Reader {
    postgres: Arc<Postgres>,
    tenant: Tenant,
    file: &'static str,
    last: u64,
    end: Vec<u8>,
    pages: LruCache<u64, Vec<u8>>,
    position: u64,
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self {
            postgres,
            tenant,
            file,
            last,
            end,
            pages,
            position,
        } = self;
        let (number, sql) = (
            *position / PAGE,
            "SELECT bytes FROM ledger_pages WHERE tenant = ? AND file = ? AND page = ?",
        );
        let fetch = || {
            postgres
                .read(|it| optional(it, sql, (tenant.as_str(), *file, number), |row| row.get(0)))
        };
        let page: &[u8] = match number.cmp(last) {
            std::cmp::Ordering::Less => pages
                .try_get_or_insert(number, || fetch().map(Option::unwrap_or_default))
                .map_err(io::Error::other)?,
            std::cmp::Ordering::Equal => end,
            std::cmp::Ordering::Greater => &[],
        };
        page.get((*position % PAGE) as usize..)
            .unwrap_or_default()
            .read(buffer)
            .inspect(|&count| *position += count as u64)
    }
}

impl Seek for Reader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let SeekFrom::Start(position) = to else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        self.position = position;
        Ok(position)
    }
}

pub(crate) fn write(
    catalog: &Connection,
    tenant: &Tenant,
    file: &str,
    change: &Change,
) -> Result<()> {
    let (mut at, mut bytes) = match change {
        Change::Extend { at, bytes } => (*at, &bytes[..]),
        Change::Replace(text) => {
            execute(
                catalog,
                "DELETE FROM ledger_pages WHERE tenant = ? AND file = ?",
                [tenant.as_str(), file],
            )?;
            (0, text.as_bytes())
        }
    };
    let sql = "INSERT INTO ledger_pages VALUES (?, ?, ?, ?)
               ON CONFLICT (tenant, file, page) DO UPDATE SET bytes = ledger_pages.bytes || excluded.bytes";
    while !bytes.is_empty() {
        let (piece, rest) = bytes.split_at(bytes.len().min((PAGE - at % PAGE) as usize));
        execute(catalog, sql, (tenant.as_str(), file, at / PAGE, piece))?;
        (at, bytes) = (at + piece.len() as u64, rest);
    }
    Ok(())
}
