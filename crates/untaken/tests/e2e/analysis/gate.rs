//! The `gate` command: how it finds stored runs and fixtures, what it prints and writes, and its
//! exit codes. The tests of `untaken-gate` cover the verdicts of rules, and `replay/cases.rs` covers
//! fresh replays.

mod recorded;

use std::process::Command;

use serde_json::json;
use untaken_testkit::spans::{RUN, Span, agent, calls, tool};

use crate::harness::{Folder, Output, gate};

#[test]
fn a_rule_is_printed_with_its_count_or_with_the_values_that_broke_it() {
    let folder = Folder::with_example();
    let gate_on = |tool: &str| {
        let rule = format!(
            "name = 'approved first'; each = 'action'; when = 'action.name == \"{tool}\"'; \
             require = 'action.approval_status == \"granted\"'"
        );
        gate(&folder, &rule, &[])
    };

    gate_on("issue_refund").prints(0, "pass  approved first  (held once)");
    gate_on("search_kb").prints(1, "at search_kb (step 2): action.approval_status = null");
    gate_on("refund").prints(
        0,
        "(the rule never applied)\n      note: `refund` never matched",
    );
}

#[test]
fn a_condition_that_never_matches_passes_with_a_note() {
    let rule = "each = 'action'; when = 'action.position > 99'; require = 'false'";
    gate(&Folder::with_example(), rule, &[]).prints(
        0,
        "(the rule never applied)\n      note: its condition never matched",
    );
}

#[test]
fn a_rule_that_cannot_be_told_exits_with_3_and_the_reason() {
    let folder = Folder::with_example();
    gate(&folder, "never = 'issue_refnud'", &[]).prints(3, "did you mean `issue_refund`?");
    gate(&folder, "budget = { cost = 1 }", &[]).prints(3, "`cost` was not recorded");
}

#[test]
fn a_rate_is_printed_with_its_count_and_its_limit() {
    let mut spans = Vec::new();
    for run in 1..=20 {
        let name = if run <= 2 { "escalate" } else { "reply" };
        spans.extend(calls(run, &[name]));
    }
    let folder = Folder::new();
    folder.import(&spans);
    let gate_with = |limit: &str| gate(&folder, &format!("never = 'escalate'; {limit}"), &[]);

    gate_with("max_rate = 0.1").prints(0, "broken in 2 of 20 runs");
    gate_with("max_rate = 0.09").prints(1, "against a limit of 9%");
    gate_with("max_rate = 0.30; confident = true").prints(3, "Not determined");
}

#[test]
fn having_no_runs_to_check_is_no_pass() {
    let folder = Folder::with_empty_store();
    gate(&folder, "never = 'x'", &[]).prints(3, "there were no runs to check");

    std::fs::create_dir(folder.path("no_cases")).unwrap();
    folder
        .run(&["gate", &folder.path_argument("no_cases"), "--", "true"])
        .prints(3, "no runs to check");

    folder.import(&calls(1, &["pay"]));
    gate(&folder, "never = 'x'", &["--workflow", "nobody"]).prints(3, "no runs to check");
}

#[test]
fn a_missing_command_is_no_pass() {
    let folder = Folder::new();
    folder.import(&calls(1, &["pay"]));
    let rules = folder.write("rules.toml", "[[rule]]\nnever = 'delete'");

    let mut command = folder.command(&["gate", &rules]);
    Output::of(command.arg("--")).fails(2, "no command after `--`");
}

