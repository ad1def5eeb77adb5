//! A copy of one moment of the store, taken while it runs.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use untaken_ledger::Log;

use crate::error::{At, Error, Result};
use crate::objects::{Objects, sync_folder};
use crate::{Access, Asked, Options, Repaired, Store, catalog};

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
        let root = self.objects.root().canonicalize().at(self.objects.root())?;
        let refused = |why| Err(Error::Refused(format!("{} {why}; give a new folder elsewhere", to.display())));
        if to.is_file() || to.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
            return refused("is not empty");
        } else if to.ancestors().find_map(|it| it.canonicalize().ok()).is_some_and(|it| it.starts_with(&root)) {
            return refused("is inside the data folder");
        }
        let key = self.keyring.path();
        let is_key_inside = key.canonicalize().map_err(|_| Error::KeyMissing(key.into()))?.starts_with(&root);
        let (draft, mut done) = (to.join(UNFINISHED), BackedUp::default());
        Objects::new(to).prepare()?;
        let pin = self.retired.pin();
        // The ledger may be ahead of the catalog, which takes that over, but not by a cold file.
        let alone = self.settling.lock();
        self.catalog.copy_to(&draft)?;
        for folder in self.tenants()?.iter().map(|it| self.objects.ledger(it)).filter(|it| it.exists()) {
            let _still = Log::hold(&folder)?;
            self.copy(&folder, to, &mut done)?;
        }
        match is_key_inside {
            true => fs::copy(key, to.join("key")).at(key).and_then(|_| done.add(&to.join("key")))?,
            false => done.key_elsewhere = Some(key.into()),
        }
        drop(alone);

        // The check names those that are missing.
        let objects = catalog::objects_of_copy(&draft, &self.objects)?;
        objects.iter().filter(|it| it.exists()).try_for_each(|it| self.copy(it, to, &mut done))?;
        drop(pin);
        let folders = crate::objects::FOLDERS.into_iter().chain([crate::objects::LEDGER, ""]);
        folders.map(|name| to.join(name)).try_for_each(|folder| sync_folder(&folder))?;
        done.add(&draft)?;
        fs::rename(&draft, to.join(catalog::FILE)).at(&draft)?;
        sync_folder(to)?;
        let copy = Store::open(to, Access::Read, Options { key_file: Some(key.into()), ..Options::default() })?;
        Ok(BackedUp { checked: copy.repair(true, asked)?, ..done })
    }

    /// A file or a folder of the store, to the same place under `root`.
    fn copy(&self, from: &Path, root: &Path, done: &mut BackedUp) -> Result<()> {
        let to = root.join(from.strip_prefix(self.objects.root()).unwrap_or(from));
        if !from.is_dir() {
            return fs::copy(from, &to).at(&to).and_then(|_| done.add(&to));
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
