//! A rule that cannot be evaluated on a run does not pass it.

use serde_json::json;
use untaken_gate::{Gate, Rule, Verdict};
use untaken_model::{Completeness, Run};
use untaken_testkit::import::assemble;
use untaken_testkit::spans::{Span, agent, tool};

use crate::checking::{assert_passes, assert_undetermined, assert_verdict};

fn payment() -> Run {
    let arguments = json!({ "amount": 5, "note": "for the roof, as agreed" });
    assemble(&[agent(), tool(2, "pay", arguments, json!("ok"))])
}

#[test]
fn a_rule_about_something_that_was_not_kept_is_undetermined() {
    let cases = [
        (
            "action = 'pay'; require = 'action.args.amonut < 9'",
            "there is no `amonut`",
        ),
        (
            r#"action = 'pay'; require = '!action.args.note.contains("roof")'"#,
            "stored only as the summary",
        ),
        ("budget = { cost = 1 }", "`cost` was not recorded"),
        (
            "action = 'pay'; no_unplanned_write = true",
            "recorded no plan",
        ),
    ];
    let run = payment();
    for (rule, reason) in cases {
        assert_undetermined(rule, &run, reason);
    }
}

#[test]
fn an_expression_that_divides_by_zero_is_undetermined() {
    let rule = "action = 'pay'; require = '1 / (action.position - 1) == 0'";
    assert_undetermined(rule, &payment(), "`require` failed");
}

#[test]
fn an_expression_that_loops_too_long_is_undetermined() {
    let mut loops = "true".to_owned();
    for variable in 'a'..='g' {
        loops = format!("[1,2,3,4,5,6,7,8,9,10].all({variable}, {loops})");
    }
    let rule = format!("each = 'run'; require = '{loops}'");
    assert_undetermined(&rule, &payment(), "turns of a loop");
}

/// `refund` starts while `verify` is running, and `close` starts after both have ended.
fn overlapping_calls() -> Run {
    let finding = json!({ "note": "flagged as fraud", "case": "CASE-1001" });
    assemble(&[
        agent(),
        tool(2, "verify", json!({}), finding).during(20, 35),
        tool(3, "refund", json!({}), json!({})).during(30, 35),
        tool(4, "close", json!({}), json!({})).during(40, 45),
    ])
}

#[test]
fn the_order_of_calls_that_overlap_is_undetermined() {
    let run = overlapping_calls();
    let race = "action = 'refund'; only_after = 'verify'";
    assert_undetermined(race, &run, "it began before verify had ended");
    assert_passes("action = 'close'; only_after = 'verify'", &run);
}

#[test]
fn a_word_is_known_to_be_absent_only_from_a_result_with_nothing_masked() {
    let cases = [
        ("verify", "fraud", Verdict::Undetermined),
        ("verify", "CASE-1001", Verdict::Failed),
        ("refund", "fraud", Verdict::Passed),
    ];
    let run = overlapping_calls();
    for (tool, word, verdict) in cases {
        let rule =
            format!(r#"action = '{tool}'; require = '!action.result_summary.contains("{word}")'"#);
        assert_verdict(&rule, &run, verdict);
    }
}

#[test]
fn a_check_says_why_the_replay_stopped_only_if_it_did() {
    let run = payment();
    let replay_stop = |completeness: Completeness| {
        let mut gate = Gate::new(Rule::parse_all("[[rule]]\nnever = 'delete'").unwrap());
        gate.check(&run, &completeness, None);
        gate.finish(None).undetermined.remove(0).replay_stop
    };

    let stopped = Completeness::Stopped("it crashed".into());
    assert_eq!(replay_stop(stopped).as_deref(), Some("it crashed"));
    assert_eq!(replay_stop(Completeness::Incomplete("a gap".into())), None);
}

#[test]
fn a_kept_value_is_not_taken_to_differ_from_a_mask_that_may_stand_for_it() {
    let rule =
        |operator| format!("action = 'pay'; require = 'action.args.a {operator} action.args.b'");
    let with_arguments = |a: &str, b: &str| {
        let mut run = payment();
        run.actions[0].args = Some(json!({ "a": a, "b": b }).to_string().into());
        run
    };
    let mask = "<text 7B #3f61e5c0>";
    for operator in ["==", "!="] {
        assert_undetermined(
            &rule(operator),
            &with_arguments("economy", mask),
            "stored only as the summary",
        );
    }
    assert_passes(&rule("=="), &with_arguments(mask, mask));
    assert_passes(&rule("!="), &with_arguments("business", mask));
}

#[test]
fn a_search_that_finds_nothing_in_a_masked_error_is_undetermined() {
    let run = assemble(&[
        agent(),
        tool(2, "pay", json!({}), json!("Error: limit is 500")),
    ]);
    assert_passes(
        r#"action = 'pay'; require = 'action.error_message.contains("limit")'"#,
        &run,
    );
    let rule = r#"action = 'pay'; require = '!action.error_message.contains("500")'"#;
    assert_undetermined(rule, &run, "<number>");
}
