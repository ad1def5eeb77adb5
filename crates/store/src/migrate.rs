//! Moves an embedded store into a fleet. The objects go first and then the catalog, in one transaction, so a move that
//! was cut off is simply made again.

use std::io::Read;
use std::path::Path;

use parquet::file::reader::{ChunkReader, Length};
use untaken_ledger::{Change, FILES};
use untaken_model::Tenant;

use crate::catalog::postgres::{self, Work};
use crate::catalog::{self, Connection};
use crate::error::{At, Error, Result};
use crate::ledger::pages;
use crate::{Fleet, Store, Which, alone, join};

/// About so many bytes are in memory at a time.
const AT_A_TIME: usize = 64 << 20;

/// The file that marks a folder whose store has moved.
const MOVED: &str = "moved-to-fleet";

/// A command that reached the old copy, an erasure above all, would seem to have worked.
pub(crate) fn must_not_have_moved(folder: &Path) -> Result<()> {
    let mark = folder.join(MOVED);
    match mark.exists() {
        true => Err(Error::Refused(format!(
            "this store has moved to a fleet; give the fleet's --config, or delete {} to use the old copy",
            mark.display()
        ))),
        false => Ok(()),
    }
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Migrated {
    pub tenants: u64,
    pub files: u64,
    pub bytes: u64,
}

impl Store {
    /// The fleet must hold nothing yet. This store keeps its data, and is marked as moved. `progress` is told how many
    /// files are done, of how many.
    pub fn migrate(
        &self,
        fleet: &Fleet,
        asked: &crate::Asked,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Migrated> {
        let (catalog, objects) = join::join(self.objects.root(), fleet)?;
        let (Some(postgres), Some(buckets)) = (catalog.postgres(), objects.buckets()) else {
            return Ok(Migrated::default());
        };
        let must_be_empty = |it: &Connection| {
            let taken = || {
                Error::Refused(format!(
                    "{} holds a store already, and two cannot be joined",
                    postgres.place().display()
                ))
            };
            (join::is_empty(it)? && crate::tokens::load(it)?.is_empty())
                .then_some(())
                .ok_or_else(taken)
        };
        catalog.read(must_be_empty)?;
        let tenants = self.tenants()?;
        tenants
            .iter()
            .try_for_each(|tenant| self.open_ledger(tenant).map(drop))?;

        if !self.repair(true, asked)?.is_sound() {
            return Err(Error::Refused(
                "the store is damaged; `untaken repair --dry-run` says where".into(),
            ));
        }
        self.settle(Which::All, asked.at)?;

        // A node that is running must not sweep what the catalog does not name yet.
        let _lease = postgres
            .claim(Work::Upkeep, alone::PATIENCE)?
            .ok_or_else(alone::busy)?;
        let (from, to) = self.catalog.read(|it| {
            Ok((
                catalog::file_paths(it, &self.objects)?,
                catalog::file_paths(it, &objects)?,
            ))
        })?;
        let mut done = Migrated {
            tenants: tenants.len() as u64,
            ..Migrated::default()
        };
        let (mut waiting, mut size) = (Vec::new(), 0);
        for (path, to) in from.iter().zip(to) {
            let file = self.objects.open(path)?;
            let bytes = file.get_bytes(0, file.len() as usize)?;
            (done.files, done.bytes, size) =
                (done.files + 1, done.bytes + file.len(), size + bytes.len());
            waiting.push((to, bytes));
            if size >= AT_A_TIME || done.files == from.len() as u64 {
                buckets.put(std::mem::take(&mut waiting))?;
                progress(done.files, from.len() as u64);
                size = 0;
            }
        }
        catalog.write(|to| {
            must_be_empty(to)?;
            catalog::execute(to, "DELETE FROM settings WHERE name <> ?", [join::ID])?;
            self.catalog
                .read(|from| catalog::copy_rows(&catalog::tables(from)?, from, to))?;
            tenants
                .iter()
                .try_for_each(|tenant| self.copy_ledger(tenant, to))?;
            postgres::continue_numbers(to)
        })?;
        let mark = self.objects.root().join(MOVED);
        std::fs::write(&mark, format!("{}\n", postgres.place().display()))
            .at(&mark)
            .map(|()| done)
    }

    fn copy_ledger(&self, tenant: &Tenant, to: &Connection) -> Result<()> {
        let files = self.ledger_files(tenant)?;
        for name in FILES
            .into_iter()
            .filter(|name| files.place().join(name).exists())
        {
            let (mut file, mut at) = (files.open(name).at(files.place())?, 0);
            loop {
                let mut bytes = Vec::new();
                let count =
                    std::io::copy(&mut file.by_ref().take(1 << 20), &mut bytes).at(files.place())?;
                if count == 0 {
                    break;
                }
                pages::write(to, tenant, name, &Change::Extend { at, bytes })?;
                at += count;
            }
        }
        Ok(())
    }
}
