//! The random events of the simulation. Each is applied to both the store and the model.

use rand::Rng;
use serde_json::{Value, json};
use untaken_model::{RunId, Time};
use untaken_retention::Pin;
use untaken_store::{DuplicateCheck, EraseRequest, PassMode, SettleScope};
use untaken_testkit::spans::{Span, calls, run_id, tool};

use super::{HOT_LIFETIME, LateFailure, SentRun, Simulation};
use crate::harness::{append_spans, test_requester};
use crate::retention::{DAY, MINUTE};

/// By default, sampling leaves a run alone for this long after it arrives.
const SAMPLING_GRACE: i64 = 60 * MINUTE;

impl Simulation {
    /// Lets time pass, sends some runs, perhaps does one other thing, and then does the upkeep.
    pub(super) fn step(&mut self) {
        let longest_wait = if self.random.random() {
            40 * MINUTE
        } else {
            24 * DAY
        };
        self.now += self.random.random_range(0..longest_wait);

        for _ in 0..self.random.random_range(0..4) {
            self.send_new_run();
        }
        self.random_event();

        if self.random.random_bool(0.3) {
            self.settle_and_apply_retention(SettleScope::All, PassMode::Requested);
        } else {
            self.settle_and_apply_retention(SettleScope::Ready, PassMode::Scheduled);
        }
    }

    fn random_event(&mut self) {
        let roll = self.random.random_range(0..20);
        match (roll, self.pick_recent_run()) {
            (0..4, Some(index)) => self.send_duplicates(index),
            (4..9, Some(index)) => self.send_late_failure(index),
            (9..11, Some(index)) => self.pin(index),
            (11, Some(recent_index)) => {
                let index = if self.random.random() {
                    recent_index
                } else {
                    self.random.random_range(0..self.runs.len())
                };
                self.erase(index);
            }
            (12..14, _) => self.restart(),
            _ => {}
        }
    }

    /// Picks one of the last few runs, and returns its index if the store must still remember it.
    fn pick_recent_run(&mut self) -> Option<usize> {
        let runs_back = self.random.random_range(1..12);
        let index = self.runs.len().checked_sub(runs_back)?;
        let age = self.now - self.runs[index].first_arrival;
        (age < HOT_LIFETIME).then_some(index)
    }

    fn send(&mut self, spans: &[Value]) {
        let check = if self.random.random() {
            DuplicateCheck::Now
        } else {
            DuplicateCheck::Later
        };
        append_spans(self.store(), spans, check, Time(self.now));
        self.records_sent += spans.len() as u64;
    }

    fn send_new_run(&mut self) {
        let number = self.runs.len() as u64 + 1;
        let has_write = self.random.random_bool(0.2);
        let mut tools = vec!["look", "look"];
        if has_write {
            tools.push("pay");
        }
        let spans = calls(number, &tools);

        self.send(&spans);
        self.runs.push(SentRun {
            id: RunId::from_hex(&run_id(number)).unwrap(),
            first_arrival: self.now,
            last_arrival: self.now,
            spans,
            action_count: tools.len(),
            has_write,
            ..SentRun::default()
        });
    }

    /// Sends all but the first of a run's spans again.
    fn send_duplicates(&mut self, index: usize) {
        let duplicates = self.runs[index].spans[1..].to_vec();
        self.send(&duplicates);
    }

    fn send_late_failure(&mut self, index: usize) {
        if self.runs[index].late_failure.is_some() {
            return;
        }
        let failure = tool(50, "look", json!({}), json!("no"))
            .failing("timed out")
            .in_run(index as u64 + 1);
        self.send(std::slice::from_ref(&failure));

        let run = &mut self.runs[index];
        run.spans.push(failure);
        run.action_count += 1;
        run.last_arrival = self.now;
        run.late_failure = Some(LateFailure {
            position: run.action_count,
            finds_run_whole: run.has_write || self.now - run.first_arrival < SAMPLING_GRACE,
        });
    }

    fn pin(&mut self, index: usize) {
        if self.runs[index].is_erased {
            return;
        }
        let is_hold = self.random.random_bool(0.3);
        let until = self.now + self.random.random_range(0..900 * DAY);
        let pin = Pin {
            run_id: self.runs[index].id,
            payloads: false,
            hold: is_hold,
            until: Some(Time(until)),
            rule: None,
        };

        // The store refuses a pin on a run that is gone, and one that would weaken a legal hold.
        let outcome =
            self.store()
                .retention
                .pin(&self.tenant, pin, &test_requester(Time(self.now)));
        if outcome.is_ok() {
            self.runs[index].pinned_until = until;
            self.runs[index].is_held = is_hold;
        }
    }

    fn erase(&mut self, index: usize) {
        let request = EraseRequest {
            run_ids: &[self.runs[index].id],
            subject: None,
            is_dry_run: false,
        };
        let report = self
            .store()
            .retention
            .erase(&self.tenant, request, &test_requester(Time(self.now)))
            .unwrap();

        let run = &mut self.runs[index];
        if run.is_held && run.pinned_until > self.now {
            assert_eq!(report.held, [run.id]);
        } else {
            assert_eq!(report.held, []);
            run.is_erased = true;
        }
    }
}
