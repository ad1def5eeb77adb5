//! A mistake in a rule is reported with its place and its remedy.

use untaken_gate::{ParseError, Rule};
use untaken_testkit::import::assemble;
use untaken_testkit::rules::rules_file;
use untaken_testkit::samples::refund_example;
use untaken_testkit::spans::calls;

use crate::checking::{assert_passes, assert_undetermined};

#[track_caller]
fn parse_error(rule: &str) -> ParseError {
    Rule::parse_all(&rules_file(&[rule])).err().unwrap()
}

/// Asserts that the rule is rejected, and that the message or the help has the text.
#[track_caller]
fn check_message(rule: &str, expected: &str) {
    let error = parse_error(rule);
    let help = error.help.as_deref().unwrap_or_default();
    assert!(
        error.message.contains(expected) || help.contains(expected),
        "{rule}: wanted {expected:?}, got {error:?}"
    );
}

/// A rule about the whole run. The expression is on line 3 of the file, from column 12.
fn run_rule(expression: &str) -> String {
    format!("each = 'run'; require = '{expression}'")
}

/// Where the underline starts, as `line:column`.
#[track_caller]
fn place_of_mistake(rule: &str) -> String {
    let start = parse_error(rule).underline.unwrap().start;
    let before = &rules_file(&[rule])[..start];
    let line = before.split('\n').count();
    let column = start - before.rfind('\n').unwrap();
    format!("{line}:{column}")
}

#[test]
fn a_misspelt_name_gets_a_suggestion() {
    let cases = [
        (
            r#"action = 'a'; require = 'action.aproval_status == "granted"'"#,
            "did you mean `approval_status`?",
        ),
        (
            r#"action = 'a'; require = 'action.approval_status == "grnated"'"#,
            "did you mean `granted`?",
        ),
        (
            r#"each = 'run'; require = 'actions.all(a, a.nmae != "x")'"#,
            "did you mean `name`?",
        ),
        (
            r#"each = 'run'; require = 'run.workflow.startswith("a")'"#,
            "startsWith",
        ),
        ("nevre = 'a'", "did you mean `never`?"),
        ("candidate = 'a'; rejected_as = 'to_slow'", "too_slow"),
    ];
    for (rule, suggestion) in cases {
        check_message(rule, suggestion);
    }
}

#[test]
fn a_malformed_rule_is_told_how_to_mend_it() {
    let cases = [
        (
            r#"each = 'run'; require = 'run.status = "failed"'"#,
            "compare with `==`",
        ),
        ("require = 'true'", "needs `each`"),
        ("never = 'a'; must = 'b'", "exactly one demand"),
        ("never = []", "names nothing"),
        ("never = 'a'; max_rate = 5", "one run in twenty is 0.05"),
        ("action = 'a'; approved = false", "remove it"),
    ];
    for (rule, remedy) in cases {
        check_message(rule, remedy);
    }
}

#[test]
fn a_variable_that_is_out_of_scope_is_underlined() {
    assert_eq!(place_of_mistake(&run_rule(r#"action.name == "x""#)), "3:12");
}

#[test]
fn a_comparison_of_a_number_with_text_is_underlined() {
    assert!(place_of_mistake(&run_rule(r#"run.actions == "3""#)).starts_with("3:"));
}

#[test]
fn an_expression_that_is_too_long_is_rejected() {
    let long = format!("true{}", " && true".repeat(300));
    check_message(&run_rule(&long), "over 2000 bytes");
}

#[test]
fn an_expression_that_is_too_deep_is_rejected() {
    // Unoptimised, CEL's parser needs more stack than a test's thread has to reach its limit on
    // depth. The binary parses rules on its main thread, or on a thread with a larger stack still.
    const MAIN_THREAD_STACK_BYTES: usize = 8 << 20;

    let deep = format!("{}true{}", "(".repeat(200), ")".repeat(200));
    let parser = std::thread::Builder::new()
        .stack_size(MAIN_THREAD_STACK_BYTES)
        .spawn(move || place_of_mistake(&run_rule(&deep)))
        .unwrap();
    assert!(parser.join().unwrap().starts_with("3:"));
}

#[test]
fn a_name_that_is_nearly_a_tools_is_no_pass() {
    let run = refund_example();
    for slip in ["issue_refnud", "Issue-Refund", "issue_refund, issue_credit"] {
        assert_undetermined(&format!("never = '{slip}'"), &run, "did you mean `issue_");
    }
}

#[test]
fn a_name_in_a_condition_that_is_nearly_a_tools_is_no_pass() {
    let run = assemble(&calls(1, &["verify", "refund", "close"]));
    let rule = r#"each = 'action'; when = 'action.name == "refnud"'; require = 'false'"#;
    assert_undetermined(rule, &run, "did you mean `refund`?");
}

#[test]
fn a_name_that_is_nearly_an_arguments_is_no_pass() {
    let rule = "action = 'issue_refund'; argument = 'chargeid'; from = 'user'";
    assert_undetermined(rule, &refund_example(), "did you mean `charge_id`?");
}

#[test]
fn a_pattern_that_matches_no_tool_passes_with_a_warning() {
    let report = assert_passes("never = 'issue_refund[s]'", &refund_example());
    let warning = report.rules[0].warning.as_ref().unwrap();
    assert!(warning.contains("never matched"), "{warning}");
}
