//! Repair is for a damaged file that no backup has. It keeps all that can still be read, and gives up
//! on the rest. The ledger records each loss, and each affected run gets a gap.

mod hot_segment;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use untaken_model::{RunId, Tenant};
use untaken_privacy::Keys;

use crate::Store;
use crate::catalog::{cold, pending, pins, segments};
use crate::error::{Error, Result};
use crate::evidence::LedgerPins;
use crate::format::{PayloadReader, SegmentReader, verify_checksum};
use crate::ledger_entry::{Entry, Event, Outbox, Requester};
use crate::monitor::ScanMonitor;
use crate::objects::SegmentId;
use crate::storage::{IndexedSegment, SegmentWalk};

#[derive(Clone, Copy, PartialEq)]
pub enum RepairMode {
    DryRun,
    Apply,
}

/// What a repair found and did, or in a dry run would do. Each number counts runs.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[schemars(rename = "Repaired")]
pub struct RepairReport {
    pub damaged: BTreeSet<PathBuf>,
    /// What is wrong with each damaged ledger. Only a backup can mend a ledger.
    pub ledgers: Vec<String>,
    /// Runs whose rows were assembled again from their payloads.
    pub rebuilt: u64,
    pub lost_payloads: u64,
    /// Runs that lost their rows in a damaged table. They keep their other rows.
    pub lost_rows: u64,
    /// Runs that had spans in a damaged batch.
    pub lost_spans: u64,
    /// Runs whose cold record was damaged, and is written again from the hot tier.
    pub cold_again: u64,
    pub lost_cold: u64,
}

impl RepairReport {
    pub fn is_sound(&self) -> bool {
        self.damaged.is_empty() && self.ledgers.is_empty()
    }
}

/// Reads every object of every tenant. It looks for damage without the maintenance lock, and takes
/// that for each damaged part in turn.
pub fn repair(
    store: &Store,
    mode: RepairMode,
    requester: &Requester,
    monitor: &ScanMonitor,
) -> Result<RepairReport> {
    let storage = &store.storage;
    storage.objects.backend.evict_all();
    storage.catalog.check_integrity()?;

    let is_dry_run = mode == RepairMode::DryRun;
    let mut report = RepairReport::default();
    for tenant in &store.tenants()? {
        let keys = store.keyring.get_or_create(tenant)?;
        let mut repair = TenantRepair {
            store,
            tenant,
            keys: &keys,
            requester,
            is_dry_run,
            monitor,
            report: &mut report,
        };
        repair.repair_damaged_parts()?;
        if !is_dry_run {
            let lock = storage.lock_maintenance()?;
            store.cold.flush(&lock, tenant, requester.at)?;
        }
        repair.check_ledger()?;
    }
    Ok(report)
}

struct TenantRepair<'a> {
    store: &'a Store,
    tenant: &'a Tenant,
    keys: &'a Keys,
    requester: &'a Requester,
    is_dry_run: bool,
    monitor: &'a ScanMonitor,
    report: &'a mut RepairReport,
}

