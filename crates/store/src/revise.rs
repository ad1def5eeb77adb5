//! Brings stored runs under today's `[actions]`, `[prices]` and `[privacy]`, a segment at a time. It can be done again
//! after a crash, to the same end.

use std::collections::BTreeSet;

use untaken_assembly::{Rules, revision};
use untaken_codec::Bundle;
use untaken_model::{Run, Tenant, Time};
use untaken_privacy::Keys;
use untaken_retention::aggregates::Share;
use untaken_retention::{Revised, evidence};

use crate::archive::Archive;
use crate::catalog::Receipt;
use crate::catalog::segments::{self, Segment};
use crate::error::Result;
use crate::segment::SegmentWriter;
use crate::settings::Settings;
use crate::{Store, Which, aggregates};

#[derive(Clone, Copy)]
pub struct Revision<'r> {
    /// With `None`, every tenant.
    pub tenant: Option<&'r Tenant>,
    /// Whether the owner has said yes to masking.
    pub may_mask: bool,
    pub is_dry: bool,
    pub now: Time,
}

struct Reviser<'r> {
    store: &'r Store,
    rules: Rules,
    /// Of the store's rules. A run that was assembled under them needs nothing.
    fingerprint: u32,
    masks: bool,
    is_dry: bool,
    revised: Revised,
}

impl Store {
    pub fn revise(
        &self,
        Revision {
            tenant,
            may_mask,
            is_dry,
            now,
        }: Revision<'_>,
    ) -> Result<Revised> {
        let settings = self.settings();
        let masks = may_mask && (settings.due.masks_since.is_some() || settings.due.is_upgrade);
        if !masks && !settings.due.effects_and_prices {
            return Ok(Revised::default());
        }
        let mut rules = Rules::clone(&settings.rules);
        if let Some(earlier) = settings.due.masks_since.as_ref().filter(|_| !masks) {
            rules.privacy = earlier.clone();
        }
        let _alone = self.alone()?;
        let mut reviser = Reviser {
            store: self,
            rules,
            fingerprint: settings.fingerprint,
            masks,
            is_dry,
            revised: Revised::default(),
        };
        for tenant in tenant.map_or_else(|| self.tenants(), |tenant| Ok(vec![tenant.clone()]))? {
            reviser.tenant(&tenant, now)?;
        }
        if !is_dry && tenant.is_none() {
            self.change_settings(|catalog| {
                let mut latest = Settings::load(catalog)?;
                if latest.fingerprint == settings.fingerprint {
                    latest.due.effects_and_prices = false;
                    if masks {
                        latest.due = Default::default();
                    }
                }
                Ok(latest)
            })?;
        }
        Ok(reviser.revised)
    }
}

