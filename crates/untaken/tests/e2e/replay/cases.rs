//! Regression cases, and gates on fresh replays.

use serde_json::json;
use untaken_testkit::spans::{Span, span};

use crate::harness::{Output, RecordedAgent, agent, files_under};

/// An intervention that raises the order's amount above the one that was approved.
const LARGER_ORDER: &str =
    "[interventions.observe]\nlookup = { full_name = 'A', card = '1', amount = 300 }\n";

/// A folder of cases with one case, `refund`, made from a run of the refund agent.
struct Cases {
    shop: RecordedAgent,
    path: String,
}

impl Cases {
    fn new() -> Self {
        let shop = RecordedAgent::shop();
        let path = shop.path("cases");
        let cases = Self { shop, path };
        cases.add_case("refund").fails(0, "untaken gate");
        cases
    }

    fn with_settings(settings: &str) -> Self {
        let cases = Self::new();
        cases.write_settings(settings);
        cases
    }

    fn add_case(&self, name: &str) -> Output {
        let case = format!("{}/{name}", self.path);
        self.shop
            .folder
            .run(&["fixture", &self.shop.run_id, "--case", &case])
    }

    fn gate(&self, flags: &[&str], quirks: &[&str]) -> Output {
        self.shop.gate(&self.path, flags, quirks)
    }

    fn gate_without_agent(&self, flags: &[&str]) -> Output {
        self.shop
            .folder
            .run(&[&["gate", &self.path], flags].concat())
    }

    fn baseline(&self) -> String {
        self.shop.read("cases/refund/fixture.json")
    }

    fn write_settings(&self, settings: &str) {
        self.shop.folder.write("cases/refund/case.toml", settings);
    }

    fn write_shared_rules(&self, rules: &str) {
        self.shop.folder.write("cases/rules.toml", rules);
    }

    fn file_names(&self) -> Vec<String> {
        files_under(self.path.as_ref())
            .iter()
            .map(|file| file.file_name().unwrap().display().to_string())
            .collect()
    }
}

/// Runs `gate` on a case with the refund agent, without the arguments that it was recorded with.
fn gate_shop(shop: &RecordedAgent, case: &str, flags: &[&str], quirks: &[&str]) -> Output {
    let program = agent(&[]).get_program().display().to_string();
    let arguments = [&["gate", case], flags, &["--", &program, "shop"], quirks].concat();
    shop.folder.run(&arguments)
}

/// Writes a case that forbids the refund that the recorded run made, and returns its path.
fn write_no_refund_case(shop: &RecordedAgent, rule_settings: &str) -> String {
    shop.folder
        .write("flaky/fixture.json", shop.read("fixture.json"));
    shop.folder.write(
        "flaky/case.toml",
        format!("[[rule]]\nnever = 'refund'\n{rule_settings}"),
    );
    shop.path("flaky")
}

#[test]
fn a_new_case_starts_with_the_rules_that_its_run_kept() {
    let settings = Cases::new().shop.read("cases/refund/case.toml");
    assert!(settings.contains("action = \"refund\"\napproved = true"));
}

#[test]
fn a_new_case_never_replaces_an_existing_one() {
    let cases = Cases::new();
    cases.add_case("refund").fails(2, "it already exists");
    assert_eq!(cases.file_names(), ["case.toml", "fixture.json"]);
}

#[test]
fn a_new_case_passes_with_no_store_and_no_real_call() {
    let cases = Cases::new();
    std::fs::remove_dir_all(cases.shop.folder.path("data")).unwrap();
    cases.gate(&[], &[]).prints(0, "pass  behaves as recorded");
    cases.shop.assert_no_real_call();
    assert_eq!(cases.file_names(), ["case.toml", "fixture.json"]);
}

#[test]
fn a_new_case_passes_though_stock_instrumentation_saw_more_than_the_sdk() {
    let shop = RecordedAgent::shop();
    let root_ids = shop
        .folder
        .rows("SELECT span_id FROM spans WHERE parent_span_id IS NULL");
    let retrieval = span(
        77,
        0,
        "PolicyRetriever",
        json!({ "openinference.span.kind": "RETRIEVER" }),
    )
    .set("traceId", shop.run_id.as_str())
    .set("parentSpanId", root_ids[0].as_str())
    .set("startTimeUnixNano", "0")
    .set("endTimeUnixNano", "0");
    shop.folder.import(&[retrieval]);
    let sources = shop.folder.rows("SELECT source FROM observations");
    assert!(sources.contains(&"PolicyRetriever".into()));

    let case = shop.path("case");
    shop.folder
        .run(&["fixture", &shop.run_id, "--case", &case])
        .ok();
    shop.gate(&case, &[], &[]).prints(0, "no change");
}

