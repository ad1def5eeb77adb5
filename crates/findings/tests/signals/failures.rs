//! Tools that keep failing.

use serde_json::{Value, json};
use untaken_findings::SignalKind::FailingTool;
use untaken_findings::{is_finding, signals_of};
use untaken_testkit::import::assemble;
use untaken_testkit::spans::Span;

use crate::script::{call, check, failed, in_order, order};

fn missing(order_id: &str) -> Value {
    failed(
        "get_order",
        order(order_id),
        &format!("order {order_id} not found"),
    )
}

fn count_findings(steps: &[Value]) -> usize {
    let signals = signals_of(&assemble(&in_order(steps)));
    let is_shown =
        |signal: &&untaken_findings::Signal| is_finding(signal.subject.kind, signal.times.into());
    signals.iter().filter(is_shown).count()
}

#[test]
fn failures_that_differ_only_in_their_values_are_one_finding() {
    let steps = [missing("A-1042"), missing("B-2000"), missing("C-3000")];
    check(FailingTool, &steps, &["get_order order <id> not found"]);
    assert_eq!(count_findings(&steps), 1);
}

#[test]
fn a_few_stray_failures_are_no_finding() {
    let timeout = failed("get_order", order("C-3000"), "timed out");
    assert_eq!(
        count_findings(&[missing("A-1042"), missing("B-2000"), timeout]),
        0
    );
}

#[test]
fn a_failure_whose_wording_is_hidden_is_not_grouped() {
    let hidden = call("get_order", order("A-1042"), json!("__REDACTED__")).failing("");
    check(FailingTool, &vec![hidden; 3], &[]);
}
