//! Rules that look back: an index gives the answer that the loop would, with linear work.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use untaken_gate::{Gate, GateReport, Rule, Verdict};
use untaken_model::{Action, Completeness, Gap, GapKind, Run, RunId, Status};
use untaken_testkit::import::assemble;
use untaken_testkit::rules::rules_file;
use untaken_testkit::spans::{agent, tool};

/// The same list, in a form that no index is built for.
const UNINDEXED: &str = "(true ? earlier : earlier)";

fn run_with(calls: impl IntoIterator<Item = (&'static str, Option<Value>)>) -> Run {
    let mut run = assemble(&[agent(), tool(2, "pay", json!({}), json!("ok"))]);
    let template = run.actions.remove(0);
    for (name, arguments) in calls {
        run.actions.push(Action {
            name: name.into(),
            position: run.actions.len() as i64 + 1,
            args: arguments.map(|arguments| arguments.to_string().into()),
            ..template.clone()
        });
    }
    run
}

struct Checked {
    report: GateReport,
    work: u64,
}

fn check_session(requirements: &[&str], runs: &[Run]) -> Checked {
    let rules: Vec<String> = requirements
        .iter()
        .map(|requirement| format!("each = 'action'; require = '{requirement}'"))
        .collect();
    let rules: Vec<&str> = rules.iter().map(String::as_str).collect();
    let mut gate = Gate::new(Rule::parse_all(&rules_file(&rules)).unwrap());
    for run in runs {
        gate.check(run, &Completeness::of(run), None);
    }
    Checked {
        work: gate.work_in_session(),
        report: gate.finish(None),
    }
}

fn random_value(random: &mut StdRng) -> Value {
    let values = [
        json!(null),
        json!(true),
        json!(1),
        json!(1.0),
        json!(1.5),
        json!(1e30),
        json!("1"),
        json!("A-1"),
        json!("A-2"),
        json!("<text 3B #3f61e5c0>"),
        json!("<date 3B #00000000>"),
        json!("<text 4B #3f61e5c0>"),
        json!("<text 3B>"),
        json!("<email:8c1d40aa91f2>"),
        json!("__REDACTED__"),
        json!([1, "A-1"]),
        json!([1, "<text 3B #3f61e5c0>"]),
        json!([1, "<2 more>"]),
        json!({ "id": "A-1" }),
    ];
    values.choose(random).unwrap().clone()
}

/// Most runs have one action, since a report gives the reason of one undetermined step in a run.
fn random_session(random: &mut StdRng) -> Vec<Run> {
    let template = run_with([("pay", None)]);
    let values: Vec<Value> = (0..4).map(|_| random_value(random)).collect();
    let mut runs = Vec::new();
    for _ in 0..14 {
        let mut run = template.clone();
        run.actions.clear();
        for position in 1..=*[1, 1, 1, 3].choose(random).unwrap() {
            let mut arguments = json!({});
            for field in ["a", "b"] {
                if random.random_bool(0.9) {
                    arguments[field] = values.choose(random).unwrap().clone();
                }
            }
            run.actions.push(Action {
                name: (*["pay", "get"].choose(random).unwrap()).into(),
                position,
                status: *[Status::Success, Status::Failed].choose(random).unwrap(),
                upstream_ms: *[None, Some(1.0), Some(1.5)].choose(random).unwrap(),
                args: random
                    .random_bool(0.9)
                    .then(|| arguments.to_string().into()),
                ..template.actions[0].clone()
            });
        }
        if random.random_bool(0.1) {
            run.gaps.push(Gap {
                kind: GapKind::Hidden,
                span_id: None,
                detail: None,
                count: 1,
            });
        }
        runs.push(run);
    }
    runs
}

fn random_condition(random: &mut StdRng, depth: u32) -> String {
    const TESTS: [&str; 19] = [
        r#"e.name == "pay""#,
        r#"e.status != "failed""#,
        "e.name == action.name",
        "action.args.a == e.args.a",
        "e.args.a == action.args.b",
        "e.args.b == action.args.b",
        "e.args == action.args",
        "e.args.a == action.position",
        "e.args.a == action.upstream_ms",
        "e.upstream_ms == action.upstream_ms",
        "e.position + 1 == action.position",
        "e.position == 1u",
        "e.args.a == null",
        "has(e.args.b)",
        "e.args.a",
        "e.args.a < action.args.b",
        "action.args.a == 1",
        "[1, 3].exists(n, n == e.position)",
        "e.position < size(earlier)",
    ];
    if depth == 0 {
        let test = TESTS.choose(random).unwrap();
        return match random.random_range(0..8) {
            0 => test.replace("==", "!="),
            1 => format!("!({test})"),
            _ => (*test).into(),
        };
    }
    let left = random_condition(random, depth - 1);
    let right = random_condition(random, 0);
    match random.random_range(0..8) {
        0 => format!("({left} || {right})"),
        1 => format!("!(!({left}) || !({right}))"),
        _ => format!("({left} && {right})"),
    }
}

/// `LIST` stands for the earlier actions.
fn random_requirement(random: &mut StdRng) -> String {
    const FORMS: [&str; 9] = [
        "LIST.exists(e, TEST)",
        "!LIST.exists(e, TEST)",
        "LIST.all(e, !(TEST))",
        "LIST.all(e, TEST)",
        "LIST.exists_one(e, TEST)",
        "LIST.filter(e, TEST).size() < 2",
        "size(LIST.filter(e, TEST)) % 2 == 0",
        r#"LIST.filter(e, TEST).map(e, e.name)[0] == "pay""#,
        r#"LIST.exists(e, TEST) || LIST.all(e, e.name != action.name)"#,
    ];
    let depth = random.random_range(0..3);
    let condition = random_condition(random, depth);
    FORMS.choose(random).unwrap().replace("TEST", &condition)
}

/// Each step that did not keep the rule, and why.
fn outcome(requirement: &str, runs: &[Run]) -> Vec<String> {
    let named = |(number, run): (usize, &Run)| {
        let mut run = run.clone();
        run.run_id = RunId([number as u8; 16]);
        run
    };
    let runs: Vec<Run> = runs.iter().enumerate().map(named).collect();
    let report = check_session(&[requirement], &runs).report;

    let mut lines = vec![format!("{:?}", report.verdict)];
    for violation in &report.violations {
        let step = &violation.location;
        let values = &violation.values;
        lines.push(format!("{} {} {values:?}", step.run_id, step.step));
    }
    for check in &report.undetermined {
        let step = &check.location;
        lines.push(format!("{} {} {}", step.run_id, step.step, check.why));
    }
    lines
}

#[test]
fn an_index_gives_the_answers_and_the_errors_of_the_loop() {
    for seed in 0..60 {
        let mut random = StdRng::seed_from_u64(seed);
        let runs = random_session(&mut random);
        for _ in 0..15 {
            let requirement = random_requirement(&mut random);
            assert_eq!(
                outcome(&requirement.replace("LIST", "earlier"), &runs),
                outcome(&requirement.replace("LIST", UNINDEXED), &runs),
                "seed {seed}: {requirement}"
            );
        }
    }
}

/// In each turn, an order is looked up and refunded, and a call has no `order_id`.
fn refunds(turns: usize) -> Vec<Run> {
    let template = run_with([("get", None), ("pay", None), ("note", Some(json!({})))]);
    let mut runs = Vec::new();
    for turn in 0..turns {
        let mut run = template.clone();
        let arguments = json!({ "order_id": format!("ORD-{turn}"), "amount": turn });
        for action in &mut run.actions[..2] {
            action.args = Some(arguments.to_string().into());
            action.args_digest = Some(turn.to_string().as_str().into());
        }
        runs.push(run);
    }
    runs
}

#[test]
fn the_work_of_a_rule_on_equal_fields_grows_in_step_with_the_session() {
    let requirements = [
        r#"!earlier.exists(e, e.name == "pay" && e.args_digest == action.args_digest)"#,
        r#"earlier.exists(e, e.name == "verify")"#,
        "earlier.exists(e, e.args.order_id == action.args.order_id)",
        "earlier.all(e, e.name != action.name || e.args != action.args)",
        "earlier.filter(e, e.name == action.name).size() < 5",
        "earlier.exists_one(e, e.name == action.name && e.status == action.status)",
        r#"!earlier.exists(e, e.name == "pay" && e.args.order_id == action.args.order_id && e.args.amount > action.args.amount)"#,
        r#"earlier.filter(e, e.name == "pay" && e.args == action.args).all(e, e.status == "failed")"#,
    ];
    let runs = refunds(400);
    for requirement in requirements {
        let short = check_session(&[requirement], &runs[..100]).work;
        let long = check_session(&[requirement], &runs).work;
        assert!(long <= short * 9 / 2, "{requirement}: {short}, then {long}");
        assert!(long <= 10 * 3 * 400, "{requirement}: {long}");
    }
}

/// With this many rules, each starts a session with 2,000 turns of a loop.
const RULES_SHARING_WORK: usize = 500;

#[test]
fn any_other_rule_stops_at_its_allowance_and_does_not_pass() {
    let requirements = [
        "!earlier.exists(e, e.position > action.position + 5)",
        "earlier.filter(e, e.position > action.position + 5).size() == 0",
        r#"!("refund" in earlier.map(e, e.name))"#,
        "!(action in earlier)",
    ];
    let runs = refunds(200);
    for requirement in requirements {
        let mut rules = vec![format!("each = 'action'; require = '{requirement}'")];
        let indexed = r#"each = 'run'; require = '!earlier.exists(e, e.name == "refund")'"#;
        rules.push(indexed.into());
        let idle = "action = 'refund'; require = 'size(earlier) > 0'";
        for number in rules.len()..RULES_SHARING_WORK {
            rules.push(format!("name = '{number}'; {idle}"));
        }
        let rules: Vec<&str> = rules.iter().map(String::as_str).collect();

        let mut gate = Gate::new(Rule::parse_all(&rules_file(&rules)).unwrap());
        for run in &runs {
            gate.check(run, &Completeness::Whole, None);
        }
        let allowance = 2000 + 100 * 2 * 600;
        assert!(gate.work_in_session() < allowance + 3000, "{requirement}");

        let report = gate.finish(None);
        assert_ne!(report.rules[0].verdict, Verdict::Passed, "{requirement}");
        let why = &report.undetermined[0].why;
        assert!(why.contains("loop over `earlier`"), "{requirement}: {why}");
        assert_eq!(report.rules[1].verdict, Verdict::Passed, "{requirement}");
    }
}
