//! Applies rules to runs, and asserts on the verdict.

use untaken_gate::{Gate, GateReport, Rule, Verdict, Violation};
use untaken_model::{Completeness, Run};
use untaken_testkit::rules::rules_file;

/// Checks each agent run as a session of its own. See [`rules_file`] for the form of a rule.
pub(crate) fn check_runs(rules: &[&str], runs: &[Run]) -> GateReport {
    let mut gate = Gate::new(Rule::parse_all(&rules_file(rules)).unwrap());
    for run in runs.iter().filter(|run| run.overview.is_agent) {
        gate.begin_session();
        gate.check(run, &Completeness::of(run), None);
    }
    gate.finish(None)
}

#[track_caller]
pub(crate) fn assert_verdict(rule: &str, run: &Run, expected: Verdict) -> GateReport {
    let report = check_runs(&[rule], std::slice::from_ref(run));
    assert_eq!(report.runs, 1, "it is not an agent's run");
    assert_eq!(report.verdict, expected, "{rule}: {report:#?}");
    report
}

#[track_caller]
pub(crate) fn assert_passes(rule: &str, run: &Run) -> GateReport {
    assert_verdict(rule, run, Verdict::Passed)
}

/// Asserts that the first violation is at this step, such as `pay (step 1)`, and returns it.
#[track_caller]
pub(crate) fn assert_fails_at(rule: &str, run: &Run, step: &str) -> Violation {
    let violation = assert_verdict(rule, run, Verdict::Failed)
        .violations
        .remove(0);
    assert_eq!(violation.location.step, step, "{rule}");
    violation
}

/// Asserts that the rule can be neither passed nor failed, and that the report gives this reason.
#[track_caller]
pub(crate) fn assert_undetermined(rule: &str, run: &Run, reason: &str) {
    let report = assert_verdict(rule, run, Verdict::Undetermined);
    let of_steps = report.undetermined.iter().map(|check| &check.why);
    let mut reasons = of_steps.chain(&report.rules[0].warning);
    assert!(
        reasons.any(|given| given.contains(reason)),
        "{rule}: wanted {reason:?}, got {report:#?}"
    );
}
