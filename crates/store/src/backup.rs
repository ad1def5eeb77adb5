//! A copy of one moment of the store, taken while it runs.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use parquet::file::reader::ChunkReader;
use serde::{Deserialize, Serialize};
use untaken_ledger::FILES;
use untaken_model::Tenant;

use crate::catalog::postgres::Work;
use crate::error::{At, Error, Result};
use crate::objects::Objects;
use crate::objects::files::sync_folder;
use crate::{Access, Asked, Options, Repaired, Store, alone, catalog};

/// The name of a backup's catalog until all else is there.
pub(crate) const UNFINISHED: &str = "unfinished";

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BackedUp {
    pub files: u64,
    pub bytes: u64,
    /// Where the key is, if it is kept outside the data folder and so was not copied.
    pub key_elsewhere: Option<PathBuf>,
    /// What a dry repair of the copy finds. Damage there is the store's own, or the new disk's.
    pub checked: Repaired,
}

impl Store {
    /// Makes `to` a data folder that has all which was acknowledged before the call. Its catalog gets its name last, so
    /// a backup that was cut off does not open.
    pub fn backup(&self, to: &Path, asked: &Asked) -> Result<BackedUp> {
        // A node of a fleet need not have a folder.
        let root = self
            .objects
            .root()
            .canonicalize()
            .unwrap_or_else(|_| self.objects.root().into());
        let refused = |why| {
            Err(Error::Refused(format!(
                "{} {why}; give a new folder elsewhere",
                to.display()
            )))
        };
        if to.is_file()
            || to
                .read_dir()
                .is_ok_and(|mut entries| entries.next().is_some())
        {
            return refused("is not empty");
        } else if to
            .ancestors()
            .find_map(|it| it.canonicalize().ok())
            .is_some_and(|it| it.starts_with(&root))
        {
            return refused("is inside the data folder");
        }
        let key = self.keyring.path();
        let is_key_inside = key
            .canonicalize()
            .map_err(|_| Error::KeyMissing(key.into()))?
            .starts_with(&root);
        let (draft, mut done) = (to.join(UNFINISHED), BackedUp::default());
        let copies = Objects::new(to);
        copies.prepare()?;
        let lease = self.catalog.postgres().map(|it| {
            it.claim(Work::Backup, alone::PATIENCE)?
                .ok_or_else(alone::busy)
        });
        let pin = (self.retired.pin(), lease.transpose()?);
        // The ledger may be ahead of the catalog, which takes that over, but not by a cold file.
        let alone = self.alone()?;
        self.catalog.copy_to(&draft)?;
        self.tenants()?.iter().try_for_each(|tenant| {
            self.back_up_ledger(tenant, &copies.ledger(tenant), &mut done)
        })?;
        match is_key_inside {
            true => fs::copy(key, to.join("key"))
                .at(key)
                .and_then(|_| done.add(&to.join("key")))?,
            false => done.key_elsewhere = Some(key.into()),
        }
        drop(alone);

        let paths = |it: &catalog::Connection| {
            Ok((
                catalog::file_paths(it, &self.objects)?,
                catalog::file_paths(it, &copies)?,
            ))
        };
        let (objects, places) = catalog::Sqlite::at(Some(draft.clone()))?.read(paths)?;
        for (object, place) in objects.iter().zip(places) {
            match self.objects.open(object) {
                // The check names those that are missing.
                Err(Error::Damaged { .. }) => {}
                opened => done.copy(opened?.get_read(0)?, &place)?,
            }
        }
        drop(pin);
        let folders = crate::objects::FOLDERS
            .into_iter()
            .chain([crate::objects::LEDGER, ""]);
        folders
            .map(|name| to.join(name))
            .try_for_each(|folder| sync_folder(&folder))?;
        done.add(&draft)?;
        fs::rename(&draft, to.join(catalog::FILE)).at(&draft)?;
        sync_folder(to)?;
        let copy = Store::open(
            to,
            Access::Read,
            Options {
                key_file: Some(key.into()),
                ..Options::default()
            },
        )?;
        Ok(BackedUp {
            checked: copy.repair(true, asked)?,
            ..done
        })
    }

    fn back_up_ledger(&self, tenant: &Tenant, to: &Path, done: &mut BackedUp) -> Result<()> {
        let files = self.ledger_files(tenant)?;
        FILES.iter().try_for_each(|name| match files.open(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            opened => done.copy(opened.at(files.place())?, &to.join(name)),
        })
    }
}

impl BackedUp {
    fn copy(&mut self, mut from: impl Read, to: &Path) -> Result<()> {
        let folder = to.parent().unwrap_or(to);
        fs::create_dir_all(folder)
            .and_then(|()| io::copy(&mut from, &mut File::create_new(to)?))
            .at(to)?;
        self.add(to).and_then(|()| sync_folder(folder))
    }

    /// Makes a file durable, and counts it.
    fn add(&mut self, path: &Path) -> Result<()> {
        // Windows syncs only what is open for writing.
        let file = File::options()
            .read(true)
            .write(cfg!(windows))
            .open(path)
            .at(path)?;
        self.bytes += file
            .sync_all()
            .and_then(|()| file.metadata())
            .at(path)?
            .len();
        self.files += 1;
        Ok(())
    }
}
