//! Rules that need only the run.

use serde_json::json;
use untaken_findings::{CheckOutcome, WatchedRules};
use untaken_testkit::rules::rules_file;
use untaken_testkit::spans::{Span, agent, calls, own, own_run, span, tool};

use crate::test_store::TestStore;
use crate::watching::{NO_DELETE, NONE};

#[test]
fn a_violation_is_a_finding_as_soon_as_its_run_settles() {
    let store = TestStore::watching(&[NO_DELETE]);
    store.append(&[calls(1, &["delete_user"]), calls(2, &["get_user"])].concat());
    store.settle();

    assert_eq!(store.violations(), ["no delete [1]"]);
    assert_eq!(store.checks("no delete", CheckOutcome::Kept), 1);
    assert_eq!(store.checks("no delete", CheckOutcome::Broken), 1);
}

#[test]
fn a_run_that_has_not_ended_breaks_only_what_its_end_cannot_mend() {
    let store = TestStore::watching(&[
        NO_DELETE,
        "name = 'replies'; must = 'reply'",
        r#"name = 'succeeds'; each = 'run'; require = 'run.status == "success"'"#,
    ]);
    store.import(&[tool(2, "delete_user", json!({}), json!("ok"))]);
    assert_eq!(store.violations(), ["no delete [1]"]);
    assert_eq!(store.checks("replies", CheckOutcome::Undetermined), 1);
    assert_eq!(store.checks("succeeds", CheckOutcome::Undetermined), 1);

    store.import(&[agent()]);
    assert_eq!(store.violations(), ["no delete [1]", "replies [1]"]);
}

#[test]
fn a_late_span_clears_a_violation() {
    let store = TestStore::watching(&["name = 'replies'; must = 'reply'"]);
    store.import(&calls(1, &["search"]));
    assert_eq!(store.violations(), ["replies [1]"]);

    store.import(&[tool(3, "reply", json!({}), json!("ok"))]);
    assert_eq!(store.violations(), NONE);
}

#[test]
fn a_trace_of_ordinary_software_is_not_checked() {
    let store = TestStore::watching(&["name = 'replies'; must = 'reply'"]);
    store.import(&[span(1, 0, "GET /health", json!({}))]);

    assert_eq!(store.violations(), NONE);
    assert_eq!(store.checks("replies", CheckOutcome::Undetermined), 0);
}

#[test]
fn a_rule_with_a_rate_is_counted_and_is_no_finding() {
    let store = TestStore::watching(&["name = 'rare'; never = 'escalate'; max_rate = 0.2"]);
    store.import(&[calls(1, &["escalate"]), calls(2, &["reply"])].concat());

    assert_eq!(store.violations(), NONE);
    assert_eq!(store.checks("rare", CheckOutcome::Broken), 1);
    assert_eq!(store.checks("rare", CheckOutcome::Kept), 1);
}

#[test]
fn a_rule_can_name_a_user_who_is_stored_as_a_pseudonym() {
    let rule =
        r#"name = 'not for ada'; never = 'refund'; when = 'run.user_id == "ada@example.com"'"#;
    let store = TestStore::watching(&[rule]);
    for (run, user) in [(1, "ada@example.com"), (2, "bob@example.com")] {
        store.import(&[
            tool(2, "refund", json!({}), json!("ok")).in_run(run),
            agent().in_run(run).with(json!({ "user.id": user })),
        ]);
    }

    assert_eq!(store.violations(), ["not for ada [1]"]);
    let stored_id = store.read_runs([1]).remove(0).overview.user_id.unwrap();
    assert!(!stored_id.contains("ada"));
}

#[test]
fn a_rule_can_name_an_approver_whose_name_is_sealed() {
    let rule =
        r#"name = 'by ada'; each = 'run'; require = 'approvals.all(a, a.approver == "ada")'"#;
    let store = TestStore::watching(&[rule]);
    for (run, approver) in [(1, "ada"), (2, "bob")] {
        let approval = json!({ "approval.status": "granted", "approval.approver": approver });
        store.import(&[
            own_run(json!({})).in_run(run),
            own(2, 1, "approval", approval).in_run(run),
        ]);
    }

    assert_eq!(store.violations(), ["by ada [2]"]);
}

#[test]
fn rules_that_cannot_be_watched_are_refused() {
    let cases = [
        ("name = 'same'; flips = false", "`same` cannot be watched"),
        (NO_DELETE, "an earlier file has a rule named `no delete`"),
        ("nevr = 'x'", "unknown field `nevr`"),
    ];
    for (rule, message) in cases {
        let files = vec![rules_file(&[NO_DELETE]), rules_file(&[rule])];
        let error = WatchedRules::parse(files).err().unwrap();
        assert_eq!(error.file_index, 1);
        assert!(error.to_string().contains(message), "{error}");
    }
}
