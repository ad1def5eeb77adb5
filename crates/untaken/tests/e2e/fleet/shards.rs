//! Servers that settle a shard of the runs each, while nodes fail and runs are erased.

use std::ops::Range;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, calls, id, run_id, span, tool};

use super::faults::copy_into_fleet;
use super::services::{Fleet, Services};
use super::wait_until;
use crate::harness::{Folder, Server};
use crate::survival::api::maintain;

/// A finished run waits this long for others, and then its server begins to settle it.
const TIME_UNTIL_SETTLING: Duration = Duration::from_secs(7);

/// Every third run has a failed call, which makes a finding.
fn runs(numbers: Range<u64>) -> Vec<Value> {
    let tools = ["get_order", "issue_refund", "send_email!"];
    let spans = numbers.flat_map(|number| calls(number, &tools[..=number as usize % 3]));
    spans.collect()
}

fn late_span(run: u64, number: u64) -> Value {
    tool(number, "look_again", json!({}), json!("ok")).in_run(run)
}

/// One of the customers that a job serves in a single trace. Each gets a run of their own.
fn customer_in_trace(trace: u64, customer: u64) -> [Value; 2] {
    let number = 10 * customer;
    let agent = json!({
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.conversation.id": format!("chat-{trace}-{customer}"),
    });
    let call = tool(number + 1, "issue_refund", json!({}), json!("ok"));
    [
        span(number, 1, "invoke_agent", agent).during(10 * number, 10 * number + 90),
        call.set("parentSpanId", id(number)),
    ]
    .map(|span| span.in_run(trace))
}

fn traces_with_two_customers(traces: Range<u64>) -> Vec<Value> {
    let mut spans = Vec::new();
    for trace in traces {
        let job = span(1, 0, "cron", json!({})).during(0, 100_000);
        spans.push(job.in_run(trace));
        spans.extend(customer_in_trace(trace, 1));
        spans.extend(customer_in_trace(trace, 2));
    }
    spans
}

fn metric(node: &Server, name: &str) -> f64 {
    let text = node.get("/metrics").text().to_owned();
    let mut values = text.lines().filter_map(|line| line.strip_prefix(name));
    values.next().unwrap().trim().parse().unwrap()
}

pub(super) fn wait_for_shards(fleet: &Fleet, count: usize) {
    let sql =
        "SELECT count(*) FROM untaken.leases WHERE name LIKE 'shard/%' AND expires_at > now()";
    wait_until("each live node has a shard", || {
        fleet.sql(sql) == count.to_string()
    });
}

pub(super) fn wait_until_settled(fleet: &Fleet) {
    wait_until("the servers have settled everything", || {
        fleet.sql("SELECT count(*) FROM untaken.pending") == "0"
    });
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn three_nodes_share_the_settling_and_one_takes_over_from_two_that_fail() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let embedded = Folder::with_example();
    let first = copy_into_fleet(&embedded, &fleet);
    let folders = [first.another_node(), first.another_node(), first];
    let nodes = folders.each_ref().map(Folder::serve);
    wait_for_shards(&fleet, nodes.len());

    // All these ids begin alike, and one node receives them all.
    let early = [runs(100..400), traces_with_two_customers(1000..1010)].concat();
    nodes[0].send(&early);
    wait_until_settled(&fleet);
    let settled_runs = || {
        nodes
            .each_ref()
            .map(|node| metric(node, "untaken_settled_runs_total"))
    };
    wait_until("every commit is counted", || {
        settled_runs().iter().sum::<f64>() >= 320.0
    });
    let total: f64 = settled_runs().iter().sum();
    for count in settled_runs() {
        assert!((0.2..=0.5).contains(&(count / total)), "{count} of {total}");
    }
    let new_segments = "SELECT count(DISTINCT segment) FROM untaken.receipts \
                        WHERE encode(run_id, 'hex') LIKE '0123456789abcdef%'";
    assert!(fleet.sql(new_segments).parse::<u64>().unwrap() <= 6);

    let mut late = runs(400..500);
    late.extend((100..160).map(|run| late_span(run, 50)));
    late.extend((1000..1010).flat_map(|trace| customer_in_trace(trace, 3)));
    let [steady, paused, killed] = nodes;
    killed.send(&late);
    drop(killed);
    paused.signal(Signal::STOP);
    wait_for_shards(&fleet, 1);
    wait_until_settled(&fleet);

    paused.signal(Signal::CONT);
    wait_for_shards(&fleet, 2);
    let settled_before = metric(&paused, "untaken_settled_runs_total");
    let last = runs(500..560);
    steady.send(&last);
    wait_until_settled(&fleet);
    wait_until("the node that was paused settles again", || {
        metric(&paused, "untaken_settled_runs_total") > settled_before
    });

    embedded.import(&[early, late, last].concat());
    assert_eq!(folders[0].dump(), embedded.dump());
    for statement in [
        "SELECT * FROM findings ORDER BY 1",
        "SELECT * FROM signals ORDER BY 1, 2, 3",
    ] {
        let expected = embedded.rows(statement);
        assert!(!expected.is_empty());
        assert_eq!(folders[0].rows(statement), expected);
    }
    folders[0].run(&["verify"]).prints(0, "Verified");
}