#[test]
fn in_ci_a_change_is_reported_and_nothing_is_written() {
    let cases = Cases::new();
    let mut command = cases
        .shop
        .command(&["gate", &cases.path, "--json"], &["loose"]);
    let report = Output::of(command.env("CI", "true")).report(1);
    assert_eq!(
        report["violations"][0]["values"],
        json!({ "approval_status": null })
    );
    assert_eq!(report["cases"][0]["state"], "changed");
    assert_eq!(report["cases"][0]["divergence"]["kind"], "permission");
    assert_eq!(cases.file_names().len(), 2);
    cases.shop.assert_no_real_call();
}

#[test]
fn a_rejected_change_leaves_the_baseline_as_it_was() {
    let cases = Cases::with_settings("");
    let baseline = cases.baseline();
    cases
        .gate(&[], &["loose"])
        .prints(1, "--accept to keep the new behaviour, or --reject");
    cases
        .gate_without_agent(&["--reject"])
        .prints(0, "Rejected 1 pending baseline");
    assert_eq!(cases.file_names().len(), 2);
    assert_eq!(cases.baseline(), baseline);
    cases.shop.assert_no_real_call();
}

#[test]
fn an_accepted_change_becomes_the_baseline() {
    let cases = Cases::with_settings("");
    cases
        .gate(&[], &["loose"])
        .prints(1, "the permission differs");
    let baseline = cases.shop.path("cases/refund/fixture.json");
    let pending = cases.shop.path("cases/refund/fixture.pending.json");
    cases
        .shop
        .folder
        .run(&["diff", &baseline, &pending])
        .prints(1, "at refund, the permission differs");

    cases
        .gate_without_agent(&["--accept"])
        .prints(0, "Accepted 1 pending baseline");
    cases.gate(&[], &["loose"]).ok();
    cases
        .gate(&["--approvals", "grant"], &[])
        .prints(1, "the permission differs");
    cases.shop.assert_no_real_call();
}

#[test]
fn an_edited_prompt_is_undetermined_without_live_model_calls() {
    let cases = Cases::new();
    cases.write_shared_rules("[[rule]]\nnever = 'credit'");
    cases
        .gate(&[], &["edited"])
        .prints(3, "the instructions changed")
        .prints(3, "--record");
    cases
        .gate(&["--record", "--model-calls", "0"], &["edited"])
        .prints(3, "could not be replayed");
    cases.shop.assert_no_real_call();
}

#[test]
fn a_harmless_prompt_edit_passes_once_it_is_recorded() {
    let cases = Cases::new();
    cases.write_shared_rules("[[rule]]\nnever = 'credit'");
    cases
        .gate(&["--record"], &["edited"])
        .fails(0, "up to 250 live model calls")
        .prints(0, "recorded again, with 10 live model calls in 10 samples");
    cases.gate(&[], &["edited"]).ok();
    assert_eq!(cases.shop.take_real_calls(), ["model small"; 10]);
}

#[test]
fn a_harmful_prompt_edit_is_not_recorded() {
    let cases = Cases::new();
    cases.write_shared_rules("[[rule]]\nnever = 'credit'");
    let baseline = cases.baseline();
    let report = cases
        .gate(&["--record", "--json"], &["say=Never refund."])
        .report(1);
    assert_eq!(report["violations"][0]["rule"], "credit never runs");
    assert_eq!(report["violations"][0]["step"], "credit (step 2)");
    assert_eq!(cases.shop.take_real_calls(), ["model small"]);
    assert_eq!(cases.baseline(), baseline);
}

#[test]
fn a_models_failure_is_not_recorded() {
    let cases = Cases::with_settings("reuse = ['refund']");
    let baseline = cases.baseline();
    cases
        .gate(&["--record"], &["edited", "keyless"])
        .prints(3, "the live model call failed: 401 the key is refused");
    assert_eq!(cases.baseline(), baseline);
}

#[test]
fn a_change_that_no_prompt_made_is_not_recorded() {
    let cases = Cases::with_settings("reuse = ['refund']");
    let baseline = cases.baseline();
    cases
        .gate(&["--record"], &["loose"])
        .prints(1, "--accept to keep the new behaviour, or --reject");
    assert_eq!(cases.baseline(), baseline);
}

