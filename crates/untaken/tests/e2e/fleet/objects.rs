//! What is in each bucket, and when it is deleted.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, own, run_id};

use super::services::{Fleet, Services};
use super::wait_until;
use crate::harness::{EXAMPLE, Folder, REFUND};

/// An id that the catalog does not list.
const STRAY_ID: &str = "00000000000000000000000000000abc";

fn payment_run(run: u64) -> [Value; 2] {
    let payment =
        json!({ "gen_ai.tool.name": "pay", "effect": "irreversible", "policy.outcome": "allow" });
    [own(2, 1, "action", payment), agent()].map(|span| span.in_run(run))
}

/// How many batches, payload archives, hot segments and cold segments the buckets hold, in that order.
fn count_objects(fleet: &Fleet) -> [usize; 4] {
    let count = |bucket: &str, folder: &str| {
        let keys = fleet.keys(bucket, folder);
        let ids: BTreeSet<&str> = keys.iter().filter_map(|key| Fleet::id_in(key)).collect();
        ids.len()
    };
    [
        count("payloads", "batches"),
        count("payloads", "payloads"),
        count("tables", "hot"),
        count("cold", "cold"),
    ]
}

#[track_caller]
fn maintain_until(node: &Folder, fleet: &Fleet, expected: [usize; 4]) {
    wait_until(&format!("the buckets hold {expected:?}"), || {
        node.run(&["maintain", "--yes"]).ok();
        count_objects(fleet) == expected
    });
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn each_tier_has_its_bucket_and_the_cold_one_only_grows_until_it_expires() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let node = fleet.first_node("");
    let list_cold_bucket = || fleet.s3.list("cold", &fleet.name);
    let set_retention = |periods: &str| {
        fleet.configure(&node, &format!("grace_seconds = 1\n[retention]\n{periods}"));
    };

    node.import(&payment_run(1));
    node.import(&payment_run(2));
    node.run(&["maintain"]).ok();
    assert_eq!(
        count_objects(&fleet),
        [2, 2, 2, 2],
        "batches outlive their settling, for readers on other nodes"
    );
    fleet.put("cold", &format!("cold/{STRAY_ID}/runs.parquet"), &[1]);
    let cold_before = list_cold_bucket();

    node.run(&["erase", "--yes", &run_id(1)]).ok();
    assert_eq!(
        count_objects(&fleet),
        [0, 1, 1, 3],
        "erasure does not wait for readers"
    );
    assert_eq!(
        fleet.sql("SELECT count(secret), count(*) FROM untaken.cold"),
        "1|2"
    );

    fleet.put("payloads", &format!("batches/{STRAY_ID}"), &[1]);
    fleet.put("tables", &format!("hot/{STRAY_ID}/runs.parquet"), &[1]);
    fleet.put("tables", "hot/notes.txt", &[1]);
    node.run(&["maintain"]).ok();
    assert_eq!(
        count_objects(&fleet),
        [1, 1, 2, 3],
        "another node may be about to list these in the catalog"
    );
    set_retention("");
    maintain_until(&node, &fleet, [0, 1, 1, 3]);

    set_retention("hot = '0s'");
    maintain_until(&node, &fleet, [0, 0, 0, 3]);
    assert_eq!(list_cold_bucket(), cold_before);
    node.run(&["show", &run_id(2)]).prints(0, "pay");

    set_retention("hot = '0s'\ncold = '0s'");
    maintain_until(&node, &fleet, [0, 0, 0, 0]);
    assert_eq!(fleet.keys("tables", "hot"), ["hot/fleet", "hot/notes.txt"]);
    node.run(&["verify"]).ok();
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn erasure_deletes_nothing_that_a_backup_is_copying() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let node = fleet.first_node("");
    node.import(&payment_run(1));
    node.run(&["maintain"]).ok();

    fleet.sql("INSERT INTO untaken.leases VALUES ('backup', 1, now() + interval '1 hour')");
    let report = node
        .run(&["erase", "--yes", &run_id(1), "--json"])
        .report(3);
    assert_eq!(report["lingers"], true);
    assert_eq!(count_objects(&fleet), [1, 1, 1, 1]);

    fleet.sql("UPDATE untaken.leases SET expires_at = now()");
    fleet.configure(&node, "grace_seconds = 1");
    maintain_until(&node, &fleet, [0, 0, 0, 1]);
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_changed_object_or_ledger_is_named() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let node = fleet.first_node("");
    node.run(&["import", EXAMPLE]).ok();
    let rows = node.dump();

    let hot_url = damage_actions_file(&fleet, "tables", "hot");
    node.run(&["show", REFUND])
        .fails(3, &format!("{hot_url} is damaged"));
    node.run(&["sql", "SELECT count(name) FROM actions"])
        .fails(3, "actions.parquet");
    node.run(&["repair"]).prints(0, &hot_url);
    assert_eq!(node.dump(), rows);

    // The server has read the files before one of them is replaced.
    let server = node.serve();
    assert_eq!(node.dump(), rows);
    replace_candidates_with_another_sound_file(&fleet);
    node.run(&["sql", "SELECT count(name) FROM candidates"])
        .fails(3, "candidates.parquet is damaged");
    drop(server);
    node.run(&["repair"]).ok();
    node.run(&["verify"]).ok();

    let cold_url = damage_actions_file(&fleet, "cold", "cold");
    node.run(&["verify"]).prints(
        1,
        &format!("{cold_url}: it is not the file that the ledger names"),
    );

    fleet.sql("UPDATE untaken.ledger_pages SET bytes = set_byte(bytes, 10, 48) WHERE file = 'entries.jsonl'");
    node.run(&["verify"]).prints(
        1,
        "ledger/default/entries.jsonl: line 1 is not the entry that was written there",
    );
}

fn keys_of_table(fleet: &Fleet, bucket: &str, tier: &str, table: &str) -> Vec<String> {
    let mut keys = fleet.keys(bucket, tier);
    keys.retain(|key| key.ends_with(&format!("/{table}.parquet")));
    keys
}

/// Returns the file's URL.
fn damage_actions_file(fleet: &Fleet, bucket: &str, tier: &str) -> String {
    let key = keys_of_table(fleet, bucket, tier, "actions").remove(0);
    fleet.put(bucket, &key, b"PAR1");
    fleet.url(bucket, &key)
}

fn replace_candidates_with_another_sound_file(fleet: &Fleet) {
    let decisions_key = keys_of_table(fleet, "tables", "hot", "decisions").remove(0);
    let decisions = fleet.get("tables", &decisions_key);
    for key in keys_of_table(fleet, "tables", "hot", "candidates") {
        fleet.put("tables", &key, &decisions);
    }
}
