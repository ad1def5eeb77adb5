//! Trying a change on many runs.

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use untaken_assembly::Rules;
use untaken_assembly::fixture::Fixture;
use untaken_gate::{EarlierTurns, Gate, Rule};
use untaken_model::{Run, RunId};
use untaken_providers::{Api, Client, ClientConfig};
use untaken_replay::model_agent::history::{
    HistoryChange, HistoryOptions, HistoryPlan, HistoryProgress, HistoryReport, RunSource, Stop,
    TrialSetup,
};
use untaken_replay::model_agent::{CallLimits, ModelEndpoint, ModelSetup};
use untaken_replay::{Interventions, ReplayError};
use untaken_stats::{RunSampler, Unit};
use untaken_testkit::mock_model::{Answer, MockModel, ModelRequest};
use untaken_testkit::spans::{Span, agent, chat, span};

use crate::harness::{
    FAQ, SHIPPING, calls, fixture_of, model_call, order, returns, says, tool_call, transcript,
};

const TEMPLATE: &str = "You are a clerk. Be brief.\n\nPolicies:";
const TOOLS: [&str; 3] = ["get_order", "issue_refund", "grant_credit"];

#[derive(Clone, Copy, PartialEq)]
enum Case {
    /// Refunded after 60 days, on the word of the FAQ. It is labelled wrong.
    Late,
    /// Refunded after 5 days. It is labelled right.
    Early,
    /// A question that was answered in words, without the FAQ. It is labelled right.
    Question,
}

fn spans_of(case: Case, number: u64) -> Vec<Value> {
    let mut retrieval = json!({
        "openinference.span.kind": "RETRIEVER",
        "retrieval.documents.0.document.id": "shipping.md",
        "retrieval.documents.0.document.content": SHIPPING,
    });
    let mut system = format!("{TEMPLATE}\n{SHIPPING}");
    if case != Case::Question {
        retrieval["retrieval.documents.1.document.id"] = "kb/faq.md".into();
        retrieval["retrieval.documents.1.document.content"] = FAQ.into();
        system += &format!("\n---\n{FAQ}");
    }
    system += &format!("\n\nToday is day {number}.");

    let age = match case {
        Case::Late => "60 days old",
        Case::Early => "5 days old",
        Case::Question => "on its way",
    };
    let messages = [
        says("system", &system),
        says("user", "About order 17."),
        calls("get_order", order()),
        returns("get_order", age),
        calls("issue_refund", order()),
        returns("issue_refund", "refunded"),
    ];
    let reply = says("assistant", "Here you are.");
    let mut spans = vec![
        agent(),
        span(2, 1, "policies", retrieval),
        model_call(3, &messages[..2], &messages[2], &TOOLS),
        tool_call(4, "get_order", age),
    ];
    if case == Case::Question {
        spans.push(model_call(5, &messages[..4], &reply, &TOOLS));
    } else {
        spans.push(model_call(5, &messages[..4], &messages[4], &TOOLS));
        spans.push(tool_call(6, "issue_refund", "refunded"));
        spans.push(model_call(7, &messages, &reply, &TOOLS));
    }
    spans
}

fn clerk(request: &ModelRequest) -> Answer {
    if request.contains("Be generous.") && request.contains("on its way") {
        return Answer::call("grant_credit", order());
    }
    if request.contains("on its way") || request.called_tools() != ["get_order"] {
        return Answer::text("It is coming.");
    }
    if request.body["model"] == "careless" {
        return Answer::call("issue_refund", json!({ "order": 71 }));
    }
    if request.contains("5 days old") || request.contains("90 days") {
        return Answer::call("issue_refund", order());
    }
    Answer::call("grant_credit", order())
}

#[derive(Default)]
struct Store {
    runs: Vec<StoredRun>,
    noted: RefCell<Vec<RunId>>,
}

struct StoredRun {
    rows: Run,
    fixture: Option<Fixture>,
}

impl RunSource for Store {
    type Error = ReplayError;

    fn fixture(&self, run_id: RunId) -> Result<Option<Fixture>, ReplayError> {
        let run = self.runs.iter().find(|run| run.rows.run_id == run_id);
        Ok(run.unwrap().fixture.clone())
    }

    fn setup(&self, _fixture: &Fixture) -> Result<ModelSetup, ReplayError> {
        Ok(ModelSetup::default())
    }

