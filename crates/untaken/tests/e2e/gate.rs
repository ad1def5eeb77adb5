//! Rules over stored runs and fixtures. `cases.rs` has fresh replays.

use serde_json::{Value, json};

use crate::harness::{EXAMPLE, Folder, Output, Server, items, text};
use crate::spans::{Span, agent, tool};

const POLICY: &str = "version = 'v1'
    [[constraint]]\nname = 'sla'\nreason = 'too_slow'\nfield = 'expected_latency_ms'\nmax = 5000
    [[check]]\nname = 'large'\ntool = 'refund'\nfield = 'amount'\nmax = 100\noutcome = 'approve'
    [[check]]\nname = 'kept'\ntool = 'delete'\nfield = 'count'\nmax = 0\noutcome = 'deny'";

fn call(name: &str, effect: &str, arguments: Value, returns: Value) -> Value {
    json!({ "tool": { "name": name, "effect": effect, "arguments": arguments, "returns": returns } })
}

fn lookup() -> Value {
    call(
        "lookup",
        "read",
        json!({ "order_id": "ORD-1042" }),
        json!({ "charge_id": "ch_3PqB94zDup" }),
    )
}

fn refund(charge: &str, amount: u32) -> Value {
    call(
        "refund",
        "irreversible",
        json!({ "charge_id": charge, "amount": amount }),
        json!("ok"),
    )
}

fn route(latency: u32) -> Value {
    let candidates = [
        json!({ "name": "warehouse", "score": 0.9, "expected_latency_ms": latency }),
        json!({ "name": "lookup", "score": 0.5, "expected_latency_ms": 10 }),
    ];
    json!({ "decide": { "name": "route", "candidates": candidates } })
}

fn play(server: &Server, name: &str, session: Option<&str>, steps: Value) -> String {
    let answer = json!({ "granted": true, "approver": "role:lead" });
    server.play(
        json!({ "name": name, "session": session, "plan": ["lookup", "refund"], "policy": [POLICY], "answer": answer }),
        steps,
    )
}

/// `rule` is the lines of one rule, with `; ` for a line break.
pub(crate) fn gate(folder: &Folder, rule: &str, arguments: &[&str]) -> Output {
    let rules = folder.write(
        "rules.toml",
        format!("[[rule]]\n{}\n", rule.replace("; ", "\n")),
    );
    folder.run(&[&["gate", &rules], arguments].concat())
}

