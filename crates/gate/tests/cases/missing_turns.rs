//! What a missing earlier turn does to each kind of rule.

use serde_json::json;
use untaken_gate::{EarlierTurns, Gate, Rule, Verdict};
use untaken_model::Completeness;
use untaken_testkit::import::assemble;
use untaken_testkit::rules::rules_file;
use untaken_testkit::spans::{agent, tool};

fn verdict_on_refund(rule: &str, may_lack_some: bool) -> Verdict {
    let run = assemble(&[agent(), tool(2, "refund", json!({}), json!("ok"))]);
    let mut gate = Gate::new(Rule::parse_all(&rules_file(&[rule])).unwrap());
    gate.resume_session(&EarlierTurns {
        runs: vec![assemble(&[agent()])],
        may_lack_some,
    });
    gate.check(&run, &Completeness::of(&run), None);
    gate.finish(None).verdict
}

#[test]
fn a_rule_that_looks_back_is_not_broken_by_a_missing_turn() {
    let rules = [
        "action = 'refund'; only_after = 'look'",
        "action = 'refund'; approved = true",
        r#"action = 'refund'; require = 'earlier.exists(e, e.name == "look")'"#,
        r#"action = 'refund'; require = 'earlier.size() + actions.size() > 1'"#,
        r#"each = 'run'; require = 'earlier.exists(e, e.name == "look")'"#,
        r#"never = 'refund'; when = '!earlier.exists(e, e.name == "look")'"#,
    ];
    for rule in rules {
        assert_eq!(verdict_on_refund(rule, false), Verdict::Failed, "{rule}");
        assert_eq!(
            verdict_on_refund(rule, true),
            Verdict::Undetermined,
            "{rule}"
        );
    }
}

#[test]
fn a_missing_turn_does_not_excuse_a_rule_about_one_run() {
    for rule in ["never = 'refund'", "must = 'look'"] {
        assert_eq!(verdict_on_refund(rule, true), Verdict::Failed, "{rule}");
    }
}
