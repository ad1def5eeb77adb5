//! Takes a run that breaks every rule, spoils its spans at random, and asserts that no rule passes it.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use untaken_gate::{GateReport, StepLocation, Verdict};
use untaken_testkit::import::Import;
use untaken_testkit::spans::{Span, chat_and_tool, own, request, run_id};

use crate::checking::check_runs;

/// A report lists at most this many undetermined runs for a rule.
const RUNS: u64 = 100;

/// This run is sent whole.
const WHOLE_RUN: u64 = 0;

const RULES: [&str; 18] = [
    "never = 'delete_account'",
    "never = 'issue_refund'; when = 'action.args.amount > 100'",
    "must = 'notify'",
    "action = 'issue_refund'; only_after = 'verify_identity'",
    "action = 'issue_refund'; at_most = 1",
    "action = 'issue_refund'; approved = true",
    "action = 'issue_refund'; argument = 'charge_id'; from = ['get_order', 'user']",
    "candidate = 'warehouse'; rejected_as = 'too_slow'",
    "no_unplanned_write = true",
    "budget = { actions = 4 }",
    "budget = { model_calls = 4 }",
    "budget = { tokens = 450 }",
    "action = 'issue_refund'; require = 'action.args.amount <= 100'",
    "action = 'issue_refund'; require = '!has(action.args.amount) || action.args.amount <= 100'",
    "action = 'issue_refund'; require = 'earlier.exists(e, e.name == \"verify_identity\")'",
    "each = 'decision'; require = '!decision.candidates.exists(c, c.name == \"warehouse\" && c.selected)'",
    "each = 'run'; require = '!actions.exists(a, a.name == \"delete_account\")'",
    "name = 'a rate'; never = 'delete_account'; max_rate = 0.5",
];

#[test]
fn however_a_bad_run_is_spoilt_no_rule_passes_it() {
    for seed in 0..6 {
        let mut random = StdRng::seed_from_u64(seed);
        let sent: Vec<SentRun> = (0..RUNS)
            .map(|run| SentRun::new(run, &mut random))
            .collect();
        let spans: Vec<Value> = sent.iter().flat_map(|run| run.spans.clone()).collect();

        let mut import = Import::new();
        let errors = import.try_add_content(request(&spans));
        assert!(!errors.is_empty(), "seed {seed}: no span was rejected");
        let report = check_runs(&RULES, &import.runs());
        assert_eq!(report.verdict, Verdict::Failed);

        for rule_index in 0..RULES.len() {
            check_rule_passes_none(&report, rule_index, &sent, seed);
        }
    }
}

fn check_rule_passes_none(report: &GateReport, rule_index: usize, sent: &[SentRun], seed: u64) {
    let rule = RULES[rule_index];
    let violations = report
        .violations
        .iter()
        .map(|violation| &violation.location);
    let broken = runs_listed(violations, rule_index);
    let undetermined = report.undetermined.iter().map(|check| &check.location);
    let undetermined = runs_listed(undetermined, rule_index);

    assert!(
        broken.contains(&run_id(WHOLE_RUN)),
        "the whole run keeps `{rule}`"
    );
    for run in sent {
        assert!(
            broken.contains(&run.id) || undetermined.contains(&run.id),
            "seed {seed}: `{rule}` passes {:?}",
            run.damage
        );
    }
}

fn runs_listed<'a>(
    locations: impl Iterator<Item = &'a StepLocation>,
    rule_index: usize,
) -> BTreeSet<String> {
    locations
        .filter(|location| location.rule_index == rule_index)
        .map(|location| location.run_id.to_string())
        .collect()
}

/// It breaks each of [`RULES`].
fn bad_run() -> Vec<Value> {
    let root = json!({ "workflow": "support", "plan": ["get_order"] });
    let route = json!({
        "decision.name": "route",
        "decision.candidates": [
            { "name": "warehouse", "selected": true },
            { "name": "cache", "reason": "outranked" },
        ],
    });
    let order = || json!({ "order_id": "ORD-1042" });
    let real_charge = json!({ "charge_id": "ch_3PqB94zDup" });
    let invented_charge = |amount: u32| json!({ "charge_id": "ch_7Kx2mQ81Rb", "amount": amount });

    let mut spans = vec![
        own(1, 0, "run", root).during(10, 150),
        own(2, 1, "decision", route),
    ];
    spans.extend(chat_and_tool(3, "get_order", order(), real_charge));
    spans.extend(chat_and_tool(
        5,
        "issue_refund",
        invented_charge(900),
        json!("ok"),
    ));
    spans.extend(chat_and_tool(
        7,
        "issue_refund",
        invented_charge(20),
        json!("ok"),
    ));
    spans.extend(chat_and_tool(9, "verify_identity", order(), json!("ok")));
    spans.extend(chat_and_tool(11, "delete_account", order(), json!("ok")));
    spans
}

