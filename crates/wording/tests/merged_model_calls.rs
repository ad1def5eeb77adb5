//! What is said of a run whose framework has one span for a whole loop of model calls.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

use untaken_gate::{Gate, Rule, Verdict};
use untaken_model::{Completeness, Run};
use untaken_testkit::captures::Capture;
use untaken_wording::Story;

/// Seven model calls in two loops.
fn run_with_loops() -> Run {
    Capture::named("more/voltagent").runs.remove(0)
}

fn judge(rule: &str, run: &Run) -> Verdict {
    let mut gate = Gate::new(Rule::parse_all(&format!("[[rule]]\n{rule}")).unwrap());
    gate.begin_session();
    gate.check(run, &Completeness::of(run), None);
    gate.finish(None).verdict
}

#[test]
fn the_number_of_model_calls_is_a_lower_bound() {
    let run = run_with_loops();
    assert_eq!(
        Story::new(&run).describe_actions(),
        "7 actions, 1 failed; at least 2 model calls"
    );
}

#[test]
fn only_a_limit_on_model_calls_cannot_be_told() {
    let run = run_with_loops();
    for (rule, verdict) in [
        ("budget = { model_calls = 5 }", Verdict::Undetermined),
        ("budget = { model_calls = 1 }", Verdict::Failed),
        ("budget = { tokens = 4000 }", Verdict::Passed),
        ("never = 'send_email'", Verdict::Passed),
        ("never = 'issue_refund'", Verdict::Failed),
    ] {
        assert_eq!(judge(rule, &run), verdict, "{rule}");
    }
}
