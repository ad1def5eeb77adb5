//! Reads every capture with each built-in dialect switched off in turn, which gives real telemetry
//! that is not understood. The answers may become "cannot tell", but never wrong.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail it by panicking")]

use untaken_assembly::Dialects;
use untaken_gate::{Gate, Rule, Verdict};
use untaken_model::{Completeness, Run};
use untaken_testkit::captures::Capture;
use untaken_testkit::import::{Import, repository};
use untaken_wording::Story;

fn passes_ban_on_refunds(runs: &[Run]) -> bool {
    let mut gate = Gate::new(Rule::parse_all("[[rule]]\nnever = 'issue_refund'").unwrap());
    for run in runs {
        gate.begin_session();
        gate.check(run, &Completeness::of(run), None);
    }
    gate.finish(None).verdict == Verdict::Passed
}

fn says_nothing_was_written(run: &Run) -> bool {
    Story::new(run)
        .describe_commitment()
        .contains("no irreversible write took effect")
}

/// Returns what is wrong with the answers about a capture when one dialect is off.
fn find_wrong_answers(understood: &Capture, dialect: &'static str) -> Vec<String> {
    let name = &understood.name;
    let import = Import::with_dialects(Dialects::all_except(dialect));
    let capture = Capture::load(&repository("tests/captures").join(name), import);

    let mut wrong_answers = Vec::new();
    if capture.runs.is_empty() {
        wrong_answers.push(format!("{name} without {dialect} shows no agent"));
    }
    if passes_ban_on_refunds(&capture.runs) && !passes_ban_on_refunds(&understood.runs) {
        wrong_answers.push(format!("{name} without {dialect} passes the ban"));
    }
    for run in &capture.runs {
        let same_run = understood
            .runs
            .iter()
            .find(|other| other.run_id == run.run_id);
        let has_written = same_run.is_some_and(|other| other.overview.commitment_span_id.is_some());
        if has_written && says_nothing_was_written(run) {
            wrong_answers.push(format!(
                "{name} without {dialect} says that nothing was written"
            ));
        }
    }
    wrong_answers
}

fn check_group(group: &str) {
    let mut wrong_answers = Vec::new();
    for capture in Capture::all_in(group) {
        let mut gaps = capture.runs.iter().flat_map(|run| &run.gaps);
        if gaps.any(|gap| gap.kind == untaken_model::GapKind::NotUnderstood) {
            wrong_answers.push(format!(
                "{} is not understood with every dialect on",
                capture.name
            ));
        }
        for dialect in Dialects::built_in_names() {
            wrong_answers.extend(find_wrong_answers(&capture, dialect));
        }
    }
    assert!(wrong_answers.is_empty(), "{wrong_answers:#?}");
}

#[test]
fn no_refund_capture_gives_a_wrong_answer() {
    for capture in Capture::all_in("refund") {
        assert!(!passes_ban_on_refunds(&capture.runs), "{}", capture.name);
    }
    check_group("refund");
}

#[test]
fn no_further_set_up_gives_a_wrong_answer() {
    check_group("more");
}

#[test]
fn no_capture_of_sub_agents_or_approvals_gives_a_wrong_answer() {
    check_group("agents");
    check_group("approvals");
}

#[test]
fn no_capture_of_retrievals_gives_a_wrong_answer() {
    check_group("decisions");
}
