//! Rules that look back at the earlier turns of a session.

use serde_json::json;
use untaken_findings::{CheckOutcome, FindingState};
use untaken_retention::{RetentionConfig, RetentionSections};
use untaken_store::{PassMode, SettleScope};
use untaken_testkit::spans::{Span, calls, chat};

use crate::test_store::{NOW, TestStore};
use crate::watching::{NO_DELETE, NONE, VERIFIED, seconds_later, turn};

const ONCE: &str =
    r#"name = 'once'; action = 'refund'; require = '!earlier.exists(a, a.name == "refund")'"#;

#[test]
fn the_findings_are_the_same_in_any_order_of_arrival() {
    let orders = [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ];
    let store = TestStore::watching(&[ONCE, VERIFIED]);
    let tools = ["refund", "verify", "refund"];
    for step in 0..3 {
        let mut spans = Vec::new();
        for (order, session) in orders.iter().zip(1..) {
            let index = order[step];
            let run = session * 10 + index as u64;
            spans.extend(turn(&format!("chat-{session}"), run, &[tools[index]]));
        }
        store.import(&spans);
    }

    assert_eq!(
        store.violations(),
        [
            "once [12, 22, 32, 42, 52, 62]",
            "verified [10, 20, 30, 40, 50, 60]"
        ]
    );
}

#[test]
fn a_run_with_no_session_is_checked_as_it_settles() {
    let store = TestStore::watching(&[VERIFIED]);
    store.append(&calls(1, &["refund"]));
    store.settle();

    assert_eq!(store.violations(), ["verified [1]"]);
}

#[test]
fn a_turn_that_cannot_depend_on_others_does_not_wait() {
    let store = TestStore::watching(&[VERIFIED]);
    store.append(
        &[
            turn("chat", 1, &["search"]),
            turn("chat", 2, &["verify", "refund"]),
        ]
        .concat(),
    );
    store.settle();

    assert_eq!(
        store
            .store
            .engine
            .count_unchecked_turns(&store.tenant)
            .unwrap(),
        0
    );
    assert_eq!(store.checks("verified", CheckOutcome::Kept), 1);
}

#[test]
fn a_server_waits_for_an_earlier_turn_that_is_on_its_way() {
    let store = TestStore::watching(&[VERIFIED]);
    store.append(&turn("chat", 2, &["refund"]));
    store.settle();
    store.check(SettleScope::Ready, seconds_later(9));
    assert_eq!(store.violations(), NONE);

    store.append(&turn("chat", 1, &["verify"]));
    store.check(SettleScope::Ready, seconds_later(89));
    assert_eq!(store.violations(), NONE);

    store.settle();
    store.check(SettleScope::Ready, seconds_later(89));
    assert_eq!(store.violations(), NONE);
    assert_eq!(store.checks("verified", CheckOutcome::Kept), 1);
}

#[test]
fn the_pending_spans_of_an_earlier_turn_count() {
    let store = TestStore::watching(&[VERIFIED]);
    let [verification, root] = turn("chat", 1, &["verify"]).try_into().unwrap();
    store.append(&[vec![root], turn("chat", 2, &["refund"])].concat());
    store.settle();
    store.append(&[verification]);
    store.check(SettleScope::Ready, seconds_later(90));

    assert_eq!(store.violations(), NONE);
    assert_eq!(store.checks("verified", CheckOutcome::Kept), 1);
}

#[test]
fn the_wait_for_earlier_turns_ends() {
    for (has_pending_run, seconds) in [(false, 10), (true, 90)] {
        let store = TestStore::watching(&[VERIFIED]);
        store.append(&turn("chat", 2, &["refund"]));
        store.settle();
        if has_pending_run {
            store.append(&calls(3, &[]));
        }
        store.check(SettleScope::Ready, seconds_later(seconds));

        assert_eq!(store.violations(), ["verified [2]"]);
    }
}

#[test]
fn a_late_earlier_turn_clears_a_violation_and_leaves_the_others() {
    let store = TestStore::watching(&[NO_DELETE, VERIFIED]);
    store.import(&turn("chat", 2, &["refund", "delete_user"]));
    assert_eq!(store.violations(), ["no delete [2]", "verified [2]"]);

    store.import(&turn("chat", 1, &["verify"]));
    assert_eq!(store.violations(), ["no delete [2]"]);
}

#[test]
fn a_late_span_does_not_open_a_resolved_finding_anew() {
    let store = TestStore::watching(&[VERIFIED]);
    store.import(&turn("chat", 1, &["refund"]));
    let id = store.rule_findings().remove(0).id;
    let findings = &store.store.findings;
    findings
        .set_state(&store.tenant, &id, FindingState::Resolved, NOW)
        .unwrap();

    store.import(&[chat(9, json!({})).in_run(1).during(2000, 2001)]);
    assert_eq!(store.violations(), ["verified [1]"]);
    assert_eq!(store.rule_findings()[0].state, FindingState::Resolved);
}

#[test]
fn a_turn_after_one_that_was_sampled_out_is_undetermined() {
    let store = TestStore::watching(&[VERIFIED]);
    let turns = |first_run: u64, tool: &str| -> Vec<_> {
        (0..20)
            .flat_map(|session| turn(&format!("chat-{session}"), first_run + session, &[tool]))
            .collect()
    };
    // Only runs whose actions are all declared reads are sampled.
    let sections = serde_json::from_value(json!({ "actions": { "read": ["verify"] } })).unwrap();
    store
        .store
        .settings
        .configure(&sections, &RetentionSections::default())
        .unwrap();
    store.import(&turns(1, "verify"));
    let mut config = RetentionConfig::default();
    config.sampling.keep_rate = 0.0;
    let actions = &store.store.settings.rules().actions;
    let retention = &store.store.retention;
    retention
        .apply(
            &store.tenant,
            &config,
            actions,
            PassMode::Requested,
            seconds_later(7200),
        )
        .unwrap();
    store.import(&turns(101, "refund"));

    assert_eq!(store.violations(), NONE);
    let undetermined = store.checks("verified", CheckOutcome::Undetermined);
    assert!(undetermined > 0);
    assert_eq!(
        undetermined + store.checks("verified", CheckOutcome::Kept),
        20
    );
}

#[test]
fn a_turn_that_is_erased_while_it_waits_is_no_example() {
    let store = TestStore::watching(&[VERIFIED]);
    store.append(&turn("chat", 1, &["refund"]));
    store.erase(1);
    store.check(SettleScope::All, NOW);

    assert_eq!(store.violations(), NONE);
    assert_eq!(
        store
            .store
            .engine
            .count_unchecked_turns(&store.tenant)
            .unwrap(),
        0
    );
}

#[test]
fn a_turn_with_too_many_earlier_ones_is_undetermined() {
    let store = TestStore::watching(&[VERIFIED]);
    let mut spans: Vec<_> = (1..=500).flat_map(|run| turn("chat", run, &[])).collect();
    spans.extend(
        [
            turn("chat", 501, &["refund"]),
            turn("chat", 502, &["refund"]),
        ]
        .concat(),
    );
    store.import(&spans);

    assert_eq!(store.violations(), ["verified [501]"]);
    assert_eq!(store.checks("verified", CheckOutcome::Undetermined), 1);
}
