//! Checks the ledger's signatures and hashes, and that the catalog and the cold files agree with it.

use std::collections::BTreeMap;

use foldhash::HashSet;
use untaken_ledger::{Checkpoint, Log, PublicKey};
use untaken_model::{RunId, Time};

use super::{SavedCheckpoint, Verifier};
use crate::catalog::{self, clock, cold, erasures, pins, segments};
use crate::error::{Error, Result, WithPath};
use crate::evidence::LedgerPins;
use crate::ledger_entry::{Entry, Event};
use crate::objects::{SegmentId, Tier};

/// What the store should hold, according to the ledger.
#[derive(Default)]
struct Expected {
    /// By each segment's name.
    cold_segments: BTreeMap<String, ExpectedColdSegment>,
    erased: HashSet<RunId>,
    pins: LedgerPins,
}

struct ExpectedColdSegment {
    unexpired_records: u64,
    /// By each table's name.
    checksums: BTreeMap<String, String>,
}

impl Expected {
    fn apply(&mut self, entry: Entry) {
        self.pins.apply(&entry);
        match entry.event {
            Event::Cold {
                file, runs, tables, ..
            } => {
                self.cold_segments.insert(
                    file,
                    ExpectedColdSegment {
                        unexpired_records: runs,
                        checksums: tables,
                    },
                );
            }
            Event::ColdExpired { file, records, .. } => match self.cold_segments.get_mut(&file) {
                Some(segment) if segment.unexpired_records > records => {
                    segment.unexpired_records -= records
                }
                _ => {
                    self.cold_segments.remove(&file);
                }
            },
            Event::Erasure { run_id, .. } => {
                self.erased.insert(run_id);
            }
            _ => {}
        }
    }
}

