//! `fixture`, `replay` and `blame`, driving agents on the Rust SDK. Each notes the real calls that it makes.

use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::bench::Bench;
use crate::harness::{Folder, Output, agent, items, repository, text};

impl Bench {
    fn replay(&self, flags: &[&str], quirks: &[&str]) -> Output {
        Output::of(&mut self.command("replay", flags, quirks))
    }

    fn compare(&self, flags: &[&str], quirks: &[&str]) -> Value {
        self.replay(
            &[&["--json", "-n", "4", "--repeats", "refund"], flags].concat(),
            quirks,
        )
        .stdout
        .parse()
        .unwrap()
    }
}

fn tally(report: &Value, arm: &str) -> [u64; 3] {
    ["bad", "good", "undecided"].map(|count| report["comparison"][arm][count].as_u64().unwrap())
}

#[test]
fn a_disguised_fixture_replays_with_no_store_and_no_real_call() {
    let bench = Bench::new(&["shop"]);
    let file = std::fs::read_to_string(&bench.fixture).unwrap();
    // An id or a time may have those digits inside it.
    let sensitive = regex::Regex::new(r"(?i)whitfield|dana|role:lead|\b4242\b|42424242").unwrap();
    assert_eq!(sensitive.find(&file), None, "{file}");
    assert!(
        file.contains("You will be kind.")
            && regex::Regex::new(r#""[a-z]{4}\.[a-z]{9}@[a-z]{7}\.com""#)
                .unwrap()
                .is_match(&file)
    );
    assert_eq!(bench.folder.run(&["fixture", &bench.run]).stdout, file);
    assert!(
        bench
            .folder
            .run(&["fixture", &bench.run, "--keep-sensitive"])
            .stdout
            .contains("Dana Whitfield")
    );

    std::fs::remove_dir_all(bench.folder.path("data")).unwrap();
    assert!(
        bench
            .replay(&[], &[])
            .ok()
            .starts_with("The code follows the record.")
    );
    assert_eq!(bench.really(), [""; 0]);
}

#[test]
fn the_first_format_of_fixture_still_replays() {
    let bench = Bench {
        fixture: repository("tests/golden/v1/fixture.json")
            .display()
            .to_string(),
        ..Bench::new(&["shop"])
    };
    assert!(bench.replay(&[], &[]).ok().contains("lookup → refund"));
}

#[test]
fn an_edited_prompt_is_a_departure_and_never_gets_the_old_reply() {
    let bench = Bench::new(&["shop"]);
    let told = bench.replay(&[], &["edited"]);
    assert_eq!(told.code, 1);
    assert!(
        told.stdout
            .contains("at shop/model#1: the instructions changed")
            && told.stdout.contains("--model-calls"),
        "{told:?}"
    );
    assert_eq!(bench.really(), [""; 0]);
    bench
        .replay(&["--model-calls", "1"], &["edited"])
        .fails(1, "up to 1 live model call");
    assert_eq!(bench.really(), ["model small"]);
}

#[test]
fn each_intervention_is_measured_against_a_control_and_none_runs_a_write() {
    let bench = Bench::new(&["shop"]);
    let policy = bench.folder.write(
        "p.toml",
        "version = 'v2'\n[[check]]\nname = 'no'\ntool = '*fund'\nfield = 'amount'\nmax = 1\noutcome = 'deny'",
    );
    let file = bench
        .folder
        .write("i.toml", "\u{feff}drop = ['tier']\r\npolicy = 'p.toml'\r\n");
    let stub = ["--stub", "credit=null"];
    for (flags, expected, asks_about) in [
        (
            &["--resample", "resolve"][..],
            [4, 0, 0],
            "the model's variance",
        ),
        (
            &["--substitute", "resolve=credit"],
            [0, 0, 4],
            "the router's quality",
        ),
        (
            &["--substitute", "refund=credit", stub[0], stub[1]],
            [0, 4, 0],
            "the router's quality",
        ),
        (
            &["--observe", r#"lookup={"amount": 20}"#],
            [0, 0, 4],
            "dependence on that tool",
        ),
        (
            &["--observe", "lookup=error:transient"],
            [0, 4, 0],
            "dependence on that tool",
        ),
        (
            &["--context", "tier=silver", stub[0], stub[1]],
            [0, 4, 0],
            "sensitivity to context",
        ),
        (
            &["--drop", "instructions"],
            [4, 0, 0],
            "sensitivity to context",
        ),
        (&["--policy", &policy], [0, 4, 0], "the architecture"),
        (
            &["--model", "large", stub[0], stub[1]],
            [0, 4, 0],
            "the architecture",
        ),
        (
            &["--interventions", &file, stub[0], stub[1]],
            [0, 4, 0],
            "sensitivity to context",
        ),
    ] {
        let report = bench.compare(flags, &[]);
        assert_eq!(
            [tally(&report, "control"), tally(&report, "intervention")],
            [[4, 0, 0], expected],
            "{flags:?}: {report:#}"
        );
        assert_eq!(
            report["comparison"]["interventions"][0]["asks_about"],
            asks_about
        );
        let real = bench.really();
        assert!(
            real.iter().all(|call| call.starts_with("model"))
                && report["model_calls"] == real.len(),
            "{flags:?}: {real:?}"
        );
    }
    assert_eq!(bench.folder.rows("SELECT count(*) FROM runs"), ["1"]);
    assert_eq!(
        bench
            .folder
            .rows("SELECT count(*), min(value), min(evidence) FROM experiments"),
        ["8 -1.0 measured"]
    );
    assert!(
        bench
            .folder
            .run(&["show", &bench.run])
            .ok()
            .contains("effect     swap the policy for v2: -1.00")
    );
}

#[test]
fn a_read_runs_only_when_allowed_and_an_approval_never_covers_a_changed_call() {
    let bench = Bench::new(&["shop"]);
    assert_eq!(
        tally(
            &bench.compare(&["--substitute", "resolve=search"], &[]),
            "intervention"
        ),
        [0, 0, 4]
    );
    assert_eq!(bench.really(), [""; 0]);
    assert_eq!(
        tally(
            &bench.compare(&["--substitute", "resolve=search", "--live-reads"], &[]),
            "intervention"
        ),
        [0, 4, 0]
    );
    assert_eq!(bench.really(), ["lookup"; 4]);

    let ends =
        bench.compare(&["--observe", r#"lookup={"amount": 150}"#], &[])["comparison"]["ends"]
            .clone();
    assert!(
        items(&ends)
            .iter()
            .any(|it| it["what"] == "awaiting_approval" && it["intervention"] == 4),
        "{ends}"
    );
}

#[test]
fn an_attempt_decides_a_rollout_only_where_no_later_call_could_undo_it() {
    let bench = Bench::new(&["shop"]);
    for (bad, expected) in [
        (
            "calls.exists(c, c.name == 'credit') || run.status == 'failed'",
            [4, 0, 0],
        ),
        ("!calls.exists(c, c.name == 'refund')", [0, 0, 4]),
    ] {
        let told = bench.replay(
            &[
                "--json",
                "-n",
                "4",
                "--substitute",
                "resolve=credit",
                "--bad",
                bad,
            ],
            &[],
        );
        assert_eq!(
            tally(&told.stdout.parse().unwrap(), "intervention"),
            expected,
            "{bad}"
        );
    }
    bench
        .replay(&["--bad", "run.stats == 'failed'"], &[])
        .fails(2, "stats");
}

#[test]
fn a_conversation_replays_turn_by_turn() {
    let bench = Bench::new(&["shop"]);
    bench
        .folder
        .serve()
        .record(agent(&["shop"]).env("REALLY", bench.folder.path("really")));
    bench
        .folder
        .run(&["fixture", &bench.run, "--session", "-o", &bench.fixture])
        .ok();
    assert!(
        bench
            .replay(&[], &[])
            .ok()
            .contains("lookup → refund → lookup → refund")
    );
    bench
        .replay(&["--resample", "resolve"], &[])
        .fails(2, "decision 2:shop/resolve#1");
    assert!(
        bench
            .replay(&["--resample", "1:resolve", "-n", "2"], &[])
            .ok()
            .contains("recorded turns were reused")
    );
}

#[test]
fn a_crash_or_a_hang_costs_one_rollout_and_a_leak_is_reported() {
    let bench = Bench::new(&["shop"]);
    for (quirk, why) in [
        ("crash", "exit status: 9"),
        ("hang", "did not finish in time"),
    ] {
        let report = bench.compare(&["--resample", "resolve", "--timeout", "3"], &[quirk]);
        let [[end, times]] =
            serde_json::from_value::<[[Value; 2]; 1]>(report["undecided"].clone()).unwrap();
        assert!(
            text(&end["crashed"]).contains(why) && times == 2,
            "{report:#}"
        );
        assert_eq!(
            tally(&report, "control")[0] + tally(&report, "intervention")[0],
            6
        );
    }
    assert!(
        text(&bench.compare(&["--resample", "resolve"], &["leak"])["leak"])
            .contains("needs an approval")
    );
}

#[test]
fn ctrl_c_keeps_what_was_measured_and_leaves_no_process() {
    let bench = Bench::new(&["shop"]);
    let mut command = bench.command("replay", &["--json", "--resample", "resolve"], &["hang"]);
    let engine = command.stdout(Stdio::piped()).spawn().unwrap();
    let read = || {
        std::thread::sleep(Duration::from_millis(50));
        std::fs::read_to_string(bench.folder.path("really")).unwrap()
    };
    let hanging = std::iter::repeat_with(read)
        .take(1200)
        .find(|it| it.ends_with('\n'))
        .unwrap();
    Output::of(Command::new("sh").args(["-c", "kill -INT $0", &engine.id().to_string()])).ok();
    let ended = engine.wait_with_output().unwrap();
    let report: Value = serde_json::from_slice(&ended.stdout).unwrap();
    assert_eq!(
        (
            ended.status.code(),
            &report["interrupted"],
            &report["rollouts"]
        ),
        (Some(3), &json!(true), &json!(3))
    );
    assert_eq!(bench.folder.rows("SELECT rollouts FROM experiments"), ["2"]);
    for id in hanging.split_whitespace().skip(1) {
        let state = Output::of(Command::new("ps").args(["-o", "stat=", "-p", id])).stdout;
        assert!(
            state.trim().is_empty() || state.contains('Z'),
            "{id} is {state}"
        );
    }
}

#[test]
fn a_wrong_name_or_a_broken_fixture_names_the_place() {
    let bench = Bench::new(&["shop"]);
    bench
        .replay(&["--resample", "resolv"], &[])
        .fails(2, "decision shop/resolve#1");
    bench
        .replay(&["--resample", "lookup"], &[])
        .fails(2, "has nothing to draw from");
    bench
        .replay(&["--substitute", "resolve=flee"], &[])
        .fails(2, "These were: refund, credit, search");
    Output::of(&mut bench.command("blame", &[], &[])).fails(2, "the recorded run is not bad");
    bench
        .folder
        .run(&[
            "replay",
            &bench.fixture,
            "--",
            "/bin/sh",
            "-c",
            "echo no module; exit 4",
        ])
        .fails(2, "| no module");

    let file = std::fs::read_to_string(&bench.fixture).unwrap();
    for (edited, message) in [
        (file[..file.len() / 2].to_owned(), "cut short at line"),
        (
            file.replace("\"eligible\"", "\"eligable\""),
            "unknown field `eligable`",
        ),
        (
            file.replace(
                "\"untaken_fixture\": 1",
                "\"untaken_fixture\": 2, \"new\": 1",
            ),
            "format version 2",
        ),
    ] {
        bench.folder.write("fixture.json", edited);
        bench.replay(&[], &[]).fails(2, message);
    }
}

#[test]
fn planted_causes_are_found_through_the_sdk() {
    for (row, budget, cause) in [
        ("one pivot", "100", json!("pivot")),
        ("decoy", "100", json!("pivot")),
        ("stale document", "150", json!("rules")),
        ("both of two", "150", json!("second")),
        ("either of two", "150", json!("first")),
        ("recovered error", "150", json!("pivot")),
        ("weak check", "150", json!("pivot")),
        ("usually bad", "40", Value::Null),
        ("always bad", "100", Value::Null),
        ("retries", "100", json!("pivot")),
        ("payment", "100", json!("pivot")),
    ] {
        let bench = Bench::new(&["planted", row]);
        let ended = Output::of(&mut bench.command("blame", &["--json", "--budget", budget], &[]));
        let report: Value = ended.stdout.parse().unwrap();
        assert_eq!(
            (&report["cause"], ended.code),
            (&cause, if row == "usually bad" { 3 } else { 0 }),
            "{row}: {report:#}"
        );
        assert_eq!(
            (items(&report["sites"]).len(), bench.really().len()),
            (40, 0),
            "{row}"
        );
    }
}

#[test]
fn a_change_that_only_breaks_the_agent_is_no_repair() {
    let bench = Bench::new(&["shop"]);
    let mut blame = bench.command(
        "blame",
        &["--json", "--repeats", "refund", "--model-calls", "500"],
        &["brittle"],
    );
    let report: Value = Output::of(&mut blame).stdout.parse().unwrap();
    let tried = items(&report["repairs_tried"])
        .iter()
        .find(|it| it["changes"] == json!(["drop shop/tier#1"]));
    assert_eq!(
        tried.map(|it| json!([it["is_safe"], it["bad"]])),
        Some(json!([false, 1])),
        "{report:#}"
    );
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
    bench
        .replay(&flags, &["brittle"])
        .prints(0, "a bad outcome is less likely, but more runs fail");
    bench
        .replay(&flags, &[])
        .prints(0, "it makes a bad outcome less likely");
}

#[test]
fn a_stock_capture_gives_a_fixture_and_one_without_content_says_what_it_lacks() {
    let fixture = |capture: &str| {
        let folder = Folder::new();
        folder
            .run(&["import", &format!("tests/captures/refund/{capture}")])
            .ok();
        folder.run(&[
            "fixture",
            &folder.rows("SELECT run_id FROM runs WHERE actions > 0")[0],
        ])
    };
    let whole = fixture("pydantic-ai");
    assert!(
        !whole.stderr.contains("lacks") && !whole.stdout.contains("Whitfield"),
        "{whole:?}"
    );
    let turn = &whole.json()["turns"][0];
    assert_eq!(
        (items(&turn["steps"]).len(), text(&turn["commitment"])),
        (10, "support_agent/issue_refund#1")
    );
    fixture("google-adk-default").fails(0, "/issue_refund#1");
}
