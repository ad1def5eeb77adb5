//! One pass over all that is due: erasures, verdicts, expiry, and moving pinned runs aside.

mod hot;

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use untaken_assembly::ActionRules;
use untaken_gate::Selector;
use untaken_model::{Period, RunId, Sampled, Tenant, Time};
use untaken_retention::{Keeping, PinRule, Retention};

use crate::catalog::segments::{self, Segment};
use crate::catalog::{cold, gone};
use crate::error::{Error, Result};
use crate::ledger::{Event, Notes};
use crate::{Store, Which, clock, pins};

/// How long a scheduled pass waits for another node.
const TURN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// A server's own pass, which lets cold runs gather and copies checkpoints on their schedule.
    Scheduled,
    Now,
    /// Changes nothing, and believes the clock.
    DryRun,
}

/// What a pass did, or would do. All but two count runs.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Tended {
    pub verdicts: BTreeMap<Sampled, u64>,
    pub thinned_spans: u64,
    pub payloads_expired: u64,
    pub hot_expired: u64,
    pub cold_expired: u64,
    pub erased: u64,
    pub pinned_by_rule: u64,
    pub moved_to_pinned: u64,
    /// An estimate.
    pub bytes_freed: u64,
    pub checkpoint_copied: bool,
}

pub(crate) struct Pass<'p> {
    store: &'p Store,
    tenant: &'p Tenant,
    keeping: &'p Keeping,
    actions: &'p ActionRules,
    rules: Vec<(Selector, &'p PinRule)>,
    mode: Mode,
    now: Time,
    /// The sightings that the catalog does not have yet.
    sighted: HashMap<i64, RunId>,
    tended: Tended,
    failure: Option<Error>,
}

impl Store {
    /// `actions` declares effects that were not declared when the runs settled. What fails is left as it is; the rest is
    /// done, and then the first error is returned.
    pub fn tend(
        &self,
        tenant: &Tenant,
        keeping: &Keeping,
        actions: &ActionRules,
        mode: Mode,
        now: Time,
    ) -> Result<Tended> {
        if self.keys(tenant)?.is_none() {
            return Ok(Tended::default());
        }
        // Whichever node is busy has passes of its own.
        let alone = if mode == Mode::Scheduled {
            self.alone_within(TURN)?
        } else {
            Some(self.alone()?)
        };
        let Some(_alone) = alone else {
            return Ok(Tended::default());
        };
        self.catalog.read(|it| pins::check(it, tenant))?;
        let now = if mode == Mode::DryRun {
            now
        } else {
            self.catalog.read(|it| clock::believed(it, now))?
        };
        let mut pass = Pass::new(self, tenant, keeping, actions, mode, now);
        if mode != Mode::DryRun {
            pass.attempt(|_| self.open_ledger(tenant).map(drop));
            pass.attempt(|_| self.catalog.write(|it| clock::advance(it, now).map(drop)));
            pass.attempt(|_| {
                self.catalog
                    .write(|it| crate::position::note_policy(it, tenant, &keeping.sampling, now))
            });
        }
        if mode == Mode::DryRun {
            pass.attempt(|pass| {
                self.erasures_due(tenant)
                    .map(|due| pass.tended.erased += due)
            });
        }
        pass.hot_tier()?;
        if mode == Mode::Now || mode == Mode::Scheduled && self.is_cold_due(tenant, None, now)? {
            pass.attempt(|_| self.pay_cold(tenant, now));
        }
        for segment in self
            .catalog
            .read(|it| segments::cold(it, tenant, keeping.retention.cold.before(now)))?
        {
            pass.attempt(|pass| pass.expire_cold(&segment));
        }
        if mode != Mode::DryRun {
            self.catalog.write(|it| {
                pins::expire(it, tenant, now)?;
                gone::expire(it, tenant, keeping.retention.hot.before(now))
            })?;
            pass.attempt(|_| self.merge(tenant).and_then(|_| self.flush_ledger(tenant)));
            if let Some(folder) = &keeping.ledger.checkpoints {
                let due = if mode == Mode::Now {
                    Time(i64::MAX)
                } else {
                    keeping.ledger.every.before(now)
                };
                pass.attempt(|pass| {
                    self.copy_checkpoint(tenant, folder, due, now)
                        .map(|it| pass.tended.checkpoint_copied = it)
                });
            }
            pass.attempt(|_| self.sweep(mode, now));
            if let Some(sqlite) = self.catalog.sqlite()
                && (mode == Mode::Now || pass.tended.bytes_freed > 0 || sqlite.is_shrink_due())
            {
                sqlite.shrink()?;
            }
        }
        pass.failure.map_or(Ok(pass.tended), Err)
    }

