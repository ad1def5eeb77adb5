//! From a folder into a fleet, and back.

use super::services::Services;
use crate::harness::{EXAMPLE, Folder};
use crate::spans::*;

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_store_moves_into_a_fleet_and_its_backup_is_the_same_store() {
    let services = Services::start();
    let (fleet, folder) = (services.ports.new_fleet(), crate::formats::golden());
    folder
        .import(&calls(1, &["look"]))
        .import(&calls(2, &["look"]))
        .run(&["pin", &run_id(1), "--hold"])
        .ok();
    folder.run(&["erase", "--yes", &run_id(2)]).ok();
    folder.run(&["token", "create", "--scope", "read"]).ok();
    let all = |folder: &Folder| {
        let commands: [&[&str]; 7] = [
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
        (folder.dump(), commands.map(|it| folder.run(it).ok()))
    };
    let before = all(&folder);

    folder.run(&["migrate"]).fails(2, "has no [fleet]");
    folder.write("data/untaken.toml", fleet.section());
    folder
        .run(&["runs"])
        .fails(2, "Move it there with `untaken migrate`");
    folder.run(&["migrate"]).prints(0, "Copied 2 tenants");
    folder
        .run(&[
            "erase",
            "--yes",
            &run_id(1),
            "--config",
            &folder.write("old.toml", ""),
        ])
        .fails(2, "has moved to a fleet");
    std::fs::remove_file(folder.path("data/moved-to-fleet")).unwrap();
    folder.run(&["migrate"]).fails(2, "holds a store already");
    let node = folder.another_node();
    drop(folder);
    assert_eq!(all(&node), before);

    let backup = Folder::new();
    node.run(&["backup", &backup.path("data").display().to_string()])
        .ok();
    assert_eq!(all(&backup), before);
    // Both go on from where the other left off, and remember what was erased.
    for store in [&node, &backup] {
        store
            .import(&calls(2, &["look"]))
            .import(&calls(3, &["look"]))
            .run(&["import", EXAMPLE])
            .ok();
        store.run(&["show", "38b4e652", "--raw"]).ok();
        store.run(&["verify"]).ok();
    }
    assert_eq!(node.dump(), backup.dump());
    assert_eq!(
        node.rows("SELECT run_id FROM runs WHERE workflow = 'clerk' ORDER BY 1"),
        [run_id(1), run_id(3)]
    );
}
