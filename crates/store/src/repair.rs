//! The way on from a damaged file that no backup has: keep all that can still be read, and give up the rest.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use untaken_codec::Loss;
use untaken_model::{Gap, GapKind, Run, RunId, Tenant};

use crate::archive::Archive;
use crate::catalog::gone::Residue;
use crate::catalog::segments::{self, SegmentId, TableFile};
use crate::catalog::{self, Receipt, cold, pending};
use crate::error::{Error, Result};
use crate::ledger::{Asked, Entry, Event, Notes};
use crate::segment::{self, SegmentWriter};
use crate::{ALL_TIME, Store, Volume, pins};

/// What a repair found and did, or would do. The numbers count runs.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Repaired {
    pub damaged: BTreeSet<PathBuf>,
    /// What is wrong with each ledger, which only a backup can mend.
    pub ledgers: Vec<String>,
    /// Their rows were made again from their payloads.
    pub rebuilt: u64,
    pub lost_payloads: u64,
    /// They keep the rows of the sound tables.
    pub lost_rows: u64,
    /// Some of their spans were in a batch.
    pub lost_spans: u64,
    /// The hot tier has them, so they go cold again.
    pub cold_again: u64,
    pub lost_cold: u64,
}

impl Repaired {
    pub fn is_sound(&self) -> bool {
        self.damaged.is_empty() && self.ledgers.is_empty()
    }
}

struct Repair<'r> {
    store: &'r Store,
    tenant: &'r Tenant,
    asked: &'r Asked,
    is_dry: bool,
    found: &'r mut Repaired,
}

impl Store {
    /// Reads every object of every tenant.
    pub fn repair(&self, is_dry: bool, asked: &Asked) -> Result<Repaired> {
        let (_alone, mut found) = (self.alone()?, Repaired::default());
        self.objects.forget();
        self.catalog
            .sqlite()
            .map_or(Ok(()), catalog::Sqlite::check)?;
        for tenant in &self.tenants()? {
            let (hot, cold) = self.catalog.read(|it| {
                Ok((
                    segments::all(it, tenant)?,
                    segments::cold(it, tenant, ALL_TIME.end)?,
                ))
            })?;
            let mut repair = Repair {
                store: self,
                tenant,
                asked,
                is_dry,
                found: &mut found,
            };
            repair.pins()?;
            repair.batches()?;
            hot.iter().try_for_each(|segment| repair.hot(&segment.id))?;
            cold.iter()
                .try_for_each(|segment| repair.cold(&segment.id))?;
            if !is_dry {
                self.pay_cold(tenant, asked.at)?;
            }
            match self
                .written_ledger(tenant, Some(self.signer(tenant)?.public_key()))
                .and_then(|log| Ok(log.audit(|_| {})?))
            {
                Err(
                    fault @ (Error::Damaged { .. }
                    | Error::Ledger(untaken_ledger::Error::Altered { .. })),
                ) => found.ledgers.push(fault.to_string()),
                sound => sound.and_then(|()| {
                    if is_dry {
                        Ok(())
                    } else {
                        self.flush_ledger(tenant)
                    }
                })?,
            }
        }
        Ok(found)
    }
}

