//! Nodes that die or stall, and services that go away.

use std::io::Write;
use std::process::Stdio;
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::Duration;

use rand::prelude::*;
use rustix::process::Signal;
use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, calls, own, request, tool};

use super::services::{Fleet, Service, Services, free_ports};
use super::wait_until;
use crate::harness::{Address, Folder, JSON, Server};
use crate::survival::api::{maintain, try_post};

/// A run in which each step uses the result of the one before it, and every third step pays.
fn chained_run(run: u64, step_count: u64) -> Vec<Value> {
    let mut spans = Vec::new();
    for number in 2..2 + step_count {
        let span = if number % 3 == 0 {
            let payment = json!({ "gen_ai.tool.name": "pay", "effect": "irreversible", "policy.outcome": "allow" });
            own(number, 1, "action", payment)
        } else {
            let arguments = json!({ "bill": format!("BILL-{:06}", number - 1) });
            let result = json!({ "next": format!("BILL-{number:06}") });
            tool(number, "get_bill", arguments, result)
        };
        spans.push(span.in_run(run));
    }
    spans.push(agent().in_run(run));
    spans
}

/// The epoch of the upkeep lease, if a node holds it.
fn held_lease_epoch(fleet: &Fleet) -> Option<String> {
    let epoch =
        fleet.sql("SELECT epoch FROM untaken.leases WHERE name = 'upkeep' AND expires_at > now()");
    if epoch.is_empty() { None } else { Some(epoch) }
}

/// Leaves the node paused in the middle of a settle, holding the lease. It must be the only node
/// that is running.
fn pause_while_settling(node: &Server, services: &Services, fleet: &Fleet) {
    services.s3.daemon.signal(Signal::STOP);
    let request = node.address.post("/api/v1/maintain");
    thread::spawn(move || request.send_empty());

    // A retention pass takes the lease for a moment. A settle that waits for S3 keeps it.
    wait_until("a settle holds the lease", || {
        let epoch = held_lease_epoch(fleet);
        thread::sleep(Duration::from_secs(1));
        epoch.is_some() && held_lease_epoch(fleet) == epoch
    });
    node.signal(Signal::STOP);
    services.s3.daemon.signal(Signal::CONT);
}

fn settle(node: &Server) {
    wait_until("a node has settled", || {
        try_post(&node.address, "/api/v1/maintain", "{}")
    });
}

/// Sends as an exporter behind a load balancer does: a request that is not acknowledged is sent
/// again, to any node.
struct Exporter {
    unsent_bodies: std::vec::IntoIter<String>,
    random: StdRng,
}

impl Exporter {
    /// It will send the spans in a random order, and 200 of them twice.
    fn new(spans: &[Value]) -> Self {
        let mut random = StdRng::seed_from_u64(9);
        let mut with_repeats = spans.to_vec();
        with_repeats.extend(spans.choose_multiple(&mut random, 200).cloned());
        with_repeats.shuffle(&mut random);

        let bodies: Vec<String> = with_repeats.chunks(8).map(request).collect();
        Self {
            unsent_bodies: bodies.into_iter(),
            random,
        }
    }

    fn send(&mut self, nodes: &[Address], request_count: usize) {
        self.send_reporting_refusals(nodes, request_count, || {});
    }

    fn send_reporting_refusals(
        &mut self,
        nodes: &[Address],
        request_count: usize,
        on_refusal: impl Fn(),
    ) {
        for body in self.unsent_bodies.by_ref().take(request_count) {
            wait_until("a node takes a request", || {
                let node = nodes.choose(&mut self.random).unwrap();
                let is_acknowledged = try_post(node, "/v1/traces", &body);
                if !is_acknowledged {
                    on_refusal();
                }
                is_acknowledged
            });
        }
    }