/// The node has begun to settle run 1 when it is paused, and the run is erased before it wakes. Its
/// lease outlasts that, so only the check of the run itself can stop its commit.
fn check_erasure_overtakes_settling(has_settled_before: bool) {
    let services = Services::start();
    let fleet = services.new_fleet();
    let config = fleet
        .section()
        .replace("lease_seconds = 2", "lease_seconds = 600");
    let folder = Folder::with_config(&config);
    folder.import(&runs(9..10));
    if has_settled_before {
        folder.import(&runs(1..2));
    }
    // This lists the buckets, so that the server's first upkeep does not wait for S3.
    folder.run(&["maintain"]).ok();
    let node = folder.serve();
    wait_for_shards(&fleet, 1);
    node.send(&[runs(1..3), vec![late_span(1, 50)]].concat());

    services.s3.daemon.signal(Signal::STOP);
    thread::sleep(TIME_UNTIL_SETTLING);
    node.signal(Signal::STOP);
    services.s3.daemon.signal(Signal::CONT);
    let other = folder.another_node();
    other.run(&["erase", "--yes", &run_id(1)]).ok();
    let rows_after_erasure = other.dump();
    node.signal(Signal::CONT);

    // The node settles one segment after another, so by then it has finished with the earlier one.
    node.send(&[late_span(1, 51).set("parentSpanId", "")]);
    wait_until_settled(&fleet);
    let of_runs = |rows: Vec<String>| {
        Vec::from_iter(
            rows.into_iter()
                .filter(|row| !row.starts_with("aggregates:")),
        )
    };
    assert_eq!(of_runs(other.dump()), of_runs(rows_after_erasure));
    assert_eq!(other.rows("SELECT count(*) FROM runs"), ["2"]);

    let mut tables = fleet.objects("hot");
    tables.retain(|key| key.ends_with("/runs.parquet"));
    let listed = fleet.sql("SELECT count(*) FROM untaken.segments WHERE tier = 'hot'");
    assert_eq!(tables.len().to_string(), listed);
    assert_records_are_accounted_for(&node);
    assert!(!folder.log().contains("failed"), "{}", folder.log());
    other.run(&["verify"]).ok();
}

