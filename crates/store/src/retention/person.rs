//! Finds the runs that are about one person, for an erasure. The search index can miss a value, so
//! every payload that is still stored is read as well.

use std::collections::BTreeSet;

use untaken_codec::{Bundle, Records};
use untaken_dialects::search::contains_identifier;
use untaken_model::{Run, RunId, Tenant};
use untaken_privacy::{Identifier, Keys};

use super::Retention;
use crate::engine::assemble;
use crate::error::{Refusal, Result};
use crate::format::PayloadReader;
use crate::monitor::ScanMonitor;
use crate::storage::{IndexedSegment, SegmentWalk};

impl Retention {
    /// `value` is a name, an address or an id. `indexed` are the runs that a search for it finds.
    pub fn find_runs_of_person(
        &self,
        tenant: &Tenant,
        value: &str,
        indexed: &[RunId],
    ) -> Result<BTreeSet<RunId>> {
        let identifier = Identifier::new(value).ok_or(Refusal::NotAnIdentifier)?;
        let mut found = BTreeSet::new();
        let Some(keys) = self.keyring.get(tenant)? else {
            return Ok(found);
        };
        let person = Person {
            value,
            identifier,
            keys: &keys,
        };
        for &run_id in indexed {
            if person.is_named_in(&self.engine.read_run(tenant, run_id)?) {
                found.insert(run_id);
            }
        }

        let rules = self.settings.rules();
        let mut found_in_payloads = BTreeSet::new();
        self.visit_payloads(tenant, &keys, |run_id, records| {
            // An email address can only mean the person. A plain word or number may be something
            // else, so then the run must use it as a name or an id.
            let is_about_person = !found.contains(&run_id)
                && contains_identifier(&Records::new(records), &person.identifier)
                && (person.identifier.is_distinctive()
                    || assemble(run_id, records, &rules, &keys)
                        .is_some_and(|run| person.is_named_in(&run)));
            if is_about_person {
                found_in_payloads.insert(run_id);
            } else {
                // The records of an earlier visit may have turned out to be another run's.
                found_in_payloads.remove(&run_id);
            }
        })?;
        found.append(&mut found_in_payloads);
        Ok(found)
    }

    /// Visits every run that the store had when this was called, and again if the run has moved.
    /// Pending records are visited with the run that they will settle in.
    fn visit_payloads(
        &self,
        tenant: &Tenant,
        keys: &Keys,
        mut visit: impl FnMut(RunId, &Bundle),
    ) -> Result<()> {
        let mut unsettled_ids = BTreeSet::new();
        self.engine
            .visit_unsettled_records(tenant, |run_id, records| {
                unsettled_ids.insert(run_id);
                visit(run_id, records);
            })?;

        let mut payloads = PayloadReader::new(&self.storage.objects, keys);
        let mut visit_segment = |indexed: &IndexedSegment<'_>| {
            for entry in &indexed.entries {
                if !unsettled_ids.contains(&entry.run_id)
                    && let Some(records) = payloads.read_settled(entry)?
                {
                    visit(entry.run_id, &records);
                }
            }
            Ok(())
        };

        let monitor = ScanMonitor::default();
        let mut walk = SegmentWalk::new(&self.storage, tenant, &monitor);
        let mut lock = None;
        loop {
            while let Some(indexed) = walk.next_segment()? {
                walk.unless_replaced(&indexed.segment, visit_segment(&indexed))?;
            }
            if !walk.has_missed_runs() {
                return Ok(());
            }
            // No run may be missed, so the last few segments are read while none can move.
            if lock.is_none() {
                lock = Some(self.storage.lock_maintenance()?);
            }
            walk.list_new_segments()?;
        }
    }
}

struct Person<'a> {
    value: &'a str,
    identifier: Identifier,
    keys: &'a Keys,
}

impl Person<'_> {
    /// True if the run holds the value as someone's name or id, and not, say, as a country.
    fn is_named_in(&self, run: &Run) -> bool {
        let hash = self.identifier.search_hash(self.keys);
        let is_indexed_as_person = run
            .mentions
            .iter()
            .any(|mentions| mentions.hashes.contains(&hash));
        // The search index of format version 1 does not say how a value was used. The rows do.
        is_indexed_as_person || self.is_named_in_rows(run)
    }

    fn is_named_in_rows(&self, run: &Run) -> bool {
        let id_pseudonym = self.keys.pseudonym(self.value);
        let name_pseudonym = id_pseudonym.replace("person", "name");
        let overview = &run.overview;
        if overview.user_id.as_ref() == Some(&id_pseudonym) {
            return true;
        }
        if overview
            .session
            .as_ref()
            .is_some_and(|session| session.eq_ignore_ascii_case(self.value))
        {
            return true;
        }
        for action in &run.actions {
            let mut summaries = action.args.iter().chain(&action.result_summary);
            if summaries.any(|summary| summary.contains(&name_pseudonym)) {
                return true;
            }
            for entity in &action.entities {
                let entity_id = entity.rsplit(':').next();
                if entity.ends_with(id_pseudonym.as_str()) || entity_id == Some(self.value) {
                    return true;
                }
            }
        }
        false
    }
}