impl Verifier<'_> {
    pub(super) fn check_ledger_and_cold_files(
        &mut self,
        given_key: Option<PublicKey>,
        checkpoints: &[SavedCheckpoint],
    ) -> Result<()> {
        let ledger = &self.store.ledger;
        let has_root_key = self.store.keyring.get_if_available(self.tenant)?.is_some();
        if has_root_key {
            // If this fails, the audit below says why.
            _ = ledger.flush(self.tenant);
        }
        let recorded_head = ledger.recorded_head(self.tenant)?;
        let key = match given_key {
            Some(key) => key,
            None if has_root_key => ledger.signer(self.tenant)?.public_key().clone(),
            None if checkpoints.is_empty() && !ledger.exists(self.tenant)? => return Ok(()),
            None => Log::claimed_key(&*ledger.files(self.tenant)?)?,
        };
        self.report.public_key = Some(key.clone());

        let log = Log::open(ledger.files(self.tenant)?, &key)?;
        let mut expected = Expected::default();
        log.audit(|line| {
            if let Some(entry) = Entry::parse(line) {
                expected.apply(entry);
            }
        })?;
        self.report.entries = log.head().size;
        self.report.checkpoint = log.signed_checkpoint().map(String::from);
        if !log.extends(&recorded_head)? {
            self.add_fault(format!(
                "{}: its {} entries do not begin with the {} that the store wrote",
                log.location().display(),
                log.head().size,
                recorded_head.size
            ));
        }
        for checkpoint in checkpoints {
            self.check_saved_checkpoint(&log, &key, checkpoint)?;
        }

        // The two may differ for a while: the log is ahead of a catalog that has been restored from
        // a backup, and it is behind one in which entries are waiting.
        let has_waiting_entries = self
            .store
            .storage
            .catalog
            .read(|tx| catalog::ledger::has_waiting_entries(tx, self.tenant))?;
        let should_agree = log.head() == recorded_head && !has_waiting_entries;
        drop(log);
        if should_agree {
            self.compare_pins_and_erasures(&expected)?;
        }
        self.compare_cold_tier(&expected)
    }

    fn check_saved_checkpoint(
        &mut self,
        log: &Log,
        key: &PublicKey,
        saved: &SavedCheckpoint,
    ) -> Result<()> {
        self.report.checkpoints += 1;
        let name = &saved.name;
        let Some(checkpoint) = Checkpoint::from_signed_note(&saved.signed_note, key) else {
            self.add_fault(format!(
                "{name}: it is not a checkpoint that this ledger's key signed"
            ));
            return Ok(());
        };
        if log.extends(&checkpoint)? {
            return Ok(());
        }
        let location = log.location().display();
        let saved_size = checkpoint.size;
        if saved_size > log.head().size {
            let first_missing = log.head().size + 1;
            self.add_fault(format!(
                "{location}: line {first_missing} is missing; {name} had {saved_size} entries"
            ));
        } else {
            self.add_fault(format!(
                "{location}: its first {saved_size} entries are not those that {name} signed"
            ));
        }
        Ok(())
    }

    fn compare_pins_and_erasures(&mut self, expected: &Expected) -> Result<()> {
        let store = self.store;
        store.storage.catalog.read(|tx| {
            let ended_by = clock::last_trusted(tx)?.map_or(Time(i64::MIN), Time::latest_credible);
            for run_id in expected
                .pins
                .disagreements(&pins::made_by_users(tx, self.tenant)?, ended_by)
            {
                self.add_fault(format!(
                    "the catalog: it and the ledger differ on the pin of run {run_id}"
                ));
            }
            let erased: HashSet<RunId> = erasures::list(tx, self.tenant)?.into_iter().collect();
            for run_id in erased.symmetric_difference(&expected.erased) {
                self.add_fault(format!(
                    "the catalog: it and the ledger differ on the erasure of run {run_id}"
                ));
            }
            Ok(())
        })
    }

    fn compare_cold_tier(&mut self, expected: &Expected) -> Result<()> {
        let storage = &self.store.storage;
        for segment in storage.catalog.read(|tx| segments::cold(tx, self.tenant))? {
            if !expected.cold_segments.contains_key(&segment.id.name) {
                let folder = storage.objects.tables_path(&segment.id);
                self.add_cold_fault(
                    &segment.id,
                    format!("{}: the ledger does not name it", folder.display()),
                );
            }
        }
        for run_id in storage
            .catalog
            .read(|tx| cold::runs_without_secret(tx, self.tenant))?
        {
            if !expected.erased.contains(&run_id) {
                let location = storage.catalog.location();
                self.add_fault(format!(
                    "{}: run {run_id} has lost its secret, and the ledger notes no erasure",
                    location.display()
                ));
            }
        }

        let record_counts = storage
            .catalog
            .read(|tx| cold::records_by_segment(tx, self.tenant))?;
        for (name, expected_segment) in &expected.cold_segments {
            let segment = SegmentId {
                number: 0,
                tier: Tier::Cold,
                name: name.clone(),
            };
            let listed = record_counts.get(name).copied().unwrap_or(0);
            let unexpired = expected_segment.unexpired_records;
            if listed != unexpired {
                let folder = storage.objects.tables_path(&segment);
                self.add_cold_fault(
                    &segment,
                    format!(
                        "{}: the catalog lists {listed} of its records, and the ledger {unexpired}",
                        folder.display()
                    ),
                );
            }
            for (table, checksum) in &expected_segment.checksums {
                self.check_cold_file(&segment, table, checksum)?;
            }
        }
        Ok(())
    }

    fn check_cold_file(
        &mut self,
        segment: &SegmentId,
        table: &str,
        expected_checksum: &str,
    ) -> Result<()> {
        self.report.cold_files += 1;
        let objects = &self.store.storage.objects;
        let path = objects.table_path(segment, table);
        let file = match objects.backend.open(&path) {
            Err(Error::Damaged { .. }) => {
                self.add_cold_fault(segment, format!("{}: it is missing", path.display()));
                return Ok(());
            }
            result => result?,
        };
        if file.checksum().with_path(&path)?.to_hex().as_str() != expected_checksum {
            self.add_cold_fault(
                segment,
                format!(
                    "{}: it is not the file that the ledger names",
                    path.display()
                ),
            );
        }
        Ok(())
    }

    fn add_cold_fault(&mut self, segment: &SegmentId, fault: String) {
        self.faulty_cold_segments.insert(segment.name.clone());
        self.add_fault(fault);
    }
}
