//! Copies one moment of the store to a new data folder, while the store is in use.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use parquet::file::reader::ChunkReader;
use serde::{Deserialize, Serialize};
use untaken_ledger::{Checkpoint, FILE_NAMES, Log, LogFiles};
use untaken_model::Tenant;

use super::repair::{RepairMode, RepairReport, repair};
use crate::catalog::sqlite::Sqlite;
use crate::catalog::{self, Job, listing};
use crate::error::{Error, Refusal, Result, WithPath};
use crate::folder::{CATALOG_FILE, KEY_FILE, OpenMode, UNFINISHED_BACKUP_FILE};
use crate::ledger_entry::Requester;
use crate::monitor::ScanMonitor;
use crate::objects::files::sync_folder;
use crate::objects::{self, LEDGER, OBJECT_FOLDERS, Objects, ledger_path};
use crate::{Options, Store};

/// What a backup copied.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "BackedUp")]
pub struct BackupReport {
    pub files: u64,
    pub bytes: u64,
    /// Where the key is, if it is kept outside the data folder and was therefore not copied.
    pub key_elsewhere: Option<PathBuf>,
    /// What a dry repair of the copy found. Any damage came from the store, or from the new disk.
    pub checked: RepairReport,
}

/// Makes `target` a data folder that has everything which was acknowledged before this call. Its
/// catalog gets its name last, so a backup that was interrupted cannot be opened.
pub fn backup(
    store: &Store,
    target: &Path,
    requester: &Requester,
    monitor: &ScanMonitor,
) -> Result<BackupReport> {
    let storage = &store.storage;
    // A node of a fleet may have no data folder.
    let data_folder = storage
        .folder
        .canonicalize()
        .unwrap_or_else(|_| storage.folder.clone());
    check_target(target, &data_folder)?;
    let key_file = store.keyring.key_file();
    let real_key_file = key_file
        .canonicalize()
        .map_err(|_| Error::KeyMissing(key_file.into()))?;

    let mut backup = Backup {
        store,
        target,
        monitor,
        report: BackupReport::default(),
    };
    if !real_key_file.starts_with(&data_folder) {
        backup.report.key_elsewhere = Some(key_file.into());
    }
    objects::create_folders(target)?;
    {
        // These keep every object that the copied catalog lists from being deleted.
        let _guard = storage.collector.begin_read();
        let _lease = storage.catalog.clone().claim(Job::Backup)?;
        backup.copy_catalog_ledgers_and_key()?;
        backup.copy_objects()?;
    }
    let mut report = backup.finish()?;

    let options = Options {
        key_file: Some(key_file.into()),
        ..Options::default()
    };
    let copy = Store::open(target, OpenMode::Read, options)?;
    report.checked = repair(&copy, RepairMode::DryRun, requester, monitor)?;
    Ok(report)
}

fn check_target(target: &Path, data_folder: &Path) -> Result<(), Refusal> {
    let has_entries = target
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some());
    if target.is_file() || has_entries {
        return Err(Refusal::BackupTargetNotEmpty(target.into()));
    }
    let nearest_existing = target.ancestors().find_map(|path| path.canonicalize().ok());
    if nearest_existing.is_some_and(|path| path.starts_with(data_folder)) {
        return Err(Refusal::BackupTargetInsideStore(target.into()));
    }
    Ok(())
}

struct Backup<'a> {
    store: &'a Store,
    target: &'a Path,
    monitor: &'a ScanMonitor,
    report: BackupReport,
}

