//! The rules that need several runs give on a fleet what they give in a folder.

use untaken_testkit::spans::run_id;

use super::services::Services;
use crate::harness::Folder;
use crate::storage::findings::{eventful_runs, expected_summary, summary};

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn two_nodes_find_what_one_folder_does_and_erasure_changes_both_alike() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let first = fleet.first_node("");
    // The first server makes the key that the second needs.
    let first_server = first.serve();
    let second = first.another_node();
    let servers = [first_server, second.serve()];
    let runs = eventful_runs();
    for (batch, server) in runs.rchunks(60).zip(servers.iter().cycle()) {
        server.send(&batch.concat());
        first.run(&["findings", "--json"]).json();
    }
    assert_eq!(summary(&first), expected_summary());

    let embedded = Folder::new();
    embedded.import(&runs.concat());
    for store in [&first, &embedded] {
        for erased in [200, 202] {
            store.run(&["erase", "--yes", &run_id(erased)]).ok();
        }
    }
    let listed = first.run(&["findings", "--json"]).json();
    assert_eq!(listed, embedded.run(&["findings", "--json"]).json());
    assert_eq!(summary(&first).len(), 2);
}
