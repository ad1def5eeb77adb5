//! Checks a segment's files, and the catalog's entries against them.

use foldhash::HashSet;
use untaken_model::RunId;

use super::Verifier;
use crate::catalog::cold;
use crate::catalog::run_index::{self, RunIndexEntry};
use crate::catalog::segments::Segment;
use crate::error::{Error, Result};
use crate::format::{PayloadReader, verify_checksum};
use crate::objects::{ReadPattern, SegmentId};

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
        reader.check_entries(&records)?;
        Ok(())
    }

    pub(super) fn check_hot_segment(&mut self, segment: &Segment) -> Result<()> {
        let storage = &self.store.storage;
        let reader = storage
            .catalog
            .read(|tx| storage.open_segment(tx, &segment.id))?;
        for file in &reader.files {
            self.report.hot_files += 1;
            verify_checksum(
                &storage.objects,
                &storage.objects.table_path(&segment.id, &file.table),
                file,
            )?;
        }

        let entries = storage
            .catalog
            .read(|tx| run_index::in_segment(tx, &segment.id))?;
        let superseded = storage
            .catalog
            .read(|tx| run_index::superseded_in(tx, &segment.id))?;
        let superseded_ids: HashSet<RunId> = superseded
            .into_iter()
            .map(|(run_id, _version)| run_id)
            .collect();
        for run_id in reader.check_entries(&entries)? {
            if !superseded_ids.contains(&run_id) {
                return Err(Error::damaged_catalog(format!(
                    "its run index has no entry for run {run_id}"
                )));
            }
        }
        for entry in &entries {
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
    fn check_payloads(&self, segment: &SegmentId, mut entries: Vec<RunIndexEntry>) -> Result<()> {
        let objects = &self.store.storage.objects;
        objects
            .backend
            .open_ranges(&objects.payloads_path(segment), ReadPattern::AFewRanges)?;
        let Some(keys) = self.store.keyring.get_if_available(self.tenant)? else {
            return Ok(());
        };
        let mut payloads = PayloadReader::new(objects, &keys);
        entries.sort_by_key(|entry| entry.location.block_offset);
        for entry in &entries {
            payloads.read_settled(entry)?;
        }
        Ok(())
    }
}