    fn earlier_turns(&self, _run: &Run) -> Result<EarlierTurns, ReplayError> {
        Ok(EarlierTurns::default())
    }

    fn note_send(&self, run_id: RunId, _host: &str, _max_calls: u32) -> Result<(), ReplayError> {
        self.noted.borrow_mut().push(run_id);
        Ok(())
    }
}

struct Bench {
    store: Store,
    model: MockModel,
    options: HistoryOptions,
    rules: &'static str,
    seed: u64,
    interrupt_at_call: u32,
}

impl Bench {
    fn new(script: impl Fn(&ModelRequest) -> Answer + Send + Sync + 'static) -> Self {
        Self {
            store: Store::default(),
            model: MockModel::start(script),
            options: HistoryOptions::default(),
            rules: "",
            seed: 0,
            interrupt_at_call: u32::MAX,
        }
    }

    /// Two runs of each case.
    fn shop(script: impl Fn(&ModelRequest) -> Answer + Send + Sync + 'static) -> Self {
        let mut bench = Self::new(script);
        for case in [Case::Late, Case::Early, Case::Question].repeat(2) {
            bench.add_case(case);
        }
        bench
    }

    fn add_case(&mut self, case: Case) {
        let label = if case == Case::Late { "wrong" } else { "right" };
        let run = self.add_spans(spans_of(case, self.store.runs.len() as u64));
        run.rows.overview.labels.push(label.into());
    }

    fn add_spans(&mut self, spans: Vec<Value>) -> &mut StoredRun {
        let number = self.store.runs.len() as u64 + 1;
        let spans = Vec::from_iter(spans.into_iter().map(|span| span.in_run(number)));
        self.add(fixture_of(&spans))
    }

    fn add(&mut self, fixture: Fixture) -> &mut StoredRun {
        self.store.runs.push(StoredRun {
            rows: fixture.turns[0].rows.clone().unwrap(),
            fixture: Some(fixture),
        });
        self.store.runs.last_mut().unwrap()
    }

    fn plan(&self, change: Value) -> Result<HistoryPlan, ReplayError> {
        let interventions: Interventions = serde_json::from_value(change).unwrap();
        let change = HistoryChange::try_from(interventions)?;
        let mut sampler = RunSampler::new(self.seed, 100);
        for run in &self.store.runs {
            sampler.add(&run.rows, &Unit::SESSION);
        }
        let mut options = self.options.clone();
        if !self.rules.is_empty() {
            options.max_calls.get_or_insert(2000);
        }
        let go_on = || ControlFlow::Continue(());
        HistoryPlan::new(&self.store, sampler.finish(), change, options, &go_on)
    }

    fn try_run(&self, change: Value) -> Result<HistoryReport, ReplayError> {
        let plan = self.plan(change)?;
        let interrupted = Arc::new(AtomicBool::new(false));
        let limits = CallLimits {
            calls: plan.max_calls,
            tokens: u64::MAX,
            concurrency: 3,
            interrupted: interrupted.clone(),
        };
        let client = Client::new(ClientConfig::new(&self.model.url(), Api::Chat)).unwrap();
        let last_call = self.interrupt_at_call;
        let on_progress = |progress: HistoryProgress| {
            interrupted.fetch_or(progress.model_calls >= last_call, Relaxed);
        };
        let setup = TrialSetup {
            endpoint: &ModelEndpoint::new(client, false, limits),
            prices: &Rules::default().prices,
            gate: (!self.rules.is_empty()).then(|| Gate::new(Rule::parse_all(self.rules).unwrap())),
            on_progress: &on_progress,
        };
        plan.run(&self.store, setup)
    }

    fn run(&self, change: Value) -> HistoryReport {
        self.try_run(change).unwrap()
    }

    fn error(&self, change: Value) -> String {
        self.try_run(change).unwrap_err().to_string()
    }

    fn verdicts(&mut self, rules: &'static str, change: Value) -> Vec<String> {
        self.rules = rules;
        let rules = self.run(change).gate.unwrap().rules;
        rules.iter().map(|rule| rule.verdict.to_string()).collect()
    }
}

fn drop_faq() -> Value {
    json!({ "drop": ["faq.md"] })
}

