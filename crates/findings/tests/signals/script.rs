//! Builds the spans of a stock agent from a list of its calls, and compares its signals as text.

use serde_json::{Value, json};
use untaken_findings::{SignalKind, draft_rule, signals_of};
use untaken_gate::Verdict;
use untaken_model::{Aspect, Run};
use untaken_testkit::import::assemble;
use untaken_testkit::spans::{Span, agent, id, own, span, tool};

/// A tool call whose place in the run is set by [`in_order`].
pub(crate) fn call(name: &str, arguments: Value, result: Value) -> Value {
    tool(2, name, arguments, result)
}

pub(crate) fn done(name: &str, arguments: Value) -> Value {
    call(name, arguments, json!({ "ok": true }))
}

pub(crate) fn failed(name: &str, arguments: Value, error: &str) -> Value {
    call(name, arguments, json!(error)).failing(error)
}

/// An action that an SDK recorded, with more of Untaken's attributes.
pub(crate) fn recorded(name: &str, arguments: Value, plain: Value) -> Value {
    let tool = json!({ "gen_ai.tool.name": name, "gen_ai.tool.call.arguments": arguments });
    own(2, 1, "action", plain).with(tool)
}

pub(crate) fn order(id: &str) -> Value {
    json!({ "order_id": id })
}

/// A span whose parent never arrived, so that any step may be missing.
pub(crate) fn orphan() -> Value {
    span(2, 999, "query", json!({}))
}

/// Numbers and times the steps, and puts them under an agent.
pub(crate) fn in_order(steps: &[Value]) -> Vec<Value> {
    let mut spans = vec![agent()];
    for (step, number) in steps.iter().zip(2..) {
        let numbered = step.clone().set("spanId", id(number));
        spans.push(numbered.during(10 * number, 10 * number + 5));
    }
    spans
}

/// Each signal as `kind name detail`.
pub(crate) fn describe(run: &Run) -> Vec<String> {
    let mut lines = Vec::new();
    for signal in signals_of(run) {
        let subject = signal.subject;
        let detail = subject.detail.unwrap_or_default();
        let line = format!("{} {} {detail}", subject.kind, subject.name);
        lines.push(line.trim_end().to_owned());
    }
    lines
}

/// Compares the run's signals of one kind, each as `name detail`.
#[track_caller]
pub(crate) fn check_run(kind: SignalKind, run: &Run, expected: &[&str]) {
    let lines = describe(run);
    let prefix = format!("{kind} ");
    let of_kind: Vec<&str> = lines
        .iter()
        .filter_map(|line| line.strip_prefix(&prefix))
        .collect();
    assert_eq!(of_kind, expected, "{:?} {:?}", run.overview.route, run.gaps);
    assert_breaks_its_drafted_rules(run);
}

#[track_caller]
fn assert_breaks_its_drafted_rules(run: &Run) {
    let examples = std::slice::from_ref(run);
    for signal in signals_of(run) {
        if let Some(draft) = draft_rule(&signal.subject, examples, &[]) {
            let verdict = draft.check(examples).unwrap().unwrap();
            let is_excused = verdict == Verdict::Undetermined && run.has_gap_hiding(Aspect::Steps);
            assert!(
                verdict == Verdict::Failed || is_excused,
                "{verdict} {draft:?}"
            );
        }
    }
}

#[track_caller]
pub(crate) fn check(kind: SignalKind, steps: &[Value], expected: &[&str]) {
    check_run(kind, &assemble(&in_order(steps)), expected);
}
