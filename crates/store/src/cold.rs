//! The cold tier: what was consequential, in files that never change. Whatever could point to a person is sealed under a
//! secret of the run's own, which only the catalog has.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use untaken_ledger::Tree;
use untaken_model::{Identity, Mentions, Run, RunId, Seal, Tenant, Time};
use untaken_privacy::Keys;
use untaken_retention::evidence;
use untaken_retention::evidence::OpenNumbers;

use crate::Store;
use crate::advance::Prior;
use crate::catalog::cold::{self, Cold, Secret};
use crate::catalog::segments::{self, NewSegment, SegmentId, TableFile, Tier};
use crate::catalog::{self, Connection, Receipt, gone};
use crate::error::{At, Error, Result};
use crate::ledger::{Asked, Event, Notes, commitment};
use crate::objects::{self, Objects};
use crate::segment::SegmentWriter;

/// A cold file is never merged, so runs wait in the hot tier until they are this many, or the last file is this old.
const GOOD_FILE: usize = 1000;
const GATHERING: i64 = 24 * 3_600_000_000_000;
/// Proving one run reads its whole file.
const LARGEST_FILE: usize = 20_000;

pub const ALL_TIME: Range<Time> = Time(i64::MIN)..Time(i64::MAX);

fn last_written(tenant: &Tenant) -> String {
    format!("{tenant}/cold_written_at")
}

/// The leaf that stands for a veiled run.
pub(crate) fn facts(run: &Run, keys: &Keys) -> String {
    evidence::facts(run, |Identity(sealed)| {
        commitment(
            &keys.salt(run.run_id),
            &keys.reveal(sealed).unwrap_or_default(),
        )
    })
}

/// What a run can be found by, once the hot tier no longer has it.
pub(crate) fn search_keys(run: &Run, keys: &Keys) -> Vec<i64> {
    let entities = run
        .actions
        .iter()
        .flat_map(|it| &it.entities)
        .chain(run.observations.iter().flat_map(|it| &it.entities));
    let ids = entities.flat_map(|it| {
        [
            it.as_str(),
            it.split_once(':').map_or(it.as_str(), |(_, id)| id),
        ]
    });
    let values = ids
        .chain(
            run.actions
                .iter()
                .filter_map(|it| it.mutation_id.as_deref()),
        )
        .chain(run.overview.session.as_deref());
    values
        .map(|value| keys.hash(value))
        .chain(run.mentions.iter().flat_map(|it| it.hashes.iter().copied()))
        .collect()
}

pub(crate) struct ColdWriter<'a> {
    objects: &'a Objects,
    keys: &'a Keys,
    writer: SegmentWriter<'a>,
    facts: Tree,
    runs: Vec<(Time, Secret)>,
}

/// A cold file that the catalog does not name yet.
pub(crate) struct NewCold {
    segment: NewSegment,
    runs: Vec<(Time, Secret)>,
}

impl<'a> ColdWriter<'a> {
    pub(crate) fn create(objects: &'a Objects, tenant: &'a Tenant, keys: &'a Keys) -> Result<Self> {
        let writer = SegmentWriter::create(objects, tenant, keys, Tier::Cold)?;
        Ok(Self {
            objects,
            keys,
            writer,
            facts: Tree::default(),
            runs: Vec::new(),
        })
    }

    /// Adds what is consequential in a run, if anything is. Its retention counts from `arrived_at`.
    pub(crate) fn add(&mut self, receipt: &Receipt, run: &Run, arrived_at: Time) -> Result<()> {
        let Some(mut extract) = evidence::extract(run) else {
            return Ok(());
        };
        let (secret, taken) = (
            objects::random()?,
            evidence::veil(&mut extract, OpenNumbers::Amounts),
        );
        let sealed = self
            .keys
            .seal_texts(&secret, run.run_id, &taken)
            .at(&self.objects.batch(""))?;
        extract.seals.push(Seal { sealed });
        self.facts.push(facts(&extract, self.keys).as_bytes());
        self.runs.push((
            run.overview.started_at.unwrap_or(Time(receipt.arrived_at)),
            secret,
        ));
        let receipt = Receipt {
            run_id: run.run_id,
            version: receipt.version,
            arrived_at: arrived_at.0,
            ..Receipt::default()
        };
        self.writer.add(receipt, Some(extract), None)
    }