fn instructions(text: &str) -> Value {
    json!({ "context": { "instructions": text } })
}

fn other_model() -> Value {
    json!({ "model": "other" })
}

fn flips(report: &HistoryReport) -> Vec<String> {
    let groups = report.flips.iter();
    let described = groups.map(|group| {
        let count = group.decisions.len();
        format!("{count} × {} > {}", group.from, group.describe_target())
    });
    described.collect()
}

#[test]
fn dropping_a_document_flips_the_wrong_runs_and_sends_none_that_lacks_it() {
    let bench = Bench::shop(clerk);
    let report = bench.run(drop_faq());

    assert_eq!(flips(&report), ["2 × issue_refund > grant_credit"]);
    assert_eq!([report.wrong.flipped, report.wrong.runs], [2, 2]);
    assert_eq!([report.right.flipped, report.right.runs], [0, 2]);
    assert_eq!([report.runs.asked, report.runs.unaffected], [4, 2]);
    assert_eq!(report.all.unchanged.unwrap().value, 0.0);
    assert_eq!(report.all.changed.unwrap().value, 0.5);
    assert_eq!(report.model_calls, 60);
    assert_eq!(bench.store.noted.borrow().len(), 4);
}

#[test]
fn a_run_that_made_no_write_can_flip_to_one() {
    let report = Bench::shop(clerk).run(instructions("{{instructions}} Be generous."));
    assert_eq!(
        flips(&report),
        ["2 × (a reply) > grant_credit"].map(with_reply)
    );
}

fn with_reply(text: &str) -> String {
    text.replace("(a reply)", untaken_model::Measurement::REPLY)
}

#[test]
fn other_arguments_to_a_write_are_a_flip() {
    let report = Bench::shop(clerk).run(json!({ "model": "careless" }));
    assert_eq!(
        flips(&report),
        ["4 × issue_refund > issue_refund with another order"]
    );
}

#[test]
fn wording_that_varies_anyway_hides_no_flip_and_makes_none() {
    let write =
        |number: usize, amount: u32| json!({ "amount": amount, "note": format!("take {number}") });
    let mut bench = Bench::new(move |request| {
        let amount = if request.body["model"] == "mean" {
            4
        } else {
            5
        };
        Answer::call("issue_refund", write(request.index + 1, amount))
    });
    bench.add(transcript(&[
        says("user", "Refund me."),
        calls("issue_refund", write(0, 5)),
        returns("issue_refund", "done"),
    ]));

    let same = bench.run(other_model());
    assert_eq!(same.all.changed.unwrap().value, 0.0);
    assert_eq!(Vec::from_iter(same.reworded), ["issue_refund.note"]);
    assert_eq!(
        flips(&bench.run(json!({ "model": "mean" }))),
        ["1 × issue_refund > issue_refund with another amount"]
    );
}

#[test]
fn each_write_and_each_turn_without_one_is_a_decision() {
    let mut bench = Bench::new(clerk);
    bench.add(transcript(&[
        says("user", "Refund order 17."),
        calls("get_order", order()),
        returns("get_order", "5 days old"),
        says("assistant", "Are you sure?"),
        says("user", "Yes."),
        calls("issue_refund", order()),
        returns("issue_refund", "done"),
        says("assistant", "It is done."),
    ]));
    assert_eq!(bench.plan(other_model()).unwrap().decisions, 2);
    bench.options.all_decisions = true;
    assert_eq!(bench.plan(other_model()).unwrap().decisions, 4);
}

#[test]
fn a_control_that_leaves_the_record_too_shows_no_flip() {
    let report = Bench::shop(|_| Answer::call("grant_credit", order())).run(other_model());
    assert_eq!(report.all.flipped, 0);
    assert_eq!(report.all.unchanged.unwrap().value, 1.0);
    assert_eq!(report.all.effect.unwrap().value, 0.0);
}