impl Reviser<'_> {
    fn tenant(&mut self, tenant: &Tenant, now: Time) -> Result<()> {
        let store = self.store;
        let mut seen = BTreeSet::new();
        // Settling goes on between segments, and may merge those that are yet to be seen.
        loop {
            let all = store
                .catalog
                .read(|catalog| segments::all(catalog, tenant))?;
            let done = all
                .iter()
                .filter(|segment| seen.contains(&segment.id.name))
                .map(|segment| segment.runs)
                .sum();
            if let Some(progress) = &store.progress {
                progress(done, all.iter().map(|segment| segment.runs).sum());
            }
            let Some(segment) = all.iter().find(|segment| !seen.contains(&segment.id.name)) else {
                break;
            };
            seen.insert(segment.id.name.clone());
            seen.extend(self.segment(tenant, segment)?);
            if !self.is_dry && store.is_backlogged() {
                store.settle_alone(Which::Ripe, now)?;
            }
        }
        if !self.is_dry {
            store.pay_cold(tenant, now)?;
            store.try_flush_ledger(tenant);
        }
        Ok(())
    }

    /// Returns the name of the segment that has taken its place.
    fn segment(&mut self, tenant: &Tenant, segment: &Segment) -> Result<Option<String>> {
        let (store, id) = (self.store, &segment.id);
        let (receipts, files) = store.catalog.read(|catalog| {
            Ok((
                segments::receipts_in(catalog, id)?,
                segments::files(catalog, id)?,
            ))
        })?;
        // The rows of an earlier version are in the file too.
        let mut has_changed = self.masks && segment.superseded_runs > 0;
        if !has_changed
            && receipts
                .iter()
                .all(|receipt| receipt.place.rules == self.fingerprint)
        {
            return Ok(None);
        }
        let keys = store.keyring.keys(tenant, &store.catalog)?;
        let mut archive = Archive::new(&store.objects, &keys);
        let mut writer = SegmentWriter::create(&store.objects, tenant, &keys, id.tier)?;
        let mut share = Share::default();
        store
            .reader(id, &files)
            .each(receipts, |receipt, mut run| {
                let mut receipt = receipt.clone();
                let payloads = receipt
                    .has_payloads
                    .then(|| archive.settled(Some(&receipt)))
                    .transpose()?;
                if let Some(run) = run
                    .as_mut()
                    .filter(|_| receipt.place.rules != self.fingerprint)
                {
                    let before = run.clone();
                    self.run(run, &mut receipt, payloads.as_ref(), &keys);
                    if *run != before {
                        has_changed = true;
                        self.count(&before, run);
                        share.add(&before, Time(receipt.arrived_at), -1);
                        share.add(run, Time(receipt.arrived_at), 1);
                    }
                    // A cold record never changes, so other evidence is another version.
                    if evidence::has_any(run)
                        && evidence::extract(run) != evidence::extract(&before)
                    {
                        receipt.version += 1;
                        receipt.owes_cold = true;
                    }
                }
                if self.is_dry {
                    Ok(())
                } else {
                    writer.add(receipt, run, payloads)
                }
            })?;
        if self.is_dry || !has_changed {
            return Ok(None);
        }
        let new = writer.finish()?;
        store.catalog.write(|catalog| {
            new.iter()
                .try_for_each(|new| segments::publish(catalog, tenant, new))?;
            segments::remove(catalog, id)?;
            aggregates::add(catalog, tenant, share)
        })?;
        store.retire(vec![store.objects.tables(id), store.objects.payloads(id)]);
        Ok(new.map(|new| new.id.name))
    }

    fn run(&self, run: &mut Run, receipt: &mut Receipt, payloads: Option<&Bundle>, keys: &Keys) {
        let before = run.clone();
        self.rules.actions.declare(run);
        revision::price(run, &self.rules.prices);
        receipt.place.rules = 0;
        // A run that was thinned has fewer rows than its payloads would give.
        let payloads = payloads.filter(|_| receipt.residue.is_empty());
        let may_get_cost = before.overview.cost.is_none() && before.overview.input_tokens.is_some();
        let records = payloads.filter(|_| self.masks || *run != before || may_get_cost);
        match records
            .and_then(|records| crate::advance::assemble(run.run_id, records, &self.rules, keys))
        {
            Some(again) => {
                *run = again;
                revision::keep_masks(run, &before);
                run.overview.cost = before.overview.cost.or(run.overview.cost);
                run.overview.sampling = before.overview.sampling;
                run.overview.weight = before.overview.weight;
            }
            None if self.masks => revision::mask(run, &self.rules.privacy, keys),
            None => {}
        }
    }

    fn count(&mut self, before: &Run, after: &Run) {
        let effects = |run: &Run| {
            Vec::from_iter(
                run.actions
                    .iter()
                    .map(|action| (action.effect, action.is_inferred("effect"))),
            )
        };
        let masks = |run: &Run| {
            let mut count = 0;
            run.clone()
                .edit_texts(|_, text| count += text.matches('<').count());
            count
        };
        self.revised.declared += u64::from(effects(before) != effects(after));
        self.revised.priced += u64::from(before.overview.cost != after.overview.cost);
        self.revised.masked += u64::from(self.masks && masks(after) > masks(before));
    }
}
