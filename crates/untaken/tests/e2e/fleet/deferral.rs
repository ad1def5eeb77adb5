//! Small additions to a long run, which a fleet's servers defer.

use std::ops::Range;

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, calls, run_id, tool};

use super::faults::copy_into_fleet;
use super::services::{Fleet, Services};
use super::shards::{wait_for_shards, wait_until_settled};
use super::wait_until;
use crate::harness::{Folder, Server};
use crate::survival::api::maintain;

const LONG_RUN: u64 = 1;

fn steps(numbers: Range<u64>) -> Vec<Value> {
    let step = |number| tool(number + 2, "edit", json!({ "line": number }), json!("ok"));
    numbers
        .map(|number| step(number).in_run(LONG_RUN))
        .collect()
}

/// Makes the pending records look two minutes old, and waits until these many are deferred and no
/// others are left. Then puts their deadline off, so that a slow test does not reach it.
fn wait_until_deferred(fleet: &Fleet, records: u64) {
    fleet.sql("UPDATE untaken.batches SET arrived_at = arrived_at - 120000000000");
    let sql = "SELECT sum(records), bool_and(deferred_until IS NOT NULL) \
               FROM untaken.pending JOIN untaken.batches USING (batch)";
    wait_until("the records are deferred", || {
        fleet.sql(sql) == format!("{records}|t")
    });
    fleet.sql("UPDATE untaken.batches SET deferred_until = deferred_until + 3600000000000");
}

fn count_steps(store: &Folder) -> Vec<String> {
    store.rows("SELECT count(*) FROM actions WHERE name = 'edit'")
}

fn record_counts<const N: usize>(node: &Server, names: [&str; N]) -> [u64; N] {
    let report = maintain(node);
    names.map(|name| report["records"][name].as_u64().unwrap())
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn deferred_records_are_read_everywhere_and_settle_after_their_nodes_have_died() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let embedded = Folder::new();
    embedded.import(&steps(0..1000));
    let first = copy_into_fleet(&embedded, &fleet);
    let folders = [first.another_node(), first];
    let nodes = folders.each_ref().map(Folder::serve);
    wait_for_shards(&fleet, nodes.len());

    let early = [steps(1000..1005), calls(2, &["get_order"])].concat();
    nodes[0].send(&early);
    wait_until_deferred(&fleet, 5);
    // The batch that also held the other run is gone.
    assert_eq!(fleet.objects("batches").len(), 1);

    // Two of these have settled already, and five have been deferred.
    let late = steps(998..1010);
    nodes[1].send(&late);
    wait_until_deferred(&fleet, 17);
    assert_eq!(fleet.objects("batches").len(), 2);
    for folder in &folders {
        assert_eq!(count_steps(folder), ["1010"]);
    }

    let backup = Folder::new();
    let backup_path = backup.path_argument("data");
    let reader = folders[0].another_node();
    reader.run(&["backup", &backup_path]).ok();
    backup.copy_key_from(&reader);
    assert_eq!(count_steps(&backup), ["1010"]);

    drop(nodes);
    let successor = reader.serve();
    fleet.sql("UPDATE untaken.batches SET deferred_until = arrived_at");
    wait_until_settled(&fleet);
    assert_eq!(fleet.objects("batches"), [""; 0]);

    // A reader of findings need not wait for the deadline.
    let last = steps(1010..1012);
    successor.send(&last);
    wait_until_deferred(&fleet, 2);
    folders[1].run(&["findings"]);
    wait_until_settled(&fleet);

    embedded.import(&[early, late, last].concat());
    assert_eq!(reader.dump(), embedded.dump());
    let counts = record_counts(&successor, ["received", "stored", "duplicate"]);
    assert_eq!(counts, [1021, 1014, 7]);
    reader.run(&["verify"]).prints(0, "Verified");
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn erasing_a_run_on_another_node_deletes_its_deferred_records() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let folder = fleet.first_node("");
    folder.import(&steps(0..1000));
    let node = folder.serve();
    wait_for_shards(&fleet, 1);
    node.send(&steps(1000..1010));
    wait_until_deferred(&fleet, 10);

    let other = folder.another_node();
    other.run(&["erase", "--yes", &run_id(LONG_RUN)]).ok();
    assert_eq!(fleet.keys("payloads", "batches"), [""; 0]);
    assert_eq!(count_steps(&folder), ["0"]);
    assert_eq!(record_counts(&node, ["pending", "erased"]), [0, 1010]);
    other.run(&["verify"]).ok();
}