    pub(crate) fn finish(self, notes: &mut Notes) -> Result<Option<NewCold>> {
        let Some(segment) = self.writer.finish()? else {
            return Ok(None);
        };
        let tables = segment
            .files
            .iter()
            .map(|file| (file.table.clone(), hex::encode(file.checksum)))
            .collect();
        notes.add(
            None,
            Event::Cold {
                file: segment.id.name.clone(),
                runs: self.runs.len() as u64,
                facts: self.facts.root(),
                tables,
            },
        );
        Ok(Some(NewCold {
            segment,
            runs: self.runs,
        }))
    }
}

impl NewCold {
    pub(crate) fn publish(&self, catalog: &Connection, tenant: &Tenant, now: Time) -> Result<()> {
        cold::publish(catalog, tenant, &self.segment, &self.runs)?;
        catalog::set(catalog, &last_written(tenant), &now.0)
    }
}

#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Restored {
    pub runs: u64,
    /// Those that the hot tier has already.
    pub present: u64,
    /// Those that stay out of it, because they were erased.
    pub erased: u64,
}

/// Some runs of the cold tier.
pub enum Choice {
    Runs(Vec<RunId>),
    /// Those that began in this time.
    Period(Range<Time>),
}

impl Store {
    /// For so many runs that are settling, or else for those that wait.
    pub(crate) fn is_cold_due(
        &self,
        tenant: &Tenant,
        settling: Option<usize>,
        now: Time,
    ) -> Result<bool> {
        let (last, owing): (Option<i64>, _) = self.catalog.read(|it| {
            Ok((
                catalog::setting(it, &last_written(tenant))?,
                segments::runs_owing(it, tenant)?,
            ))
        })?;
        Ok(settling.unwrap_or(owing) >= GOOD_FILE
            || last.is_none_or(|last| now.0.abs_diff(last) >= GATHERING as u64))
    }

    /// Writes the runs that wait for the cold tier.
    pub(crate) fn pay_cold(&self, tenant: &Tenant, now: Time) -> Result<()> {
        let mut owing = self.catalog.read(|it| segments::owing(it, tenant))?;
        while !owing.is_empty() {
            let keys = self.keyring.keys(tenant, &self.catalog)?;
            let (mut writer, mut paid, mut notes) = (
                ColdWriter::create(&self.objects, tenant, &keys)?,
                Vec::new(),
                Notes::at(now),
            );
            while let Some(segment) = owing.pop_if(|_| writer.runs.len() < LARGEST_FILE) {
                let (mut receipts, files) = self.catalog.read(|it| {
                    Ok((
                        segments::receipts_in(it, &segment)?,
                        segments::files(it, &segment)?,
                    ))
                })?;
                receipts.retain(|it| it.owes_cold);
                self.reader(&segment, &files).each(receipts, |it, run| {
                    run.iter()
                        .try_for_each(|run| writer.add(it, run, it.last_arrival()))
                })?;
                paid.push(segment.id);
            }
            let cold = writer.finish(&mut notes)?;
            self.catalog.write(|it| {
                cold.iter()
                    .try_for_each(|cold| cold.publish(it, tenant, now))?;
                paid.iter().try_for_each(|id| {
                    catalog::execute(
                        it,
                        "UPDATE receipts SET owes_cold = false WHERE segment = ? AND owes_cold",
                        [id],
                    )
                })?;
                notes.post(it, tenant)
            })?;
        }
        Ok(())
    }

    /// A run of a cold file, with its sealed part back, or marked as erased. Without the key that part stays sealed.
    pub(crate) fn unsealed(&self, tenant: &Tenant, cold: &Cold, mut run: Run) -> Result<Run> {
        let taken = match (cold.secret, self.keys_if_any(tenant)?) {
            (Some(secret), Some(keys)) => {
                let taken = run
                    .seals
                    .first()
                    .and_then(|it| keys.open_texts(&secret, run.run_id, &it.sealed));
                Some(taken.ok_or_else(|| {
                    Error::damaged(
                        &self.objects.tables(&cold.receipt.segment),
                        "a seal does not open",
                    )
                })?)
            }
            (Some(_), None) => return Ok(run),
            (None, _) => None,
        };
        evidence::unveil(&mut run, taken);
        Ok(run)
    }