fn assert_records_are_accounted_for(node: &Server) {
    let report = maintain(node);
    let count = |name: &str| report["records"][name].as_u64().unwrap();
    assert_eq!(
        count("received"),
        count("stored") + count("duplicate") + count("erased")
    );
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_new_run_that_is_erased_while_it_settles_stays_erased() {
    check_erasure_overtakes_settling(false);
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_reopened_run_that_is_erased_while_it_settles_stays_erased() {
    check_erasure_overtakes_settling(true);
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn during_maintenance_new_runs_settle_and_late_spans_wait() {
    const HOLD_MAINTENANCE: &str = "
        UPDATE untaken.leases SET epoch = epoch + 1, expires_at = now() + interval '1 hour'
        WHERE name = 'upkeep' AND expires_at < now() RETURNING name";
    const EPOCH: &str = "SELECT epoch FROM untaken.leases WHERE name = 'upkeep'";

    let services = Services::start();
    let fleet = services.new_fleet();
    let folder = fleet.first_node("");
    folder.import(&runs(1..2));
    let node = folder.serve();
    wait_for_shards(&fleet, 1);
    wait_until("another node has the lease", || {
        fleet.sql(HOLD_MAINTENANCE).starts_with("upkeep")
    });
    let holders_epoch = fleet.sql(EPOCH);

    node.send(&[runs(1..3), vec![late_span(1, 50)]].concat());
    wait_until("the new run has settled", || {
        fleet.sql("SELECT count(*) FROM untaken.receipts") == "2"
    });
    let pending_runs = "SELECT DISTINCT encode(run_id, 'hex') FROM untaken.pending";
    assert_eq!(fleet.sql(pending_runs), run_id(1));

    // The holder stalls, and must be fenced off before the run changes under it.
    fleet.sql("UPDATE untaken.leases SET expires_at = now() WHERE name = 'upkeep'");
    wait_until_settled(&fleet);
    assert_ne!(fleet.sql(EPOCH), holders_epoch);
    let late_calls = "SELECT count(*) FROM actions WHERE name = 'look_again'";
    assert_eq!(folder.rows(late_calls), ["1"]);
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn the_limit_on_the_backlog_grows_with_the_live_nodes_up_to_three() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let folder = fleet.first_node("");
    let node = folder.serve();
    wait_for_shards(&fleet, 1);
    // No node settles this, since there is no such tenant.
    fleet.sql("INSERT INTO untaken.pending VALUES ('nobody', '', 0, 0, 0, 0, 0, false, false)");

    // Each case has the other outcome than the one before it.
    for (nodes, records, is_backlogged) in [
        (1, 200_000, 1.0),
        (2, 399_999, 0.0),
        (2, 400_000, 1.0),
        (9, 599_999, 0.0),
        (9, 600_000, 1.0),
        (2, 200_000, 0.0),
        (1, 200_000, 1.0),
    ] {
        fleet.sql(&format!(
            "DELETE FROM untaken.leases WHERE name LIKE 'shard/other%';
             INSERT INTO untaken.leases SELECT 'shard/other' || number, 1, now() + interval '1 hour'
             FROM generate_series(2, {nodes}) AS number;
             UPDATE untaken.pending SET records = {records}"
        ));
        wait_until(&format!("{nodes} nodes judge {records} records"), || {
            metric(&node, "untaken_backlogged") == is_backlogged
        });
    }
}

/// A run of ten spans, which starts at a time of its own.
#[cfg(target_os = "linux")]
fn timed_run(run: u64) -> Vec<Value> {
    let tools = ["get_order", "get_customer", "issue_refund"].repeat(3);
    let mut spans = Vec::new();
    for (name, number) in tools.iter().zip(2..) {
        let start = run + 10 * number;
        spans.push(tool(number, name, json!({}), json!("ok")).during(start, start + 5));
    }
    spans.push(agent().during(run, run + 1000));
    spans.into_iter().map(|span| span.in_run(run)).collect()
}

/// With `--release --nocapture`, this prints the figures for the sizing in `docs/fleet.md`.
#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
#[cfg(target_os = "linux")]
fn a_node_counts_its_time_under_the_writers_lock() {
    const RUNS_PER_REQUEST: u64 = 50;
    const REQUESTS: u64 = 60;

    let services = Services::start();
    let fleet = services.new_fleet();
    let folder = fleet.first_node("");
    let node = folder.serve();
    wait_for_shards(&fleet, 1);
    let lock_seconds = || metric(&node, "untaken_catalog_lock_seconds_total");
    let locked_before = lock_seconds();
    let cpu_before = node.cpu_time();

    for request in 0..REQUESTS {
        let numbers = request * RUNS_PER_REQUEST..(request + 1) * RUNS_PER_REQUEST;
        node.send(&Vec::from_iter(numbers.flat_map(timed_run)));
    }
    let locked_by_appends = lock_seconds() - locked_before;
    wait_until_settled(&fleet);
    let locked = lock_seconds() - locked_before;
    let cpu_seconds = (node.cpu_time() - cpu_before) as f64 / 100.0;

    let runs = REQUESTS * RUNS_PER_REQUEST;
    let spans = runs * timed_run(0).len() as u64;
    let microseconds = |seconds: f64, count: u64| 1e6 * seconds / count as f64;
    println!(
        "Under the lock: {:.0} µs for each batch, {:.0} µs for each run that settles, \
         {:.1} µs a span in all. The node's CPU: {:.0} µs a span",
        microseconds(locked_by_appends, REQUESTS),
        microseconds(locked - locked_by_appends, runs),
        microseconds(locked, spans),
        microseconds(cpu_seconds, spans),
    );
    assert!(0.0 < locked_by_appends && locked_by_appends < locked);
}
