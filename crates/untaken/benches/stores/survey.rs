//! The commands that read every stored run, on a store and then on one ten times its size.

use std::time::Duration;

use rand::{Rng, SeedableRng};
use serde_json::json;
use untaken_sdk::{Candidate, Decision, Effect, Failure, Policy, Tool, Workflow};

use crate::Store;

const SIZES: [u32; 2] = [10_000, 100_000];
const DECISIONS: u32 = 10;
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

fn policy(max: u32) -> String {
    format!(
        "version = 'v{max}'\n[[constraint]]\nname = 'sla'\nreason = 'too_slow'\nfield = 'expected_latency_ms'\nmax = {max}\n"
    )
}

/// Records runs through the SDK, and returns how many of their decisions the stricter policy makes otherwise.
fn record(runs: std::ops::Range<u32>) -> u64 {
    let [loose, strict] = [7000, 4000].map(|max| Policy::parse(&policy(max)).unwrap());
    let (lookup, refund) = (
        Tool::new("lookup", Effect::Read),
        Tool::new("refund", Effect::Irreversible).safe(["amount"]),
    );
    let (mut random, mut flipped) = (rand::rngs::StdRng::seed_from_u64(runs.start.into()), 0);
    for run in runs {
        let work = || {
            for _ in 0..DECISIONS {
                let candidates = ["cache", "replica", "warehouse"].map(|name| {
                    Candidate::new(name)
                        .score(random.random())
                        .expected_latency_ms(random.random_range(0..9000))
                });
                let again = strict
                    .rank("route", candidates.to_vec())
                    .into_iter()
                    .find(|(_, closed)| closed.is_none());
                flipped += u64::from(
                    Decision::new("route", candidates).decide().name()
                        != again.as_ref().map(|it| it.0.name()),
                );
            }
            lookup.call(json!({ "order_id": format!("ORD-{run}") }), |_| {
                Ok::<_, Failure>(run % 1000)
            })?;
            refund.call(json!({ "amount": run % 1000 }), |_| Ok(()))
        };
        Workflow::new("bench")
            .session(format!("{}-{}", run % 2, run / 4))
            .policy(loose.clone())
            .run(&(), work)
            .unwrap();
        assert!(run % 1000 != 999 || untaken_sdk::flush(Duration::from_secs(120)));
    }
    flipped
}

pub(crate) fn report(store: &Store) {
    store.write("rules.toml", RULES);
    store.write("strict.toml", &policy(4000));
    let (mut recorded, mut flipped) = (0, 0);
    println!("| Command | Runs | Envelopes | Runs a second | Peak memory |\n|---|---|---|---|---|");
    for runs in SIZES {
        flipped += store.fill(|| record(std::mem::replace(&mut recorded, runs)..runs));
        let commands: [(&[&str], _, _); 4] = [
            (
                &["whatif", "--policy", "strict.toml"],
                "/flipped",
                json!(flipped),
            ),
            (
                &["gate", "rules.toml"],
                "/rules/2/matched",
                json!(runs * DECISIONS),
            ),
            (
                &["diff", "session=0-*", "session=1-*"],
                "/runs/1",
                json!(runs / 2),
            ),
            (&["doctor"], "/workflows/0/runs", json!(runs)),
        ];
        for (arguments, figure, expected) in commands {
            let (report, seconds, peak) = store.measure(&[arguments, &["--json"]].concat());
            assert_eq!(
                report.pointer(figure),
                Some(&expected),
                "{figure} of {}",
                arguments[0]
            );
            println!(
                "| `{}` | {runs} | {} | {:.0} | {peak} MiB |",
                arguments[0],
                runs * DECISIONS,
                f64::from(runs) / seconds
            );
        }
    }
    let each = store.bytes("data/hot") / u64::from(recorded * (DECISIONS + 2));
    println!("\nThe hot tier takes {each} bytes for each decision or action.");
}