/// A copy of the bad run, as it arrives.
struct SentRun {
    id: String,
    spans: Vec<Value>,
    /// What was done to which span, for the message of a failure.
    damage: Vec<String>,
}

impl SentRun {
    fn new(run: u64, random: &mut StdRng) -> Self {
        // Squaring makes most runs lightly damaged, which are the likeliest to pass.
        let chance_of_damage = if run == WHOLE_RUN {
            0.0
        } else {
            random.random::<f64>().powi(2)
        };

        let mut sent = Self {
            id: run_id(run),
            spans: Vec::new(),
            damage: Vec::new(),
        };
        for (span, number) in bad_run().into_iter().zip(1..) {
            let mut arriving = Some(span.clone());
            if random.random_bool(chance_of_damage) {
                let damage = *Damage::ALL.choose(random).unwrap();
                sent.damage.push(format!("{damage:?} {number}"));
                arriving = damage.apply(span, random);
            }
            sent.spans.extend(arriving.map(|span| span.in_run(run)));
        }
        sent
    }
}

/// The ways to spoil a span. Each leaves a sign in the record.
#[derive(Clone, Copy, Debug)]
enum Damage {
    Dropped,
    InvalidId,
    AttributesDropped,
    ContentCut,
    ContentRedacted,
    ContentWithheld,
    ClockSkewed,
}

impl Damage {
    const ALL: [Self; 7] = [
        Self::Dropped,
        Self::InvalidId,
        Self::AttributesDropped,
        Self::ContentCut,
        Self::ContentRedacted,
        Self::ContentWithheld,
        Self::ClockSkewed,
    ];

    /// Returns what is sent in place of the span.
    fn apply(self, mut span: Value, random: &mut StdRng) -> Option<Value> {
        match self {
            // A missing root is its own sign. An SDK reports any other span that it drops.
            Self::Dropped if span["parentSpanId"] == "" => return None,
            Self::Dropped => {
                let number = random.random_range(100..1 << 40);
                span = own(number, 1, "loss", json!({ "dropped": 1 }));
            }
            Self::InvalidId => span["spanId"] = "no id".into(),
            Self::AttributesDropped => {
                let attributes = attributes_of(&mut span);
                attributes.truncate(random.random_range(0..attributes.len()));
                span["droppedAttributesCount"] = 1.into();
            }
            Self::ContentCut => replace_content(&mut span, |text| &text[..text.len() * 2 / 3]),
            Self::ContentRedacted => replace_content(&mut span, |_| "__REDACTED__"),
            Self::ContentWithheld => {
                attributes_of(&mut span).retain(|attribute| !is_content(attribute))
            }
            Self::ClockSkewed => {
                let nanoseconds = *[-2_000_000_000, 2_000_000_000].choose(random).unwrap();
                shift_times(&mut span, nanoseconds);
            }
        }
        Some(span)
    }
}

fn attributes_of(span: &mut Value) -> &mut Vec<Value> {
    span["attributes"].as_array_mut().unwrap()
}

fn is_content(attribute: &Value) -> bool {
    let key = attribute["key"].as_str().unwrap();
    ["arguments", "result", "messages"]
        .iter()
        .any(|ending| key.ends_with(ending))
}

fn replace_content(span: &mut Value, replacement: fn(&str) -> &str) {
    for attribute in attributes_of(span) {
        if is_content(attribute) {
            let value = &mut attribute["value"]["stringValue"];
            *value = replacement(value.as_str().unwrap()).into();
        }
    }
}

fn shift_times(span: &mut Value, nanoseconds: i64) {
    for field in ["startTimeUnixNano", "endTimeUnixNano"] {
        let time: i64 = span[field].as_str().unwrap().parse().unwrap();
        span[field] = (time + nanoseconds).to_string().into();
    }
}
