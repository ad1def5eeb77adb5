//! A store moves from a folder into a fleet, and back through a backup.

use untaken_testkit::spans::{calls, run_id};

use super::services::{Fleet, Services};
use crate::harness::{EXAMPLE, Folder, golden};

/// Commands that read what [`Folder::dump`] leaves out.
const READING_COMMANDS: [&[&str]; 7] = [
    &["sql", "SELECT * FROM ledger ORDER BY line"],
    &[
        "sql",
        "SELECT * FROM cold_actions ORDER BY run_id, span_id",
        "--tenant",
        "past",
    ],
    &["show", "38b4e652", "--json", "--tenant", "past"],
    &["runs", "--find", "dana.whitfield@example.com", "--json"],
    &["token", "list", "--json"],
    &["pin", "--json"],
    &["verify", "--json"],
];

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_store_moves_into_a_fleet_and_its_backup_is_the_same_store() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let embedded = store_with_a_hold_an_erasure_and_a_token();
    let contents = read_contents(&embedded);

    let node = migrate(embedded, &fleet);
    assert_eq!(read_contents(&node), contents);

    let backup = Folder::new();
    node.run(&["backup", &backup.path_argument("data")]).ok();
    assert_eq!(read_contents(&backup), contents);

    // Both go on from where the original left off, and remember that run 2 was erased.
    for store in [&node, &backup] {
        store.import(&calls(2, &["look"]));
        store.import(&calls(3, &["look"]));
        store.run(&["import", EXAMPLE]).ok();
        store.run(&["show", "38b4e652", "--raw"]).ok();
        store.run(&["verify"]).ok();
    }
    assert_eq!(node.dump(), backup.dump());
    let runs = node.rows("SELECT run_id FROM runs WHERE workflow = 'clerk' ORDER BY 1");
    assert_eq!(runs, [run_id(1), run_id(3)]);
}

fn store_with_a_hold_an_erasure_and_a_token() -> Folder {
    let folder = golden();
    folder.import(&calls(1, &["look"]));
    folder.import(&calls(2, &["look"]));
    folder.run(&["pin", &run_id(1), "--hold"]).ok();
    folder.run(&["erase", "--yes", &run_id(2)]).ok();
    folder.run(&["token", "create", "--scope", "read"]).ok();
    folder
}

fn read_contents(store: &Folder) -> Vec<String> {
    let mut contents = store.dump();
    for arguments in READING_COMMANDS {
        contents.push(store.run(arguments).ok());
    }
    contents
}

/// Migrates the store, trying each mistake on the way. Deletes its folder, and returns a new node.
fn migrate(embedded: Folder, fleet: &Fleet) -> Folder {
    embedded.run(&["migrate"]).fails(2, "has no [fleet]");
    fleet.configure(&embedded, "");
    embedded
        .run(&["runs"])
        .fails(2, "Move it there with `untaken migrate`");

    embedded.run(&["migrate"]).prints(0, "Copied 2 tenants");

    let old_config = embedded.write("old.toml", "");
    embedded
        .run(&["erase", "--yes", &run_id(1), "--config", &old_config])
        .fails(2, "has moved to a fleet");
    std::fs::remove_file(embedded.path("data/moved-to-fleet")).unwrap();
    embedded.run(&["migrate"]).fails(2, "holds a store already");
    embedded.another_node()
}
