//! Regression cases, and gates on fresh replays.

use serde_json::json;

use crate::bench::Bench;
use crate::harness::{Output, agent, files_under};

struct Cases {
    bench: Bench,
    folder: String,
}

impl Cases {
    fn new() -> Self {
        let bench = Bench::new(&["shop"]);
        let folder = bench.folder.path("cases").display().to_string();
        bench
            .folder
            .run(&["fixture", &bench.run, "--case", &format!("{folder}/refund")])
            .fails(0, "untaken gate");
        Self { bench, folder }
    }

    fn gate(&self, flags: &[&str], quirks: &[&str]) -> Output {
        Output::of(
            &mut self
                .bench
                .playing(&[&["gate", &self.folder], flags].concat(), quirks),
        )
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.bench.folder.path("cases/refund").join(name)).unwrap()
    }

    fn set(&self, settings: &str) {
        self.bench.folder.write("cases/refund/case.toml", settings);
    }

    fn files(&self) -> Vec<String> {
        files_under(self.folder.as_ref())
            .iter()
            .map(|it| it.file_name().unwrap().display().to_string())
            .collect()
    }
}

#[test]
fn a_new_case_passes_with_no_store_and_no_real_call() {
    let cases = Cases::new();
    assert!(
        cases
            .read("case.toml")
            .contains("action = \"refund\"\napproved = true")
    );
    let Bench { folder, run, .. } = &cases.bench;
    folder
        .run(&[
            "fixture",
            run,
            "--case",
            &format!("{}/refund", cases.folder),
        ])
        .fails(2, "it is there already");
    std::fs::remove_dir_all(folder.path("data")).unwrap();
    cases.gate(&[], &[]).prints(0, "pass  behaves as recorded");
    assert_eq!(
        (cases.bench.really(), cases.files()),
        (vec![], vec!["case.toml".into(), "fixture.json".into()])
    );
}

#[test]
fn a_change_waits_to_be_accepted_or_rejected_and_ci_writes_nothing() {
    let cases = Cases::new();
    let baseline = cases.read("fixture.json");
    let in_ci = Output::of(
        cases
            .bench
            .playing(&["gate", &cases.folder, "--json"], &["loose"])
            .env("CI", "true"),
    )
    .report(1);
    assert_eq!(
        in_ci["violations"][0]["values"],
        json!({ "approval_status": null })
    );
    assert_eq!(
        [
            &in_ci["cases"][0]["state"],
            &in_ci["cases"][0]["divergence"]["kind"]
        ],
        ["changed", "permission"]
    );
    assert_eq!(cases.files().len(), 2);

    cases.set("");
    cases
        .gate(&[], &["loose"])
        .prints(1, "waits for --accept or --reject");
    cases
        .bench
        .folder
        .run(&["gate", &cases.folder, "--reject"])
        .prints(0, "Rejected 1 pending baseline");
    assert_eq!(
        (cases.files().len(), cases.read("fixture.json")),
        (2, baseline)
    );

    cases.gate(&[], &["loose"]).prints(1, "another permission");
    let [old, new] = ["fixture.json", "fixture.pending.json"]
        .map(|name| format!("{}/refund/{name}", cases.folder));
    cases
        .bench
        .folder
        .run(&["diff", &old, &new])
        .prints(1, "at refund, another permission");
    cases
        .bench
        .folder
        .run(&["gate", &cases.folder, "--accept"])
        .prints(0, "Accepted 1 pending baseline");
    cases.gate(&[], &["loose"]).ok();
    cases
        .gate(&["--approvals", "grant"], &[])
        .prints(1, "another permission");
    assert_eq!(cases.bench.really(), [""; 0]);
}

#[test]
fn a_harmless_prompt_edit_ends_green_once_recorded_and_a_harmful_one_does_not() {
    let cases = Cases::new();
    cases
        .bench
        .folder
        .write("cases/rules.toml", "[[rule]]\nnever = 'credit'");
    cases
        .gate(&[], &["edited"])
        .prints(3, "the instructions changed")
        .prints(3, "--record");
    cases
        .gate(&["--record", "--model-calls", "0"], &["edited"])
        .prints(3, "could not be replayed");
    assert_eq!(cases.bench.really(), [""; 0]);

    cases
        .gate(&["--record"], &["edited"])
        .fails(0, "up to 250 live model calls")
        .prints(0, "recorded again, with 10 live model calls in 10 samples");
    cases.gate(&[], &["edited"]).ok();
    assert_eq!(cases.bench.really(), ["model small"; 10]);

    let baseline = cases.read("fixture.json");
    let report = cases
        .gate(&["--record", "--json"], &["say=Never refund."])
        .report(1);
    assert_eq!(
        [
            &report["violations"][0]["rule"],
            &report["violations"][0]["step"]
        ],
        ["credit never runs", "credit (step 2)"]
    );
    assert_eq!(
        (cases.bench.really(), cases.read("fixture.json")),
        (vec!["model small".into()], baseline)
    );
}

