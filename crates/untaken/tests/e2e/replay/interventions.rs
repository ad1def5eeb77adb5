//! `replay` with an intervention, which is measured against a control.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Output, RecordedAgent, items, text};

const DENYING_POLICY: &str = "version = 'v2'
[[check]]
name = 'no'
tool = '*fund'
field = 'amount'
max = 1
outcome = 'deny'";

/// How the rollouts of the control or of the intervention ended.
#[derive(Debug, PartialEq, serde::Deserialize)]
struct Outcomes {
    bad: u64,
    good: u64,
    undecided: u64,
}

const ALL_BAD: Outcomes = Outcomes {
    bad: 4,
    good: 0,
    undecided: 0,
};
const ALL_GOOD: Outcomes = Outcomes {
    bad: 0,
    good: 4,
    undecided: 0,
};
const ALL_UNDECIDED: Outcomes = Outcomes {
    bad: 0,
    good: 0,
    undecided: 4,
};

/// Replays four rollouts on each side, with a refund as the bad outcome, and returns the report.
fn compare(shop: &RecordedAgent, flags: &[&str], quirks: &[&str]) -> Value {
    let flags = [&["--json", "-n", "4", "--repeats", "refund"], flags].concat();
    shop.replay(&flags, quirks).stdout.parse().unwrap()
}

fn outcomes(report: &Value, side: &str) -> Outcomes {
    serde_json::from_value(report["comparison"][side].clone()).unwrap()
}