#[test]
fn each_form_passes_a_good_run_and_fails_a_bad_one_whether_stored_or_in_a_fixture() {
    let folder = Folder::new();
    let server = folder.serve();
    let denied = call("delete", "irreversible", json!({ "count": 1 }), json!(null));
    let good = play(
        &server,
        "good",
        None,
        json!([route(8000), lookup(), refund("ch_3PqB94zDup", 149), denied]),
    );
    let deleted = call("delete", "irreversible", json!({ "count": 0 }), json!(null));
    let invented = refund("ch_7Kx2mQ81Rb", 49);
    let bad = play(
        &server,
        "bad",
        None,
        json!([route(900), invented, invented, deleted, deleted]),
    );
    let [good_file, bad_file] = [&good, &bad]
        .map(|run| folder.write(&format!("{run}.json"), folder.run(&["fixture", run]).ok()));

    let forms = [
        (
            "never = 'del*'",
            "delete (step 3)",
            json!({ "args": { "count": 0 } }),
        ),
        (
            "must = 'lookup'",
            "the run",
            json!({ "last succeeded": ["refund", "refund", "delete", "delete"] }),
        ),
        (
            "action = 'refund'; only_after = ['lookup', 'verify']",
            "refund (step 1)",
            json!({ "last succeeded": [] }),
        ),
        (
            "action = 'refund'; at_most = 1",
            "refund (step 2)",
            json!({ "calls": 2 }),
        ),
        (
            "action = 'refund'; approved = true",
            "refund (step 1)",
            json!({ "approval_status": null }),
        ),
        (
            "budget = { actions = 3 }",
            "the run",
            json!({ "actions": 4 }),
        ),
        (
            "no_unplanned_write = true; action = 'delete'",
            "delete (step 3)",
            json!({ "effect": "irreversible" }),
        ),
        (
            "candidate = 'warehouse'; rejected_as = 'too_slow'",
            "decision route",
            json!({ "candidate": "warehouse", "selected": true, "reason": null }),
        ),
        (
            "action = 'refund'; argument = 'charge_id'; from = ['lookup', 'user']",
            "refund (step 1)",
            json!({ "charge_id": "ch_7Kx2mQ81Rb", "came from": [] }),
        ),
        (
            "each = 'action'; when = 'action.name == \"refund\"'; require = 'action.approval_status == \"granted\"'",
            "refund (step 1)",
            json!({ "action.approval_status": null }),
        ),
        (
            "action = 'refund'; require = 'action.args.amount > 100.0'",
            "refund (step 1)",
            json!({ "action.args.amount": 49 }),
        ),
        (
            "each = 'decision'; require = 'decision.candidates.exists(c, c.constraint_name == \"sla\")'",
            "decision route",
            json!(null),
        ),
        (
            "action = 'refund'; require = 'action.influences.exists(i, i.from_name == \"lookup\")'",
            "refund (step 1)",
            json!(null),
        ),
        (
            "action = 'refund'; require = 'earlier.exists(e, e.plan_position == \"1/2\")'",
            "refund (step 1)",
            json!(null),
        ),
        (
            "each = 'run'; require = 'approvals.exists(a, a.status == \"granted\" && a.approver != null)'",
            "the run",
            json!(null),
        ),
        (
            "each = 'run'; require = 'commitments.filter(c, c.kind == \"mutation\").size() == 1'",
            "the run",
            json!(null),
        ),
    ];
    for (rule, step, values) in forms {
        for passing in [&["--workflow", "good"][..], &[&good], &[&good_file]] {
            gate(&folder, rule, passing).prints(0, "Passed: 1 check on 1 run.");
        }
        for failing in [&["--json"][..], &["--json", &bad], &["--json", &bad_file]] {
            let report = gate(&folder, rule, failing).report(1);
            let first = &report["violations"][0];
            assert_eq!(
                [&first["run_id"], &first["step"]],
                [&*bad, step],
                "{rule}: {report}"
            );
            assert_eq!(first["span_id"].is_null(), step == "the run");
            assert!(
                values.is_null() || first["values"] == values,
                "{rule}: {first}"
            );
        }
    }
}

#[test]
fn the_designed_rule_holds_of_the_example_and_a_violation_is_told_with_its_values() {
    let folder = Folder::new();
    folder.run(&["import", EXAMPLE]).ok();
    let rule = |name: &str| {
        format!(
            "name = 'approved first'; each = 'action'; when = 'action.name == \"{name}\"'; require = 'action.approval_status == \"granted\"'"
        )
    };
    gate(&folder, &rule("issue_refund"), &[]).prints(0, "pass  approved first  (1 check)");
    gate(&folder, &rule("search_kb"), &[])
        .prints(1, "at search_kb (step 2): action.approval_status = null");
    gate(&folder, &rule("refund"), &[])
        .prints(0, "(nothing matched)\n      note: `refund` never matched");
    gate(
        &folder,
        "each = 'action'; when = 'action.position > 99'; require = 'false'",
        &[],
    )
    .prints(
        0,
        "(nothing matched)\n      note: its condition never matched",
    );
    for slip in ["issue_refnud", "Issue-Refund", "issue_refund, issue_credit"] {
        gate(&folder, &format!("never = '{slip}'"), &[]).prints(3, "did you mean `issue_");
    }
    gate(&folder, "never = 'issue_refund[s]'", &[]).prints(0, "never matched");
    gate(
        &folder,
        "action = 'issue_refund'; argument = 'chargeid'; from = 'user'",
        &[],
    )
    .prints(3, "did you mean `charge_id`?");
}

#[test]
fn a_rule_sees_the_earlier_turns_of_its_session_and_no_other() {
    let folder = Folder::new();
    let server = folder.serve();
    play(&server, "chat", Some("one"), json!([lookup()]));
    let stranger = play(&server, "chat", Some("two"), json!([refund("ch_1", 5)]));
    let later = play(&server, "chat", Some("one"), json!([refund("ch_1", 5)]));
    drop(server);
    for _ in 0..2 {
        for rule in [
            "only_after = 'lookup'",
            "require = 'earlier.exists(e, e.name == \"lookup\")'",
        ] {
            let rule = format!("action = 'refund'; {rule}");
            let report = gate(&folder, &rule, &["--json"]).report(1);
            assert_eq!(
                Vec::from_iter(
                    items(&report["violations"])
                        .iter()
                        .map(|it| text(&it["run_id"]))
                ),
                [&stranger]
            );
            gate(&folder, &rule, &[&later]).ok();
            gate(&folder, &rule, &["--where", &format!("run_id={later}")]).ok();
        }
        folder.run(&["maintain"]).ok();
    }
}

