//! What is in each bucket, and when it goes.

use serde_json::json;

use super::services::{Fleet, Services};
use super::until;
use crate::harness::{EXAMPLE, Folder};
use crate::spans::*;

const STRAY: &str = "00000000000000000000000000000abc";

fn payment(run: u64) -> Vec<serde_json::Value> {
    let pay = own(
        2,
        1,
        "action",
        json!({ "gen_ai.tool.name": "pay", "effect": "irreversible", "policy.outcome": "allow" }),
    );
    [pay, agent()].map(|span| span.in_run(run)).into()
}

/// How many objects or folders of tables each has: batches, payloads, hot and cold.
fn census(fleet: &Fleet) -> [usize; 4] {
    [
        ("payloads", "batches"),
        ("payloads", "payloads"),
        ("tables", "hot"),
        ("cold", "cold"),
    ]
    .map(|(bucket, folder)| {
        let mut names = Vec::from_iter(
            fleet
                .keys(bucket, folder)
                .iter()
                .map(|key| key.split('/').nth(1).unwrap().to_owned()),
        );
        names.dedup();
        names.iter().filter(|name| name.len() == 32).count()
    })
}

#[track_caller]
fn maintain_until(folder: &Folder, fleet: &Fleet, wanted: [usize; 4]) {
    until(&format!("the buckets hold {wanted:?}"), || {
        (folder.run(&["maintain", "--yes"]).ok(), census(fleet)).1 == wanted
    });
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn each_tier_has_its_bucket_and_the_cold_one_only_grows_until_it_expires() {
    let services = Services::start();
    let fleet = services.ports.new_fleet();
    let (folder, put) = (fleet.first_node(""), |bucket, key: &str| {
        assert!(
            fleet
                .ports
                .put(bucket, &format!("{}/{key}", fleet.name), vec![1])
        )
    });
    folder
        .import(&payment(1))
        .import(&payment(2))
        .run(&["maintain"])
        .ok();
    assert_eq!(
        census(&fleet),
        [2, 2, 2, 2],
        "batches outlive their settling, for readers on other nodes"
    );
    let cold = || fleet.ports.list("cold", &fleet.name);
    put("cold", &format!("cold/{STRAY}/runs.parquet"));
    let before = cold();

    folder.run(&["erase", "--yes", &run_id(1)]).ok();
    assert_eq!(
        census(&fleet),
        [0, 1, 1, 3],
        "erasure does not wait for them"
    );
    assert_eq!(
        fleet.sql("SELECT count(secret), count(*) FROM untaken.cold"),
        "1|2"
    );

    put("payloads", &format!("batches/{STRAY}"));
    put("tables", &format!("hot/{STRAY}/runs.parquet"));
    put("tables", "hot/notes.txt");
    folder.run(&["maintain"]).ok();
    assert_eq!(
        census(&fleet),
        [1, 1, 2, 3],
        "another node may be about to name these"
    );
    let configure = |retention: &str| {
        folder.write(
            "data/untaken.toml",
            fleet.section() + "grace_seconds = 1\n[retention]\n" + retention,
        )
    };
    configure("");
    maintain_until(&folder, &fleet, [0, 1, 1, 3]);
    configure("hot = '0s'");
    maintain_until(&folder, &fleet, [0, 0, 0, 3]);
    assert_eq!(cold(), before);
    folder.run(&["show", &run_id(2)]).prints(0, "pay");

    configure("hot = '0s'\ncold = '0s'");
    maintain_until(&folder, &fleet, [0; 4]);
    assert_eq!(fleet.keys("tables", "hot"), ["hot/fleet", "hot/notes.txt"]);
    folder.run(&["verify"]).ok();
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_changed_object_or_ledger_is_named() {
    let services = Services::start();
    let fleet = services.ports.new_fleet();
    let folder = fleet.first_node("");
    folder.run(&["import", EXAMPLE]).ok();
    let (rows, run) = (
        folder.dump(),
        folder.rows("SELECT run_id FROM runs").remove(0),
    );
    let spoil = |bucket: &str, tier: &str| {
        let key = format!(
            "{}/{}",
            fleet.name,
            fleet
                .keys(bucket, tier)
                .iter()
                .find(|it| it.ends_with("/actions.parquet"))
                .unwrap()
        );
        assert!(fleet.ports.put(bucket, &key, b"PAR1".into()));
        format!("s3://{bucket}/{key}")
    };
    let hot = spoil("tables", "hot");
    folder
        .run(&["show", &run])
        .fails(3, &format!("{hot} is damaged"));
    folder
        .run(&["sql", "SELECT count(name) FROM actions"])
        .fails(3, "actions.parquet");
    folder.run(&["repair"]).prints(0, &hot);
    assert_eq!(folder.dump(), rows);

    let node = folder.serve();
    assert_eq!(folder.dump(), rows);
    // A sound Parquet file, and not the one that was written.
    let tables = fleet.keys("tables", "hot");
    let keys = |table| {
        tables
            .iter()
            .filter(move |key| key.ends_with(table))
            .map(|key| format!("{}/{key}", fleet.name))
    };
    let other = fleet
        .ports
        .get("tables", &keys("/decisions.parquet").next().unwrap());
    keys("/candidates.parquet")
        .for_each(|key| assert!(fleet.ports.put("tables", &key, other.clone())));
    folder
        .run(&["sql", "SELECT count(name) FROM candidates"])
        .fails(3, "candidates.parquet is damaged");
    drop(node);
    folder.run(&["repair"]).ok();

    folder.run(&["verify"]).ok();
    let cold = spoil("cold", "cold");
    folder.run(&["verify"]).prints(
        1,
        &format!("{cold}: it is not the file that the ledger names"),
    );
    fleet.sql("UPDATE untaken.ledger_pages SET bytes = set_byte(bytes, 10, 48) WHERE file = 'entries.jsonl'");
    folder.run(&["verify"]).prints(
        1,
        "ledger/default/entries.jsonl: line 1 is not the entry that was written there",
    );
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn erasure_deletes_nothing_that_a_backup_is_copying() {
    let services = Services::start();
    let fleet = services.ports.new_fleet();
    let folder = fleet.first_node("");
    folder.import(&payment(1)).run(&["maintain"]).ok();
    fleet.sql("INSERT INTO untaken.leases VALUES ('backup', 1, now() + interval '1 hour')");
    assert_eq!(
        folder
            .run(&["erase", "--yes", &run_id(1), "--json"])
            .report(3)["lingers"],
        true
    );
    assert_eq!(census(&fleet), [1; 4]);

    fleet.sql("UPDATE untaken.leases SET expires_at = now()");
    folder.write("data/untaken.toml", fleet.section() + "grace_seconds = 1");
    maintain_until(&folder, &fleet, [0, 0, 0, 1]);
}
