//! Nodes that die or stall, and services that go away.

use std::io::Write;
use std::process::Stdio;
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::Duration;

use rand::prelude::*;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::services::{Fleet, Services};
use super::{ask, until};
use crate::harness::{Address, EXAMPLE, Folder, JSON, Server};
use crate::spans::*;
use crate::survival::oracle::post;

const HELD: &str = "SELECT epoch FROM untaken.leases WHERE name = 'upkeep' AND expires_at > now()";

/// Each step uses the result of the one before it, and every third pays.
fn chain(run: u64, steps: u64) -> Vec<Value> {
    let step = |number: u64| match number % 3 {
        0 => own(
            number,
            1,
            "action",
            json!({ "gen_ai.tool.name": "pay", "effect": "irreversible", "policy.outcome": "allow" }),
        ),
        _ => tool(
            number,
            "get_bill",
            json!({ "bill": format!("BILL-{:06}", number - 1) }),
            json!({ "next": format!("BILL-{number:06}") }),
        ),
    };
    (2..2 + steps)
        .map(step)
        .chain([agent()])
        .map(|span| span.in_run(run))
        .collect()
}

/// Leaves the node paused in the middle of a settle, with the lease in its hand. It must be the only one running.
fn pause_while_settling(node: &Server, services: &Services, fleet: &Fleet) {
    services.s3.signal(Signal::STOP);
    let request = node.address.post("/api/v1/maintain");
    thread::spawn(move || request.send_empty());
    // Every tick claims it for a moment. A settle that waits for S3 keeps it.
    until("a settle holds the lease", || {
        let epoch = fleet.sql(HELD);
        thread::sleep(Duration::from_secs(1));
        !epoch.is_empty() && fleet.sql(HELD) == epoch
    });
    node.signal(Signal::STOP);
    services.s3.signal(Signal::CONT);
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn three_nodes_under_faults_end_as_one_embedded_store_does() {
    let mut services = Services::start();
    let (fleet, embedded, mut random) = (
        services.ports.new_fleet(),
        Folder::new(),
        StdRng::seed_from_u64(9),
    );
    // Some of a tenant's keys are random, so the fleet starts as a copy.
    embedded.run(&["import", EXAMPLE]).ok();
    let first = fleet.first_node("");
    embedded
        .run(&[
            "migrate",
            "--config",
            &first.path("data/untaken.toml").display().to_string(),
        ])
        .ok();
    std::fs::copy(embedded.path("data/key"), first.path("data/key")).unwrap();
    std::fs::remove_file(embedded.path("data/moved-to-fleet")).unwrap();
    let folders = [first.another_node(), first.another_node(), first];

    let spans = Vec::from_iter(
        chain(1, 400)
            .into_iter()
            .chain((2..40).flat_map(|run| chain(run, 5))),
    );
    embedded.import(&spans);
    let mut sent = Vec::from_iter(
        spans
            .iter()
            .chain(spans.choose_multiple(&mut random, 200))
            .cloned(),
    );
    sent.shuffle(&mut random);
    let mut requests = sent.chunks(8).map(request);
    // As an exporter behind a balancer would: whatever is not acknowledged goes again, to any node.
    let mut deliver = |nodes: &[Address], count: usize, refused: &dyn Fn()| {
        for body in requests.by_ref().take(count) {
            until("a node takes a request", || {
                post(nodes.choose(&mut random).unwrap(), "/v1/traces", &body)
                    || (refused(), false).1
            });
        }
    };
    let settle = |node: &Server| {
        until("a node has settled", || {
            post(&node.address, "/api/v1/maintain", "{}")
        })
    };

    let paused = folders[0].serve();
    deliver(std::slice::from_ref(&paused.address), 10, &|| {});
    pause_while_settling(&paused, &services, &fleet);
    // Requests go on coming to it when it is dead, so no other test may be given its port.
    let [port] = super::services::free_ports();
    let (killed, steady) = (
        folders[1].serve_at(&format!("127.0.0.1:{port}")),
        folders[2].serve(),
    );
    let mut nodes = vec![killed.address.clone(), steady.address.clone()];
    deliver(&nodes, 15, &|| {});
    settle(&steady);
    paused.signal(Signal::CONT);
    nodes.push(paused.address.clone());
    deliver(&nodes, 15, &|| {});

    thread::scope(|scope| {
        let url = killed.address.clone();
        scope.spawn(move || post(&url, "/api/v1/maintain", "{}"));
        scope.spawn(|| deliver(&nodes, 15, &|| {}));
        until("the lease is held", || {
            !fleet.sql(HELD).is_empty() || fleet.sql("SELECT count(*) FROM untaken.pending") == "0"
        });
        drop(killed);
    });
    for is_s3 in [false, true] {
        let (refusal, refused) = sync_channel(1);
        if is_s3 {
            &mut services.s3
        } else {
            &mut services.postgres
        }
        .stop();
        thread::scope(|scope| {
            scope.spawn(|| deliver(&nodes[1..], 15, &|| _ = refusal.try_send(())));
            refused.recv_timeout(Duration::from_secs(60)).unwrap();
            services.resume();
        });
        settle(&paused);
    }
    deliver(&nodes, usize::MAX, &|| {});

    let expected = embedded.dump();
    assert!(
        expected
            .iter()
            .filter(|row| row.starts_with("influences:"))
            .count()
            > 100
    );
    assert_eq!(folders[0].dump(), expected, "before all has settled");
    settle(&steady);
    assert_eq!(folders[2].dump(), expected);
    for statement in [
        "SELECT * FROM cold_actions ORDER BY run_id, span_id",
        "SELECT run_id, span_id FROM ledger WHERE kind = 'policy' ORDER BY 1, 2",
    ] {
        assert_eq!(folders[2].rows(statement), embedded.rows(statement));
    }
    folders
        .iter()
        .for_each(|node| _ = node.run(&["verify"]).prints(0, "Verified"));
    let records = ask(&steady, "maintain", json!({}))["records"].take();
    assert_eq!(
        records["stored"],
        embedded.run(&["maintain", "--json"]).json()["records"]["stored"]
    );
    assert_eq!(
        records["received"],
        records["stored"].as_u64().unwrap() + records["duplicate"].as_u64().unwrap()
    );
    folders[2].run(&["repair", "--dry-run"]).ok();
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_node_that_was_paused_past_its_lease_is_fenced_off() {
    let services = Services::start();
    let fleet = services.ports.new_fleet();
    let folder = fleet.first_node("");
    // The buckets have then been listed, so the node's first upkeep cannot be what is caught waiting for S3.
    folder.import(&chain(9, 1)).run(&["maintain"]).ok();
    let node = folder.serve();
    node.send(&chain(1, 6));
    pause_while_settling(&node, &services, &fleet);
    let other = folder.another_node();
    assert_eq!(
        other.run(&["maintain", "--json"]).json()["settled"]["runs"],
        1
    );
    let catalog =
        "SELECT (SELECT string_agg(name, ' ') FROM untaken.segments), stored FROM untaken.tenants";
    let (before, rows) = (fleet.sql(catalog), other.dump());

    node.signal(Signal::CONT);
    until("it has written its own copy of the segment", || {
        fleet
            .keys("tables", "hot")
            .iter()
            .filter(|it| it.ends_with("/runs.parquet"))
            .count()
            == 3
    });
    assert_eq!(ask(&node, "maintain", json!({}))["settled"]["runs"], 0);
    assert_eq!((fleet.sql(catalog), folder.dump()), (before, rows));
    folder.run(&["verify"]).ok();
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn an_outage_is_a_503_and_a_stalled_writer_is_cut_off() {
    let mut services = Services::start();
    let fleet = services.ports.new_fleet();
    let folder = fleet.first_node("");
    let node = folder.serve();
    node.send(&calls(1, &["look"]));
    ask(&node, "maintain", json!({}));
    for (run, place) in [(2, "postgres://127.0.0.1"), (3, "s3://")] {
        if run == 2 {
            &mut services.postgres
        } else {
            &mut services.s3
        }
        .stop();
        let refused = node
            .post("/v1/traces", &[JSON], request(&calls(run, &["look"])))
            .says(503, place);
        assert_eq!(refused.header("retry-after"), "1");
        assert!(
            !refused.text().contains("Generic S3 error"),
            "{}",
            refused.text()
        );
        node.get("/api/v1/runs").says(503, "");
        node.post("/api/v1/verify", &[JSON], "{}").says(503, place);
        folder.run(&["repair"]).fails(3, "cannot be used");
        folder.another_node().run(&["runs"]).fails(3, place);
        services.resume();
        until("the node takes spans again", || {
            post(&node.address, "/v1/traces", request(&calls(run, &["look"])))
        });
    }

    let mut stalled = fleet
        .ports
        .psql(&fleet.name)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    writeln!(
        stalled.stdin.as_ref().unwrap(),
        "BEGIN; SELECT pg_advisory_xact_lock(x'756e74616b656e'::bigint);"
    )
    .unwrap();
    let idle = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'psql' AND state = 'idle in transaction' AND query LIKE '%advisory%'";
    until("it holds the writers' lock", || fleet.sql(idle) == "1");
    until("the node takes spans again", || {
        post(&node.address, "/v1/traces", request(&calls(4, &["look"])))
    });
    assert_eq!(fleet.sql(idle), "0");
    drop(stalled.stdin.take());
    stalled.wait().unwrap();
    assert_eq!(
        folder.rows("SELECT count(*), count(DISTINCT run_id) FROM spans"),
        ["8 4"]
    );
}
