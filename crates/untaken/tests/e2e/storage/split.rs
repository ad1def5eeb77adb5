//! The runs of one trace are stored, read and erased apart, however their spans arrive.

use serde_json::{Value, json};
use untaken_ingest::otlp::SummaryRequest;
use untaken_model::{Run, RunId, Tenant, Time};
use untaken_store::{DuplicateCheck, SettleScope, Store};
use untaken_testkit::spans::{RUN, Span, attributes, id, logs, request, span, tool};

use crate::harness::{Folder, append_spans, gate, items, text};

const NAMES: [&str; 3] = ["ann", "bo", "cy"];
const VERIFY_FIRST: &str = "action = 'issue_refund'; only_after = 'verify_identity'";
const ACTIONS: &str = "SELECT session, name FROM actions JOIN runs USING (run_id) ORDER BY 1, 2";

fn cron() -> Value {
    span(1, 0, "cron", json!({})).during(0, 100_000)
}

fn number_of(customer: usize) -> u64 {
    10 * (customer as u64 + 1)
}

fn agent(customer: usize) -> Value {
    let number = number_of(customer);
    let plain = json!({
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.conversation.id": format!("chat-{customer}"),
    });
    span(number, 1, "invoke_agent", plain).during(10 * number, 10 * number + 90)
}

fn call(customer: usize, step: u64, name: &str) -> Value {
    let number = number_of(customer);
    let arguments = json!({ "email": format!("{}@example.com", NAMES[customer]) });
    tool(number + step, name, arguments, json!("ok")).set("parentSpanId", id(number))
}

fn refund(customer: usize) -> Value {
    call(customer, 2, "issue_refund")
}

/// Only the first customer is verified.
fn whole_trace() -> Vec<Value> {
    let mut spans = vec![call(0, 1, "verify_identity")];
    for customer in 0..NAMES.len() {
        spans.extend([refund(customer), agent(customer)]);
    }
    spans.push(cron());
    spans
}

fn erase(folder: &Folder, flag: &str, subject: &str) -> usize {
    let report = folder.run(&["erase", flag, subject, "--yes", "--json"]);
    items(&report.json()["runs"]).len()
}

fn all_runs(store: &Store) -> Vec<Run> {
    let mut runs = Vec::new();
    let visit = |run, _arrived_at| {
        runs.push(run);
        std::ops::ControlFlow::Continue(())
    };
    let options = untaken_store::ScanOptions::default();
    store
        .engine
        .scan(&Tenant::default(), &options, visit)
        .unwrap();
    runs.sort_by_key(|run| run.run_id);
    runs
}

/// Leaves the spans pending.
fn append(folder: &Folder, spans: &[Value]) {
    let now = jiff::Timestamp::now().into();
    append_spans(&folder.open_store(), spans, DuplicateCheck::Later, now);
}

#[test]
fn the_runs_are_listed_gated_and_erased_apart() {
    let folder = Folder::new();
    folder.import(&whole_trace());
    let listed = folder.run(&["runs", "--trace", RUN, "--json"]).json();
    assert_eq!(items(&listed).len(), 3);
    let shown = folder.run(&["show", RUN]).ok();
    assert!(shown.contains("one of several") && shown.contains("chat-2"));
    gate(&folder, VERIFY_FIRST, &[]).prints(1, "issue_refund");

    assert_eq!(erase(&folder, "--session", "chat-1"), 1);
    assert_eq!(folder.count_found("bo@example.com"), 0);
    assert_eq!(folder.count_found("cy@example.com"), 1);

    let file = folder.write("again.json", request(&whole_trace()));
    folder
        .run(&["import", &file])
        .prints(0, "0 stored, 8 repeated");
    assert_eq!(folder.count_found("bo@example.com"), 0);
}

