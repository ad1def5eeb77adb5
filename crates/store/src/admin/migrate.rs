//! Moves an embedded store into a fleet. The objects are copied first, and then the whole catalog in
//! one transaction. So a move that was interrupted can simply be started again.

use std::io::{self, Read};

use parquet::file::reader::{ChunkReader, Length};
use untaken_ledger::FILE_NAMES;
use untaken_model::Tenant;

use super::repair::{RepairMode, repair};
use crate::Store;
use crate::catalog::{Job, Transaction, ledger_pages, listing, postgres, tenants, tokens};
use crate::engine::SettleScope;
use crate::error::{Refusal, Result, WithPath};
use crate::fleet::Fleet;
use crate::folder::MOVED_FILE;
use crate::ledger_entry::Requester;
use crate::monitor::ScanMonitor;
use crate::objects::Objects;
use crate::storage::{FleetConnection, connect_to_fleet};

/// Objects are uploaded together once they add up to this size.
const UPLOAD_GROUP_BYTES: usize = 64 << 20;
const LEDGER_PIECE_BYTES: u64 = 1 << 20;

#[derive(Debug, Default, serde::Serialize)]
pub struct MigrationReport {
    pub tenants: u64,
    pub files: u64,
    pub bytes: u64,
}

/// The fleet must be empty. The embedded store keeps its data, and is marked as moved. `progress` is
/// told how many files have been copied, and how many there are.
pub fn migrate(
    store: &Store,
    fleet: &Fleet,
    requester: &Requester,
    progress: impl FnMut(u64, u64),
) -> Result<MigrationReport> {
    let target = connect_to_fleet(fleet)?;
    target.catalog.read(|tx| check_is_empty(tx, &target))?;

    let tenants = store.tenants()?;
    for tenant in &tenants {
        store.ledger.sync(tenant)?;
    }
    if !repair(
        store,
        RepairMode::DryRun,
        requester,
        &ScanMonitor::default(),
    )?
    .is_sound()
    {
        return Err(Refusal::MigratingDamagedStore.into());
    }
    store.engine.settle(SettleScope::All, requester.at)?;

    // If a node of the fleet is running, it must not sweep away the objects before they are listed.
    let _lease = target.catalog.clone().claim(Job::Maintenance)?;
    let mut report = upload_objects(store, &target.objects, progress)?;
    report.tenants = tenants.len() as u64;
    target.catalog.write(|to| {
        check_is_empty(to, &target)?;
        store
            .storage
            .catalog
            .read(|from| postgres::import_sqlite(from, to))?;
        for tenant in &tenants {
            copy_ledger(store, tenant, to)?;
        }
        Ok(())
    })?;

    let marker = store.storage.folder.join(MOVED_FILE);
    std::fs::write(
        &marker,
        format!("{}\n", target.catalog.location().display()),
    )
    .with_path(&marker)?;
    Ok(report)
}

fn check_is_empty(tx: &dyn Transaction, target: &FleetConnection) -> Result<()> {
    if tenants::any_exist(tx)? || !tokens::load(tx)?.is_empty() {
        return Err(Refusal::FleetNotEmpty(target.catalog.location()).into());
    }
    Ok(())
}

fn upload_objects(
    store: &Store,
    target: &Objects,
    mut progress: impl FnMut(u64, u64),
) -> Result<MigrationReport> {
    let source = &store.storage.objects;
    let (source_paths, target_paths) = store
        .storage
        .catalog
        .read(|tx| Ok((listing::files(tx, source)?, listing::files(tx, target)?)))?;
    let file_count = source_paths.len() as u64;

    let mut report = MigrationReport::default();
    let mut group = Vec::new();
    let mut group_bytes = 0;
    for (source_path, target_path) in source_paths.iter().zip(target_paths) {
        let file = source.backend.open(source_path)?;
        let bytes = file.get_bytes(0, file.len() as usize)?;
        report.files += 1;
        report.bytes += bytes.len() as u64;
        group_bytes += bytes.len();
        group.push((target_path, bytes));
        if group_bytes >= UPLOAD_GROUP_BYTES || report.files == file_count {
            target.backend.put(std::mem::take(&mut group))?;
            group_bytes = 0;
            progress(report.files, file_count);
        }
    }
    Ok(report)
}

fn copy_ledger(store: &Store, tenant: &Tenant, to: &dyn Transaction) -> Result<()> {
    let files = store.ledger.files(tenant)?;
    for name in FILE_NAMES {
        let mut file = match files.open(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            result => result.with_path(files.location())?,
        };
        let mut offset = 0;
        loop {
            let mut piece = Vec::new();
            let length = io::copy(&mut file.by_ref().take(LEDGER_PIECE_BYTES), &mut piece)
                .with_path(files.location())?;
            if length == 0 {
                break;
            }
            ledger_pages::extend(to, tenant, name, offset, &piece)?;
            offset += length;
        }
    }
    Ok(())
}
