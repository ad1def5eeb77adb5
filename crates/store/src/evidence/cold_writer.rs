//! Writes a new cold segment.
//!
//! A cold file never changes. Whatever in a record could identify a person is therefore encrypted
//! under a secret of that record's own, which only the catalog holds and which an erasure destroys.

use untaken_ledger::MerkleTree;
use untaken_model::{Identity, Run, Seal, Tenant, Time};
use untaken_privacy::Keys;
use untaken_retention::cold_extract::{self, ReadableNumbers};

use crate::catalog::cold::{self, NewColdRecord};
use crate::catalog::run_index::RunIndexEntry;
use crate::catalog::segments::NewSegment;
use crate::catalog::{Transaction, settings};
use crate::error::{Result, WithPath};
use crate::format::SegmentWriter;
use crate::ledger_entry::{Event, Outbox, commitment};
use crate::objects::{self, Objects, Tier};
use crate::random;

pub(crate) struct ColdWriter<'a> {
    objects: &'a Objects,
    keys: &'a Keys,
    segment: SegmentWriter<'a>,
    /// Has a leaf for each record.
    facts: MerkleTree,
    records: Vec<NewColdRecord>,
}

impl<'a> ColdWriter<'a> {
    pub(crate) fn new(objects: &'a Objects, tenant: &'a Tenant, keys: &'a Keys) -> Result<Self> {
        let segment = SegmentWriter::new(objects, tenant, keys, Tier::Cold)?;
        Ok(Self {
            objects,
            keys,
            segment,
            facts: MerkleTree::default(),
            records: Vec::new(),
        })
    }

    /// Adds the run's cold extract, if it has one. Its retention period counts from `arrived_at`.
    pub(crate) fn add(&mut self, entry: &RunIndexEntry, run: &Run, arrived_at: Time) -> Result<()> {
        let Some(mut extract) = cold_extract::extract(run) else {
            return Ok(());
        };
        let personal_texts = cold_extract::redact(&mut extract, ReadableNumbers::Amounts);
        let secret = random::bytes()?;
        let sealed = self.keys.seal_texts(&secret, run.run_id, &personal_texts);
        extract.seals.push(Seal {
            sealed: sealed.with_path(&self.objects.folder(objects::COLD))?,
        });

        self.facts
            .push(ledger_facts(&extract, self.keys).as_bytes());
        let started_at = run.overview.started_at.unwrap_or(entry.arrived_at);
        self.records.push(NewColdRecord { started_at, secret });
        let cold_entry = RunIndexEntry::new(run.run_id, entry.version, arrived_at);
        self.segment.add(cold_entry, Some(extract), None)
    }

    /// Makes the files durable, and adds the ledger's entry about them to `outbox`. Returns `None`
    /// if no run had an extract.
    pub(crate) fn finish(self, outbox: &mut Outbox) -> Result<Option<NewColdSegment>> {
        let Some(segment) = self.segment.finish()? else {
            return Ok(None);
        };
        let checksums = segment
            .files
            .iter()
            .map(|file| (file.table.clone(), hex::encode(file.checksum)));
        outbox.add(Event::Cold {
            file: segment.id.name.clone(),
            runs: self.records.len() as u64,
            facts: self.facts.root(),
            tables: checksums.collect(),
        });
        Ok(Some(NewColdSegment {
            segment,
            records: self.records,
        }))
    }
}

/// A cold segment whose files have been written, and which the catalog does not list yet.
pub(crate) struct NewColdSegment {
    segment: NewSegment,
    records: Vec<NewColdRecord>,
}

impl NewColdSegment {
    pub(crate) fn publish(&self, tx: &dyn Transaction, tenant: &Tenant, now: Time) -> Result<()> {
        cold::publish(tx, tenant, &self.segment, &self.records)?;
        settings::set(tx, &last_write_setting(tenant), &now.0)
    }
}

/// When the tenant's last cold segment was published.
pub(super) fn last_write(tx: &dyn Transaction, tenant: &Tenant) -> Result<Option<Time>> {
    Ok(settings::get(tx, &last_write_setting(tenant))?.map(Time))
}

fn last_write_setting(tenant: &Tenant) -> String {
    format!("{tenant}/cold_written_at")
}

/// The leaf that stands for a redacted extract in its segment's Merkle tree.
pub(super) fn ledger_facts(redacted: &Run, keys: &Keys) -> String {
    cold_extract::ledger_facts(redacted, |Identity(sealed_name)| {
        let name = keys.reveal(sealed_name).unwrap_or_default();
        commitment(&keys.salt(redacted.run_id), &name)
    })
}
