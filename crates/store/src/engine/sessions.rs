//! Reads runs as the turns of their sessions, for rules that look back at earlier turns.

mod plan;

use std::ops::ControlFlow;

use foldhash::HashMap;
use untaken_model::{Overview, Run, RunId, Text, Time};

use self::plan::{Stretch, Turn};
use super::{ScanOptions, Snapshot};
use crate::error::Result;
use crate::format::{OverviewFilter, Projection};
use crate::session_key::session_key;

/// The columns of the overview that [`session_key`] reads.
pub(super) const SESSION_COLUMNS: [&str; 2] = ["session", "thread"];

pub struct SessionTurn {
    pub run: Run,
    pub arrived_at: Time,
    /// True for the first run of a session, and for a run that has no session.
    pub is_first: bool,
}

/// What a filter keeps.
struct Listing {
    /// The turns of the sessions in which it keeps a run, sorted.
    turns: Vec<Turn>,
    /// How many of the runs that it keeps have no session.
    lone_runs: u64,
}

impl Snapshot {
    /// Like [`Snapshot::scan`], with the runs of each session together and in order. If the filter
    /// keeps one run of a session, all of them are visited.
    ///
    /// Each run is decoded once. Those that wait for the rest of their sessions take about
    /// `max_waiting_bytes` at most. Besides that, each run that has a session takes some 60 bytes.
    pub fn visit_sessions(
        &self,
        options: &ScanOptions<'_>,
        max_waiting_bytes: u64,
        mut visit: impl FnMut(SessionTurn) -> ControlFlow<()>,
    ) -> Result<()> {
        let Listing { turns, lone_runs } = self.list_turns(options)?;
        // A run may be visited long after it is read, so the progress counts visits.
        options.monitor.add_total(turns.len() as u64 + lone_runs);
        let mut visit = |turn| {
            visit(turn)?;
            options.monitor.add_done(1);
            ControlFlow::Continue(())
        };

        let passes = plan::plan_passes(&turns, max_waiting_bytes);
        for (index, stretches) in passes.iter().enumerate() {
            let pass = Pass::new(stretches, index == 0);
            if pass.run(self, options, &mut visit)?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// This reads only a few columns.
    fn list_turns(&self, options: &ScanOptions<'_>) -> Result<Listing> {
        let filter = options.filter.as_ref();
        let listing = ScanOptions {
            filter: None,
            projection: Projection::default()
                .with_columns::<Overview>(&SESSION_COLUMNS)
                .with_columns::<Overview>(&["started_at", "spans", "actions"])
                .with_columns::<Overview>(filter.map_or(&[], |filter| &filter.columns)),
            monitor: options.monitor.without_progress(),
        };

        let mut turns = Vec::new();
        let mut lone_runs = 0;
        let mut session_numbers: HashMap<Text, u32> = HashMap::default();
        let mut is_kept = Vec::new();
        self.scan(&listing, |run, arrived_at| {
            let Some(key) = session_key(&run, self.keys.as_deref()) else {
                lone_runs += u64::from(filter.is_none_or(|filter| (filter.keeps)(run, arrived_at)));
                return ControlFlow::Continue(());
            };
            let session = *session_numbers.entry(key).or_insert(is_kept.len() as u32);
            is_kept.resize(session_numbers.len(), false);
            turns.push(Turn {
                session,
                started_at: run.overview.started_at,
                run_id: run.run_id,
                position: turns.len() as u32,
                bytes: estimate_bytes(&run.overview),
            });
            if !is_kept[session as usize] {
                is_kept[session as usize] =
                    filter.is_none_or(|filter| (filter.keeps)(run, arrived_at));
            }
            ControlFlow::Continue(())
        })?;
        turns.retain(|turn| is_kept[turn.session as usize]);
        turns.sort_unstable();
        Ok(Listing { turns, lone_runs })
    }
}

/// One scan, which reads the runs of some stretches.
struct Pass<'p> {
    stretches: &'p [Stretch<'p>],
    /// Each of their runs with the index of its stretch, in the order of the runs' ids.
    stretch_of_run: Vec<(RunId, u32)>,
    /// Whether it also reads the runs that have no session.
    reads_lone_runs: bool,
}

impl<'p> Pass<'p> {
    fn new(stretches: &'p [Stretch<'p>], reads_lone_runs: bool) -> Self {
        let mut stretch_of_run = Vec::new();
        for (stretch, index) in stretches.iter().zip(0..) {
            stretch_of_run.extend(stretch.turns.iter().map(|turn| (turn.run_id, index)));
        }
        stretch_of_run.sort_unstable();
        Self {
            stretches,
            stretch_of_run,
            reads_lone_runs,
        }
    }

    fn find_stretch(&self, run_id: RunId) -> Option<usize> {
        let runs = &self.stretch_of_run;
        let found = runs.binary_search_by_key(&run_id, |&(run_id, _index)| run_id);
        Some(runs[found.ok()?].1 as usize)
    }

    fn narrow<'a>(&'a self, options: &'a ScanOptions<'_>) -> ScanOptions<'a> {
        let filter = options.filter.as_ref();
        let mut columns = Vec::new();
        if self.reads_lone_runs {
            columns.extend(SESSION_COLUMNS);
            columns.extend(filter.iter().flat_map(|filter| &filter.columns));
        }
        let keeps = move |run: Run, arrived_at| {
            if self.reads_lone_runs && run.overview.thread().is_none() {
                return filter.is_none_or(|filter| (filter.keeps)(run, arrived_at));
            }
            self.find_stretch(run.run_id).is_some()
        };
        ScanOptions {
            filter: Some(OverviewFilter {
                columns,
                keeps: Box::new(keeps),
            }),
            projection: options
                .projection
                .clone()
                .with_columns::<Overview>(&["started_at"]),
            monitor: options.monitor.without_progress(),
        }
    }

    fn run(
        &self,
        snapshot: &Snapshot,
        options: &ScanOptions<'_>,
        visit: &mut impl FnMut(SessionTurn) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let mut waiting: HashMap<usize, Vec<SessionTurn>> = HashMap::default();
        let mut add_run = |run: Run, arrived_at| {
            let found = self.find_stretch(run.run_id);
            let turn = SessionTurn {
                run,
                arrived_at,
                is_first: found.is_none(),
            };
            let Some(index) = found else {
                return visit(turn);
            };
            let stretch = &self.stretches[index];
            let turns = waiting.entry(index).or_default();
            turns.push(turn);
            if turns.len() < stretch.turns.len() {
                return ControlFlow::Continue(());
            }

            let mut turns = waiting.remove(&index).unwrap_or_default();
            turns.sort_by_key(|turn| (turn.run.overview.started_at, turn.run.run_id));
            turns[0].is_first = stretch.starts_session;
            for turn in turns {
                options.monitor.flow()?;
                visit(turn)?;
            }
            ControlFlow::Continue(())
        };

        let mut flow = ControlFlow::Continue(());
        snapshot.scan(&self.narrow(options), |run, arrived_at| {
            flow = add_run(run, arrived_at);
            flow
        })?;
        Ok(flow)
    }
}

/// An action comes with rows in several other tables.
fn estimate_bytes(overview: &Overview) -> u32 {
    let count = |rows: i64| u32::try_from(rows).unwrap_or(u32::MAX);
    let spans = count(overview.spans).saturating_mul(400);
    let actions = count(overview.actions).saturating_mul(1500);
    spans.saturating_add(actions).saturating_add(1000)
}
