//! What is said when the watched rules may find less than there is.

use untaken_findings::FindingCaveats;
use untaken_store::SettleScope;
use untaken_testkit::spans::calls;

use crate::test_store::{NOW, TestStore};
use crate::watching::NO_DELETE;

impl TestStore {
    fn caveats(&self) -> FindingCaveats {
        self.store.findings.caveats(&self.tenant).unwrap()
    }
}

#[test]
fn a_tool_that_is_one_typo_from_a_called_one_is_named() {
    let cases = [
        ("never = 'delete_usr'", true),
        ("never = ['drop_table', 'deleteUser']", true),
        ("action = 'refund'; only_after = 'delete_usr'", true),
        (
            r#"each = 'action'; when = 'action.name == "delete_usr"'; require = 'false'"#,
            true,
        ),
        ("must = 'delete_usr'", true),
        ("action = 'a'; argument = 'id'; from = ['delete_usr']", true),
        ("action = 'a'; argument = 'id'; from = ['user']", false),
        ("never = 'delete_user'", false),
        ("never = 'delete_user[s]'", false),
        ("never = 'drop_table'", false),
    ];
    let store = TestStore::new();
    store.import(&calls(1, &["delete_user", "users"]));
    for (rule, is_misspelt) in cases {
        store.watch(&[rule]);
        let misspelt = store.caveats().misspelt_tools;
        let meant = Vec::from_iter(misspelt.iter().map(|tool| tool.suggestion.as_str()));
        assert_eq!(
            meant,
            Vec::from_iter(is_misspelt.then_some("delete_user")),
            "{rule}"
        );
    }
}

#[test]
fn violations_are_partial_until_the_stored_runs_have_been_checked_again() {
    let store = TestStore::watching(&[NO_DELETE]);
    store.import(&calls(1, &["delete_user"]));
    store.watch(&[NO_DELETE, "never = 'drop_table'"]);
    assert!(store.caveats().is_rechecking_rules);
    assert!(store.rule_findings()[0].is_partial);

    store.check(SettleScope::All, NOW);
    assert_eq!(store.caveats(), FindingCaveats::default());
    assert!(!store.rule_findings()[0].is_partial);
}