#[test]
fn every_read_is_the_same_before_and_after_settling_and_every_record_is_counted() {
    let tenant = Tenant::default();
    let now: Time = jiff::Timestamp::now().into();
    for order in [
        [0, 1, 2, 3, 4, 5, 6, 7],
        [3, 5, 0, 1, 7, 4, 6, 2],
        [7, 6, 3, 2, 1, 0, 4, 5],
    ] {
        let folder = Folder::new();
        let store = folder.open_store();
        let spans = order.map(|index| whole_trace()[index].clone());
        for batch in spans.chunks(2).chain([&spans[..]]) {
            append_spans(&store, batch, DuplicateCheck::Later, now);
            let before = all_runs(&store);
            for run in &before {
                let prefix = run.run_id.to_string()[..20].parse().unwrap();
                assert_eq!(store.engine.find_run(&tenant, &prefix).unwrap(), run.run_id);
                assert_eq!(&store.engine.read_run(&tenant, run.run_id).unwrap(), run);
            }
            store.engine.settle(SettleScope::All, now).unwrap();
            assert_eq!(all_runs(&store), before, "{order:?}");
        }

        let counts = store.engine.record_counts(&tenant).unwrap();
        let tally = [
            counts.received,
            counts.stored,
            counts.duplicate,
            counts.pending,
        ];
        assert_eq!(tally, [16, 8, 8, 0], "{order:?}");
        drop(store);
        let in_cold = folder.rows("SELECT count(DISTINCT run_id) FROM cold_actions");
        assert_eq!(in_cold, ["3"], "{order:?}");
        folder.run(&["verify"]).ok();
    }
}

#[test]
fn erasing_a_person_whose_run_is_pending_leaves_the_others() {
    let folder = Folder::with_empty_store();
    append(&folder, &whole_trace());
    gate(&folder, VERIFY_FIRST, &[]).prints(1, "issue_refund");
    assert_eq!(folder.rows(ACTIONS).len(), 4);
    assert_eq!(erase(&folder, "--person", "bo@example.com"), 1);
    assert_eq!(folder.rows(ACTIONS).len(), 3);
}

#[test]
fn erasing_a_run_purges_its_spans_from_where_they_first_settled() {
    let folder = Folder::new();
    let others: Vec<Value> = (2..6).map(|run| agent(2).in_run(run)).collect();
    folder.import(&[vec![refund(0), agent(0), refund(1)], others].concat());
    let first_payloads = folder.objects("payloads");
    let first_cold = folder.objects("cold");
    folder.import(&[agent(1), cron()]);
    assert!(folder.objects("payloads").contains(&first_payloads[0]));

    assert_eq!(erase(&folder, "--session", "chat-1"), 1);
    assert!(!folder.objects("payloads").contains(&first_payloads[0]));
    assert!(!folder.objects("cold").contains(&first_cold[0]));
    assert_eq!(folder.rows(ACTIONS), ["chat-0 issue_refund"]);
    folder.run(&["verify"]).ok();
}

#[test]
fn other_invocations_outlive_the_erasure_of_the_first() {
    let folder = Folder::new();
    folder.import(&[refund(0), agent(0), timed(refund(1), 0)]);
    assert_eq!(erase(&folder, "--session", "chat-0"), 1);
    folder.import(&[call(0, 3, "send_email"), agent(1), refund(2), agent(2)]);
    folder.import(&[cron()]);

    assert_eq!(folder.rows(ACTIONS), ["chat-2 issue_refund"]);
    // The second customer's refund started during the first run, so it was erased with that.
    let gaps = "SELECT session FROM gaps JOIN runs USING (run_id) WHERE kind = 'unplaced'";
    assert_eq!(folder.rows(gaps), ["chat-1"]);
}

/// A call that started while the customer's agent was running.
fn timed(call: Value, customer: usize) -> Value {
    let start = 10 * number_of(customer) + 10;
    call.during(start, start + 10)
}

#[test]
fn spans_that_wait_for_another_agent_outlive_the_erasure_of_the_first() {
    for (flag, subject) in [("--person", "ann@example.com"), ("--session", "chat-0")] {
        let folder = Folder::new();
        let first = [timed(refund(0), 0), agent(0), timed(refund(1), 1)];
        folder.import(&first);
        assert_eq!(erase(&folder, flag, subject), 1);
        folder.import(&first);
        folder.import(&[call(0, 3, "send_email"), agent(1), refund(2), agent(2)]);
        folder.import(&[cron()]);

        let actions = folder.rows(ACTIONS);
        assert_eq!(actions, ["chat-1 issue_refund", "chat-2 issue_refund"]);
        assert_eq!(folder.count_found("ann@example.com"), 0);
        let gaps = "SELECT count(*) FROM gaps WHERE kind = 'unplaced'";
        assert_eq!(folder.rows(gaps), ["0"]);
        folder.run(&["verify"]).ok();
    }
}