impl TenantRepair<'_> {
    /// Whatever cannot be read is read again under the lock. It may only have been replaced.
    fn repair_damaged_parts(&mut self) -> Result<()> {
        let storage = &self.store.storage;
        let catalog = &storage.catalog;
        let pins_checked = catalog.read(|tx| pins::verify_checksum(tx, self.tenant));
        if pins_checked.is_err() {
            let _lock = storage.lock_maintenance()?;
            self.repair_pins()?;
        }
        if self.read_batches().is_err() {
            let _lock = storage.lock_maintenance()?;
            self.repair_batches()?;
        }

        let mut walk = SegmentWalk::new(storage, self.tenant, self.monitor);
        while let Some(indexed) = walk.next_segment()? {
            let result = self.read_hot_segment(&indexed);
            let segment = indexed.segment.id.clone();
            let result = walk.unless_replaced(&indexed.segment, result);
            drop(indexed);
            if result.is_err() {
                let _lock = storage.lock_maintenance()?;
                if catalog.read(|tx| segments::is_listed(tx, &segment))? {
                    self.repair_hot_segment(&segment)?;
                }
            }
        }

        for segment in catalog.read(|tx| segments::cold(tx, self.tenant))? {
            self.monitor.check()?;
            let reader = catalog.read(|tx| storage.open_segment(tx, &segment.id))?;
            if verify_tables(&reader).is_err() {
                let _lock = storage.lock_maintenance()?;
                self.repair_cold_segment(&segment.id)?;
            }
        }
        Ok(())
    }

    fn read_batches(&self) -> Result<()> {
        let storage = &self.store.storage;
        let _guard = storage.collector.begin_read();
        let mut payloads = PayloadReader::new(&storage.objects, self.keys);
        for run in storage.catalog.read(|tx| pending::runs(tx, self.tenant))? {
            for chunk in run.chunks.chunks(1) {
                payloads.read_pending(chunk)?;
            }
        }
        Ok(())
    }

    fn read_hot_segment(&self, indexed: &IndexedSegment<'_>) -> Result<()> {
        verify_tables(&indexed.reader)?;
        let mut payloads = PayloadReader::new(&self.store.storage.objects, self.keys);
        for entry in &indexed.entries {
            payloads.read_settled(entry)?;
        }
        Ok(())
    }

    /// If a read failed because a file is damaged, adds that file to the report and returns true. Any
    /// other failure, such as a lack of permission, is no reason to give up on data, and is an error.
    fn found_damage<T>(&mut self, read: Result<T>) -> Result<bool> {
        match read {
            Ok(_) => Ok(false),
            // An object's format version rises only with the catalog's, which this release has
            // accepted. So a newer version in an object is damage too.
            Err(Error::Damaged { path, .. } | Error::NewerFormat { path, .. }) => {
                self.report.damaged.insert(path);
                Ok(true)
            }
            Err(error) => Err(error),
        }
    }

    /// Returns the names of the tables.
    fn find_damaged_tables(&mut self, reader: &SegmentReader<'_>) -> Result<Vec<String>> {
        let mut damaged = Vec::new();
        for file in &reader.files {
            let path = reader.objects.table_path(&reader.segment, &file.table);
            if self.found_damage(verify_checksum(reader.objects, &path, file))? {
                damaged.push(file.table.clone());
            }
        }
        Ok(damaged)
    }

    fn record_loss(&self, outbox: &mut Outbox, run_id: RunId, part: &str) {
        outbox.add_by(
            self.requester,
            Event::Lost {
                run_id,
                part: part.into(),
            },
        );
    }

    /// If the catalog's pins are corrupt, takes them from the ledger.
    fn repair_pins(&mut self) -> Result<()> {
        let catalog = &self.store.storage.catalog;
        let is_damaged =
            self.found_damage(catalog.read(|tx| pins::verify_checksum(tx, self.tenant)))?;
        if !is_damaged || self.is_dry_run {
            return Ok(());
        }
        let mut ledger_pins = LedgerPins::default();
        self.store.ledger.sync(self.tenant)?.audit(|line| {
            if let Some(entry) = Entry::parse(line) {
                ledger_pins.apply(&entry);
            }
        })?;
        catalog.write(|tx| pins::replace_user_pins(tx, self.tenant, ledger_pins.iter()))
    }

    fn repair_batches(&mut self) -> Result<()> {
        let storage = &self.store.storage;
        let mut payloads = PayloadReader::new(&storage.objects, self.keys);
        let mut outbox = Outbox::new(self.requester.at);
        let mut lost_chunks = Vec::new();
        let mut damaged_runs = BTreeMap::new();
        for run in storage.catalog.read(|tx| pending::runs(tx, self.tenant))? {
            let arrived_at = run.last_arrival();
            let mut has_lost_chunk = false;
            for chunk in run.chunks {
                if self.found_damage(payloads.read_pending(std::slice::from_ref(&chunk)))? {
                    has_lost_chunk = true;
                    lost_chunks.push(chunk);
                }
            }
            if has_lost_chunk {
                self.report.lost_spans += 1;
                damaged_runs.insert(run.run_id, arrived_at);
                self.record_loss(&mut outbox, run.run_id, "spans");
            }
        }
        if lost_chunks.is_empty() || self.is_dry_run {
            return Ok(());
        }
        let engine = &self.store.engine;
        let now = self.requester.at;
        engine.abandon_chunks(self.tenant, &lost_chunks, &outbox, now)?;

        // A run that still has its session shows later turns its own gap.
        damaged_runs.retain(|&run_id, _arrived_at| {
            let run = engine.read_run(self.tenant, run_id).unwrap_or_default();
            run.overview.thread().is_none()
        });
        storage.catalog.write(|tx| {
            for &arrived_at in damaged_runs.values() {
                engine.mark_lost_turn(tx, self.tenant, arrived_at, now)?;
            }
            Ok(())
        })
    }

    /// A cold segment is never rewritten, so a damaged one is given up whole. From then on, `verify`
    /// reports it as missing.
    fn repair_cold_segment(&mut self, segment: &SegmentId) -> Result<()> {
        let storage = &self.store.storage;
        let reader = storage
            .catalog
            .read(|tx| storage.open_segment(tx, segment))?;
        if self.find_damaged_tables(&reader)?.is_empty() {
            return Ok(());
        }
        let mut outbox = Outbox::new(self.requester.at);
        for (run_id, has_hot_copy) in storage
            .catalog
            .read(|tx| cold::runs_with_hot_copy(tx, segment))?
        {
            if has_hot_copy {
                self.report.cold_again += 1;
            } else {
                self.report.lost_cold += 1;
            }
            self.record_loss(&mut outbox, run_id, "cold");
        }
        if self.is_dry_run {
            return Ok(());
        }
        storage.catalog.write(|tx| {
            cold::delete_damaged(tx, self.tenant, segment)?;
            segments::delete(tx, segment)?;
            outbox.post(tx, self.tenant)
        })?;
        storage
            .collector
            .retire(vec![storage.objects.tables_path(segment)]);
        Ok(())
    }

    /// Only a sound ledger gets this repair's entries. Otherwise they wait in the catalog.
    fn check_ledger(&mut self) -> Result<()> {
        match self.audit_ledger() {
            Ok(()) if self.is_dry_run => Ok(()),
            Ok(()) => self.store.ledger.flush(self.tenant),
            Err(
                fault @ (Error::Damaged { .. }
                | Error::Ledger(untaken_ledger::Error::Altered { .. })),
            ) => {
                self.report.ledgers.push(fault.to_string());
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    fn audit_ledger(&self) -> Result<()> {
        let ledger = &self.store.ledger;
        let signer = ledger.signer(self.tenant)?;
        let log = ledger.open_checked(self.tenant, Some(signer.public_key()))?;
        Ok(log.audit(|_line| {})?)
    }
}

fn verify_tables(reader: &SegmentReader<'_>) -> Result<()> {
    for file in &reader.files {
        let path = reader.objects.table_path(&reader.segment, &file.table);
        verify_checksum(reader.objects, &path, file)?;
    }
    Ok(())
}