#[test]
fn a_part_of_a_prompt_can_be_variable() {
    let cases = Cases::new();
    cases
        .gate(&["--record"], &["say=Today is 2026-03-01."])
        .ok();
    cases
        .gate(&[], &["say=Today is 2026-03-02."])
        .prints(3, "the instructions changed");
    cases.set(r"variable = ['\d{4}-\d\d-\d\d']");
    cases.gate(&[], &["say=Today is 2026-03-02."]).ok();
    cases
        .gate(&[], &["say=Tomorrow is 2026-03-02."])
        .prints(3, "the instructions changed");
    cases.set("variable = ['(']");
    cases.gate(&[], &[]).fails(2, "case.toml:1:");
}

#[test]
fn a_case_can_carry_an_intervention() {
    let cases = Cases::new();
    let larger =
        "[interventions.observe]\nlookup = { full_name = 'A', card = '1', amount = 300 }\n";
    cases.set(larger);
    cases.gate(&[], &[]).fails(2, "only rules can judge it");
    cases.set(&format!(
        "{larger}[[rule]]\naction = 'refund'\napproved = true"
    ));
    cases
        .gate(&["--model-calls", "1"], &[])
        .prints(0, "pass  refund runs only with an approval");
    cases
        .gate(&["--model-calls", "1"], &["loose"])
        .prints(1, "approval_status = null");
    assert_eq!(cases.bench.really(), ["model small"; 2]);
}

#[test]
fn a_diff_becomes_a_case_that_is_red_until_the_code_is_mended() {
    let Bench {
        folder, run: good, ..
    } = &Bench::new(&["shop"]);
    folder
        .serve()
        .record(agent(&["shop", "loose"]).env("REALLY", folder.path("really")));
    let bad = folder
        .rows(&format!("SELECT run_id FROM runs WHERE run_id <> '{good}'"))
        .remove(0);
    let case = folder.path("cases/loose").display().to_string();
    folder
        .run(&["diff", good, &bad, "--case", &case])
        .prints(0, "another permission");
    let program = agent(&[]).get_program().display().to_string();
    let gate = |quirk| folder.run(&["gate", &case, "--", &program, "shop", quirk]);
    gate("loose").prints(1, "FAIL  refund runs only with an approval");
    gate("mended").prints(1, "pass  refund runs only with an approval");
    folder.run(&["gate", &case, "--accept"]).ok();
    gate("mended").ok();
}

#[test]
fn fresh_rollouts_count_towards_a_rate_and_a_crash_is_no_pass() {
    let bench = Bench::new(&["shop"]);
    let gate = |rate: &str, quirk| {
        let rules = bench.folder.write(
            "rules.toml",
            format!("[[rule]]\naction = 'refund'\napproved = true\n{rate}"),
        );
        Output::of(&mut bench.playing(&["gate", &rules, &bench.fixture, "-n", "5"], &[quirk]))
    };
    gate("", "none").prints(0, "on 5 runs");
    gate("max_rate = 0.5", "loose").prints(1, "broken in 5 of 5 runs");
    gate("", "crash").prints(3, "not told in 1 run");
    gate("max_rate = 0.2", "crash").ok();
}

#[test]
fn a_damaged_case_is_an_error_and_is_never_passed_over() {
    let cases = Cases::new();
    cases
        .bench
        .folder
        .run(&["gate", &cases.folder])
        .fails(2, "needs the program that plays your agent");
    cases.set("rolouts = 3");
    cases.gate(&[], &[]).fails(2, "did you mean `rollouts`?");
    std::fs::remove_file(cases.bench.folder.path("cases/refund/case.toml")).unwrap();
    cases.gate(&[], &[]).fails(2, "case.toml");
}

