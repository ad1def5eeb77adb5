//! A long run that is reopened many times costs in step with its length, and keeps every promise.

use std::ops::Range;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Run, Time};
use untaken_store::{DuplicateCheck, SettleScope};
use untaken_testkit::spans::{Span, agent, attributes, calls, event, logs, run_id, tool};

use crate::test_store::{NOW, TestStore};

const RUN: u64 = 1;

fn minutes_later(minutes: i64) -> Time {
    seconds_later(minutes * 60)
}

fn seconds_later(seconds: i64) -> Time {
    Time(NOW.0 + seconds * 1_000_000_000)
}

fn steps(numbers: Range<u64>) -> Vec<Value> {
    let step = |number| {
        tool(
            number + 2,
            "edit_file",
            json!({ "line": number }),
            json!("ok"),
        )
    };
    numbers.map(|number| step(number).in_run(RUN)).collect()
}

impl TestStore {
    /// The run has 1,000 steps that have settled, and ten that have been deferred.
    fn with_deferred_steps() -> Self {
        let store = Self::new();
        store.append(&steps(0..1000));
        store.settle();
        store.append(&[steps(1000..1005), calls(2, &["get_order"])].concat());
        store.append(&steps(1005..1010));
        assert_eq!(store.settle_ready(minutes_later(2)), 1);
        assert_eq!(store.pending_records(), 10);
        store
    }

    /// Appends one event of a Claude Code session for each of these seconds.
    fn append_events(&self, name: &str, seconds: Range<i64>) {
        let event = |second: i64| {
            let plain = json!({
                "event.name": name, "session.id": "session-1", "prompt": "Tidy up",
                "input_tokens": 10, "output_tokens": 5,
            });
            let time = NOW.0 + (second - 10_000) * 1_000_000_000;
            json!({ "timeUnixNano": time.to_string(), "attributes": attributes(&plain) })
        };
        let logs = json!({
            "scope": { "name": "com.anthropic.claude_code.events" },
            "logRecords": Vec::from_iter(seconds.map(event)),
        });
        let body = json!({ "resourceLogs": [{ "scopeLogs": [logs] }] }).to_string();
        self.append_logs(body);
    }

    fn append_logs(&self, body: String) {
        let mut batch = Batch::new(Limits::default());
        otlp::decode(Signal::Logs, Encoding::Json, body.into(), &mut batch).unwrap();
        let engine = &self.store.engine;
        let report = engine.append(&self.tenant, batch, DuplicateCheck::Later, NOW);
        report.unwrap();
    }

    /// Returns how many runs settled.
    fn settle_ready(&self, now: Time) -> u64 {
        let report = self.store.engine.settle(SettleScope::OwnShard, now);
        report.unwrap().runs
    }

    fn pending_records(&self) -> u64 {
        let counts = self.store.engine.record_counts(&self.tenant);
        counts.unwrap().pending
    }

    fn count_batch_files(&self) -> usize {
        // A round of settling deletes the files that the one before it has retired.
        self.settle_ready(NOW);
        self.folder
            .path()
            .join("batches")
            .read_dir()
            .unwrap()
            .count()
    }

    fn long_run(&self) -> Run {
        self.read_runs([RUN]).remove(0)
    }
}

#[test]
fn all_the_large_versions_of_a_run_cost_a_fixed_multiple_of_the_last() {
    let store = TestStore::new();
    store.append(&steps(0..1000));
    store.settle();

    let mut sizes_written = Vec::new();
    for start in (1000..2500).step_by(50) {
        store.append(&steps(start..start + 50));
        if store
            .store
            .engine
            .settle(SettleScope::Due, NOW)
            .unwrap()
            .runs
            > 0
        {
            sizes_written.push(start + 50);
        }
    }
    assert_eq!(sizes_written, [1250, 1600, 2000, 2500]);
}

#[test]
fn a_run_reads_the_same_with_deferred_records_as_when_it_is_sent_at_once() {
    let at_once = TestStore::new();
    at_once.append(&steps(0..1010));
    let outline = |run: Run| Vec::from_iter(run.actions.into_iter().map(|action| action.args));
    let expected = outline(at_once.long_run());

    let store = TestStore::with_deferred_steps();
    store.append(&steps(995..1003));
    store
        .store
        .engine
        .settle(SettleScope::Due, seconds_later(150))
        .unwrap();
    assert_eq!(store.pending_records(), 18);
    let deferred = store.long_run();
    assert_eq!(store.scan(&Default::default())[0], deferred);

    store.settle();
    assert_eq!(store.long_run(), deferred);
    assert_eq!(outline(deferred), expected);
    let counts = store.store.engine.record_counts(&store.tenant).unwrap();
    assert_eq!([counts.pending, counts.duplicate], [0, 8]);
}

