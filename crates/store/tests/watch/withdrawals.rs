//! Taking back a finding that the webhook was told of.

use untaken_findings::FindingState;
use untaken_store::{Delivery, SettleScope};

use crate::test_store::{NOW, TestStore};
use crate::watching::{NONE, VERIFIED, seconds_later, turn};

impl TestStore {
    fn with_early_refund() -> Self {
        let store = Self::watching(&[VERIFIED]);
        store.import(&turn("chat", 2, &["refund"]));
        store
    }

    fn with_announced_refund() -> Self {
        let store = Self::with_early_refund();
        assert_eq!(store.accept_notices(NOW), ["verified"]);
        store
    }

    fn import_late_verification(&self) {
        self.import(&turn("chat", 1, &["verify"]));
    }
}

#[test]
fn a_violation_that_a_late_turn_clears_is_withdrawn_and_the_next_is_new() {
    let store = TestStore::with_announced_refund();
    store.import_late_verification();
    assert_eq!(store.accept_notices(NOW), ["verified withdrawn"]);

    store.import(&turn("other", 3, &["refund"]));
    assert_eq!(store.accept_notices(NOW), ["verified"]);
}

#[test]
fn a_finding_that_has_another_run_is_not_withdrawn() {
    let store = TestStore::with_announced_refund();
    store.import(&turn("other", 3, &["refund"]));
    store.import_late_verification();

    assert_eq!(store.accept_notices(NOW), NONE);
}

#[test]
fn a_finding_that_never_reached_the_webhook_is_not_withdrawn() {
    for attempt in [None, Some(Delivery::Failed), Some(Delivery::Refused)] {
        let store = TestStore::with_early_refund();
        if let Some(delivery) = attempt {
            store.answer_notice(delivery, NOW).unwrap();
        }
        store.import_late_verification();

        assert_eq!(store.accept_notices(seconds_later(3600)), NONE);
    }
}

#[test]
fn a_finding_that_clears_while_it_is_being_sent_is_withdrawn() {
    let store = TestStore::with_early_refund();
    let findings = &store.store.findings;
    let queue = findings.claim_notices(NOW).unwrap().unwrap();
    let (notice, _news) = queue.next(NOW).unwrap().unwrap();
    store.import_late_verification();
    let recorded = findings.record_delivery(&notice, Delivery::Accepted, NOW);
    recorded.unwrap();
    drop(queue);

    assert_eq!(store.accept_notices(NOW), ["verified withdrawn"]);
}

#[test]
fn a_withdrawal_never_follows_a_later_opening() {
    let cases = [
        (false, &["verified withdrawn", "verified"][..]),
        (true, &["verified"]),
    ];
    for (has_failed, expected) in cases {
        let store = TestStore::with_announced_refund();
        store.import_late_verification();
        if has_failed {
            store.answer_notice(Delivery::Failed, NOW).unwrap();
        }
        store.import(&turn("other", 3, &["refund"]));

        assert_eq!(store.accept_notices(NOW), expected);
    }
}

#[test]
fn a_finding_whose_run_is_erased_is_not_withdrawn() {
    let store = TestStore::with_announced_refund();
    store.erase(2);

    assert_eq!(store.accept_notices(NOW), NONE);
}

#[test]
fn a_finding_that_a_person_has_closed_is_not_withdrawn() {
    for state in [FindingState::Dismissed, FindingState::Resolved] {
        let store = TestStore::with_announced_refund();
        let id = store.rule_findings().remove(0).id;
        let findings = &store.store.findings;
        findings.set_state(&store.tenant, &id, state, NOW).unwrap();
        store.import_late_verification();

        assert_eq!(store.accept_notices(NOW), NONE);
    }
}

#[test]
fn the_finding_of_a_removed_rule_is_withdrawn() {
    let store = TestStore::with_announced_refund();
    store.watch(&[]);
    store.check(SettleScope::All, NOW);

    assert_eq!(store.accept_notices(NOW), ["verified withdrawn"]);
}