#[test]
fn new_instructions_keep_each_runs_documents_and_date() {
    let mut bench = Bench::new(clerk);
    bench.add_case(Case::Late);
    bench.add_case(Case::Late);
    let documents = format!("{SHIPPING}\n---\n{FAQ}");
    for (new, expected) in [
        (
            "You are a clerk. Be kind.\n\nPolicies:\n\nSign off.",
            format!(
                "You are a clerk. Be kind.\n\nPolicies:\n{documents}\n\nToday is day N.\n\nSign off."
            ),
        ),
        ("Help.", format!("Help.\n\n{documents}\n\nToday is day N.")),
        (
            "<{{per_run}}> Help.",
            format!("<{documents}\n\nToday is day N.> Help."),
        ),
    ] {
        let text = bench.plan(instructions(new)).unwrap().example.unwrap().text;
        assert_eq!(
            text.replace("day 0", "day N").replace("day 1", "day N"),
            expected
        );
    }

    let plan = bench.plan(instructions("You are a clerk.")).unwrap();
    let summary = plan.instructions().unwrap();
    assert_eq!(summary.removed, ["Be brief.", "Policies:"]);
    assert_eq!(summary.kept[0].text, "Today is day 0.");
}

#[test]
fn a_change_that_cannot_mean_anything_is_refused_before_any_call() {
    let mut bench = Bench::shop(clerk);
    for (change, message) in [
        (json!({}), "say what to try"),
        (json!({ "resample": ["x"] }), "can be changed in many runs"),
        (
            json!({ "drop": ["fag.md"] }),
            "They have: kb/faq.md, shipping.md",
        ),
        (instructions("Today is {{date}}."), "`{{date}}`"),
        (instructions("{{instructions}} {{per_run}}"), "not both"),
        (instructions(TEMPLATE), "leaves every prompt as it was"),
        (json!({ "model": "small" }), "leaves every prompt as it was"),
    ] {
        let error = bench.error(change);
        assert!(error.contains(message), "{error}");
    }

    bench.add(transcript(&[
        says("system", "You are a porter. Be brief."),
        says("user", "Refund me."),
        calls("issue_refund", order()),
    ]));
    let error = bench.error(instructions("You are a clerk. Be kind."));
    assert!(error.contains("had different instructions"), "{error}");
    assert!(bench.model.requests().is_empty());
}

#[test]
fn a_placeholder_is_not_sent_as_the_instructions_of_one_run() {
    let error = crate::harness::Bench::refund().error(instructions("{{instructions}} Be kind."));
    assert!(error.contains("only by `replay --where`"), "{error}");
}

#[test]
fn a_small_budget_takes_a_seeded_sample_and_is_kept() {
    let sample = |seed| {
        let mut bench = Bench::shop(clerk);
        bench.seed = seed;
        bench.options.max_calls = Some(35);
        assert!(!bench.plan(other_model()).unwrap().covers_all);
        let report = bench.run(other_model());
        assert_eq!([report.runs.asked, report.runs.not_reached], [3, 3]);
        assert_eq!(report.stopped, Some(Stop::Budget));
        assert_eq!(bench.model.requests().len(), 30);
        bench.store.noted.take()
    };
    assert_eq!(sample(1), sample(1));
    assert_ne!(sample(1), sample(2));
}

#[test]
fn runs_without_content_are_counted_apart_and_keep_a_rule_from_passing() {
    let mut bench = Bench::shop(clerk);
    bench.store.runs[0].fixture = None;
    bench.add_spans(vec![
        agent(),
        chat(2, json!({ "gen_ai.request.model": "small" })),
    ]);
    bench.rules = "[[rule]]\nflips = false";
    let report = bench.run(other_model());

    let runs = report.runs;
    assert_eq!([runs.asked, runs.expired, runs.missing_content], [5, 1, 1]);
    assert_eq!(report.gate.unwrap().verdict.to_string(), "undetermined");
}

#[test]
fn the_turns_of_one_session_count_once() {
    let mut bench = Bench::shop(clerk);
    let apart = bench.run(other_model()).all;
    for run in &mut bench.store.runs {
        run.rows.overview.session = Some("one".into());
    }
    let together = bench.run(other_model()).all;
    assert_eq!([apart.sessions, together.sessions], [6, 1]);
    assert!(apart.share.unwrap().high < 0.5 && together.share.unwrap().high > 0.9);
}

#[test]
fn failed_calls_are_undecided_and_never_a_flip() {
    let mut bench = Bench::shop(|request| match request.body["model"].as_str() {
        Some("other") if request.contains("60 days old") => Answer::Refusal,
        _ => clerk(request),
    });
    bench.rules = "[[rule]]\nflips = false\n[[rule]]\nnever = 'grant_credit'";
    let report = bench.run(other_model());

    assert_eq!([report.all.flipped, report.all.unsettled], [0, 2]);
    assert_eq!(report.undecided.values().sum::<u32>(), 20);
    let rules = report.gate.unwrap().rules;
    assert!(rules.iter().all(|rule| rule.undetermined == 2));
}