#[test]
fn deferred_records_keep_no_other_batch_and_raise_no_alarm() {
    let store = TestStore::with_deferred_steps();
    assert_eq!(store.count_batch_files(), 1);
    let engine = &store.store.engine;
    assert_eq!(
        engine.oldest_pending_arrival(&store.tenant, NOW).unwrap(),
        None
    );

    let overdue = engine.oldest_pending_arrival(&store.tenant, minutes_later(70));
    assert_eq!(overdue.unwrap(), Some(minutes_later(3)));
}

#[test]
fn deferred_records_wait_a_minute_for_each_thousand_records_of_their_run() {
    for thousands in [1, 3] {
        let store = TestStore::new();
        let stored = thousands as u64 * 1000;
        store.append(&steps(0..stored));
        store.settle();
        store.append(&steps(stored..stored + 1));
        assert_eq!(store.settle_ready(minutes_later(2)), 0);

        // A later addition does not put the deadline off.
        store.append(&steps(stored + 1..stored + 2));
        let deadline = (2 + thousands) * 60;
        assert_eq!(store.settle_ready(seconds_later(deadline - 1)), 0);
        assert_eq!(store.settle_ready(seconds_later(deadline + 5)), 1);
        assert_eq!(store.pending_records(), 0);
    }
}

/// Plays a server's rounds of settling while a reader waits, and returns what it then lists.
fn count_findings_after_waiting(store: &TestStore, now: Time) -> usize {
    let findings = &store.store.findings;
    let limit = Duration::from_secs(60);
    let started = Instant::now();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| findings.wait_for_server(&store.tenant, now, limit));
        while !reader.is_finished() {
            store.settle_ready(now);
            findings.update(&store.tenant, now, &|| false).unwrap();
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    assert!(started.elapsed() < limit);
    findings.list(&store.tenant, now).unwrap().len()
}

#[test]
fn a_reader_of_findings_has_small_additions_settle_whether_or_not_they_were_deferred_yet() {
    for is_deferred in [false, true] {
        let store = TestStore::with_deferred_steps();
        let now = seconds_later(130);
        assert_eq!(count_findings_after_waiting(&store, now), 0);

        let refund = |number| {
            let order = json!({ "order_id": "ORD-1234" });
            tool(number, "issue_refund", order, json!("ok")).in_run(RUN)
        };
        store.append(&[refund(5000), refund(5001)]);
        let later = minutes_later(5);
        if is_deferred {
            assert_eq!(store.settle_ready(later), 0);
        }
        assert_eq!(count_findings_after_waiting(&store, later), 1);
        assert_eq!(store.pending_records(), 0);
    }
}

#[test]
fn a_note_or_an_experiment_is_never_deferred() {
    let label = json!({ "gen_ai.evaluation.score.label": "wrong" });
    for name in ["gen_ai.evaluation.result", "untaken.experiment"] {
        let store = TestStore::with_deferred_steps();
        let attributes = attributes(&label);
        let record = json!({ "traceId": run_id(RUN), "eventName": name, "attributes": attributes });
        store.append_logs(logs(&[record]));
        assert_eq!(store.settle_ready(minutes_later(2)), 1, "{name}");
    }

    let store = TestStore::with_deferred_steps();
    let step = steps(1010..1011).remove(0);
    store.append(&[step.set("events", event("gen_ai.evaluation.result", label))]);
    assert_eq!(store.settle_ready(minutes_later(2)), 1);
}

#[test]
fn deferred_records_settle_when_their_run_ends() {
    let store = TestStore::with_deferred_steps();
    store.append(&[agent().in_run(RUN)]);
    assert_eq!(store.settle_ready(minutes_later(2)), 1);
    assert_eq!(store.pending_records(), 0);
}

#[test]
fn erasing_a_run_deletes_its_deferred_records() {
    let store = TestStore::with_deferred_steps();
    assert!(!store.erase(RUN).lingers);
    assert_eq!(store.pending_records(), 0);
    assert_eq!(store.count_batch_files(), 0);
}

#[test]
fn nothing_is_deferred_past_the_time_at_which_its_run_expires() {
    let store = TestStore::new();
    store.append(&steps(0..1000));
    store.settle();
    store.append(&steps(1000..1010));
    let shortly_before_expiry = seconds_later(14 * 24 * 3600 - 30);
    assert_eq!(store.settle_ready(shortly_before_expiry), 1);
}

#[test]
fn the_latest_prompt_of_a_coding_session_decides_whether_its_records_wait() {
    let store = TestStore::new();
    store.append_events("user_prompt", 0..1);
    store.append_events("api_request", 1..3);
    store.append_events("user_prompt", 100..101);
    store.append_events("api_request", 101..1200);
    store.settle();
    store.append_events("api_request", 1200..1210);
    assert_eq!(store.settle_ready(minutes_later(2)), 0);
    let runs = store.scan(&Default::default());
    let model_calls = runs.iter().map(|run| run.overview.model_calls);
    assert_eq!(model_calls.max(), Some(1109));

    store.append_events("user_prompt", 2000..2001);
    store.settle();
    store.append_events("api_request", 2001..2003);
    assert_eq!(store.settle_ready(minutes_later(2)), 1);
}
