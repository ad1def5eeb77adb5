//! Dismissing, resolving and reopening.

use untaken_findings::FindingState;

use crate::script::{double_refund, routine, run, second};
use crate::shop::Shop;

#[test]
fn a_resolved_finding_reopens_only_for_a_run_that_began_later() {
    let mut shop = Shop::with_runs([double_refund(1)]);
    let [late_span, rest] = double_refund(2).split_off_last_step();
    shop.send([rest]);
    shop.set_state(&shop.only_finding(), FindingState::Resolved);

    shop.now = second(30_000);
    let [late_step_of_first, _] = double_refund(1).call("get_order", 1).split_off_last_step();
    shop.send([late_span, late_step_of_first, double_refund(3)]);
    let finding = shop.only_finding();
    assert_eq!((finding.state, finding.runs), (FindingState::Resolved, 3));
    assert_eq!(shop.count("finding_notices WHERE reason = 'reopened'"), 0);

    shop.send([double_refund(25_000)]);
    let finding = shop.only_finding();
    assert_eq!(
        (finding.state, finding.reopened_at),
        (FindingState::Open, Some(shop.now))
    );
    assert_eq!(shop.count("finding_notices WHERE reason = 'reopened'"), 1);
}

#[test]
fn a_dismissal_outlasts_the_findings_runs() {
    let shop = Shop::with_runs([double_refund(1)]);
    shop.set_state(&shop.only_finding(), FindingState::Dismissed);
    shop.erase(1);
    assert_eq!(shop.findings(), []);

    shop.send([double_refund(25_000)]);
    assert_eq!(shop.only_finding().state, FindingState::Dismissed);
    assert_eq!(shop.count("finding_notices"), 0);
}

#[test]
fn a_failing_tool_is_shown_and_announced_from_its_third_failure() {
    let failure = |number| run(number).failing_call("get_order", "no such order");
    let shop = Shop::with_runs([failure(1), failure(2), routine(3)]);
    assert_eq!(shop.findings(), []);
    assert_eq!(shop.count("finding_notices"), 0);

    shop.send([failure(4)]);
    assert_eq!(shop.only_finding().runs, 3);
    assert_eq!(shop.count("finding_notices"), 1);

    shop.erase(4);
    assert_eq!(shop.findings(), []);
}

#[test]
fn a_finding_has_its_latest_examples_and_its_days() {
    let mut shop = Shop::with_runs((1..=7).map(double_refund));
    shop.pass_days(2);
    shop.send([double_refund(2 * 86_400)]);

    let finding = shop.only_finding();
    assert_eq!(
        finding.examples,
        [2 * 86_400, 7, 6, 5, 4].map(crate::script::run_id)
    );
    assert_eq!(finding.daily_runs[11..], [7, 0, 1]);
    assert_eq!(
        (finding.first_seen, finding.last_seen),
        (second(1), second(2 * 86_400))
    );
}
