//! `maintain --rotate-key` on a store that is being served.

use serde_json::Value;

use crate::harness::{EXAMPLE, Folder, JSON, REFUND, json_file};

fn ledger_public_key(folder: &Folder) -> Value {
    folder.run(&["verify", "--json"]).json()["public_key"].clone()
}

#[test]
fn the_link_is_not_enough_to_rotate_the_key() {
    let folder = Folder::with_example();
    let server = folder.serve();
    let (_, authorization) = server.owner();
    let link_token = authorization.trim_start_matches("Bearer ");

    Folder::new()
        .run(&[
            "maintain",
            "--rotate-key",
            "--url",
            &server.url,
            "--token",
            link_token,
        ])
        .fails(2, "direct access to the data folder");
}

#[test]
fn a_served_store_goes_on_under_a_new_key_and_a_rotation_that_a_crash_cut_off_is_finished() {
    let folder = Folder::with_example();
    let key_file = folder.path("data/key");
    let old_key = std::fs::read(&key_file).unwrap();
    let public_key = ledger_public_key(&folder);

    let server = folder.serve();
    folder.run(&["maintain", "--rotate-key"]).ok();
    let example = json_file(EXAMPLE).to_string();
    server
        .post("/v1/traces", &[JSON, ("untaken-tenant", "new")], example)
        .says(200, "");
    drop(server);

    // This is what a crash leaves just before the new key replaces the old one.
    std::fs::rename(&key_file, folder.path("data/key.new")).unwrap();
    std::fs::write(&key_file, old_key).unwrap();

    for tenant in ["default", "new"] {
        folder
            .run(&["show", REFUND, "--raw", "--tenant", tenant])
            .prints(0, "role:billing-lead");
    }
    assert_eq!(ledger_public_key(&folder), public_key);
}