impl Repair<'_> {
    /// `None` for damage. Any other fault, such as a lack of permission, is no reason to give something up.
    fn sound<T>(&mut self, read: Result<T>) -> Result<Option<T>> {
        match read {
            // An object's version rises only with the catalog's, which this release has accepted.
            Err(Error::Damaged { path, .. } | Error::Newer { path, .. }) => {
                self.found.damaged.insert(path);
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    fn damaged_tables(&mut self, segment: &SegmentId, files: &[TableFile]) -> Result<Vec<String>> {
        let mut damaged = Vec::new();
        for file in files {
            let checked = segment::check(
                &self.store.objects,
                &self.store.objects.table(segment, &file.table),
                file,
            );
            damaged.extend(self.sound(checked)?.is_none().then(|| file.table.clone()));
        }
        Ok(damaged)
    }

    fn note(&self, notes: &mut Notes, run_id: RunId, part: &str) {
        notes.add(
            Some(self.asked),
            Event::Lost {
                run_id,
                part: part.into(),
            },
        );
    }

    /// The ledger has every pin that a user made.
    fn pins(&mut self) -> Result<()> {
        let Self { store, tenant, .. } = *self;
        if self
            .sound(store.catalog.read(|it| pins::check(it, tenant)))?
            .is_none()
            && !self.is_dry
        {
            let mut noted = pins::Noted::default();
            store
                .open_ledger(tenant)?
                .audit(|line| Entry::parse(line).iter().for_each(|entry| noted.add(entry)))?;
            store.catalog.write(|it| noted.restore(it, tenant))?;
        }
        Ok(())
    }

    fn batches(&mut self) -> Result<()> {
        let Self { store, tenant, .. } = *self;
        let keys = store.keyring.keys(tenant, &store.catalog)?;
        let (mut archive, mut notes) = (
            Archive::new(&store.objects, &keys),
            Notes::at(self.asked.at),
        );
        let (mut lost, mut volume) = (Vec::new(), Volume::default());
        for run in store.catalog.read(|it| pending::by_run(it, tenant))? {
            let (run_id, before) = (run[0].run_id, lost.len());
            for chunk in run {
                if self
                    .sound(archive.pending(std::slice::from_ref(&chunk)))?
                    .is_none()
                {
                    volume += chunk.volume;
                    lost.push(chunk);
                }
            }
            if lost.len() > before {
                self.found.lost_spans += 1;
                self.note(&mut notes, run_id, "spans");
            }
        }
        if !lost.is_empty() && !self.is_dry {
            // First, so that no crash leaves the run without its spans and without a gap.
            let losses = lost.iter().map(|chunk| {
                (
                    chunk.run_id,
                    Loss::of_batch(&chunk.batch, chunk.volume.records.max(1)),
                )
            });
            store.append_losses(tenant, losses.collect(), self.asked.at)?;
            let emptied = store.catalog.write(|it| {
                lost.iter()
                    .try_for_each(|chunk| pending::remove(it, tenant, chunk))?;
                catalog::count(
                    it,
                    tenant,
                    catalog::Counts {
                        lost: volume.records,
                        ..Default::default()
                    },
                )?;
                notes
                    .post(it, tenant)
                    .and_then(|()| pending::release_batches(it))
            })?;
            store.backlog.remove(volume);
            store.retire(
                emptied
                    .iter()
                    .map(|name| store.objects.batch(name))
                    .collect(),
            );
        }
        Ok(())
    }

    fn hot(&mut self, id: &SegmentId) -> Result<()> {
        let Self { store, tenant, .. } = *self;
        let keys = store.keyring.keys(tenant, &store.catalog)?;
        let (mut receipts, files) = store
            .catalog
            .read(|it| Ok((segments::receipts_in(it, id)?, segments::files(it, id)?)))?;
        let (mut archive, mut notes) = (
            Archive::new(&store.objects, &keys),
            Notes::at(self.asked.at),
        );
        let (damaged, known) = (self.damaged_tables(id, &files)?, self.found.damaged.len());
        let mut holed = BTreeSet::new();
        receipts.sort_by_key(|it| it.place.block_offset);
        for receipt in &mut receipts {
            if self.sound(archive.settled(Some(receipt)))?.is_none() {
                receipt.has_payloads = false;
                self.found.lost_payloads += 1;
                self.note(&mut notes, receipt.run_id, "payloads");
            }
            let counts = receipt
                .place
                .rows
                .iter_mut()
                .skip(1)
                .step_by(2)
                .zip(Run::TABLES);
            let lost = counts.filter(|(_, table)| damaged.iter().any(|it| it == table.name));
            let rows: u64 = lost.map(|(count, _)| std::mem::take(count)).sum();
            holed.extend((rows > 0).then_some(receipt.run_id));
        }
        if damaged.is_empty() && self.found.damaged.len() == known {
            return Ok(());
        }

        let mut writer = SegmentWriter::create(&store.objects, tenant, &keys, id.tier)?;
        store
            .reader(id, &files)
            .each(receipts, |receipt, mut run| {
                let mut receipt = receipt.clone();
                let payloads = receipt
                    .has_payloads
                    .then(|| archive.settled(Some(&receipt)))
                    .transpose()?;
                match (&payloads, &mut run) {
                    (Some(records), run) if holed.contains(&receipt.run_id) => {
                        // It is whole again, so sampling judges and thins it again, to the same end.
                        *run = crate::advance::assemble(
                            receipt.run_id,
                            records,
                            &store.rules(),
                            &keys,
                        );
                        let quiet_since = run
                            .iter()
                            .find(|it| it.has_finished())
                            .map(|_| receipt.last_arrival().0);
                        receipt = Receipt {
                            quiet_since,
                            residue: Residue::default(),
                            ..receipt
                        };
                        self.found.rebuilt += 1;
                        notes.add(
                            Some(self.asked),
                            Event::Rebuilt {
                                run_id: receipt.run_id,
                            },
                        );
                    }
                    (None, Some(run)) if holed.contains(&receipt.run_id) => {
                        run.overview.is_agent |= damaged.iter().any(|it| it == Run::TABLES[0].name);
                        run.gaps.extend(damaged.iter().map(|it| Gap {
                            detail: Some(it.into()),
                            ..Gap::of(GapKind::Lost, 1)
                        }));
                        self.found.lost_rows += 1;
                        self.note(&mut notes, receipt.run_id, "rows");
                    }
                    _ => {}
                }
                if self.is_dry {
                    Ok(())
                } else {
                    writer.add(receipt, run, payloads)
                }
            })?;
        if !self.is_dry {
            let new = writer.finish()?;
            store.catalog.write(|it| {
                new.iter()
                    .try_for_each(|new| segments::publish(it, tenant, new))?;
                segments::remove(it, id).and_then(|()| notes.post(it, tenant))
            })?;
            store.retire(vec![store.objects.tables(id), store.objects.payloads(id)]);
        }
        Ok(())
    }

    /// A cold file is never rewritten, so it goes whole. `verify` names it from then on.
    fn cold(&mut self, id: &SegmentId) -> Result<()> {
        let Self { store, tenant, .. } = *self;
        if self
            .damaged_tables(id, &store.catalog.read(|it| segments::files(it, id))?)?
            .is_empty()
        {
            return Ok(());
        }
        let (runs, mut notes) = (
            store.catalog.read(|it| cold::still_hot(it, id))?,
            Notes::at(self.asked.at),
        );
        for &(run_id, is_hot) in &runs {
            *(if is_hot {
                &mut self.found.cold_again
            } else {
                &mut self.found.lost_cold
            }) += 1;
            self.note(&mut notes, run_id, "cold");
        }
        if !self.is_dry {
            store.catalog.write(|it| {
                cold::give_up(it, tenant, id)?;
                segments::remove(it, id).and_then(|()| notes.post(it, tenant))
            })?;
            store.retire(vec![store.objects.tables(id)]);
        }
        Ok(())
    }
}
