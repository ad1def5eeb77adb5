//! An operation that reads the whole store says how far it is, and stops when its client goes.

use std::sync::mpsc;

use futures::FutureExt;
use serde_json::Value;
use untaken_model::Tenant;
use untaken_server::PROGRESS_LINES;
use untaken_service::{DoctorRequest, Service};
use untaken_store::{OpenMode, ScanMonitor, Store};

use crate::harness::Folder;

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
