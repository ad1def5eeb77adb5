//! Compares the simulation's store with its model.

use std::ops::ControlFlow;

use arrow::array::RecordBatch;
use untaken_model::table::Row;
use untaken_model::{Action, Aggregate, Status, Time};
use untaken_retention::RecordCounts;

use super::{HOT_LIFETIME, LateFailure, SentRun, Simulation};

#[derive(Debug, Default, PartialEq)]
struct AggregateTotals {
    runs: i64,
    calls: i64,
    failed_calls: i64,
}

impl Simulation {
    pub(super) fn record_counts(&self) -> RecordCounts {
        self.store().engine.record_counts(&self.tenant).unwrap()
    }

    /// Checks that each record has exactly one outcome, and that the aggregates count each run and
    /// each call once, whatever has been deleted.
    pub(super) fn check_counts(&self) {
        let counts = self.record_counts();
        let outcomes = [
            counts.pending,
            counts.stored,
            counts.duplicate,
            counts.rejected,
            counts.sampled_out,
            counts.expired,
            counts.erased,
        ];
        assert_eq!(counts.received, self.records_sent);
        assert_eq!(
            outcomes.iter().sum::<u64>(),
            self.records_sent,
            "{counts:?}"
        );

        // A record that is pending may yet turn out to be a duplicate.
        if counts.pending == 0 {
            let distinct_records: u64 = self.runs.iter().map(|run| run.spans.len() as u64).sum();
            assert_eq!(counts.received - counts.duplicate, distinct_records);
        }

        assert_eq!(self.stored_totals(), self.expected_totals());
        self.check_findings();
    }

    /// Checks that each finding counts its runs, and that those are stored and have their failure.
    fn check_findings(&self) {
        let findings = &self.store().findings;
        for finding in findings.list(&self.tenant, Time(self.now)).unwrap() {
            let run_ids = findings.run_ids(&self.tenant, &finding.id).unwrap();
            assert_eq!(finding.runs, run_ids.len() as u64);
            for run in self.runs.iter().filter(|run| run_ids.contains(&run.id)) {
                assert!(!run.is_erased, "{} was erased", run.id);
                assert!(run.late_failure.is_some(), "{}: {}", run.id, finding.title);
            }
        }
    }

    fn stored_totals(&self) -> AggregateTotals {
        let mut totals = AggregateTotals::default();
        let mut add_batch = |batch: RecordBatch| {
            for row in untaken_store::rows::<Aggregate>(&batch).unwrap() {
                totals.runs += row.runs;
                totals.calls += row.calls;
                if row.status == Some(Status::Failed) {
                    totals.failed_calls += row.calls;
                }
            }
            ControlFlow::Continue(())
        };
        self.store()
            .stream_table(
                &self.tenant,
                &Aggregate::TABLE,
                Time(self.now),
                &mut add_batch,
            )
            .unwrap();
        totals
    }

    fn expected_totals(&self) -> AggregateTotals {
        let mut totals = AggregateTotals::default();
        for run in &self.runs {
            totals.runs += 1;
            totals.calls += run.action_count as i64;
            if run.late_failure.is_some() {
                totals.failed_calls += 1;
            }
        }
        totals
    }

    /// Checks that the store has all that it must keep, and nothing that it should have deleted.
    pub(super) fn check_runs(&self) {
        self.check_nothing_is_overdue();
        for run in &self.runs {
            let actions = match self.store().engine.read_run(&self.tenant, run.id) {
                Ok(stored) => stored.actions,
                Err(_) => Vec::new(),
            };
            self.check_lifetime(run, &actions);
            self.check_contents(run, &actions);
        }
    }

    fn check_nothing_is_overdue(&self) {
        let status = self
            .store()
            .retention
            .status(&self.tenant, self.config.clone(), Time(self.now))
            .unwrap();
        if status.records.pending == 0 {
            assert_eq!(status.payloads.overdue, 0);
            assert_eq!(status.hot.overdue, 0);
            assert_eq!(status.cold.overdue, 0);
        }
    }

    fn is_pinned(&self, run: &SentRun) -> bool {
        run.pinned_until > self.now && !run.is_erased
    }

    /// A write stays for as long as the cold tier or a pin keeps it. After that nothing stays.
    fn check_lifetime(&self, run: &SentRun, actions: &[Action]) {
        let cold_cutoff = self.config.retention.cold.before(Time(self.now)).0;
        let is_pinned = self.is_pinned(run);
        if run.has_write && (run.first_arrival > cold_cutoff || is_pinned) {
            let has_write = actions.iter().any(|action| action.name == "pay");
            assert!(has_write, "{} lost its write", run.id);
        }
        if run.last_arrival <= cold_cutoff && !is_pinned {
            assert!(actions.is_empty(), "{} outlived its time", run.id);
        }
    }

    fn check_contents(&self, run: &SentRun, actions: &[Action]) {
        let is_hot = self.now - run.first_arrival < HOT_LIFETIME;
        if run.is_erased {
            for action in actions {
                let digest = action.args_digest.as_deref();
                assert!(
                    matches!(digest, None | Some("<erased>")),
                    "{} was erased",
                    run.id
                );
            }
        } else if is_hot && let Some(failure) = run.late_failure {
            check_failure_is_kept(run, failure, actions);
        } else if self.is_pinned(run) {
            assert!(!actions.is_empty(), "{} was pinned", run.id);
        }
    }
}

fn check_failure_is_kept(run: &SentRun, failure: LateFailure, actions: &[Action]) {
    let has_failure = actions.iter().any(|action| {
        action.status == Status::Failed && action.position == failure.position as i64
    });
    assert!(has_failure, "{} lost its failure", run.id);
    if failure.finds_run_whole {
        assert_eq!(actions.len(), failure.position, "{} is not whole", run.id);
    }
}
