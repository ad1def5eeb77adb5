//! Findings depend on the set of runs alone, and a clean workflow has none.

use crate::script::{Script, dice, double_refund, run};
use crate::shifts::shifting;
use crate::shop::Shop;

#[test]
fn any_order_and_batching_gives_the_same_findings() {
    let mut runs: Vec<Script> = (1..=400).map(shifting).collect();
    for number in 401..=410 {
        runs.push(run(number).session("s1").call("issue_refund", number % 4));
        runs.push(run(number + 10).failing_call("get_order", "no such order"));
    }
    runs.push(run(430).lookups(60));
    runs.push(run(431).call("delete_account", 1));
    runs.push(run(432).call("delete_account", 2));
    runs.push(double_refund(433));
    let expected = Shop::with_runs(runs.clone()).findings();
    assert_eq!(expected.len(), 5, "{expected:#?}");

    for (seed, batch_size) in [("a", 37), ("b", 150)] {
        let parts = runs.iter().cloned().flat_map(Script::split_off_last_step);
        let mut parts: Vec<(u64, Script)> = (0..).zip(parts).collect();
        parts.sort_by_key(|(index, _part)| dice(seed, *index));

        let shop = Shop::new();
        for batch in parts.chunks(batch_size) {
            shop.send(batch.iter().map(|(_index, part)| part.clone()));
        }
        assert_eq!(shop.findings(), expected, "{seed}");
    }
}

/// Conversations of five turns, each with a habit of its own, over four releases that change nothing.
fn clean(number: u64) -> Script {
    let conversation = number / 5;
    let mut script = run(number)
        .session(&format!("s{conversation}"))
        .release(&format!("1.{}", number / 2500))
        .lookups(dice("lookups", number) % 3);
    if dice("habit", conversation) < 30 {
        script = script.call("get_invoice", number);
    }
    match dice("ending", number) {
        0..10 => script.call("issue_refund", number),
        10..15 => script.call("book_room", number),
        15..20 => script.call("update_address", 1),
        20 => script
            .call("get_history", 1)
            .call("get_history", 2)
            .call("get_history", 3),
        _ => script,
    }
}

#[test]
fn a_clean_workflow_of_10_000_runs_has_no_finding() {
    let shop = Shop::new();
    for first in (0..10_000).step_by(1000) {
        shop.send((first..first + 1000).map(clean));
        assert_eq!(shop.findings(), []);
    }

    // Only a run that writes has a row of its own.
    assert_eq!(shop.count("signals"), 0);
    assert!(shop.count("extreme_runs") < 10);
    assert!(shop.count("conversation_writes") < 1700);
}