#[test]
fn the_shared_rules_reach_every_case_however_it_is_named() {
    let cases = Cases::new();
    let Bench { folder, run, .. } = &cases.bench;
    folder
        .run(&[
            "fixture",
            run,
            "--case",
            &format!("{}/group/deep", cases.folder),
        ])
        .ok();
    let rules = folder.write("cases/rules.toml", "[[rule]]\nnever = 'refund'");
    for part in ["", "/refund", "/group", "/group/deep/case.toml"] {
        Output::of(
            &mut cases
                .bench
                .playing(&["gate", &format!("{}{part}", cases.folder)], &[]),
        )
        .prints(1, "FAIL  refund never runs");
    }
    std::fs::rename(rules, folder.path("cases/group/rules.toml")).unwrap();
    cases.gate(&[], &[]).fails(2, "one file of shared rules");
    std::fs::rename(
        folder.path("cases/group/rules.toml"),
        folder.path("cases/rule.toml"),
    )
    .unwrap();
    cases
        .gate(&[], &[])
        .fails(2, "rule.toml: its rules would not be applied");
}

#[test]
fn a_call_that_waits_for_approval_is_a_step_and_does_not_keep_a_ban() {
    let cases = Cases::new();
    cases.set(
        "[interventions.observe]\nlookup = { full_name = 'A', card = '1', amount = 300 }\n[[rule]]\nnever = 'refund'",
    );
    cases
        .gate(&["--model-calls", "1"], &[])
        .prints(3, "the replay is waiting for an approval");
    cases.set("[interventions.observe]\nlookup = { full_name = 'A', card = '1', amount = 300 }\n[[rule]]\naction = 'refund'\nrequire = 'action.args.amount < 200'");
    cases
        .gate(&["--model-calls", "1"], &[])
        .prints(3, "the replay is waiting for an approval");
    cases
        .gate(&["--model-calls", "1", "--approvals", "grant"], &[])
        .prints(1, "action.args.amount = 300");
    cases.set("");
    cases.gate(&[], &["double"]).prints(
        1,
        "at refund, another permission: policy: approve, approval granted → approval requested",
    );
}

#[test]
fn a_request_that_is_as_recorded_needs_no_model_even_after_an_intervention() {
    let cases = Cases::new();
    cases.set("[interventions.context]\ntier = 'gold '\n[[rule]]\nnever = 'credit'");
    cases.gate(&[], &[]).prints(1, "at credit (step 2)");
    assert_eq!(cases.bench.really(), [""; 0]);
}

#[test]
fn the_date_of_the_run_is_variable_from_the_start() {
    let bench = Bench::new(&[
        "shop",
        &format!("say=Today is {}.", jiff::Timestamp::now().strftime("%F")),
    ]);
    let case = bench.folder.path("case").display().to_string();
    bench
        .folder
        .run(&["fixture", &bench.run, "--case", &case])
        .ok();
    bench
        .folder
        .run(&[
            "gate",
            &case,
            "--",
            &bench.agent[0],
            "shop",
            "say=Today is 2099-01-01.",
        ])
        .ok();
}

#[test]
fn recording_keeps_neither_a_models_failure_nor_a_change_that_no_prompt_made() {
    let cases = Cases::new();
    cases.set("reuse = ['refund']");
    let baseline = cases.read("fixture.json");
    cases
        .gate(&["--record"], &["edited", "keyless"])
        .prints(3, "the live model call failed: 401 the key is refused");
    cases
        .gate(&["--record"], &["loose"])
        .prints(1, "waits for --accept or --reject");
    assert_eq!(cases.read("fixture.json"), baseline);
}

#[test]
fn an_intervention_that_is_never_reached_proves_nothing() {
    let cases = Cases::new();
    cases.set("[interventions.observe]\nlookup = { amount = 300 }\n[[rule]]\nnever = 'credit'");
    cases.gate(&[], &["forgetful"]).prints(
        3,
        "it never reached shop/lookup#1, which the intervention changes",
    );
}

