//! Measures the commands that read every stored run, on a store and then on one ten times its size.

use std::ops::Range;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::json;
use untaken_sdk::{Candidate, Decision, Effect, Failure, Policy, Tool, Workflow};

use crate::store::{Store, flush_periodically};

const STORE_SIZES: [u32; 2] = [10_000, 100_000];
const DECISIONS_PER_RUN: u32 = 10;
const ACTIONS_PER_RUN: u32 = 2;
const RECORDED_LIMIT_MS: u32 = 7000;
const STRICT_LIMIT_MS: u32 = 4000;
const RULES: &str = r#"
    [[rule]]
    action = "refund"
    only_after = "lookup"
    [[rule]]
    action = "refund"
    require = "action.args.amount <= 1000"
    [[rule]]
    each = "decision"
    require = "!decision.candidates.exists(c, c.selected && c.expected_latency_ms > 7000)"
"#;

pub(crate) fn report(store: &Store) {
    store.write_file("rules.toml", RULES);
    store.write_file("strict.toml", &latency_policy(STRICT_LIMIT_MS));
    println!("| Command | Runs | Envelopes | Runs a second | Peak memory |\n|---|---|---|---|---|");

    let mut recorded = 0;
    let mut flipped = 0;
    for runs in STORE_SIZES {
        flipped += store.fill(|| record_runs(recorded..runs));
        recorded = runs;
        let envelopes = runs * DECISIONS_PER_RUN;
        // Each command is also checked: the figure at `pointer` in its report must be `expected`.
        let measure = |arguments: &[&str], pointer: &str, expected: u32| {
            let command = arguments[0];
            let measured = store.run(&[arguments, &["--json"]].concat());
            assert_eq!(
                measured.json.pointer(pointer),
                Some(&json!(expected)),
                "{pointer} of {command}"
            );
            let rate = f64::from(runs) / measured.seconds;
            let peak = measured.peak_mebibytes;
            println!("| `{command}` | {runs} | {envelopes} | {rate:.0} | {peak} MiB |");
        };
        measure(&["whatif", "--policy", "strict.toml"], "/flipped", flipped);
        measure(&["gate", "rules.toml"], "/rules/2/matched", envelopes);
        measure(&["diff", "session=0-*", "session=1-*"], "/runs/1", runs / 2);
        measure(&["doctor"], "/workflows/0/runs", runs);
    }
    let steps = recorded * (DECISIONS_PER_RUN + ACTIONS_PER_RUN);
    let bytes_per_step = store.bytes_under("data/hot") / u64::from(steps);
    println!("\nThe hot tier takes {bytes_per_step} bytes for each decision or action.");
}

fn latency_policy(max: u32) -> String {
    format!(
        "version = 'v{max}'
         [[constraint]]
         name = 'sla'
         reason = 'too_slow'
         field = 'expected_latency_ms'
         max = {max}"
    )
}

/// Returns how many of the runs' decisions the strict policy would have made differently.
fn record_runs(run_numbers: Range<u32>) -> u32 {
    let recorded_policy = Policy::parse(&latency_policy(RECORDED_LIMIT_MS)).unwrap();
    let strict_policy = Policy::parse(&latency_policy(STRICT_LIMIT_MS)).unwrap();
    let lookup = Tool::new("lookup", Effect::Read);
    let refund = Tool::new("refund", Effect::Irreversible).safe(["amount"]);
    let mut random = StdRng::seed_from_u64(run_numbers.start.into());
    let mut flipped = 0;
    for run_number in run_numbers {
        let agent = || {
            for _ in 0..DECISIONS_PER_RUN {
                let would_flip = make_decision(&strict_policy, &mut random);
                flipped += u32::from(would_flip);
            }
            let amount = run_number % 1000;
            lookup.call(json!({ "order_id": format!("ORD-{run_number}") }), |_| {
                Ok::<_, Failure>(amount)
            })?;
            refund.call(json!({ "amount": amount }), |_| Ok(()))
        };
        let session = format!("{}-{}", run_number % 2, run_number / 4);
        Workflow::new("bench")
            .session(session)
            .policy(recorded_policy.clone())
            .run(&(), agent)
            .unwrap();
        flush_periodically(run_number);
    }
    flipped
}

/// Records one decision. Returns true if the strict policy would have chosen differently.
fn make_decision(strict_policy: &Policy, random: &mut StdRng) -> bool {
    let mut candidates = Vec::new();
    for name in ["cache", "replica", "warehouse"] {
        candidates.push(
            Candidate::new(name)
                .score(random.random())
                .expected_latency_ms(random.random_range(0..9000)),
        );
    }
    let strict_ranking = strict_policy.rank("route", candidates.clone());
    let strict_choice = strict_ranking
        .iter()
        .find(|(_, rejection)| rejection.is_none());
    let choice = Decision::new("route", candidates).decide();
    choice.name() != strict_choice.map(|(candidate, _)| candidate.name())
}