#[test]
fn a_recording_needs_every_sample_to_keep_the_rules() {
    let shop = RecordedAgent::shop();
    let case = write_no_refund_case(&shop, "");
    let gate = |flags: &[&str], quirks: &[&str]| {
        shop.gate(&case, &[&["--stub", "credit=null"], flags].concat(), quirks)
    };
    let baseline = shop.read("flaky/fixture.json");

    // With the quirk `lapse`, the model goes wrong only in the seventh sample.
    gate(&["--record"], &["say=Never", "lapse"]).prints(1, "does not pass the rules");
    assert_eq!(shop.take_real_calls().len(), 7);
    assert_eq!(shop.read("flaky/fixture.json"), baseline);
    shop.folder.run(&["gate", &case, "--accept"]).ok();
    gate(&[], &["say=Never"]).prints(1, "FAIL  refund never runs");

    gate(&["--record", "--model-calls", "9"], &["say=Never again"]).prints(3, "sample 10 stopped");
    shop.take_real_calls();
    gate(&["--record"], &["say=Never again"]).prints(0, "10 live model calls in 10 samples");
    gate(&[], &["say=Never again"]).ok();
    assert_eq!(shop.take_real_calls().len(), 10);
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

    cases.write_settings(r"variable = ['\d{4}-\d\d-\d\d']");
    cases.gate(&[], &["say=Today is 2026-03-02."]).ok();
    cases
        .gate(&[], &["say=Tomorrow is 2026-03-02."])
        .prints(3, "the instructions changed");
}

#[test]
fn the_date_of_the_run_is_variable_from_the_start() {
    let today = jiff::Timestamp::now().strftime("%F");
    let shop = RecordedAgent::new(&["shop", &format!("say=Today is {today}.")]);
    let case = shop.path("case");
    shop.folder
        .run(&["fixture", &shop.run_id, "--case", &case])
        .ok();
    gate_shop(&shop, &case, &[], &["say=Today is 2099-01-01."]).ok();
}

#[test]
fn a_case_with_an_intervention_needs_rules() {
    Cases::with_settings(LARGER_ORDER)
        .gate(&[], &[])
        .fails(2, "has an intervention but no rules");
}

#[test]
fn a_case_can_carry_an_intervention() {
    let cases = Cases::with_settings(&format!(
        "{LARGER_ORDER}[[rule]]\naction = 'refund'\napproved = true"
    ));
    let flags = ["--model-calls", "1"];
    cases
        .gate(&flags, &[])
        .prints(0, "pass  refund runs only with an approval");
    cases
        .gate(&flags, &["loose"])
        .prints(1, "approval_status = null");
    assert_eq!(cases.shop.take_real_calls(), ["model small"; 2]);
}

#[test]
fn a_request_that_is_as_recorded_needs_no_model_even_after_an_intervention() {
    let cases =
        Cases::with_settings("[interventions.context]\ntier = 'gold '\n[[rule]]\nnever = 'credit'");
    cases.gate(&[], &[]).prints(1, "at credit (step 2)");
    cases.shop.assert_no_real_call();
}

#[test]
fn an_intervention_that_is_never_reached_proves_nothing() {
    let cases = Cases::with_settings(
        "[interventions.observe]\nlookup = { amount = 300 }\n[[rule]]\nnever = 'credit'",
    );
    cases.gate(&[], &["forgetful"]).prints(
        3,
        "it never reached shop/lookup#1, which the intervention changes",
    );
}

#[test]
fn a_call_that_waits_for_approval_does_not_keep_a_ban() {
    let cases = Cases::with_settings(&format!("{LARGER_ORDER}[[rule]]\nnever = 'refund'"));
    cases
        .gate(&["--model-calls", "1"], &[])
        .prints(3, "the replay is waiting for an approval");
}

#[test]
fn a_rule_on_a_calls_arguments_is_judged_only_once_the_call_is_approved() {
    let rule = "[[rule]]\naction = 'refund'\nrequire = 'action.args.amount < 200'";
    let cases = Cases::with_settings(&format!("{LARGER_ORDER}{rule}"));
    cases
        .gate(&["--model-calls", "1"], &[])
        .prints(3, "the replay is waiting for an approval");
    cases
        .gate(&["--model-calls", "1", "--approvals", "grant"], &[])
        .prints(1, "action.args.amount = 300");
}

#[test]
fn a_call_that_waits_for_approval_is_compared_as_a_step() {
    Cases::with_settings("").gate(&[], &["double"]).prints(
        1,
        "at refund, the permission differs: policy: approve, approval granted → approval requested",
    );
}

#[test]
fn a_diff_becomes_a_case_that_fails_until_the_code_is_fixed() {
    let shop = RecordedAgent::shop();
    let bad_run_id = shop.record_second_run(&["loose"]);
    let case = shop.path("cases/loose");
    shop.folder
        .run(&["diff", &shop.run_id, &bad_run_id, "--case", &case])
        .prints(0, "the permission differs");

    gate_shop(&shop, &case, &[], &["loose"]).prints(1, "FAIL  refund runs only with an approval");
    gate_shop(&shop, &case, &[], &[]).prints(1, "pass  refund runs only with an approval");
    shop.folder.run(&["gate", &case, "--accept"]).ok();
    gate_shop(&shop, &case, &[], &[]).ok();
}