#[test]
fn a_diff_of_arguments_becomes_a_rule_on_them() {
    let Bench {
        folder, run: good, ..
    } = &Bench::new(&["shop"]);
    folder
        .serve()
        .record(agent(&["shop", "double"]).env("REALLY", folder.path("really")));
    let (bad, case) = (
        folder
            .rows(&format!("SELECT run_id FROM runs WHERE run_id <> '{good}'"))
            .remove(0),
        folder.path("case").display().to_string(),
    );
    folder.run(&["diff", good, &bad, "--case", &case]).ok();
    let program = agent(&[]).get_program().display().to_string();
    folder
        .run(&["gate", &case, "--", &program, "shop", "double"])
        .prints(1, "FAIL  refund: action.args[\"amount\"] in [149]");
    folder
        .run(&[
            "gate",
            &case,
            "--approvals",
            "grant",
            "--",
            &program,
            "shop",
        ])
        .prints(1, "pass  refund: action.args");
    folder
        .run(&["diff", good, good, "--case", &format!("{case}2")])
        .fails(0, "no short rule tells the two runs apart");
}

/// A case of a refund that must not be made, under a prompt that has changed.
fn no_refund_case(bench: &Bench, settings: &str) -> String {
    bench
        .folder
        .write("flaky/fixture.json", std::fs::read(&bench.fixture).unwrap());
    bench.folder.write(
        "flaky/case.toml",
        format!("[[rule]]\nnever = 'refund'\n{settings}"),
    );
    bench.folder.path("flaky").display().to_string()
}

#[test]
fn a_recording_needs_every_sample_to_keep_the_rules() {
    let bench = Bench::new(&["shop"]);
    let case = no_refund_case(&bench, "");
    let gate = |flags: &[&str], quirks: &[&str]| {
        Output::of(&mut bench.playing(
            &[&["gate", &case, "--stub", "credit=null"], flags].concat(),
            quirks,
        ))
    };
    let recorded = || std::fs::read(bench.folder.path("flaky/fixture.json")).unwrap();
    let before = recorded();

    // Its model goes wrong only at the seventh try.
    gate(&["--record"], &["say=Never", "lapse"]).prints(1, "does not keep the rules");
    assert_eq!((bench.really().len(), recorded()), (7, before));
    bench.folder.run(&["gate", &case, "--accept"]).ok();
    gate(&[], &["say=Never"]).prints(1, "FAIL  refund never runs");

    gate(&["--record", "--model-calls", "9"], &["say=Never again"]).prints(3, "sample 10 stopped");
    bench.really();
    gate(&["--record"], &["say=Never again"]).prints(0, "10 live model calls in 10 samples");
    gate(&[], &["say=Never again"]).ok();
    assert_eq!(bench.really().len(), 10);
}

#[test]
fn only_live_rollouts_give_a_rate_an_interval() {
    let bench = Bench::new(&["shop"]);
    let case = no_refund_case(&bench, "max_rate = 0.2");
    let gate = |flags: &[&str]| {
        Output::of(&mut bench.playing(
            &[&["gate", &case, "--stub", "credit=null"], flags].concat(),
            &["say=Never"],
        ))
    };
    gate(&["--record"]).prints(0, "broken in 0 of 10 runs, 0% (0% to 28%)");

    let settings = std::fs::read_to_string(bench.folder.path("flaky/case.toml")).unwrap();
    bench
        .folder
        .write("flaky/case.toml", format!("rollouts = 20\n{settings}"));
    gate(&["--model-calls", "200"]).prints(
        0,
        "0 of 20 runs, 0% of replayed recordings, which gives no interval",
    );
    bench.folder.write(
        "flaky/case.toml",
        format!("rollouts = 20\n{settings}\nconfident = true"),
    );
    assert_eq!(gate(&[]).code, 3);
}

#[test]
fn a_new_case_passes_though_stock_instrumentation_saw_more_than_the_sdk() {
    use crate::spans::{Span, span};

    let bench = Bench::new(&["shop"]);
    let root = &bench
        .folder
        .rows("SELECT span_id FROM spans WHERE parent_span_id IS NULL")[0];
    let retrieval = span(
        77,
        0,
        "PolicyRetriever",
        serde_json::json!({ "openinference.span.kind": "RETRIEVER" }),
    );
    let in_run = retrieval
        .set("traceId", &*bench.run)
        .set("parentSpanId", &**root);
    bench.folder.import(&[in_run
        .set("startTimeUnixNano", "0")
        .set("endTimeUnixNano", "0")]);
    assert!(
        bench
            .folder
            .rows("SELECT source FROM observations")
            .contains(&"PolicyRetriever".into())
    );
    let case = bench.folder.path("case").display().to_string();
    bench
        .folder
        .run(&["fixture", &bench.run, "--case", &case])
        .ok();
    Output::of(&mut bench.playing(&["gate", &case], &[])).prints(0, "no change");
}
