//! Decides the fate of each run of a segment, and writes what stays as a new one.

use untaken_model::{Run, RunId, Sampled, Time};
use untaken_retention::aggregates::Share;
use untaken_retention::sampling;

use super::{Mode, Pass};
use crate::archive::Archive;
use crate::catalog::gone::{self, Fate, Gone, Residue};
use crate::catalog::segments::{self, Segment, Tier};
use crate::catalog::{self, Connection, Counts, Receipt, cold, pending};
use crate::cold::{ColdWriter, search_keys};
use crate::error::Result;
use crate::ledger::Notes;
use crate::pins::{self, Pin, StoredPin};
use crate::segment::SegmentWriter;

/// A run, and what the catalog says of it.
#[derive(Clone)]
struct Standing {
    receipt: Receipt,
    pins: Vec<Pin>,
    is_erased: bool,
    is_reopening: bool,
    is_cold: bool,
}

impl std::borrow::Borrow<Receipt> for Standing {
    fn borrow(&self) -> &Receipt {
        &self.receipt
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Due {
    leaves: Option<Fate>,
    sheds_payloads: bool,
    moves_aside: bool,
    is_judged: bool,
}

/// What one segment's transaction does, beside replacing it.
#[derive(Default)]
struct Changes {
    /// Each with what it can still be found by.
    gone: Vec<(Gone, Vec<i64>)>,
    counts: Counts,
    pins: Vec<Pin>,
    /// Of the runs that expire or are erased, and so are no longer examples.
    unsighted: Vec<(i64, RunId)>,
}

impl Pass<'_> {
    fn standing(&self, catalog: &Connection, receipt: Receipt) -> Result<Standing> {
        let (tenant, run_id) = (self.tenant, receipt.run_id);
        Ok(Standing {
            pins: pins::of(catalog, tenant, Some(run_id), self.now)?,
            is_erased: gone::is_erased(catalog, tenant, run_id)?,
            is_reopening: !pending::of_run(catalog, tenant, run_id)?.is_empty(),
            is_cold: receipt.owes_cold || cold::latest(catalog, tenant, run_id)?.is_some(),
            receipt,
        })
    }

    fn due(
        &self,
        Standing {
            receipt,
            pins,
            is_erased,
            is_reopening,
            ..
        }: &Standing,
    ) -> Due {
        let (sampling, retention) = (&self.keeping.sampling, &self.keeping.retention);
        let is_old = Time(receipt.arrived_at) <= retention.hot.before(self.now);
        let is_quiet = !is_reopening
            && receipt
                .quiet_since
                .is_some_and(|since| Time(since) <= sampling.grace.before(self.now));
        let has_old_payloads = receipt.has_payloads
            && (is_old || Time(receipt.arrived_at) <= retention.payloads.before(self.now));
        Due {
            leaves: is_erased
                .then_some(Fate::Erased)
                .or((is_old && pins.is_empty() && !is_reopening).then_some(Fate::Expired)),
            sheds_payloads: has_old_payloads
                && !is_reopening
                && !pins.iter().any(|pin| pin.payloads),
            moves_aside: is_old && !pins.is_empty() && receipt.segment.tier == Tier::Hot,
            is_judged: sampling.is_on() && is_quiet,
        }
    }

    /// A rule takes effect when its run is about to lose something. One that cannot be evaluated keeps the run.
    fn pins_by_rule(&self, Standing { receipt, pins, .. }: &Standing, run: &Run) -> Vec<Pin> {
        let fitting = self
            .rules
            .iter()
            .filter(|(selector, _)| selector.fits(run, Time(receipt.arrived_at)).unwrap_or(true));
        let new = fitting.map(|(_, rule)| {
            let (until, payloads) = (
                Some(rule.period.after(Time(receipt.arrived_at))),
                rule.payloads && receipt.has_payloads,
            );
            Pin {
                run_id: run.run_id,
                payloads,
                hold: false,
                until,
                rule: Some(rule.selector.0.clone()),
            }
        });
        new.filter(|pin| pin.until > Some(self.now) && pins.iter().all(|it| it.rule != pin.rule))
            .collect()
    }

    /// Gives the run its verdict, and thins it if it is kept.
    fn judge(&mut self, run: &mut Run, receipt: &mut Receipt, is_pinned: bool) -> Result<Sampled> {
        let (policy, mut novelty) = (&self.keeping.sampling, None);
        for (kind, sight) in sampling::sights(run)
            .into_iter()
            .filter(|_| run.overview.is_agent || !policy.drop_non_agent)
        {
            let sql = "SELECT run_id FROM sightings WHERE tenant = ? AND sight = ?";
            let stored = || {
                self.store.catalog.read(|it| {
                    catalog::select(it, sql, (self.tenant.as_str(), sight), |row| {
                        row.get(0).map(RunId)
                    })
                })
            };
            let example = self
                .sighted
                .get(&sight)
                .map_or_else(|| stored().map(|mut it| it.pop()), |&it| Ok(Some(it)))?;
            if *self
                .sighted
                .entry(sight)
                .or_insert(example.unwrap_or(run.run_id))
                == run.run_id
            {
                novelty = novelty.or(Some(kind));
            }
        }
        let mut declared = run.clone();
        self.actions.declare(&mut declared);
        let verdict = policy.verdict(&declared, is_pinned, novelty);
        *self.tended.verdicts.entry(verdict).or_default() += 1;
        (run.overview.sampling, receipt.quiet_since) = (Some(verdict), None);
        run.overview.weight = Some(if verdict == Sampled::Share {
            1.0 / policy.keep_rate
        } else {
            1.0
        });
        if verdict.is_kept() && !is_pinned && receipt.residue.is_empty() {
            let mut share = Share::default();
            share.add(run, Time(receipt.arrived_at), 1);
            let thinned = policy.thin(run);
            if !thinned.is_empty() {
                share.add(run, Time(receipt.arrived_at), -1);
                receipt.residue = Residue::of_thinned(&thinned, &share.into_cells());
                self.tended.thinned_spans += thinned.len() as u64;
            }
        }
        Ok(verdict)
    }

    pub(super) fn tend(&mut self, segment: &Segment, must_go: bool) -> Result<()> {
        let (store, tenant, id, is_dry) = (
            self.store,
            self.tenant,
            &segment.id,
            self.mode == Mode::DryRun,
        );
        let (runs, files): (Vec<_>, _) = store.catalog.read(|it| {
            Ok((
                segments::receipts_in(it, id)?
                    .into_iter()
                    .map(|receipt| self.standing(it, receipt))
                    .collect::<Result<_>>()?,
                segments::files(it, id)?,
            ))
        })?;
        let with_payloads = runs
            .iter()
            .map(|it| &it.receipt)
            .filter(|it| it.has_payloads);
        let payload_size = with_payloads
            .map(|it| it.place.block_offset + it.place.block_length)
            .max()
            .unwrap_or(0);
        if !must_go && runs.iter().all(|it| self.due(it) == Due::default()) {
            return Ok(());
        }
        let only_sheds = |it: &Standing| {
            self.due(it)
                == Due {
                    sheds_payloads: it.receipt.has_payloads,
                    ..Due::default()
                }
        };
        if !must_go && self.rules.is_empty() && runs.iter().all(only_sheds) {
            if !is_dry {
                store
                    .catalog
                    .write(|it| segments::forget_payloads(it, id))?;
                store.retire(vec![store.objects.payloads(id)]);
            }
            self.tended.payloads_expired +=
                runs.iter().filter(|it| it.receipt.has_payloads).count() as u64;
            self.tended.bytes_freed += payload_size;
            return Ok(());
        }

        let keys = store.keyring.keys(tenant, &store.catalog)?;
        let [mut staying, mut moving] = [
            SegmentWriter::create(&store.objects, tenant, &keys, id.tier)?,
            SegmentWriter::create(&store.objects, tenant, &keys, Tier::Pinned)?,
        ];
        let (mut cold, mut archive) = (
            ColdWriter::create(&store.objects, tenant, &keys)?,
            Archive::new(&store.objects, &keys),
        );
        let (mut changes, mut payload_bytes_gone) = (Changes::default(), 0);
        store.reader(id, &files).each(runs, |standing, mut run| {
            let mut standing = standing.clone();
            if let Some(run) = run
                .as_ref()
                .filter(|_| !standing.is_erased && self.due(&standing) != Due::default())
            {
                let pins = self.pins_by_rule(&standing, run);
                self.tended.pinned_by_rule += u64::from(!pins.is_empty());
                standing.pins.extend(pins.iter().cloned());
                changes.pins.extend(pins);
            }
            let (
                mut due,
                Standing {
                    mut receipt,
                    pins,
                    is_cold,
                    ..
                },
            ) = (self.due(&standing), standing);
            if let Some(run) = run
                .as_ref()
                .filter(|_| std::mem::take(&mut receipt.owes_cold) && !is_dry)
            {
                cold.add(&receipt, run, receipt.last_arrival())?;
            }
            if let Some(run) = run
                .as_mut()
                .filter(|_| due.is_judged && due.leaves.is_none())
            {
                due.leaves = match self.judge(run, &mut receipt, !pins.is_empty())? {
                    Sampled::Routine => Some(Fate::SampledOut),
                    Sampled::NoAgent => Some(Fate::NoAgent),
                    _ => None,
                };
            }
            if receipt.has_payloads && (due.sheds_payloads || due.leaves.is_some()) {
                self.tended.payloads_expired +=
                    u64::from(due.leaves.is_none_or(|fate| fate == Fate::Expired));
                (payload_bytes_gone, receipt.has_payloads) =
                    (payload_bytes_gone + receipt.place.length, false);
            }
            if let Some(fate) = due.leaves {
                let findable = run
                    .as_ref()
                    .filter(|_| is_cold && fate != Fate::Erased)
                    .map(|run| search_keys(run, &keys));
                self.leave(
                    &mut changes,
                    &receipt,
                    run.as_ref(),
                    fate,
                    findable.unwrap_or_default(),
                    &keys,
                );
            } else if !is_dry {
                let payloads = receipt
                    .has_payloads
                    .then(|| archive.settled(Some(&receipt)))
                    .transpose()?;
                if due.moves_aside {
                    &mut moving
                } else {
                    &mut staying
                }
                .add(receipt, run, payloads)?;
            }
            self.tended.moved_to_pinned += u64::from(due.moves_aside);
            Ok(())
        })?;
        let part = |size: u64, part: u64, whole: u64| {
            (size as f64 * part as f64 / whole.max(1) as f64) as u64
        };
        let Counts {
            sampled_out,
            expired,
            erased,
            ..
        } = changes.counts;
        self.tended.bytes_freed += part(
            files.iter().map(|it| it.size).sum(),
            sampled_out + expired + erased,
            segment.volume.records,
        );
        self.tended.bytes_freed += part(payload_size, payload_bytes_gone, segment.volume.bytes);
        if is_dry {
            return Ok(());
        }

        let mut notes = Notes::at(self.now);
        changes
            .pins
            .iter()
            .for_each(|pin| notes.add(None, pin.event()));
        let (new, cold, sighted) = (
            [staying.finish()?, moving.finish()?],
            cold.finish(&mut notes)?,
            std::mem::take(&mut self.sighted),
        );
        store.catalog.write(|it| {
            new.iter()
                .flatten()
                .try_for_each(|new| segments::publish(it, tenant, new))?;
            cold.iter()
                .try_for_each(|cold| cold.publish(it, tenant, self.now))?;
            for (gone, findable) in &changes.gone {
                gone::add(it, tenant, gone)
                    .and_then(|()| cold::index(it, tenant, gone.run_id, findable))?;
            }
            for (sight, run_id) in sighted {
                catalog::execute(
                    it,
                    "INSERT INTO sightings VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
                    (tenant.as_str(), sight, run_id.0),
                )?;
            }
            for (sight, run_id) in changes.unsighted {
                catalog::execute(
                    it,
                    "DELETE FROM sightings WHERE tenant = ? AND sight = ? AND run_id = ?",
                    (tenant.as_str(), sight, run_id.0),
                )?;
            }
            changes
                .pins
                .iter()
                .try_for_each(|pin| pin.save(it, tenant))?;
            catalog::count_gone(it, tenant, changes.counts)?;
            segments::remove(it, id).and_then(|()| notes.post(it, tenant))
        })?;
        store.retire(vec![store.objects.tables(id), store.objects.payloads(id)]);
        Ok(())
    }

    fn leave(
        &mut self,
        changes: &mut Changes,
        receipt: &Receipt,
        run: Option<&Run>,
        fate: Fate,
        findable: Vec<i64>,
        keys: &untaken_privacy::Keys,
    ) {
        let (records, runs) = match fate {
            Fate::SampledOut | Fate::NoAgent => (&mut changes.counts.sampled_out, None),
            Fate::Expired => (
                &mut changes.counts.expired,
                Some(&mut self.tended.hot_expired),
            ),
            Fate::Erased => (&mut changes.counts.erased, Some(&mut self.tended.erased)),
        };
        *records += receipt.records;
        if let Some(runs) = runs {
            *runs += 1;
            changes.unsighted.extend(
                run.into_iter()
                    .flat_map(sampling::sights)
                    .map(|(_, sight)| (sight, receipt.run_id)),
            );
        }
        let mut gone = Gone::new(receipt, run, fate);
        gone.residue.session_tag = run
            .filter(|_| fate != Fate::Erased)
            .and_then(|run| crate::turns::tag(run, keys));
        changes.gone.push((gone, findable));
    }
}
