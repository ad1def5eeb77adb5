//! A run far outside its workflow's usual steps or cost.

use serde_json::json;
use untaken_findings::SignalKind;
use untaken_testkit::spans::chat;

use crate::script::{Script, dice, run};
use crate::shop::Shop;

fn usual(number: u64) -> Script {
    run(number).lookups(1 + dice("steps", number) % 6)
}

#[test]
fn one_wild_run_among_500_is_found_wherever_it_comes() {
    for wild in [1, 250, 500] {
        let runs: Vec<Script> = (1..=500)
            .map(|number| {
                if number == wild {
                    run(number).lookups(60)
                } else {
                    usual(number)
                }
            })
            .collect();
        let shop = Shop::new();
        for batch in runs.chunks(70) {
            shop.send(batch.to_vec());
        }
        assert_eq!(shop.runs_with(SignalKind::Outlier), [wild]);
        assert_eq!(
            shop.only_finding().title,
            "clerk: runs far above the usual steps"
        );
    }
}

#[test]
fn a_run_that_is_only_long_or_has_little_history_has_no_signal() {
    let long = Shop::with_runs((1..=150).map(usual).chain([run(200).lookups(22)]));
    assert_eq!(long.findings(), []);

    let early = Shop::with_runs((1..=50).map(usual).chain([run(200).lookups(60)]));
    assert_eq!(early.findings(), []);
}

#[test]
fn a_size_that_becomes_usual_loses_its_signal() {
    let shop = Shop::with_runs((1..=120).map(usual).chain([run(200).lookups(40)]));
    assert_eq!(shop.runs_with(SignalKind::Outlier), [200]);

    shop.send((201..=220).map(|number| run(number).lookups(40)));
    assert_eq!(shop.findings(), []);
}

#[test]
fn a_run_with_a_missing_step_has_no_size() {
    let shop = Shop::with_runs(
        (1..=120)
            .map(usual)
            .chain([run(200).lookups(60).with_gap()]),
    );
    assert_eq!(shop.findings(), []);
}

#[test]
fn a_costly_run_has_the_signal() {
    let with_tokens = |number, tokens: u64| {
        let usage = json!({
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.input_tokens": tokens,
            "gen_ai.usage.output_tokens": 10,
        });
        run(number).step(|step| chat(step, usage))
    };
    let usual = (1..=120).map(|number| with_tokens(number, 1000 + 10 * dice("tokens", number)));
    let shop = Shop::with_runs(usual.chain([with_tokens(200, 6000), with_tokens(201, 90_000)]));

    assert_eq!(shop.runs_with(SignalKind::Outlier), [201]);
    assert_eq!(shop.only_finding().subject.name, "cost");
}
