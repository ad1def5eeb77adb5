//! Gives a shift's signal to the first runs that show it.

use untaken_findings::FindingRun;
use untaken_findings::across_runs::RunProfile;
use untaken_model::{Effect, RunId};

use super::writer::SignalWriter;
use crate::catalog::shifts::{self, StoredShift};
use crate::error::Result;

/// A shift may show in most runs from then on. If all of them had its signal, none could be sampled out.
const MAX_RUNS: usize = 1000;

#[derive(Default)]
pub(crate) struct ShiftRuns {
    pub(crate) runs: Vec<FindingRun>,
}

impl ShiftRuns {
    pub(crate) fn consider(&mut self, stored: &StoredShift, run_id: RunId, profile: &RunProfile) {
        if stored
            .marked_until
            .is_some_and(|until| profile.began_at > until)
        {
            return;
        }
        if let Some(signal) = profile
            .conduct
            .as_ref()
            .and_then(|conduct| stored.shift.signal_of(conduct))
        {
            self.runs.push(FindingRun {
                run_id,
                began_at: profile.began_at,
                span_id: signal.span_id,
            });
        }
        if self.runs.len() >= 2 * MAX_RUNS {
            self.keep_first();
        }
    }

    fn keep_first(&mut self) {
        self.runs
            .sort_unstable_by_key(|run| (run.began_at, run.run_id));
        self.runs.truncate(MAX_RUNS);
    }

    pub(crate) fn mark(
        mut self,
        writer: &mut SignalWriter<'_>,
        mut stored: StoredShift,
    ) -> Result<()> {
        if self.runs.is_empty() {
            return Ok(());
        }
        self.keep_first();
        let subject = stored.shift.subject();
        writer.look_up(self.runs.iter().map(|run| run.run_id))?;
        for run in self.runs {
            writer.add_derived(&stored.workflow, &subject, run, Effect::Unknown)?;
        }

        let marked = writer.latest(&stored.finding, 2 * MAX_RUNS)?;
        let Some(excess) = marked.len().checked_sub(MAX_RUNS) else {
            return Ok(());
        };
        for signal in &marked[..excess] {
            writer.retract(&stored.workflow, &subject, signal.run.run_id)?;
        }
        stored.marked_until = Some(marked[excess].run.began_at);
        shifts::save(writer.tx, writer.tenant, &stored)
    }
}
