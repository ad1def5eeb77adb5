//! Checks the ledger's signatures and hashes, and that the catalog and the cold files agree with it.

use std::collections::BTreeMap;

use foldhash::HashSet;
use untaken_ledger::{Checkpoint, Log, PublicKey};
use untaken_model::RunId;

use super::moment::Moment;
use super::{SavedCheckpoint, Verifier};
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
        // If this fails, the audit below says why.
        let has_flushed = has_root_key && ledger.flush(self.tenant).is_ok();
        let key = match given_key {
            Some(key) => key,
            None if has_root_key => ledger.signer(self.tenant)?.public_key().clone(),
            None if checkpoints.is_empty() && !ledger.exists(self.tenant)? => return Ok(()),
            None => Log::claimed_key(&*ledger.files(self.tenant)?)?,
        };
        self.report.public_key = Some(key.clone());

        let moment = Moment::read(self.store, self.tenant, &key)?;
        let Moment {
            log, recorded_head, ..
        } = &moment;
        let mut expected = Expected::default();
        log.audit(|line| {
            if let Some(entry) = Entry::parse(line) {
                expected.apply(entry);
            }
        })?;
        self.report.entries = log.head().size;
        self.report.checkpoint = log.signed_checkpoint().map(String::from);
        if !log.extends(recorded_head)? {
            self.add_fault(format!(
                "{}: its {} entries do not begin with the {} that the store wrote",
                log.location().display(),
                log.head().size,
                recorded_head.size
            ));
        }
        for checkpoint in checkpoints {
            self.check_saved_checkpoint(log, &key, checkpoint)?;
        }

        // The two may differ for a while: the log is ahead of a catalog that has been restored from
        // a backup, and it is behind one in which entries are waiting. Those that have come since
        // the flush are about to be signed, so they count as the log's.
        let is_caught_up = has_flushed || moment.waiting_entries.is_empty();
        if log.head() == *recorded_head && is_caught_up {
            for line in &moment.waiting_entries {
                if let Some(entry) = Entry::parse(line.as_bytes()) {
                    expected.apply(entry);
                }
            }
            self.compare_pins_and_erasures(&expected, &moment);
        }
        self.compare_cold_tier(&expected, &moment)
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

    fn compare_pins_and_erasures(&mut self, expected: &Expected, moment: &Moment) {
        for run_id in expected
            .pins
            .disagreements(&moment.user_pins, moment.pins_ended_by)
        {
            self.add_fault(format!(
                "the catalog: it and the ledger differ on the pin of run {run_id}"
            ));
        }
        for run_id in moment.erased.symmetric_difference(&expected.erased) {
            self.add_fault(format!(
                "the catalog: it and the ledger differ on the erasure of run {run_id}"
            ));
        }
    }

    fn compare_cold_tier(&mut self, expected: &Expected, moment: &Moment) -> Result<()> {
        let storage = &self.store.storage;
        for segment in &moment.cold_segments {
            if !expected.cold_segments.contains_key(&segment.id.name) {
                let folder = storage.objects.tables_path(&segment.id);
                self.add_cold_fault(
                    &segment.id,
                    format!("{}: the ledger does not name it", folder.display()),
                );
            }
        }
        for run_id in &moment.runs_without_secret {
            if !expected.erased.contains(run_id) {
                let location = storage.catalog.location();
                self.add_fault(format!(
                    "{}: run {run_id} has lost its secret, and the ledger notes no erasure",
                    location.display()
                ));
            }
        }

        let mut listed_segments = BTreeMap::new();
        for segment in &moment.cold_segments {
            listed_segments.insert(&segment.id.name, &segment.id);
        }
        for (name, expected_segment) in &expected.cold_segments {
            self.monitor.check()?;
            let segment = SegmentId {
                number: 0,
                tier: Tier::Cold,
                name: name.clone(),
            };
            let listed = moment.cold_record_counts.get(name).copied().unwrap_or(0);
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
            let _guard = storage.collector.begin_read();
            if let Some(id) = listed_segments.get(name)
                && !self.is_still_listed(id)?
            {
                continue;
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