    /// Shows, for each cold file, the latest versions in it of the runs that were chosen.
    pub(crate) fn each_cold_file(
        &self,
        tenant: &Tenant,
        choice: &Choice,
        mut visit: impl FnMut(&SegmentId, &[TableFile], Vec<Cold>) -> Result<bool>,
    ) -> Result<()> {
        let _pin = self.retired.pin();
        self.catalog.read(|it| {
            let (mut chosen, mut segments) = (Vec::new(), Vec::new());
            match choice {
                Choice::Period(_) => segments.extend(
                    segments::cold(it, tenant, ALL_TIME.end)?
                        .into_iter()
                        .map(|it| it.id),
                ),
                Choice::Runs(runs) => {
                    for &run_id in runs.iter().collect::<BTreeSet<_>>() {
                        let cold =
                            cold::latest(it, tenant, run_id)?.ok_or(Error::NotCold(run_id))?;
                        segments.extend(
                            segments
                                .iter()
                                .all(|it: &SegmentId| it.id != cold.receipt.segment.id)
                                .then(|| cold.receipt.segment.clone()),
                        );
                        chosen.push(cold);
                    }
                }
            }
            for segment in segments {
                let runs = match choice {
                    Choice::Period(period) => cold::latest_in(it, &segment, period)?,
                    Choice::Runs(_) => chosen
                        .extract_if(.., |it| it.receipt.segment.id == segment.id)
                        .collect(),
                };
                if !runs.is_empty() && !visit(&segment, &segments::files(it, &segment)?, runs)? {
                    break;
                }
            }
            Ok(())
        })
    }

    /// The runs that held all of these values and that only the cold tier has.
    pub fn search_cold(&self, tenant: &Tenant, values: &[&str]) -> Result<Vec<Run>> {
        let Some(keys) = self.keys_if_any(tenant)? else {
            return Ok(Vec::new());
        };
        let each = |it: &Connection| {
            values
                .iter()
                .map(|value| {
                    cold::mentioning(it, tenant, keys.hash(value)).map(BTreeSet::from_iter)
                })
                .collect::<Result<Vec<_>>>()
        };
        let found = self.catalog.read(each)?.into_iter().reduce(|a, b| &a & &b);
        found
            .into_iter()
            .flatten()
            .map(|run_id| self.run(tenant, run_id))
            .collect()
    }

    /// Puts cold records back in the hot tables, as if they had just arrived.
    pub fn restore(&self, tenant: &Tenant, choice: &Choice, asked: &Asked) -> Result<Restored> {
        let (_alone, mut restored) = (self.alone()?, Restored::default());
        self.each_cold_file(tenant, choice, |segment, files, runs| {
            let keys = self.keyring.keys(tenant, &self.catalog)?;
            let mut writer = SegmentWriter::create(&self.objects, tenant, &keys, Tier::Hot)?;
            self.reader(segment, files).each(runs, |cold, run| {
                let run_id = cold.receipt.run_id;
                let (prior, hashes) = self.catalog.read(|it| {
                    Ok((
                        Prior::of(it, tenant, run_id)?,
                        cold::mentions(it, tenant, run_id)?,
                    ))
                })?;
                match (&prior.gone, run) {
                    _ if prior.is_erased() => restored.erased += 1,
                    (Some(gone), Some(run)) => {
                        let run = Run {
                            mentions: vec![Mentions { hashes }],
                            ..self.unsealed(tenant, cold, run)?
                        };
                        let receipt = Receipt {
                            run_id,
                            version: gone.version,
                            arrived_at: asked.at.0,
                            residue: prior.residue(),
                            ..Receipt::default()
                        };
                        writer.add(receipt, Some(run), None)?;
                    }
                    _ => restored.present += 1,
                }
                Ok(())
            })?;
            let Some(new) = writer.finish()? else {
                return Ok(true);
            };
            let mut notes = Notes::at(asked.at);
            new.receipts
                .iter()
                .for_each(|it| notes.add(Some(asked), Event::Restore { run_id: it.run_id }));
            restored.runs += new.receipts.len() as u64;
            self.catalog.write(|it| {
                new.receipts
                    .iter()
                    .try_for_each(|receipt| gone::remove(it, tenant, receipt.run_id))?;
                segments::publish(it, tenant, &new)
                    .and_then(|()| notes.post(it, tenant))
                    .map(|()| true)
            })
        })?;
        self.merge(tenant)
            .and_then(|_| self.flush_ledger(tenant))
            .map(|()| restored)
    }
}
