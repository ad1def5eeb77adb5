//! Every run in turn, a bounded number in memory at a time.

use foldhash::HashMap;
use untaken_model::{Run, RunId, Tenant, Time};

use crate::Store;
use crate::catalog::{gone, pending, segments};
use crate::error::{Error, Result};

/// How many rows may wait in memory for the other runs of their sessions.
const MAX_WAITING: usize = 50_000;

/// A session's runs as their starts, ids and arrivals, and those of them that have been read.
#[derive(Default)]
struct Turns {
    order: Vec<(Option<Time>, RunId, Time)>,
    read: Vec<(Run, Time)>,
}

fn rows(run: &Run) -> usize {
    1 + run.spans.len() + run.actions.len() + run.candidates.len() + run.influences.len()
}

impl Store {
    /// Visits the latest version of each run of the hot tier once, with when it arrived. Settling waits meanwhile, so that no run
    /// moves between segments.
    pub fn each_run(&self, tenant: &Tenant, mut visit: impl FnMut(Run, Time)) -> Result<()> {
        let _settling = self.alone()?;
        let (all, unsettled) = self
            .catalog
            .read(|it| Ok((segments::all(it, tenant)?, pending::by_run(it, tenant)?)))?;
        let unsettled: HashMap<_, _> = unsettled
            .iter()
            .map(|chunks| (chunks[0].run_id, chunks[0].arrived_at))
            .collect();
        for segment in &all {
            let (mut receipts, files) = self.catalog.read(|it| {
                Ok((
                    segments::receipts_in(it, &segment.id)?,
                    segments::files(it, &segment.id)?,
                ))
            })?;
            if receipts.len() as u64 + segment.superseded_runs < segment.runs {
                return Err(Error::damaged(
                    "the catalog".as_ref(),
                    "it has lost the receipt of a run",
                ));
            }
            receipts.retain(|receipt| !unsettled.contains_key(&receipt.run_id));
            self.reader(&segment.id, &files)
                .each(receipts, |receipt, run| {
                    run.into_iter()
                        .for_each(|run| visit(run, Time(receipt.arrived_at)));
                    Ok(())
                })?;
        }
        unsettled.into_iter().try_for_each(|(run_id, arrived_at)| {
            let receipt = self
                .catalog
                .read(|it| segments::receipt(it, tenant, run_id))?;
            match self.run(tenant, run_id) {
                Err(Error::OnlyLogs(_)) => Ok(()),
                // Its pending records were repeats.
                Ok(run)
                    if run.spans.is_empty()
                        && receipt.is_none()
                        && self
                            .catalog
                            .read(|it| gone::find(it, tenant, run_id))?
                            .is_some() =>
                {
                    Ok(())
                }
                run => {
                    run.map(|run| visit(run, Time(receipt.map_or(arrived_at, |it| it.arrived_at))))
                }
            }
        })
    }

    /// Those of these runs that the hot tier has, as they last settled.
    pub(crate) fn settled_runs(&self, tenant: &Tenant, ids: &[RunId]) -> Result<Vec<Run>> {
        let (_pin, mut runs) = (self.retired.pin(), Vec::new());
        self.catalog.read(|it| {
            let receipts = ids
                .iter()
                .filter_map(|&run_id| segments::receipt(it, tenant, run_id).transpose());
            let mut receipts: Vec<_> = receipts.collect::<Result<_>>()?;
            receipts.sort_by_key(|receipt| receipt.segment.id);
            receipts
                .chunk_by(|a, b| a.segment.id == b.segment.id)
                .try_for_each(|together| {
                    let segment = &together[0].segment;
                    self.reader(segment, &segments::files(it, segment)?).each(
                        together.to_vec(),
                        |_, run| {
                            runs.extend(run);
                            Ok(())
                        },
                    )
                })
        })?;
        Ok(runs)
    }

    /// Those of these runs that the hot tables show.
    pub fn runs(&self, tenant: &Tenant, ids: &[RunId]) -> Result<Vec<Run>> {
        let (mut settled, mut runs) = (Vec::new(), Vec::new());
        for &run_id in ids {
            match self
                .catalog
                .read(|it| pending::of_run(it, tenant, run_id))?
                .is_empty()
            {
                true => settled.push(run_id),
                false => runs.push(self.run(tenant, run_id)?),
            }
        }
        runs.extend(self.settled_runs(tenant, &settled)?);
        Ok(runs)
    }

    /// As [`Store::each_run`], with the runs of a session together and in order. The flag is set for the first of each. It reads
    /// the store twice, and remembers the id of each run that has a session.
    pub fn each_session(
        &self,
        tenant: &Tenant,
        mut visit: impl FnMut(Run, Time, bool),
    ) -> Result<()> {
        let mut sessions: HashMap<_, Turns> = HashMap::default();
        let keys = self.keys_if_any(tenant)?;
        let session_of = |run: &Run| crate::turns::session_key(run, keys.as_deref());
        self.each_run(tenant, |run, arrived_at| match session_of(&run) {
            Some(session) => {
                let turn = (run.overview.started_at, run.run_id, arrived_at);
                sessions.entry(session).or_default().order.push(turn)
            }
            None => visit(run, arrived_at, true),
        })?;
        let mut waiting = 0;
        if !sessions.is_empty() {
            self.each_run(tenant, |run, arrived_at| {
                let session = session_of(&run).unwrap_or_default();
                let Some(Turns { order, read }) = sessions.get_mut(session.as_str()) else {
                    return;
                };
                if read.len() + 1 < order.len() && waiting > MAX_WAITING {
                    return;
                }
                waiting += rows(&run);
                read.push((run, arrived_at));
                if read.len() == order.len() {
                    read.sort_by_key(|(run, _)| (run.overview.started_at, run.run_id));
                    waiting -= read.iter().map(|(run, _)| rows(run)).sum::<usize>();
                    read.drain(..)
                        .enumerate()
                        .for_each(|(at, (run, arrived_at))| visit(run, arrived_at, at == 0));
                    sessions.remove(session.as_str());
                }
            })?;
        }
        // These were too long, or too far apart, to wait for.
        for Turns { mut order, .. } in sessions.into_values() {
            order.sort_unstable();
            for (at, (_, run_id, arrived_at)) in order.into_iter().enumerate() {
                visit(self.run(tenant, run_id)?, arrived_at, at == 0);
            }
        }
        Ok(())
    }
}
