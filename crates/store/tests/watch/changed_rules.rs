//! Rules that are added, changed or removed after runs have been stored.

use untaken_store::{OpenMode, Options, SettleScope, Store};
use untaken_testkit::spans::calls;

use crate::test_store::{NOW, TestStore};
use crate::watching::{NO_DELETE, NONE, VERIFIED, turn};

#[test]
fn the_findings_follow_the_rules() {
    let store = TestStore::new();
    store.import(&calls(1, &["delete_user"]));
    store.import(&calls(2, &["delete_order"]));

    let steps: [(&[&str], &[&str]); 4] = [
        (&[NO_DELETE], &["no delete [1]"]),
        (
            &["name = 'no delete'; never = 'delete_order'"],
            &["no delete [2]"],
        ),
        (
            &["name = 'renamed'; never = 'delete_*'"],
            &["renamed [1, 2]"],
        ),
        (&[], &[]),
    ];
    for (rules, expected) in steps {
        store.watch(rules);
        store.check(SettleScope::Ready, NOW);
        assert_eq!(store.violations(), expected);
    }
}

#[test]
fn a_turn_that_was_stored_before_the_rule_counts_as_an_earlier_one() {
    let store = TestStore::new();
    store.import(&turn("chat", 1, &["verify"]));
    store.watch(&[VERIFIED]);
    store.import(&[turn("chat", 2, &["refund"]), turn("other", 3, &["refund"])].concat());

    assert_eq!(store.violations(), ["verified [3]"]);
}

#[test]
fn another_rule_does_not_announce_a_finding_again() {
    let store = TestStore::watching(&[NO_DELETE, VERIFIED]);
    store.import(&turn("chat", 1, &["refund", "delete_user"]));
    assert_eq!(store.accept_notices(NOW).len(), 2);

    store.watch(&[NO_DELETE, VERIFIED, "never = 'drop_table'"]);
    store.check(SettleScope::All, NOW);
    assert_eq!(store.violations(), ["no delete [1]", "verified [1]"]);
    assert_eq!(store.accept_notices(NOW), NONE);
}

#[test]
fn the_store_remembers_its_rules() {
    let TestStore {
        store,
        tenant,
        folder,
    } = TestStore::watching(&[NO_DELETE]);
    drop(store);
    let store = Store::open(folder.path(), OpenMode::Write, Options::default()).unwrap();
    let reopened = TestStore {
        store,
        tenant,
        folder,
    };
    reopened.import(&calls(1, &["delete_user"]));

    assert_eq!(reopened.violations(), ["no delete [1]"]);
}
