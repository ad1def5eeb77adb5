//! What the nodes of a fleet must agree on.

use serde_json::json;
use untaken_testkit::spans::{calls, request, run_id};

use super::services::Services;
use super::wait_until;
use crate::harness::{Folder, JSON, Server, text};
use crate::survival::api::call_api;

struct Node {
    server: Server,
    folder: Folder,
}

impl Node {
    fn start(folder: Folder) -> Self {
        Self {
            server: folder.serve(),
            folder,
        }
    }
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn nodes_agree_on_runs_tokens_the_key_and_the_ledger() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let first = Node::start(fleet.first_node("[retention]\nhot = '400d'\n"));
    let without_retention = first.folder.another_node();
    fleet.configure(&without_retention, "");
    let second = Node::start(without_retention);

    let status = call_api(&second.server, "retention", json!({}));
    assert_eq!(status["keeping"]["retention"]["hot"], "400 days");

    first.server.send(&calls(1, &["look"]));
    second
        .server
        .get(&format!("/runs/{}", run_id(1)))
        .says(200, "look");

    check_one_ledger(&first, &second);
    check_key_rotation(&first, &second);
    check_tokens(&first, &second);
}

/// Each reading of a payload is an entry in the ledger. This makes enough for several pages.
fn check_one_ledger(first: &Node, second: &Node) {
    let path = format!("/api/v1/runs/{}/raw", run_id(1));
    std::thread::scope(|scope| {
        for node in [first, second, first, second] {
            scope.spawn(|| {
                for _ in 0..50 {
                    node.server
                        .get_with(&path, &[node.server.owner()])
                        .says(200, "");
                }
            });
        }
    });

    assert_eq!(
        second.folder.rows("SELECT count(*), max(line) FROM ledger"),
        ["200 200"]
    );
    first.folder.run(&["verify"]).prints(0, "200");
}

/// A node needs the current root key to make the keys of a new tenant.
fn check_key_rotation(first: &Node, second: &Node) {
    let new_tenant = ("untaken-tenant", "new");
    let body = request(&calls(2, &["look"]));
    let send_to_second = || second.server.post("/v1/traces", &[JSON, new_tenant], &body);

    first.folder.run(&["maintain", "--rotate-key"]).ok();
    send_to_second().says(503, "the key has been rotated");

    second.folder.copy_key_from(&first.folder);
    send_to_second().says(200, "");
    let path = format!("/api/v1/runs/{}/raw", run_id(2));
    first
        .server
        .get_with(&path, &[new_tenant, first.server.owner()])
        .says(200, "look");
}

fn check_tokens(first: &Node, second: &Node) {
    let created = first
        .folder
        .run(&["token", "create", "--scope", "read", "--json"])
        .json();
    let bearer = format!("Bearer {}", text(&created["token"]));
    let list_with_token = || {
        second
            .server
            .get_with("/api/v1/runs", &[("authorization", &bearer)])
    };

    wait_until("the other node needs a token", || {
        second.server.get("/api/v1/runs").status == 401
    });
    list_with_token().says(200, &run_id(1));

    first
        .folder
        .run(&["token", "revoke", text(&created["id"])])
        .ok();
    wait_until("the other node refuses it", || {
        list_with_token().status == 401
    });
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_node_sets_only_the_sections_that_its_file_has() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let node = fleet.first_node("[actions]\nirreversible = ['look']\n");
    node.import(&calls(1, &["look"]));

    fleet.configure(&node, "[prices]\nsmall = { input = 1, output = 2 }");
    node.import(&calls(2, &["look"]));

    fleet.configure(&node, "[actions]");
    node.import(&calls(3, &["look"]));

    let is_irreversible = node.rows("SELECT effect = 'irreversible' FROM actions ORDER BY run_id");
    assert_eq!(is_irreversible, ["true", "true", "false"]);
}
