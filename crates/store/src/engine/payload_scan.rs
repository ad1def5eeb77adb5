//! Reads the payloads of many runs, for a search of their text or for a list of their first words.
//!
//! A scan takes no lock, and holds on to no object between two calls. Each call sees what has been
//! erased or has expired since the last.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::ops::ControlFlow;

use foldhash::HashSet;
use untaken_assembly::Rules;
use untaken_assembly::content;
use untaken_codec::Bundle;
use untaken_conversation::Conversation;
use untaken_model::{RunId, Tenant};
use untaken_privacy::Keys;

use super::Engine;
use crate::catalog::{erasures, run_index};
use crate::error::Result;
use crate::format::PayloadReader;
use crate::ledger_entry::{Event, Requester};

/// Why many runs' payloads are read.
#[derive(Clone, Copy)]
pub enum ScanPurpose {
    TextSearch,
    FirstWords,
}

/// Access to one tenant's payloads, which exists only once the ledger has noted it.
#[derive(Clone)]
pub struct ScanPermit {
    tenant: Tenant,
}

pub struct ScannedRun<'a> {
    pub id: RunId,
    /// As they were sent, with any credentials.
    pub records: &'a Bundle,
    rules: &'a Rules,
    keys: &'a Keys,
}

impl ScannedRun<'_> {
    /// Builds what a reader may see of the records, without the sources of arguments.
    pub fn conversation(&self) -> Conversation {
        let mut builder = content::ConversationBuilder::new(self.rules, self.keys);
        builder.add_run(self.id, self.records);
        builder.finish_without_sources()
    }

    pub fn first_words(&self, max_chars: usize) -> Option<String> {
        content::first_words(self.records, self.rules, max_chars)
    }
}

/// The ledger notes a reader's first words once in this time. Otherwise each scroll through a list,
/// and each run that a live list shows, would be an entry.
const FIRST_WORDS_INTERVAL_NANOS: u64 = 10 * 60 * 1_000_000_000;

impl Engine {
    /// The ledger records the request, but not what is looked for.
    pub fn permit_scan(
        &self,
        tenant: &Tenant,
        purpose: ScanPurpose,
        requester: &Requester,
    ) -> Result<ScanPermit> {
        // A tenant without keys has never written anything, and has no ledger.
        if self.keyring.get(tenant)?.is_some() {
            match purpose {
                ScanPurpose::TextSearch => {
                    self.ledger.record(tenant, requester, [Event::TextSearch])?;
                }
                ScanPurpose::FirstWords => self.note_first_words(tenant, requester)?,
            }
        }
        Ok(ScanPermit {
            tenant: tenant.clone(),
        })
    }

    fn note_first_words(&self, tenant: &Tenant, requester: &Requester) -> Result<()> {
        let mut noted = self.first_words_noted.lock();
        noted.retain(|_reader, at| at.0.abs_diff(requester.at.0) < FIRST_WORDS_INTERVAL_NANOS);
        let reader = (tenant.clone(), requester.by.clone());
        if let Entry::Vacant(entry) = noted.entry(reader) {
            self.ledger
                .record(tenant, requester, [Event::FirstWordsRead])?;
            entry.insert(requester.at);
        }
        Ok(())
    }

    /// Visits those of these runs whose payloads exist, settled or not. The order is the one in
    /// which each block is decrypted once, and only a few blocks are in memory at a time.
    pub fn scan_payloads(
        &self,
        permit: &ScanPermit,
        run_ids: &[RunId],
        mut visit: impl FnMut(&ScannedRun<'_>) -> ControlFlow<()>,
    ) -> Result<()> {
        let tenant = &permit.tenant;
        let _guard = self.storage.collector.begin_read();
        let Some(keys) = self.keyring.get(tenant)? else {
            return Ok(());
        };

        let rules = self.settings.rules();
        let mut visit = |id, records: &Bundle| {
            visit(&ScannedRun {
                id,
                records,
                rules: &rules,
                keys: &keys,
            })
        };

        let unvisited = RefCell::new(HashSet::from_iter(run_ids.iter().copied()));
        let mut flow = ControlFlow::Continue(());
        let mut entries = self.visit_next_versions(
            tenant,
            run_ids,
            |tx, stored, next| {
                let run_id = next.entry.run_id;
                unvisited.borrow_mut().remove(&run_id);
                // A run stays in the hot tier for a moment after it has been erased.
                if flow.is_continue()
                    && stored.can_be_reassembled()
                    && !erasures::contains(tx, tenant, run_id)?
                {
                    flow = visit(run_id, &next.records);
                }
                Ok(())
            },
            |tx| run_index::with_payloads(tx, tenant, &Vec::from_iter(unvisited.take())),
        )?;

        entries.sort_by_key(|entry| (entry.segment.number, entry.location.block_offset));
        let mut reader = PayloadReader::new(&self.storage.objects, &keys);
        for entry in &entries {
            if flow.is_break() {
                break;
            }
            if let Some(records) = reader.read_settled(entry)? {
                flow = visit(entry.run_id, &records);
            }
        }
        Ok(())
    }
}