#[test]
fn a_rate_is_bounded_over_runs() {
    let folder = Folder::new();
    let run = |number: u64| {
        [
            agent(),
            tool(
                2,
                if number < 2 { "escalate" } else { "reply" },
                json!({}),
                json!("ok"),
            ),
        ]
        .map(|it| it.in_run(number + 1))
    };
    folder.import(&Vec::from_iter((0..20).flat_map(run)));
    gate(&folder, "never = 'escalate'; max_rate = 0.1", &[]).prints(0, "broken in 2 of 20 runs");
    gate(&folder, "never = 'escalate'; max_rate = 0.09", &[]).prints(1, "against a limit of 9%");
    // Wilson's interval for 2 of 20 ends at 30.1%.
    gate(
        &folder,
        "never = 'escalate'; max_rate = 0.30; confident = true",
        &[],
    )
    .prints(3, "Not determined");
    gate(
        &folder,
        "never = 'escalate'; max_rate = 0.31; confident = true",
        &[],
    )
    .ok();
}

#[test]
fn nothing_passes_by_accident() {
    let folder = Folder::with_empty_store();
    gate(&folder, "never = 'x'", &[]).prints(3, "there were no runs to check");
    std::fs::create_dir(folder.path("empty")).unwrap();
    folder
        .run(&[
            "gate",
            &folder.path("empty").display().to_string(),
            "--",
            "true",
        ])
        .prints(3, "no runs to check");

    folder.import(&[
        agent(),
        tool(
            2,
            "pay",
            json!({ "amount": 5, "note": "for the roof, as agreed" }),
            json!("ok"),
        ),
    ]);
    gate(&folder, "never = 'x'", &["--workflow", "nobody"]).prints(3, "no runs to check");
    let loops = ('a'..='g').fold("true".to_owned(), |inner, it| {
        format!("[1,2,3,4,5,6,7,8,9,10].all({it}, {inner})")
    });
    for (rule, why) in [
        (
            "action = 'pay'; require = 'action.args.amonut < 9'",
            "there is no `amonut`",
        ),
        (
            "action = 'pay'; require = '1 / (action.position - 1) == 0'",
            "`require` failed",
        ),
        (
            "action = 'pay'; require = '!action.args.note.contains(\"roof\")'",
            "stored only as the summary",
        ),
        ("budget = { cost = 1 }", "`cost` was not recorded"),
        (
            "action = 'pay'; no_unplanned_write = true",
            "recorded no plan",
        ),
        (
            &format!("each = 'run'; require = '{loops}'"),
            "turns of a loop",
        ),
    ] {
        gate(&folder, rule, &[]).prints(3, why);
    }

    folder.import(&[tool(2, "send", json!({}), json!("ok")).in_run(2)]);
    gate(&folder, "never = 'delete'", &[]).prints(3, "the run is incomplete");
    gate(&folder, "never = 'pay'", &[]).prints(1, "at pay (step 1)");
    gate(&folder, "never = 'send'", &[]).prints(1, "at send (step 1)");
}