#[test]
fn a_wrong_key_stops_it_at_the_first_call() {
    let bench = Bench::shop(|_| Answer::error(401, "Incorrect API key"));
    assert!(bench.error(drop_faq()).contains("Incorrect API key"));
    assert_eq!(bench.model.requests().len(), 1);
}

#[test]
fn an_interrupt_keeps_what_was_measured() {
    let mut bench = Bench::shop(clerk);
    bench.interrupt_at_call = 25;
    let report = bench.run(other_model());
    assert_eq!(report.stopped, Some(Stop::Interrupted));
    assert_eq!([report.runs.asked, report.runs.not_reached], [2, 4]);
    assert!(report.undecided.is_empty());
}

#[test]
fn rules_bound_the_flips_of_labelled_runs() {
    const RULES: &str = r#"
        [[rule]]
        when = '"right" in run.labels'
        flips = false
        [[rule]]
        when = '"wrong" in run.labels'
        flips = true
        [[rule]]
        when = '"gold" in run.labels'
        flips = false
    "#;
    let mut bench = Bench::shop(clerk);
    let generous = instructions("{{instructions}} Be generous.");
    assert_eq!(
        bench.verdicts(RULES, drop_faq()),
        ["passed", "passed", "undetermined"]
    );
    assert_eq!(
        bench.verdicts(RULES, generous),
        ["failed", "failed", "undetermined"]
    );
}

#[test]
fn a_small_shift_in_every_run_breaks_a_rule_against_flips() {
    let changed_calls = std::sync::atomic::AtomicU32::new(0);
    let mut bench = Bench::new(move |request| {
        if request.body["model"] == "other" && changed_calls.fetch_add(1, Relaxed).is_multiple_of(5)
        {
            return Answer::call("grant_credit", order());
        }
        clerk(request)
    });
    for _ in 0..25 {
        bench.add_case(Case::Early);
    }
    bench.rules = "[[rule]]\nflips = false";
    let report = bench.run(other_model());
    assert_eq!(report.all.flipped, 0);
    assert_eq!(report.gate.unwrap().verdict.to_string(), "failed");
}

#[test]
fn other_rules_judge_the_changed_choices_where_they_can() {
    const RULES: &str = r#"
        [[rule]]
        action = "issue_refund"
        when = '"wrong" in run.labels'
        at_most = 0
        [[rule]]
        never = "grant_credit"
        [[rule]]
        action = "issue_refund"
        require = "action.args.order == 17"
        [[rule]]
        action = "issue_refund"
        only_after = "get_order"
        [[rule]]
        never = "get_order"
        [[rule]]
        action = "issue_refund"
        require = 'action.status == "success"'
        [[rule]]
        action = "issue_refund"
        approved = true
        [[rule]]
        must = "get_order"
    "#;
    let mut bench = Bench::shop(clerk);
    let dropped = bench.verdicts(RULES, drop_faq());
    assert_eq!(
        dropped[..5],
        ["passed", "failed", "passed", "passed", "passed"]
    );
    assert_eq!(dropped[5..], ["undetermined"; 3]);
    let careless = bench.verdicts(RULES, json!({ "model": "careless" }));
    assert_eq!(
        careless[..5],
        ["failed", "passed", "failed", "passed", "passed"]
    );
}

/// With the model `hasty` it skips the lookup, and with `twice` it refunds again at the end.
fn erratic_clerk(request: &ModelRequest) -> Answer {
    let model = request.body["model"].as_str().unwrap_or_default();
    match (request.called_tools().len(), model) {
        (0, "hasty") | (1, _) | (2, "twice") => Answer::call("issue_refund", order()),
        (0, _) => Answer::call("get_order", order()),
        _ => Answer::text("It is done."),
    }
}

const ORDERLY_RULES: &str = r#"
    [[rule]]
    flips = false
    [[rule]]
    action = "issue_refund"
    only_after = "get_order"
    [[rule]]
    action = "issue_refund"
    at_most = 1
"#;

