//! The queue of findings that the webhook is to be told of.

use untaken_findings::{FindingNews, FindingState};
use untaken_model::Time;
use untaken_store::{Delivery, NoticeCounts};
use untaken_testkit::spans::calls;

use crate::test_store::{NOW, TestStore};
use crate::watching::{NONE, seconds_later};

impl TestStore {
    /// Gives the next notice this reply, and returns its rule's name, and whether it is withdrawn.
    pub(crate) fn answer_notice(&self, delivery: Delivery, now: Time) -> Option<String> {
        let findings = &self.store.findings;
        let (notice, news) = findings.claim_notices(now).unwrap()?.next(now).unwrap()?;
        findings.record_delivery(&notice, delivery, now).unwrap();
        Some(match news {
            FindingNews::Opened(finding) | FindingNews::Reopened(finding) => {
                finding.subject.name.into()
            }
            FindingNews::Withdrawn(finding) => format!("{} withdrawn", finding.subject),
        })
    }

    pub(crate) fn accept_notices(&self, now: Time) -> Vec<String> {
        std::iter::from_fn(|| self.answer_notice(Delivery::Accepted, now)).collect()
    }

    fn notice_counts(&self) -> NoticeCounts {
        self.store.findings.notice_counts(&self.tenant).unwrap()
    }
}

/// The run 1 breaks the rule `a`, and the run 2 breaks `b`.
fn store_with_two_findings() -> TestStore {
    let store = TestStore::watching(&["name = 'a'; never = 'a'", "name = 'b'; never = 'b'"]);
    store.import(&[calls(1, &["a"]), calls(2, &["b"])].concat());
    store
}

#[test]
fn a_finding_is_sent_once_however_many_runs_it_gains() {
    let store = store_with_two_findings();
    assert_eq!(store.accept_notices(NOW).len(), 2);

    store.import(&calls(3, &["a"]));
    assert_eq!(store.accept_notices(NOW), NONE);
}

#[test]
fn a_notice_that_fails_is_tried_again_after_the_others() {
    let store = store_with_two_findings();
    let failed = store.answer_notice(Delivery::Failed, NOW).unwrap();

    let sent = store.accept_notices(NOW);
    assert_eq!(sent.len(), 2);
    assert_eq!(sent[1], failed);
}

#[test]
fn a_notice_that_is_refused_is_counted_and_set_aside_for_an_hour() {
    let store = store_with_two_findings();
    let refused = store.answer_notice(Delivery::Refused, NOW).unwrap();

    assert_eq!(store.accept_notices(seconds_later(3599)).len(), 1);
    assert_eq!(
        store.notice_counts(),
        NoticeCounts {
            unsent: 1,
            refused: 1
        }
    );
    assert_eq!(store.accept_notices(seconds_later(3600)), [refused]);
    assert_eq!(store.notice_counts(), NoticeCounts::default());
}

#[test]
fn a_finding_that_is_closed_before_its_turn_is_not_sent() {
    for state in [FindingState::Dismissed, FindingState::Resolved] {
        let store = store_with_two_findings();
        let id = store.rule_findings().remove(0).id;
        store
            .store
            .findings
            .set_state(&store.tenant, &id, state, NOW)
            .unwrap();

        assert_eq!(store.notice_counts().unsent, 1);
        assert_eq!(store.accept_notices(NOW), ["b"]);
    }
}

#[test]
fn a_finding_whose_runs_are_erased_before_its_turn_is_not_sent() {
    let store = store_with_two_findings();
    store.erase(1);

    assert_eq!(store.accept_notices(NOW), ["b"]);
}
