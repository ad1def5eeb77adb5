//! Reads of many runs. One that reads the whole store says how far it is, and stops when its client goes.

use std::sync::mpsc;

use futures::FutureExt;
use serde_json::{Value, json};
use untaken_model::Tenant;
use untaken_server::PROGRESS_LINES;
use untaken_service::{DoctorRequest, Service};
use untaken_store::{OpenMode, ScanMonitor, Store};
use untaken_testkit::spans::{Span, agent, run_id, tool};

use crate::harness::{Folder, gate};

#[test]
fn a_client_that_asks_for_progress_gets_the_same_answer_as_its_last_line() {
    let folder = Folder::with_example();
    let server = folder.serve();
    let last_line = |path: &str, body: &str| -> Value {
        let reply = server.post(path, &[("accept", PROGRESS_LINES)], body);
        assert_eq!(reply.header("content-type"), PROGRESS_LINES);
        reply.text().lines().last().unwrap().parse().unwrap()
    };

    let report = server.post("/api/v1/doctor", &[], "{}").json();
    assert_eq!(last_line("/api/v1/doctor", "{}")["done"], report);
    let failure = server.post("/api/v1/whatif", &[], "{}").json();
    assert_eq!(last_line("/api/v1/whatif", "{}")["failed"], failure);
}

#[test]
fn dropping_an_operation_stops_its_scan() {
    let folder = Folder::with_example();
    let store = Store::open(&folder.path("data"), OpenMode::Read, folder.options()).unwrap();
    let monitor = ScanMonitor::default();
    let service = Service::new(store, Tenant::default()).with_monitor(monitor.clone());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(1)
        .build()
        .unwrap();

    runtime.block_on(async {
        // The scan is queued behind this, on the only thread that may block.
        let (release, released) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());
        let operation = service.execute(DoctorRequest::default());
        assert!(operation.now_or_never().is_none());
        drop(release);
        tokio::task::spawn_blocking(|| ()).await.unwrap();
    });
    let progress = monitor.progress();
    assert!(progress.total > 0 && progress.done == 0, "{progress:?}");
}

#[test]
fn an_operation_that_waits_behind_two_others_says_so() {
    let folder = Folder::with_example();
    let store = Store::open(&folder.path("data"), OpenMode::Read, folder.options()).unwrap();
    let service = Service::new(store, Tenant::default());
    let monitors: [ScanMonitor; 3] = Default::default();
    let are_queued = || {
        monitors
            .each_ref()
            .map(|monitor| monitor.progress().is_queued)
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .max_blocking_threads(1)
        .build()
        .unwrap();

    runtime.block_on(async {
        // No scan can end while this holds the only thread that may block.
        let (release, released) = mpsc::channel::<()>();
        tokio::task::spawn_blocking(move || released.recv());
        let mut operations = futures::future::join_all(monitors.iter().map(async |monitor| {
            let service = service.with_monitor(monitor.clone());
            service.execute(DoctorRequest::default()).await.unwrap();
        }));
        assert!((&mut operations).now_or_never().is_none());
        assert_eq!(are_queued(), [false, false, true]);
        drop(release);
        operations.await;
    });
    assert_eq!(are_queued(), [false; 3]);
}

#[test]
fn a_gate_on_one_turn_reads_the_earlier_turns_many_at_a_time() {
    const TURNS: u64 = 450;

    let mut spans = vec![tool(2, "lookup", json!({}), json!("ok")).in_run(300)];
    spans.push(tool(2, "refund", json!({}), json!("ok")).in_run(TURNS));
    // They all begin at once, so their ids put them in order.
    for turn in 1..=TURNS {
        let root = agent().with(json!({ "gen_ai.conversation.id": "long" }));
        spans.push(root.during(1, 1000).in_run(turn));
    }
    let folder = Folder::new();
    let server = folder.import(&spans).serve();

    let rule = r#"action = 'refund'; require = '!earlier.exists(e, e.name == "lookup")'"#;
    gate(&folder, rule, &[&run_id(TURNS)]).prints(1, "refund");
    gate(&folder, rule, &[]).prints(1, "refund");
    let metrics = server.get("/metrics").text().to_owned();
    for counted in ["{operation=\"run\"} 1\n", "{operation=\"read_runs\"} 3\n"] {
        let line = format!("untaken_operation_duration_seconds_count{counted}");
        assert!(metrics.contains(&line), "{line}");
    }
}

#[test]
fn runs_that_are_read_together_have_their_links() {
    let turn = |run: u64| {
        let root = agent().with(json!({ "gen_ai.conversation.id": "chat" }));
        root.during(100 * run, 100 * run + 5).in_run(run)
    };
    let paused = turn(2).with(json!({ "error.type": "GraphInterrupt" }));
    let folder = Folder::new();
    let server = folder.import(&[turn(1), paused, turn(3)]).serve();

    let run_ids = [3, 1, 2].map(run_id);
    let body = json!({ "runs": run_ids }).to_string();
    let together = server.post("/api/v1/read-runs", &[], body).json();
    let alone = run_ids.map(|id| server.get(&format!("/api/v1/runs/{id}")).json());
    assert_eq!(together, json!(alone));
    assert_eq!(together[2]["run"]["resumed_by_run_id"], run_id(3));
}
