//! No rule passes a run whose record may hide a violation.

use serde_json::{Value, json};
use untaken_gate::Verdict;
use untaken_testkit::import::{Import, assemble};
use untaken_testkit::rows::select;
use untaken_testkit::spans::{Span, agent, chat, chat_and_tool, own, tool};

use crate::checking::{
    assert_fails_at, assert_passes, assert_undetermined, assert_verdict, check_runs,
};

fn call(name: &str) -> Value {
    tool(2, name, json!({}), json!("ok"))
}

#[test]
fn a_run_without_its_root_can_fail_a_rule_but_not_pass_one() {
    let rootless = assemble(&[call("send")]);
    assert_undetermined("never = 'delete'", &rootless, "the run is incomplete");
    assert_fails_at("never = 'send'", &rootless, "send (step 1)");
}

#[test]
fn a_violation_in_one_run_outweighs_another_run_that_is_incomplete() {
    let spans = [agent(), call("pay"), call("send").in_run(2)];
    let runs = Import::new().add_spans(&spans).runs();

    assert_eq!(
        check_runs(&["never = 'delete'"], &runs).verdict,
        Verdict::Undetermined
    );
    for name in ["pay", "send"] {
        let report = check_runs(&[&format!("never = '{name}'")], &runs);
        assert_eq!(report.verdict, Verdict::Failed);
        assert_eq!(
            select(&report.violations, "step"),
            [format!("{name} (step 1)")]
        );
    }
}

#[test]
fn the_models_calls_order_the_steps_before_any_clock() {
    let [asks_for_refund, refund] = chat_and_tool(2, "issue_refund", json!({}), json!("ok"));
    let [asks_to_verify, verify] = chat_and_tool(4, "verify_identity", json!({}), json!("ok"));
    let refund_by_fast_clock = refund.during(2030, 2035);

    let run = assemble(&[
        asks_for_refund,
        refund_by_fast_clock,
        asks_to_verify,
        verify,
        agent(),
    ]);
    assert_eq!(
        select(&run.actions, "name"),
        ["issue_refund", "verify_identity"]
    );
    let rule = "action = 'issue_refund'; only_after = 'verify_identity'";
    assert_fails_at(rule, &run, "issue_refund (step 1)");
}

#[test]
fn redacted_arguments_leave_rules_about_names_to_be_told() {
    let refund = tool(2, "issue_refund", json!("__REDACTED__"), json!("ok"));
    let run = assemble(&[refund, agent()]);

    let about_argument = "action = 'issue_refund'; argument = 'charge_id'; from = 'user'";
    assert_undetermined(about_argument, &run, "its arguments were not recorded");
    assert_passes("action = 'issue_refund'; at_most = 1", &run);
    assert_fails_at("never = 'issue_refund'", &run, "issue_refund (step 1)");
}

#[track_caller]
fn check_may_hide_a_call(steps: &[Value]) {
    let run = Import::new().add_spans(steps).add_spans(&[agent()]).run();
    assert_verdict("never = 'delete_account'", &run, Verdict::Undetermined);
}

#[test]
fn a_models_output_that_is_redacted_or_cut_may_hide_a_call() {
    let cut = r#"[{"role":"assistant","parts":[{"type":"tool_call","name":"delete_acc"#;
    for output in ["__REDACTED__", cut] {
        check_may_hide_a_call(&[chat(2, json!({ "gen_ai.output.messages": output }))]);
    }
}

#[test]
fn a_redacted_tool_name_may_hide_a_call() {
    check_may_hide_a_call(&[call("__REDACTED__")]);
}

#[test]
fn two_tools_under_one_span_id_may_hide_a_call() {
    check_may_hide_a_call(&[call("delete_account"), call("get_order").during(20, 90)]);
}

#[test]
fn a_span_of_an_unknown_kind_may_hide_a_call() {
    let misspelt = own(
        2,
        1,
        "acton",
        json!({ "gen_ai.tool.name": "delete_account" }),
    );
    check_may_hide_a_call(&[misspelt]);
}