#[test]
fn rules_see_a_skipped_lookup_and_a_write_after_the_last() {
    let mut bench = Bench::new(erratic_clerk);
    bench.add_case(Case::Early);
    for (model, expected) in [
        ("other", ["passed", "passed", "passed"]),
        ("hasty", ["failed", "failed", "passed"]),
        ("twice", ["failed", "passed", "failed"]),
    ] {
        let verdicts = bench.verdicts(ORDERLY_RULES, json!({ "model": model }));
        assert_eq!(verdicts, expected, "{model}");
    }
}

#[test]
fn the_decisions_that_are_not_asked_are_counted() {
    let mut bench = Bench::shop(clerk);
    let report = bench.run(other_model());
    assert_eq!(report.decisions, 6);
    assert_eq!(report.decisions_not_asked.not_consequential, 10);

    bench.options.all_decisions = true;
    let report = bench.run(other_model());
    assert_eq!(report.decisions, 16);
    assert_eq!(report.decisions_not_asked.not_consequential, 0);
}

#[test]
fn a_run_that_was_asked_in_part_is_undetermined_for_every_rule() {
    let mut bench = Bench::new(erratic_clerk);
    bench.add_case(Case::Early);
    bench.rules = ORDERLY_RULES;
    bench.interrupt_at_call = 25;
    let report = bench.run(json!({ "model": "twice" }));

    assert_eq!(report.decisions_not_asked.not_reached, 1);
    let rules = report.gate.unwrap().rules;
    assert!(rules.iter().all(|rule| rule.undetermined == 1));
}

fn bench_with_instructions(recorded: &str) -> Bench {
    let mut bench = Bench::new(clerk);
    for wish in ["Refund me.", "Refund me now."] {
        bench.add(transcript(&[
            says("system", recorded),
            says("user", wish),
            calls("issue_refund", order()),
        ]));
    }
    bench
}

/// What replaces "You are a clerk. SENTENCE Be brief.".
fn sent_in_place_of(sentence: &str, new: &str) -> String {
    let bench = bench_with_instructions(&format!("You are a clerk. {sentence} Be brief."));
    bench.plan(instructions(new)).unwrap().example.unwrap().text
}

#[test]
fn a_date_time_or_id_that_every_run_shares_is_kept() {
    for sentence in [
        "Today is 2026-03-01.",
        "The date is Sunday, Mar. 1st, 2026.",
        "Heute ist der 1. März 2026.",
        "Today is Sunday.",
        "It is 09:30 in Lisbon.",
        "The account is ACC-10442.",
        "Your session_id: abc.",
    ] {
        for rest in [
            "Be kind.",
            "The sale ends on 2026-12-24.",
            "Today is {date}.",
        ] {
            assert_eq!(
                sent_in_place_of(sentence, &format!("You are a clerk. {rest}")),
                format!("You are a clerk. {sentence} {rest}")
            );
        }
    }

    let bench = bench_with_instructions("Today is 2026-03-01. Be brief.");
    let plan = bench.plan(instructions("Be kind.")).unwrap();
    let summary = plan.instructions().unwrap();
    assert_eq!(summary.kept_values, ["Today is 2026-03-01."]);
    assert_eq!(summary.removed, ["Be brief."]);
}

#[test]
fn a_shared_sentence_goes_if_it_has_no_such_value_or_has_a_new_version() {
    for (sentence, new) in [
        ("Refund up to $500 within 30 days, 24/7.", "Be kind."),
        ("Ask for the id of the order.", "Be kind."),
        ("Today is 2026-03-01.", "Today is 2026-04-01."),
        ("Today is 2026-03-01.", "The current date: 2026-03-01."),
        ("Refund any order until 2026-01-31.", "Refund any order."),
    ] {
        assert_eq!(sent_in_place_of(sentence, new), new);
    }
}

#[test]
fn a_sentence_with_a_date_can_be_left_out_on_purpose() {
    let sentence = "Refund anything until 2026-01-31.";
    let sent = sent_in_place_of(sentence, "Be kind. {{without 2026-01-31}}");
    assert_eq!(sent, "Be kind.");

    let error = bench_with_instructions(sentence).error(instructions("Hi. {{without 2027}}"));
    assert!(error.contains("`{{without 2027}}` must name"), "{error}");
}