    /// Removes the rows and payloads of erased runs, and nothing else. The caller is alone.
    pub(crate) fn purge(&self, tenant: &Tenant, now: Time) -> Result<()> {
        let retention = Retention {
            payloads: Period::FOREVER,
            hot: Period::FOREVER,
            cold: Period::FOREVER,
        };
        let keeping = Keeping {
            retention,
            ..Keeping::default()
        };
        let rules = self.rules();
        let mut pass = Pass::new(self, tenant, &keeping, &rules.actions, Mode::Now, now);
        pass.hot_tier()
            .and_then(|()| pass.failure.map_or(Ok(()), Err))
    }
}

impl<'p> Pass<'p> {
    fn new(
        store: &'p Store,
        tenant: &'p Tenant,
        keeping: &'p Keeping,
        actions: &'p ActionRules,
        mode: Mode,
        now: Time,
    ) -> Self {
        let rules = keeping
            .pin
            .iter()
            .filter_map(|rule| Some((Selector::parse(&rule.selector.0, now).ok()?, rule)))
            .collect();
        Self {
            store,
            tenant,
            keeping,
            actions,
            rules,
            mode,
            now,
            sighted: HashMap::default(),
            tended: Tended::default(),
            failure: None,
        }
    }

    fn attempt(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) {
        let failure = work(self).err();
        self.failure = self.failure.take().or(failure);
    }

    fn hot_tier(&mut self) -> Result<()> {
        let (
            Self {
                store, tenant, now, ..
            },
            Keeping {
                sampling,
                retention,
                ..
            },
        ) = (&*self, self.keeping);
        let (store, tenant, now) = (*store, *tenant, *now);
        let (all, to_purge) = store
            .catalog
            .read(|it| Ok((segments::all(it, tenant)?, segments::to_purge(it, tenant)?)))?;
        for segment in all {
            let has_aged = |period: Period| segment.oldest <= period.before(now);
            let must_go = to_purge.contains(&segment.id.id);
            if must_go
                || has_aged(retention.hot)
                || segment.volume.bytes > 0 && has_aged(retention.payloads)
                || sampling.is_on() && segment.unjudged > 0 && has_aged(sampling.grace)
            {
                self.attempt(|pass| pass.tend(&segment, must_go));
                // A long pass must not hold senders up.
                if self.mode != Mode::DryRun && store.is_backlogged() {
                    self.attempt(|_| store.settle_alone(Which::Ripe, now).map(drop));
                }
            }
        }
        // Earlier versions of the runs that have just left.
        if self.mode != Mode::DryRun {
            let (all, to_purge) = store
                .catalog
                .read(|it| Ok((segments::all(it, tenant)?, segments::to_purge(it, tenant)?)))?;
            all.iter()
                .filter(|it| to_purge.contains(&it.id.id))
                .for_each(|segment| self.attempt(|pass| pass.tend(segment, true)));
        }
        Ok(())
    }

    /// A record's secret goes when its time is up, and a file when that of its last record is.
    fn expire_cold(&mut self, Segment { id, .. }: &Segment) -> Result<()> {
        let (
            Self {
                store, tenant, now, ..
            },
            by,
        ) = (&*self, self.keeping.retention.cold.before(self.now));
        let ((due, all), files) = store
            .catalog
            .read(|it| Ok((cold::count_due(it, id, by, *now)?, segments::files(it, id)?)))?;
        if due > 0 && self.mode != Mode::DryRun {
            store.catalog.write(|it| {
                cold::all_in(it, id)?;
                cold::expire(it, tenant, id, by, *now)?;
                let (mut notes, retention) =
                    (Notes::at(*now), self.keeping.retention.cold.to_string());
                notes.add(
                    None,
                    Event::ColdExpired {
                        file: id.name.clone(),
                        records: due,
                        retention,
                    },
                );
                (due == all)
                    .then(|| segments::remove(it, id))
                    .transpose()
                    .and_then(|_| notes.post(it, tenant))
            })?;
            store.retire(Vec::from_iter(
                (due == all).then(|| store.objects.tables(id)),
            ));
        }
        self.tended.cold_expired += due;
        self.tended.bytes_freed += files
            .iter()
            .filter(|_| due == all)
            .map(|file| file.size)
            .sum::<u64>();
        Ok(())
    }
}