impl Backup<'_> {
    fn unfinished_catalog(&self) -> PathBuf {
        self.target.join(UNFINISHED_BACKUP_FILE)
    }

    fn copy_catalog_ledgers_and_key(&mut self) -> Result<()> {
        let store = self.store;
        let mut earlier_logs = HashMap::new();
        for tenant in store.tenants()? {
            let files = store.ledger.files_without_lock(&tenant)?;
            earlier_logs.insert(tenant, files);
        }
        store
            .storage
            .catalog
            .copy_to_sqlite(&self.unfinished_catalog())?;

        let copied_catalog = Sqlite::open(Some(&self.unfinished_catalog()))?;
        for tenant in copied_catalog.read(catalog::tenants::list)? {
            let head = copied_catalog.read(|tx| catalog::ledger::head(tx, &tenant))?;
            self.copy_ledger(&tenant, &head, earlier_logs.remove(&tenant))?;
        }
        if self.report.key_elsewhere.is_none() {
            let key_file = self.store.keyring.key_file();
            let copy = self.target.join(KEY_FILE);
            // Unlike `write_file`, this keeps the file's permissions.
            fs::copy(key_file, &copy).with_path(key_file)?;
            self.sync_and_count(&copy)?;
        }
        Ok(())
    }

    /// The copied log must reach `head`, which is where the copied catalog says that it ends. It may
    /// be ahead, and the catalog then catches up. But it must not name a cold segment that was written
    /// after the catalog was copied. `earlier_files` are the log as it was before that.
    fn copy_ledger(
        &mut self,
        tenant: &Tenant,
        head: &Checkpoint,
        earlier_files: Option<Box<dyn LogFiles>>,
    ) -> Result<()> {
        let ledger = &self.store.ledger;
        let signer = ledger.signer(tenant)?;
        let reaches_head = |files: &dyn LogFiles| {
            Log::read_head(files, signer.public_key()).is_ok_and(|end| end.size >= head.size)
        };
        match earlier_files {
            Some(files) if reaches_head(&*files) => return self.copy_log_files(tenant, &*files),
            None if head.size == 0 => return Ok(()),
            _ => {}
        }

        if let Ok(log) = Log::open(ledger.files_without_lock(tenant)?, signer.public_key())
            && let Ok(true) = log.extends(head)
        {
            let open = |name: &str| log.open_file_at(name, head, &signer);
            return self.write_log(tenant, log.location(), open);
        }
        // The log is damaged, and the check of the finished copy says how.
        self.copy_log_files(tenant, &*ledger.files_without_lock(tenant)?)
    }

    fn copy_log_files(&mut self, tenant: &Tenant, files: &dyn LogFiles) -> Result<()> {
        self.write_log(tenant, files.location(), |name| files.open(name))
    }

    fn write_log<R: Read>(
        &mut self,
        tenant: &Tenant,
        location: &Path,
        open: impl Fn(&str) -> io::Result<R>,
    ) -> Result<()> {
        for name in FILE_NAMES {
            let source = match open(name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                result => result.with_path(location)?,
            };
            self.write_file(source, &ledger_path(self.target, tenant).join(name))?;
        }
        Ok(())
    }

    fn copy_objects(&mut self) -> Result<()> {
        let objects = &self.store.storage.objects;
        let copied_catalog = Sqlite::open(Some(&self.unfinished_catalog()))?;
        let sources = copied_catalog.read(|tx| listing::files(tx, objects))?;
        let destinations =
            copied_catalog.read(|tx| listing::files(tx, &Objects::in_folder(self.target)))?;
        drop(copied_catalog);

        self.monitor.add_total(sources.len() as u64);
        for (source, destination) in sources.iter().zip(&destinations) {
            self.monitor.check()?;
            self.monitor.add_done(1);
            let object = match objects.backend.open(source) {
                // The check of the finished copy reports the objects that are missing.
                Err(Error::Damaged { .. }) => continue,
                result => result?,
            };
            self.write_file(object.get_read(0)?, destination)?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<BackupReport> {
        for name in OBJECT_FOLDERS.into_iter().chain([LEDGER]) {
            sync_folder(&self.target.join(name))?;
        }
        sync_folder(self.target)?;
        let catalog = self.unfinished_catalog();
        self.sync_and_count(&catalog)?;
        fs::rename(&catalog, self.target.join(CATALOG_FILE)).with_path(&catalog)?;
        sync_folder(self.target)?;
        Ok(self.report)
    }

    fn write_file(&mut self, mut source: impl Read, path: &Path) -> Result<()> {
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder).with_path(path)?;
        let mut file = File::create_new(path).with_path(path)?;
        io::copy(&mut source, &mut file).with_path(path)?;
        self.sync_and_count(path)?;
        sync_folder(folder)
    }

    fn sync_and_count(&mut self, path: &Path) -> Result<()> {
        // Windows syncs only a file that is open for writing.
        let file = File::options()
            .read(true)
            .write(cfg!(windows))
            .open(path)
            .with_path(path)?;
        file.sync_all().with_path(path)?;
        self.report.files += 1;
        self.report.bytes += file.metadata().with_path(path)?.len();
        Ok(())
    }
}
