//! The table `ledger_pages`, which only a fleet has: the files of each tenant's log, cut into
//! pages. A full page never changes.

use untaken_ledger::FileChange;
use untaken_model::Tenant;

use super::sql::Transaction;
use crate::error::Result;

pub(crate) const PAGE_BYTES: u64 = 16 << 10;

#[derive(Clone)]
pub(crate) struct Page {
    /// Counts from zero.
    pub(crate) number: u64,
    pub(crate) bytes: Vec<u8>,
}

/// `None` if the file does not exist.
pub(crate) fn last_page(tx: &dyn Transaction, tenant: &Tenant, file: &str) -> Result<Option<Page>> {
    let sql = "SELECT page, bytes FROM ledger_pages WHERE tenant = ? AND file = ?
               ORDER BY page DESC LIMIT 1";
    tx.optional_row(sql, &[tenant, &file], |row| {
        Ok(Page {
            number: row.get("page")?,
            bytes: row.get("bytes")?,
        })
    })
}

/// A page that does not exist has no bytes.
pub(crate) fn page_bytes(
    tx: &dyn Transaction,
    tenant: &Tenant,
    file: &str,
    number: u64,
) -> Result<Vec<u8>> {
    let sql = "SELECT bytes FROM ledger_pages WHERE tenant = ? AND file = ? AND page = ?";
    Ok(tx
        .optional_value(sql, &[tenant, &file, &number])?
        .unwrap_or_default())
}

pub(crate) fn apply(
    tx: &dyn Transaction,
    tenant: &Tenant,
    file: &str,
    change: &FileChange,
) -> Result<()> {
    match change {
        FileChange::Extend { offset, bytes } => extend(tx, tenant, file, *offset, bytes),
        FileChange::Replace(text) => {
            tx.execute(
                "DELETE FROM ledger_pages WHERE tenant = ? AND file = ?",
                &[tenant, &file],
            )?;
            extend(tx, tenant, file, 0, text.as_bytes())
        }
    }
}

/// `offset` must be the file's present length.
pub(crate) fn extend(
    tx: &dyn Transaction,
    tenant: &Tenant,
    file: &str,
    mut offset: u64,
    mut bytes: &[u8],
) -> Result<()> {
    let sql = "
        INSERT INTO ledger_pages VALUES (?, ?, ?, ?)
        ON CONFLICT (tenant, file, page) DO UPDATE SET bytes = ledger_pages.bytes || excluded.bytes";
    while !bytes.is_empty() {
        let page_number = offset / PAGE_BYTES;
        let free_in_page = (PAGE_BYTES - offset % PAGE_BYTES) as usize;
        let (piece, rest) = bytes.split_at(bytes.len().min(free_in_page));
        tx.execute(sql, &[tenant, &file, &page_number, &piece])?;
        offset += piece.len() as u64;
        bytes = rest;
    }
    Ok(())
}