#[test]
fn concurrent_spans_of_another_user_outlive_the_erasure_of_the_first() {
    let folder = Folder::new();
    let first_agent = agent(0).with(json!({ "user.id": "u-100" }));
    let concurrent = timed(refund(1), 0).with(json!({ "user.id": "u-200" }));
    folder.import(&[timed(refund(0), 0), first_agent, concurrent]);
    assert_eq!(erase(&folder, "--session", "chat-0"), 1);
    folder.import(&[agent(1), cron()]);

    assert_eq!(folder.rows(ACTIONS), ["chat-1 issue_refund"]);
}

#[test]
fn waiting_spans_that_are_tied_to_the_erased_run_go_with_it() {
    let orphan = |call: Value| call.set("parentSpanId", id(99));
    let later = orphan(timed(refund(2), 2));
    let in_session = json!({ "gen_ai.conversation.id": "chat-0" });
    let during_the_run = orphan(timed(refund(2), 0));
    let with_the_person = orphan(timed(call(0, 3, "send_email"), 2));
    let waiting = timed(refund(1), 1);
    let cases = [
        (vec![during_the_run, waiting.clone()], "1"),
        (vec![with_the_person, later.clone(), waiting.clone()], "1"),
        (vec![later.clone().with(in_session), waiting], "1"),
        (vec![later, cron()], "0"),
    ];
    for (spans, actions_left) in cases {
        let folder = Folder::new();
        folder.import(&[vec![timed(refund(0), 0), agent(0)], spans].concat());
        assert_eq!(erase(&folder, "--person", "ann@example.com"), 1);
        assert_eq!(folder.rows("SELECT count(*) FROM actions"), [actions_left]);
        assert_eq!(folder.count_found("cy@example.com"), 0);
    }
}

#[test]
fn erasing_the_user_of_a_request_erases_the_runs_under_it() {
    let folder = Folder::new();
    folder.import(&[refund(0), agent(0), refund(1), agent(1)]);
    folder.import(&[cron().with(json!({ "user.id": "dee@example.com" }))]);
    assert_eq!(erase(&folder, "--person", "dee@example.com"), 3);
}

#[test]
fn a_hold_follows_the_spans_that_move() {
    let folder = Folder::new();
    folder.import(&[refund(0), agent(0), refund(1)]);
    folder.run(&["pin", RUN, "--hold"]).ok();
    folder.import(&[agent(1), refund(2), agent(2)]);

    folder.run(&["erase", "--session", "chat-1", "--yes"]);
    assert_eq!(folder.count_found("bo@example.com"), 1);
    assert_eq!(erase(&folder, "--session", "chat-2"), 1);
    folder.run(&["verify"]).ok();
}

#[test]
fn a_note_and_a_late_span_reach_a_run_in_one_settle() {
    let folder = Folder::with_empty_store();
    append(&folder, &whole_trace());
    let listed = folder
        .run(&["runs", "--session", "chat-1", "--json"])
        .json();
    let run_id = text(&listed[0]["run_id"]);
    let judged = json!({
        "gen_ai.evaluation.name": "review",
        "gen_ai.evaluation.score.label": "wrong",
    });
    let note = json!({
        "traceId": run_id,
        "eventName": "gen_ai.evaluation.result",
        "attributes": attributes(&judged),
    });
    append(&folder, &[call(1, 3, "send_email")]);
    let file = folder.write("note.json", logs(&[note]));
    folder.run(&["import", &file]).ok();

    let marked = "SELECT session, actions FROM runs WHERE array_has(labels, 'wrong')";
    assert_eq!(folder.rows(marked), ["chat-1 2"]);
}

#[test]
fn exported_spans_keep_their_trace_id() {
    let folder = Folder::new();
    folder.import(&whole_trace());
    let store = folder.open_store();
    let run_ids: Vec<RunId> = all_runs(&store).iter().map(|run| run.run_id).collect();
    let runs = store.engine.read_hot_runs(&Tenant::default(), &run_ids);
    let requests = SummaryRequest::for_runs(&Tenant::default(), &runs.unwrap());
    let exported = requests[0].0.to_string();
    assert_eq!(
        exported.matches(&format!(r#""traceId":"{RUN}""#)).count(),
        8
    );
}

#[test]
fn an_import_counts_and_shows_each_run_of_a_trace() {
    let folder = Folder::new();
    let spans = [cron(), agent(0), refund(0), agent(1), refund(1)];
    let file = folder.write("trace.json", request(&spans));

    let output = folder.run(&["import", &file, "--show"]).ok();
    assert!(output.starts_with("Read 2 runs."), "{output}");
    assert_eq!(output.matches("1. issue_refund").count(), 2, "{output}");
}