#[test]
fn each_intervention_is_measured_against_a_control_and_none_runs_a_write() {
    let shop = RecordedAgent::shop();
    let policy = shop.folder.write("p.toml", DENYING_POLICY);
    let file = shop
        .folder
        .write("i.toml", "\u{feff}drop = ['tier']\r\npolicy = 'p.toml'\r\n");
    let cases: [(&[&str], Outcomes, &str); 10] = [
        (&["--resample", "resolve"], ALL_BAD, "the model's variance"),
        (
            &["--substitute", "resolve=credit"],
            ALL_UNDECIDED,
            "the router's quality",
        ),
        (
            &["--substitute", "refund=credit", "--stub", "credit=null"],
            ALL_GOOD,
            "the router's quality",
        ),
        (
            &["--observe", r#"lookup={"amount": 20}"#],
            ALL_UNDECIDED,
            "dependence on that tool",
        ),
        (
            &["--observe", "lookup=error:transient"],
            ALL_GOOD,
            "dependence on that tool",
        ),
        (
            &["--context", "tier=silver", "--stub", "credit=null"],
            ALL_GOOD,
            "sensitivity to context",
        ),
        (
            &["--drop", "instructions"],
            ALL_BAD,
            "sensitivity to context",
        ),
        (&["--policy", &policy], ALL_GOOD, "the architecture"),
        (
            &["--model", "large", "--stub", "credit=null"],
            ALL_GOOD,
            "the architecture",
        ),
        (
            &["--interventions", &file, "--stub", "credit=null"],
            ALL_GOOD,
            "sensitivity to context",
        ),
    ];
    for (flags, expected, asks_about) in cases {
        let report = compare(&shop, flags, &[]);
        assert_eq!(
            outcomes(&report, "control"),
            ALL_BAD,
            "{flags:?}: {report:#}"
        );
        assert_eq!(
            outcomes(&report, "intervention"),
            expected,
            "{flags:?}: {report:#}"
        );
        assert_eq!(
            report["comparison"]["interventions"][0]["asks_about"],
            asks_about
        );

        let real_calls = shop.take_real_calls();
        assert!(
            real_calls.iter().all(|call| call.starts_with("model")),
            "{flags:?}: {real_calls:?}"
        );
        assert_eq!(report["model_calls"], real_calls.len(), "{flags:?}");
    }

    // The measurements are stored with the run. The rollouts are not stored as runs.
    let experiments =
        "SELECT count(*), min(value), min(evidence) FROM experiments WHERE measure = 'effect'";
    assert_eq!(shop.folder.rows(experiments), ["8 -1.0 measured"]);
    assert_eq!(shop.folder.rows("SELECT count(*) FROM runs"), ["1"]);
    shop.folder
        .run(&["show", &shop.run_id])
        .prints(0, "effect     use the policy v2: -1.00");
}

#[test]
fn a_read_that_is_not_in_the_record_runs_only_when_allowed() {
    let shop = RecordedAgent::shop();
    let report = compare(&shop, &["--substitute", "resolve=search"], &[]);
    assert_eq!(outcomes(&report, "intervention"), ALL_UNDECIDED);
    shop.assert_no_real_call();

    let report = compare(
        &shop,
        &["--substitute", "resolve=search", "--live-reads"],
        &[],
    );
    assert_eq!(outcomes(&report, "intervention"), ALL_GOOD);
    assert_eq!(shop.take_real_calls(), ["lookup"; 4]);
}

#[test]
fn a_recorded_approval_never_covers_a_changed_call() {
    let shop = RecordedAgent::shop();
    let report = compare(&shop, &["--observe", r#"lookup={"amount": 150}"#], &[]);
    let ends = &report["comparison"]["ends"];
    let all_wait = items(ends)
        .iter()
        .any(|end| end["what"] == "awaiting_approval" && end["intervention"] == 4);
    assert!(all_wait, "{ends}");
}

#[test]
fn an_attempt_decides_a_rollout_only_where_no_later_call_could_undo_it() {
    let shop = RecordedAgent::shop();
    for (condition, expected) in [
        (
            "calls.exists(c, c.name == 'credit') || run.status == 'failed'",
            ALL_BAD,
        ),
        ("!calls.exists(c, c.name == 'refund')", ALL_UNDECIDED),
    ] {
        let flags = [
            "--json",
            "-n",
            "4",
            "--substitute",
            "resolve=credit",
            "--bad",
            condition,
        ];
        let report = shop.replay(&flags, &[]).stdout.parse().unwrap();
        assert_eq!(outcomes(&report, "intervention"), expected, "{condition}");
    }
}

#[test]
fn a_wrong_name_in_a_flag_is_refused_with_help() {
    let shop = RecordedAgent::shop();
    for (flags, message) in [
        (["--bad", "run.stats == 'failed'"], "stats"),
        (["--resample", "resolv"], "decision shop/resolve#1"),
        (
            ["--resample", "lookup"],
            "cannot be resampled: only a chooser",
        ),
        (
            ["--substitute", "resolve=flee"],
            "These were: refund, credit, search",
        ),
    ] {
        shop.replay(&flags, &[]).fails(2, message);
    }
}

#[test]
fn a_crash_or_a_hang_costs_one_rollout() {
    let shop = RecordedAgent::shop();
    for (quirk, reason) in [
        ("crash", "exit status: 9"),
        ("hang", "did not finish in time"),
    ] {
        let report = compare(
            &shop,
            &["--resample", "resolve", "--timeout", "3"],
            &[quirk],
        );
        let [(end, count)]: [(Value, u64); 1] =
            serde_json::from_value(report["undecided"].clone()).unwrap();
        assert!(text(&end["crashed"]).contains(reason), "{report:#}");
        assert_eq!(count, 2, "{report:#}");
        let bad_count = outcomes(&report, "control").bad + outcomes(&report, "intervention").bad;
        assert_eq!(bad_count, 6);
    }
}

#[test]
fn state_that_leaks_between_rollouts_is_reported() {
    let report = compare(
        &RecordedAgent::shop(),
        &["--resample", "resolve"],
        &["leak"],
    );
    assert!(text(&report["leak"]).contains("needs an approval"));
}

#[test]
fn an_intervention_that_makes_more_runs_fail_says_so() {
    let shop = RecordedAgent::shop();
    let flags = [
        "--repeats",
        "refund",
        "-n",
        "6",
        "--drop",
        "tier",
        "--stub",
        "credit=null",
    ];
    shop.replay(&flags, &["brittle"])
        .prints(0, "a bad outcome is less likely, but more runs fail");
    shop.replay(&flags, &[])
        .prints(0, "it makes a bad outcome less likely");
}

/// Waits until the agent hangs, and returns the process ids that it logs at that point.
fn wait_for_hang(shop: &RecordedAgent) -> Vec<String> {
    for _ in 0..1200 {
        std::thread::sleep(Duration::from_millis(50));
        let log = shop.read_call_log();
        if log.ends_with('\n') {
            return log.split_whitespace().skip(1).map(String::from).collect();
        }
    }
    panic!("the agent did not hang within a minute");
}

#[test]
fn ctrl_c_keeps_what_was_measured_and_leaves_no_process() {
    let shop = RecordedAgent::shop();
    let arguments = [
        "replay",
        &shop.fixture_path,
        "--json",
        "--resample",
        "resolve",
    ];
    let engine = shop
        .command(&arguments, &["hang"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let hanging_ids = wait_for_hang(&shop);
    Output::of(Command::new("sh").args(["-c", "kill -INT $0", &engine.id().to_string()])).ok();

    let output = engine.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert_eq!(report["interrupted"], json!(true));
    assert_eq!(report["rollouts"], 3);
    let stored = shop
        .folder
        .rows("SELECT measure, rollouts FROM experiments ORDER BY measure");
    assert_eq!(stored, ["choice 1", "effect 2"]);
    for id in hanging_ids {
        let state = Output::of(Command::new("ps").args(["-o", "stat=", "-p", &id])).stdout;
        let has_ended = state.trim().is_empty() || state.contains('Z');
        assert!(has_ended, "{id} is {state}");
    }
}

#[test]
fn resampling_through_an_sdk_gives_the_envelope() {
    let report = compare(&RecordedAgent::shop(), &["--resample", "resolve"], &[]);
    let envelope = &report["envelopes"][0];
    assert_eq!(envelope["site"], "shop/resolve#1");
    assert_eq!(envelope["unchanged"], true);
    let choice = &envelope["choices"][0];
    assert_eq!(choice["choice"], "refund");
    assert_eq!(choice["share"], 1.0);
    assert_eq!(choice["recorded"], true);
}
