//! Checks a segment's files, and the catalog's entries against them.

use super::Verifier;
use crate::catalog::run_index::RunIndexEntry;
use crate::catalog::{cold, segments};
use crate::error::{Error, Result};
use crate::format::{PayloadReader, verify_checksum};
use crate::objects::{ReadPattern, SegmentId};
use crate::storage::IndexedSegment;

impl Verifier<'_> {
    pub(super) fn check_cold_segment(&self, segment: &SegmentId) -> Result<()> {
        let storage = &self.store.storage;
        let (reader, records) = storage.catalog.read(|tx| {
            Ok((
                storage.open_segment(tx, segment)?,
                cold::in_segment(tx, segment)?,
            ))
        })?;
        // An expired record stays in its file, so a run without an entry is no fault here.
        match reader.check_entries(&records) {
            Err(error) if self.is_still_listed(segment)? => Err(error),
            _ => Ok(()),
        }
    }

    /// A cold segment may expire while it is being checked.
    pub(super) fn is_still_listed(&self, segment: &SegmentId) -> Result<bool> {
        let catalog = &self.store.storage.catalog;
        catalog.read(|tx| segments::is_listed(tx, segment))
    }

    pub(super) fn check_hot_segment(&mut self, indexed: &IndexedSegment<'_>) -> Result<()> {
        let storage = &self.store.storage;
        let IndexedSegment {
            segment,
            reader,
            entries,
            superseded,
            ..
        } = indexed;
        for file in &reader.files {
            self.report.hot_files += 1;
            verify_checksum(
                &storage.objects,
                &storage.objects.table_path(&segment.id, &file.table),
                file,
            )?;
        }

        for run_id in reader.check_entries(entries)? {
            if !superseded.contains(&run_id) {
                return Err(Error::damaged_catalog(format!(
                    "its run index has no entry for run {run_id}"
                )));
            }
        }
        for entry in entries {
            let should_have_payloads = segment.has_payloads() && entry.location.payload_length > 0;
            if entry.has_payloads != should_have_payloads {
                return Err(Error::damaged_catalog(format!(
                    "it is wrong about the payloads of run {}",
                    entry.run_id
                )));
            }
        }
        if segment.has_payloads() {
            self.check_payloads(&segment.id, entries)?;
        }
        Ok(())
    }

    /// Without the root key, this checks only that the object exists.
    fn check_payloads(&self, segment: &SegmentId, entries: &[RunIndexEntry]) -> Result<()> {
        let objects = &self.store.storage.objects;
        objects
            .backend
            .open_ranges(&objects.payloads_path(segment), ReadPattern::AFewRanges)?;
        let Some(keys) = self.store.keyring.get_if_available(self.tenant)? else {
            return Ok(());
        };
        let mut payloads = PayloadReader::new(objects, &keys);
        for entry in entries {
            payloads.read_settled(entry)?;
        }
        Ok(())
    }
}