    /// Stops a service while it sends, and restarts it once a request has been refused.
    fn send_through_outage(
        &mut self,
        nodes: &[Address],
        services: &mut Services,
        service: Service,
    ) {
        let (refusal_sender, refusals) = sync_channel(1);
        services.stop(service);
        thread::scope(|scope| {
            // Only the first refusal is waited for, so the channel may be full.
            let on_refusal = || _ = refusal_sender.try_send(());
            scope.spawn(move || self.send_reporting_refusals(nodes, 15, on_refusal));
            refusals.recv_timeout(Duration::from_secs(60)).unwrap();
            services.restart(service);
        });
    }
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn three_nodes_under_faults_end_as_one_embedded_store_does() {
    let mut services = Services::start();
    let fleet = services.new_fleet();
    let embedded = Folder::with_example();
    // Some of a tenant's keys are random, so the fleet has to start as a copy.
    let first = copy_into_fleet(&embedded, &fleet);
    let folders = [first.another_node(), first.another_node(), first];

    let mut spans = chained_run(1, 400);
    for run in 2..40 {
        spans.extend(chained_run(run, 5));
    }
    embedded.import(&spans);
    let mut exporter = Exporter::new(&spans);

    // One node stalls past its lease, while two others take over.
    let paused = folders[0].serve();
    exporter.send(std::slice::from_ref(&paused.address), 10);
    pause_while_settling(&paused, &services, &fleet);
    // Requests still go to this node when it is dead, so no other test may be given its port.
    let [port] = free_ports();
    let killed = folders[1].serve_at(&format!("127.0.0.1:{port}"));
    let steady = folders[2].serve();
    exporter.send(&[killed.address.clone(), steady.address.clone()], 15);
    settle(&steady);
    paused.signal(Signal::CONT);
    let all_nodes = [&killed, &steady, &paused].map(|node| node.address.clone());
    exporter.send(&all_nodes, 15);

    thread::scope(|scope| {
        scope.spawn(|| exporter.send(&all_nodes, 15));
        kill_while_settling(killed, &fleet);
    });

    let live_nodes = [steady.address.clone(), paused.address.clone()];
    for service in [Service::Postgres, Service::S3] {
        exporter.send_through_outage(&live_nodes, &mut services, service);
        settle(&paused);
    }
    exporter.send(&all_nodes, usize::MAX);

    let expected = embedded.dump();
    let influences = expected.iter().filter(|row| row.starts_with("influences:"));
    assert!(influences.count() > 100);
    assert_eq!(folders[0].dump(), expected, "before all has settled");
    settle(&steady);
    assert_eq!(folders[2].dump(), expected);
    assert_same_evidence(&folders[2], &embedded);
    for node in &folders {
        node.run(&["verify"]).prints(0, "Verified");
    }
    assert_same_record_counts(&steady, &embedded);
    folders[2].run(&["repair", "--dry-run"]).ok();
}

/// Returns the fleet's first node, and leaves the embedded store usable.
pub(super) fn copy_into_fleet(embedded: &Folder, fleet: &Fleet) -> Folder {
    let node = fleet.first_node("");
    embedded
        .run(&[
            "migrate",
            "--config",
            &node.path_argument("data/untaken.toml"),
        ])
        .ok();
    node.copy_key_from(embedded);
    std::fs::remove_file(embedded.path("data/moved-to-fleet")).unwrap();
    node
}

fn kill_while_settling(node: Server, fleet: &Fleet) {
    let address = node.address.clone();
    thread::scope(|scope| {
        scope.spawn(|| try_post(&address, "/api/v1/maintain", "{}"));
        // The settle may be over before the lease is seen.
        wait_until("the lease is held", || {
            held_lease_epoch(fleet).is_some()
                || fleet.sql("SELECT count(*) FROM untaken.pending") == "0"
        });
        drop(node);
    });
}

fn assert_same_evidence(node: &Folder, embedded: &Folder) {
    for statement in [
        "SELECT * FROM cold_actions ORDER BY run_id, span_id",
        "SELECT run_id, span_id FROM ledger WHERE kind = 'policy' ORDER BY 1, 2",
    ] {
        assert_eq!(node.rows(statement), embedded.rows(statement));
    }
}

fn assert_same_record_counts(node: &Server, embedded: &Folder) {
    let report = maintain(node);
    let embedded_report = embedded.run(&["maintain", "--json"]).json();
    let count = |name: &str| report["records"][name].as_u64().unwrap();
    assert_eq!(count("stored"), embedded_report["records"]["stored"]);
    assert_eq!(count("received"), count("stored") + count("duplicate"));
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_node_that_was_paused_past_its_lease_is_fenced_off() {
    const CATALOG_STATE: &str =
        "SELECT (SELECT string_agg(name, ' ') FROM untaken.segments), stored FROM untaken.tenants";

    let services = Services::start();
    let fleet = services.new_fleet();
    let folder = fleet.first_node("");
    // This lists the buckets. Otherwise the server's first upkeep would, and could be what is caught
    // waiting for S3.
    folder.import(&chained_run(9, 1));
    folder.run(&["maintain"]).ok();
    let paused = folder.serve();
    paused.send(&chained_run(1, 6));
    pause_while_settling(&paused, &services, &fleet);

    let other = folder.another_node();
    assert_eq!(
        other.run(&["maintain", "--json"]).json()["settled"]["runs"],
        1
    );
    let catalog_before = fleet.sql(CATALOG_STATE);
    let rows_before = other.dump();

    paused.signal(Signal::CONT);
    wait_until("it has written its own copy of the segment", || {
        let keys = fleet.keys("tables", "hot");
        keys.iter()
            .filter(|key| key.ends_with("/runs.parquet"))
            .count()
            == 3
    });
    assert_eq!(maintain(&paused)["settled"]["runs"], 0);
    assert_eq!(fleet.sql(CATALOG_STATE), catalog_before);
    assert_eq!(folder.dump(), rows_before);
    folder.run(&["verify"]).ok();
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn an_outage_is_a_503_and_a_stalled_writer_is_cut_off() {
    let mut services = Services::start();
    let fleet = services.new_fleet();
    let folder = fleet.first_node("");
    let node = folder.serve();
    node.send(&calls(1, &["look"]));
    maintain(&node);

    for (run, service, location) in [
        (2, Service::Postgres, "postgres://127.0.0.1"),
        (3, Service::S3, "s3://"),
    ] {
        services.stop(service);
        assert_outage_is_reported(&folder, &node, run, location);
        services.restart(service);
        send_until_acknowledged(&node, run);
    }
    check_stalled_writer_is_cut_off(&fleet, &node, 4);

    assert_eq!(
        folder.rows("SELECT count(*), count(DISTINCT run_id) FROM spans"),
        ["8 4"]
    );
}

/// `location` is how the messages name the service that is down.
fn assert_outage_is_reported(folder: &Folder, node: &Server, run: u64, location: &str) {
    let refusal = node
        .post("/v1/traces", &[JSON], request(&calls(run, &["look"])))
        .says(503, location);
    assert_eq!(refusal.header("retry-after"), "1");
    assert!(
        !refusal.text().contains("Generic S3 error"),
        "{}",
        refusal.text()
    );

    node.get("/api/v1/runs").says(503, "");
    node.post("/api/v1/verify", &[JSON], "{}")
        .says(503, location);
    folder.run(&["repair"]).fails(3, "cannot be used");
    folder.another_node().run(&["runs"]).fails(3, location);
}

fn check_stalled_writer_is_cut_off(fleet: &Fleet, node: &Server, run: u64) {
    // The lock's number is "untaken" in ASCII.
    const TAKE_WRITERS_LOCK: &str =
        "BEGIN; SELECT pg_advisory_xact_lock(x'756e74616b656e'::bigint);";
    const COUNT_STALLED_WRITERS: &str = "
        SELECT count(*)
        FROM pg_stat_activity
        WHERE application_name = 'psql' AND state = 'idle in transaction' AND query LIKE '%advisory%'";

    let mut psql = fleet.postgres.psql(&fleet.name);
    let mut writer = psql
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let mut input = writer.stdin.take().unwrap();
    writeln!(input, "{TAKE_WRITERS_LOCK}").unwrap();
    wait_until("it holds the writers' lock", || {
        fleet.sql(COUNT_STALLED_WRITERS) == "1"
    });

    send_until_acknowledged(node, run);
    assert_eq!(fleet.sql(COUNT_STALLED_WRITERS), "0");

    drop(input);
    writer.wait().unwrap();
}

fn send_until_acknowledged(node: &Server, run: u64) {
    let body = request(&calls(run, &["look"]));
    wait_until("the node takes spans again", || {
        try_post(&node.address, "/v1/traces", &body)
    });
}