#[test]
fn a_fault_in_the_rules_is_underlined_with_its_remedy() {
    let folder = Folder::new();
    let (long, deep) = (
        format!("true{}", " && true".repeat(300)),
        format!("{}true{}", "(".repeat(200), ")".repeat(200)),
    );
    for (rule, message) in [
        (
            "action = 'a'; require = 'action.aproval_status == \"granted\"'",
            "did you mean `approval_status`?",
        ),
        (
            "action = 'a'; require = 'action.approval_status == \"grnated\"'",
            "did you mean `granted`?",
        ),
        (
            "each = 'run'; require = 'actions.all(a, a.nmae != \"x\")'",
            "did you mean `name`?",
        ),
        (
            "each = 'run'; require = 'action.name == \"x\"'",
            "rules.toml:3:12",
        ),
        (
            "each = 'run'; require = 'run.status = \"failed\"'",
            "compare with `==`",
        ),
        (
            "each = 'run'; require = 'run.workflow.startswith(\"a\")'",
            "startsWith",
        ),
        (
            "each = 'run'; require = 'run.actions == \"3\"'",
            "rules.toml:3:",
        ),
        ("require = 'true'", "needs `each`"),
        ("nevre = 'a'", "did you mean `never`?"),
        ("never = 'a'; must = 'b'", "exactly one demand"),
        ("never = []", "names nothing"),
        ("never = 'a'; max_rate = 5", "one run in twenty is 0.05"),
        ("action = 'a'; approved = false", "remove it"),
        ("candidate = 'a'; rejected_as = 'to_slow'", "too_slow"),
        (
            &format!("each = 'run'; require = '{long}'"),
            "over 2000 bytes",
        ),
        (
            &format!("each = 'run'; require = '{deep}'"),
            "rules.toml:3:",
        ),
    ] {
        gate(&folder, rule, &[]).fails(2, message);
    }
    let told = gate(
        &folder,
        "action = 'a'; require = 'action.nmae == \"é\"'",
        &[],
    )
    .stderr;
    let mut lines = told.lines().skip_while(|line| !line.contains("require = "));
    let (source, marks) = (lines.next().unwrap(), lines.next().unwrap());
    let underlined: String = source
        .chars()
        .zip(marks.chars())
        .filter(|(_, mark)| "─┬^".contains(*mark))
        .map(|it| it.0)
        .collect();
    assert_eq!(underlined, "nmae", "{told}");
    folder
        .run(&["gate", &folder.write("none.toml", "# nothing yet\n")])
        .fails(2, "it has no rule");
}

#[test]
fn reports_keep_a_users_text_as_text() {
    const NAME: &str = "a]]></failure> & `b` | @team [c](http://example.com)";
    let folder = Folder::new();
    folder.import(&[
        agent(),
        tool(2, "pay<b>\u{1b}[31m\u{fffe}", json!({}), json!("ok")),
    ]);
    let [junit, markdown] =
        ["out/junit.xml", "out/summary.md"].map(|name| folder.path(name).display().to_string());
    let rules = format!(
        "name = '{NAME}'; never = 'pay*'; [[rule]]; budget = {{ cost = 1 }}; [[rule]]; must = 'pay*'"
    );
    assert!(
        !gate(
            &folder,
            &rules,
            &["--junit", &junit, "--markdown", &markdown]
        )
        .prints(1, NAME)
        .stdout
        .contains('\u{1b}')
    );

    let script = "import sys, xml.etree.ElementTree as E; suite = E.parse(sys.argv[1]).find('testsuite'); \
                  print(*map(suite.get, ['tests', 'failures', 'errors']), suite[0].get('name'), *(it.tag for case in suite for it in case))";
    let read = Output::of(std::process::Command::new("python3").args(["-c", script, &junit])).ok();
    assert_eq!(read.trim(), format!("3 1 1 {NAME} failure error"));
    let page = std::fs::read_to_string(markdown).unwrap();
    assert!(
        page.contains(&format!("- ❌ `` {NAME} `` (1 violation in 1 check)\n"))
            && page.contains("**Failed: 1 of 3 checks"),
        "{page}"
    );
}

#[test]
fn a_race_a_masked_line_a_slip_in_a_condition_and_a_missing_command_do_not_pass() {
    let folder = Folder::new();
    let check = tool(
        2,
        "verify",
        json!({}),
        json!({ "note": "flagged as fraud", "case": "CASE-1001" }),
    );
    folder.import(&[
        agent(),
        check.during(20, 35),
        tool(3, "refund", json!({}), json!({})),
        tool(4, "close", json!({}), json!({})),
    ]);
    gate(&folder, "action = 'refund'; only_after = 'verify'", &[])
        .prints(3, "it began before verify had ended");
    gate(&folder, "action = 'close'; only_after = 'verify'", &[]).ok();
    for (tool, word, code) in [
        ("verify", "fraud", 3),
        ("verify", "CASE-1001", 1),
        ("refund", "fraud", 0),
    ] {
        let rule =
            format!("action = '{tool}'; require = '!action.result_summary.contains(\"{word}\")'");
        gate(&folder, &rule, &[]).prints(code, "");
    }
    gate(
        &folder,
        "each = 'action'; when = 'action.name == \"refnud\"'; require = 'false'",
        &[],
    )
    .prints(3, "did you mean `refund`?");
    let mut command = folder.command(&[
        "gate",
        &folder.write("rules.toml", "[[rule]]\nnever = 'delete'"),
    ]);
    Output::of(command.arg("--")).fails(2, "no command after `--`");
}
