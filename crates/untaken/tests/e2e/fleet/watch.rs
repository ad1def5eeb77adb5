//! Watched rules and the webhook, on several nodes.

use std::time::Duration;

use serde_json::{Value, json};
use untaken_testkit::rules::rules_file;
use untaken_testkit::spans::{Span, agent, calls, run_id, tool};

use super::services::Services;
use super::wait_until;
use crate::harness::{Server, gate};
use crate::server::watch::{Receiver, forbid};

/// Turns start in the order of their runs.
fn turn(session: &str, run: u64, tool_name: &str) -> Vec<Value> {
    let start = run * 1000;
    let root = agent().with(json!({ "gen_ai.conversation.id": session }));
    vec![
        tool(2, tool_name, json!({}), json!("ok"))
            .during(start + 1, start + 2)
            .in_run(run),
        root.during(start, start + 10).in_run(run),
    ]
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn each_finding_is_sent_once_by_one_node_even_if_that_node_dies() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let receiver = Receiver::start(|_request| None);
    let tools = ["a", "b", "c", "d", "e", "f"];
    let rules = forbid(&tools)
        + &rules_file(&["name = 'verified'; action = 'refund'; only_after = 'verify'"]);
    let url = receiver.mock.url();
    let first = fleet.first_node(&format!(
        "[watch]\nrules = ['rules.toml']\nwebhook = '{url}'"
    ));
    first.write("data/rules.toml", &rules);
    let mut senders = vec![first.serve()];
    let second = first.another_node();
    second.write("data/rules.toml", &rules);
    senders.push(second.serve());
    // This node has neither the file nor the webhook, and still checks the runs that it settles.
    let third = first.another_node();
    fleet.configure(&third, "");
    let plain_node = third.serve();

    for (run, tool) in (1..).zip(tools) {
        plain_node.send(&calls(run, &[tool]));
    }
    senders[0].send(&turn("verified", 12, "refund"));
    senders[1].send(&turn("verified", 11, "verify"));
    plain_node.send(&turn("unverified", 13, "refund"));

    // Both are killed between two messages, so one of them dies with the lease.
    let unsent = || fleet.sql("SELECT count(*) FROM untaken.finding_notices");
    wait_until("some findings are sent", || receiver.accepted().len() >= 3);
    let before_kill = receiver.accepted();
    let last_id = &before_kill[before_kill.len() - 1].request.body["data"]["id"];
    let last_notice = format!(
        "SELECT 1 FROM untaken.finding_notices WHERE finding = '{}'",
        last_id.as_str().unwrap()
    );
    wait_until("the last reply is recorded", || {
        fleet.sql(&last_notice).is_empty()
    });
    senders.clear();
    let _restarted: Vec<Server> = vec![first.serve(), second.serve()];
    wait_until("all are sent", || {
        receiver.accepted().len() >= 7 && unsent() == "0"
    });

    assert_eq!(
        receiver.accepted_rules(),
        ["a", "b", "c", "d", "e", "f", "verified"]
    );
    let accepted = receiver.accepted();
    for pair in accepted.windows(2) {
        assert!(pair[1].at - pair[0].at >= Duration::from_secs(1));
    }
    let mut findings = accepted
        .iter()
        .map(|accepted| &accepted.request.body["data"]);
    let verified = findings.find(|finding| finding["subject"] == "verified");
    assert_eq!(verified.unwrap()["runs"], 1);
}

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn a_late_turn_withdraws_a_finding_and_erasing_it_leaves_the_rule_undetermined() {
    let services = Services::start();
    let fleet = services.new_fleet();
    let receiver = Receiver::start(|_request| None);
    let rule = "action = 'refund'; only_after = 'verify'";
    let url = receiver.mock.url();
    let node = fleet.first_node(&format!(
        "[watch]\nrules = ['rules.toml']\nwebhook = '{url}'"
    ));
    node.write("data/rules.toml", rules_file(&[rule]));
    let server = node.serve();

    server.send(&turn("chat", 12, "refund"));
    wait_until("it is announced", || receiver.accepted().len() == 1);
    server.send(&turn("chat", 11, "verify"));
    wait_until("it is withdrawn", || receiver.accepted().len() == 2);
    let withdrawal = &receiver.accepted()[1].request.body;
    assert_eq!(withdrawal["type"], "finding.withdrawn");

    gate(&node, rule, &[]).ok();
    // Erasure may exit with 3 while a read still has the old objects.
    node.run(&["erase", "--yes", &run_id(11)]);
    node.run(&["maintain"]).ok();
    gate(&node, rule, &[]).prints(3, "no longer stored");
}
