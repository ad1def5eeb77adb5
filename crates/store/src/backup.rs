//! A copy of one moment of the store, taken while it runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use untaken_ledger::Log;

use crate::error::{At, Error, Result};
use crate::objects::{Objects, sync_folder};
use crate::{Store, catalog};

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct BackedUp {
    pub files: u64,
    pub bytes: u64,
    /// Where the key is, if it is kept outside the data folder and so was not copied.
    pub key_elsewhere: Option<PathBuf>,
}

impl Store {
    /// Makes `to` a data folder that has all which was acknowledged before the call. Its catalog gets its name last, so
    /// a backup that was cut off does not open.
    pub fn backup(&self, to: &Path) -> Result<BackedUp> {
        if to.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return Err(Error::Refused(format!("{} is not empty; give a new folder", to.display())));
        }
        let (draft, mut done) = (to.join("unfinished"), BackedUp::default());
        Objects::new(to).prepare()?;
        let _pin = self.retired.pin();
        // The ledger may be ahead of the catalog, which takes that over, but not by a cold file.
        let alone = self.settling.lock();
        self.catalog.copy_to(&draft)?;
        for folder in self.tenants()?.iter().map(|it| self.objects.ledger(it)).filter(|it| it.exists()) {
            let _still = Log::hold(&folder)?;
            self.copy(&folder, to, &mut done)?;
        }
        match self.keyring.path() {
            key if *key == self.objects.root().join("key") => self.copy(key, to, &mut done)?,
            key => done.key_elsewhere = Some(key.into()),
        }
        drop(alone);

        catalog::objects_of_copy(&draft, &self.objects)?.iter().try_for_each(|it| self.copy(it, to, &mut done))?;
        let folders = crate::objects::FOLDERS.into_iter().chain([crate::objects::LEDGER, ""]);
        folders.map(|name| to.join(name)).try_for_each(|folder| sync_folder(&folder))?;
        done.add(&draft)?;
        fs::rename(&draft, to.join(catalog::FILE)).at(&draft)?;
        sync_folder(to).map(|()| done)
    }

    /// A file or a folder of the store, to the same place under `root`.
    fn copy(&self, from: &Path, root: &Path, done: &mut BackedUp) -> Result<()> {
        let to = root.join(from.strip_prefix(self.objects.root()).unwrap_or(from));
        if !from.is_dir() {
            return fs::copy(from, &to).at(if from.exists() { &to } else { from }).and_then(|_| done.add(&to));
        }
        fs::create_dir(&to).at(&to)?;
        fs::read_dir(from).at(from)?.try_for_each(|entry| self.copy(&entry.at(from)?.path(), root, done))?;
        sync_folder(&to)
    }
}

impl BackedUp {
    /// Makes a file durable, and counts it.
    fn add(&mut self, path: &Path) -> Result<()> {
        // Windows syncs only what is open for writing.
        let file = File::options().read(true).write(cfg!(windows)).open(path).at(path)?;
        self.bytes += file.sync_all().and_then(|()| file.metadata()).at(path)?.len();
        self.files += 1;
        Ok(())
    }
}