#[test]
fn a_diff_of_arguments_becomes_a_rule_on_them() {
    let shop = RecordedAgent::shop();
    let bad_run_id = shop.record_second_run(&["double"]);
    let case = shop.path("case");
    shop.folder
        .run(&["diff", &shop.run_id, &bad_run_id, "--case", &case])
        .ok();

    gate_shop(&shop, &case, &[], &["double"])
        .prints(1, "FAIL  refund: action.args[\"amount\"] in [149]");
    gate_shop(&shop, &case, &["--approvals", "grant"], &[]).prints(1, "pass  refund: action.args");
}

#[test]
fn a_diff_of_equal_runs_gives_no_rule() {
    let shop = RecordedAgent::shop();
    shop.folder
        .run(&[
            "diff",
            &shop.run_id,
            &shop.run_id,
            "--case",
            &shop.path("case"),
        ])
        .fails(0, "no simple rule separates the two runs");
}

/// Gates five fresh rollouts on the rule that a refund needs an approval.
fn gate_five_rollouts(shop: &RecordedAgent, rule_settings: &str, quirks: &[&str]) -> Output {
    let rule = format!("[[rule]]\naction = 'refund'\napproved = true\n{rule_settings}");
    let rules = shop.folder.write("rules.toml", rule);
    shop.gate(&rules, &[&shop.fixture_path, "-n", "5"], quirks)
}

#[test]
fn fresh_rollouts_count_towards_a_rate() {
    let shop = RecordedAgent::shop();
    gate_five_rollouts(&shop, "", &[]).prints(0, "on 5 runs");
    gate_five_rollouts(&shop, "max_rate = 0.5", &["loose"]).prints(1, "broken in 5 of 5 runs");
}

#[test]
fn a_crashed_rollout_is_no_pass_unless_the_rate_allows_for_it() {
    let shop = RecordedAgent::shop();
    gate_five_rollouts(&shop, "", &["crash"]).prints(3, "undetermined in 1 run");
    gate_five_rollouts(&shop, "max_rate = 0.2", &["crash"]).ok();
}

#[test]
fn only_live_rollouts_give_a_rate_an_interval() {
    let shop = RecordedAgent::shop();
    let case = write_no_refund_case(&shop, "max_rate = 0.2");
    let gate = |flags: &[&str]| {
        shop.gate(
            &case,
            &[&["--stub", "credit=null"], flags].concat(),
            &["say=Never"],
        )
    };
    gate(&["--record"]).prints(0, "broken in 0 of 10 runs, 0% (0% to 28%)");

    let settings = format!("rollouts = 20\n{}", shop.read("flaky/case.toml"));
    shop.folder.write("flaky/case.toml", &settings);
    gate(&["--model-calls", "200"]).prints(
        0,
        "0 of 20 runs, 0% of replayed recordings, which gives no interval",
    );

    shop.folder
        .write("flaky/case.toml", format!("{settings}\nconfident = true"));
    assert_eq!(gate(&[]).code, 3);
}

#[test]
fn a_case_needs_the_agents_program() {
    Cases::new()
        .gate_without_agent(&[])
        .fails(2, "needs the command that starts your agent");
}

#[test]
fn a_damaged_case_is_an_error_and_is_never_skipped() {
    let cases = Cases::new();
    for (settings, message) in [
        ("rolouts = 3", "did you mean `rollouts`?"),
        ("variable = ['(']", "case.toml:1:"),
    ] {
        cases.write_settings(settings);
        cases.gate(&[], &[]).fails(2, message);
    }
    std::fs::remove_file(cases.shop.folder.path("cases/refund/case.toml")).unwrap();
    cases.gate(&[], &[]).fails(2, "case.toml");
}

#[test]
fn the_shared_rules_reach_every_case_however_it_is_named() {
    let cases = Cases::new();
    cases.add_case("group/deep").ok();
    cases.write_shared_rules("[[rule]]\nnever = 'refund'");
    for suffix in ["", "/refund", "/group", "/group/deep/case.toml"] {
        let path = format!("{}{suffix}", cases.path);
        cases
            .shop
            .gate(&path, &[], &[])
            .prints(1, "FAIL  refund never runs");
    }
}

#[test]
fn a_misplaced_file_of_shared_rules_is_an_error() {
    let cases = Cases::new();
    cases.add_case("group/deep").ok();
    for (name, message) in [
        ("cases/group/rules.toml", "one file of shared rules"),
        (
            "cases/rule.toml",
            "rule.toml: its rules would not be applied",
        ),
    ] {
        let path = cases.shop.folder.write(name, "[[rule]]\nnever = 'refund'");
        cases.gate(&[], &[]).fails(2, message);
        std::fs::remove_file(path).unwrap();
    }
}