#[test]
fn a_rule_about_a_person_is_not_told_from_a_pseudonym() {
    let folder = Folder::new();
    folder.import(&[agent().with(json!({ "user.id": "u-991", "session.id": "anna@example.com" }))]);
    let fixture = folder.write("run.json", folder.run(&["fixture", RUN]).ok());
    let exit_code = |expression: &str, subjects: &[&str]| {
        let rule = format!("each = 'run'; require = '{expression}'");
        gate(&folder, &rule, subjects).code
    };

    for expression in [
        r#"run.user_id != "u-991""#,
        r#"run.session != "anna@example.com""#,
    ] {
        assert_eq!(exit_code(expression, &[]), 1, "{expression}");
        assert_ne!(exit_code(expression, &[RUN]), 0, "{expression}");
        assert_eq!(exit_code(expression, &[&fixture]), 3, "{expression}");
    }
    assert_eq!(exit_code(r#"!run.user_id.startsWith("u-")"#, &[]), 3);
}

#[test]
fn a_fixture_has_look_alikes_unless_it_keeps_what_is_sensitive() {
    let folder = Folder::new();
    let mail = tool(
        2,
        "send_mail",
        json!({ "to": "eve@rival.com" }),
        json!("ok"),
    );
    folder.import(&[mail, agent()]);
    let disguised = folder.write("disguised.json", folder.run(&["fixture", RUN]).ok());
    let real = folder.write(
        "real.json",
        folder.run(&["fixture", RUN, "--keep-sensitive"]).ok(),
    );

    let no_rivals = r#"action = 'send_mail'; require = '!action.args.to.endsWith("@rival.com")'"#;
    gate(&folder, no_rivals, &[&disguised]).prints(3, "it reads a look-alike");
    gate(&folder, no_rivals, &[&real]).prints(1, "eve@rival.com");
}

#[test]
fn a_long_integer_is_exact_after_the_store_and_a_fixtures_file() {
    let folder = Folder::new();
    let arguments = json!(r#"{"amount_wei": 100000000000000000001}"#);
    folder.import(&[tool(2, "pay", arguments, json!("ok")), agent()]);
    let fixture = folder.write("run.json", folder.run(&["fixture", RUN]).ok());

    for subject in [RUN, &fixture] {
        let rule = "action = 'pay'; require = 'action.args.amount_wei > 1e20'";
        gate(&folder, rule, &[subject]).ok();
    }
}

#[test]
fn a_mistake_in_a_rule_is_printed_with_its_place_and_its_remedy() {
    let rule = r#"action = 'a'; require = 'action.nmae == "é"'"#;
    let printed = gate(&Folder::new(), rule, &[])
        .fails(2, "rules.toml:3:19")
        .fails(2, "did you mean `name`?")
        .stderr;

    let mut lines = printed
        .lines()
        .skip_while(|line| !line.contains("require = "));
    let source = lines.next().unwrap();
    let marks = lines.next().unwrap();
    let mut underlined = String::new();
    for (character, mark) in source.chars().zip(marks.chars()) {
        if "─┬^".contains(mark) {
            underlined.push(character);
        }
    }
    assert_eq!(underlined, "nmae", "{printed}");
}

#[test]
fn a_file_with_no_rule_is_refused() {
    let folder = Folder::new();
    let rules = folder.write("none.toml", "# nothing yet\n");
    folder.run(&["gate", &rules]).fails(2, "it has no rule");
}

/// Prints the counts of a JUnit report, the name of its first case, and the tags inside its cases.
const READ_JUNIT: &str = "
import sys, xml.etree.ElementTree as ElementTree
suite = ElementTree.parse(sys.argv[1]).find('testsuite')
counts = [suite.get(name) for name in ['tests', 'failures', 'errors']]
tags = [child.tag for case in suite for child in case]
print(*counts, suite[0].get('name'), *tags)
";

#[test]
fn reports_keep_a_users_text_as_text() {
    const NAME: &str = "a]]></failure> & `b` | @team [c](http://example.com)";
    let folder = Folder::new();
    folder.import(&calls(1, &["pay<b>\u{1b}[31m\u{fffe}"]));
    let junit = folder.path_argument("out/junit.xml");
    let markdown = folder.path_argument("out/summary.md");

    // The first rule fails, the second cannot be told, and the third passes.
    let rules = format!(
        "name = '{NAME}'; never = 'pay*'; [[rule]]; budget = {{ cost = 1 }}; [[rule]]; must = 'pay*'"
    );
    let printed = gate(
        &folder,
        &rules,
        &["--junit", &junit, "--markdown", &markdown],
    )
    .prints(1, NAME);
    assert!(!printed.stdout.contains('\u{1b}'));

    let parsed = Output::of(Command::new("python3").args(["-c", READ_JUNIT, &junit])).ok();
    assert_eq!(parsed.trim(), format!("3 1 1 {NAME} failure error"));

    let page = std::fs::read_to_string(markdown).unwrap();
    let failed_rule = format!("- ❌ `` {NAME} `` (broken once)\n");
    assert!(page.contains(&failed_rule), "{page}");
    assert!(page.contains("**Failed: 1 of 3 checks"), "{page}");
}

#[test]
fn a_pass_says_that_a_tool_was_never_called_only_if_it_was_not() {
    let folder = Folder::new();
    folder.import(&calls(1, &["look"]));
    let cases = [
        ("never = 'issue_refund'", "(issue_refund was never called)"),
        ("never = 'issue_*'", "(no matching tool was called)"),
        (
            "never = 'look'; when = 'action.position > 9'",
            "(the rule never applied)",
        ),
    ];
    for (rule, summary) in cases {
        gate(&folder, rule, &[]).prints(0, summary);
    }
}

#[test]
fn a_tool_is_not_said_to_be_uncalled_in_an_incomplete_run() {
    let folder = Folder::new();
    folder.import(&[tool(2, "look", json!({}), json!("ok"))]);
    gate(&folder, "never = 'issue_refund'", &[]).prints(3, "runs  (undetermined in 1 run)");
}

#[test]
fn grouping_is_refused_for_replays_and_cases() {
    const REFUSAL: &str = "--group-by groups recorded runs";
    let folder = Folder::new();
    let replay = [RUN, "--group-by", "user_id", "--", "true"];
    gate(&folder, "never = 'pay'", &replay).fails(2, REFUSAL);

    std::fs::create_dir(folder.path("cases")).unwrap();
    let cases = folder.path_argument("cases");
    folder
        .run(&["gate", &cases, "--group-by", "user_id", "--", "true"])
        .fails(2, REFUSAL);
}
