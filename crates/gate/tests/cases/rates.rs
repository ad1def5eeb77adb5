//! A rule with a `max_rate` may be broken by a share of the runs.

use serde_json::Value;
use untaken_gate::Verdict;
use untaken_testkit::import::Import;
use untaken_testkit::spans::calls;

use crate::checking::check_runs;

/// The verdict on 20 runs, of which 2 break the rule.
fn verdict_with(limit: &str) -> Verdict {
    let mut spans: Vec<Value> = Vec::new();
    for run in 1..=20 {
        let name = if run <= 2 { "escalate" } else { "reply" };
        spans.extend(calls(run, &[name]));
    }
    let runs = Import::new().add_spans(&spans).runs();
    check_runs(&[&format!("never = 'escalate'; {limit}")], &runs).verdict
}

#[test]
fn a_rate_may_reach_its_limit_but_not_exceed_it() {
    assert_eq!(verdict_with("max_rate = 0.1"), Verdict::Passed);
    assert_eq!(verdict_with("max_rate = 0.09"), Verdict::Failed);
}

#[test]
fn a_confident_rule_needs_the_whole_interval_within_the_limit() {
    // Wilson's interval for 2 of 20 ends at 30.1%.
    assert_eq!(
        verdict_with("max_rate = 0.30; confident = true"),
        Verdict::Undetermined
    );
    assert_eq!(
        verdict_with("max_rate = 0.31; confident = true"),
        Verdict::Passed
    );
}
