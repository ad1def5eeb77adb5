//! A change in behaviour after a new version.

use untaken_findings::SignalKind;

use crate::script::{Script, routine};
use crate::shop::Shop;

/// One run in ten refunds under release 1, and one in two under release 2.
pub(crate) fn shifting(number: u64) -> Script {
    let (release, one_in) = if number <= 200 { ("1", 10) } else { ("2", 2) };
    let script = routine(number).release(release);
    if number.is_multiple_of(one_in) {
        script.call("issue_refund", number)
    } else {
        script
    }
}

#[test]
fn the_title_has_both_rates_and_the_runs_are_those_that_show_the_change() {
    let shop = Shop::with_runs((1..=200).map(shifting));
    for first in (201..400).step_by(20) {
        shop.send((first..first + 20).map(shifting));
    }

    assert_eq!(
        shop.only_finding().title,
        "clerk: a shift since release 2: issue_refund ran in 50% of runs, against 10% with release 1"
    );
    assert_eq!(
        shop.runs_with(SignalKind::Shift),
        Vec::from_iter((202..=400).step_by(2))
    );
    assert_eq!(shop.count("finding_notices"), 1);
}

#[test]
fn the_rates_count_the_runs_that_were_sampled_out() {
    let mut shop = Shop::with_runs((1..=200).map(shifting));
    shop.pass_days(1);
    shop.apply_retention("[sampling]\nkeep_rate = 0.1");
    assert!(shop.count("receipts") < 70);

    shop.send((201..=400).map(shifting));
    assert!(
        shop.only_finding()
            .title
            .ends_with("in 50% of runs, against 10% with release 1")
    );
}

#[test]
fn a_late_span_is_counted_once() {
    let shop = Shop::new();
    let parts = (1..=400).map(|number| shifting(number).split_off_last_step());
    let (late, early): (Vec<_>, Vec<_>) = parts.map(|[late, early]| (late, early)).unzip();
    shop.send(early);
    shop.send(late);
    assert!(
        shop.only_finding()
            .title
            .ends_with("in 50% of runs, against 10% with release 1")
    );
}

#[test]
fn runs_with_missing_steps_show_no_shift() {
    let shop = Shop::with_runs((1..=400).map(|number| shifting(number).with_gap()));
    assert_eq!(shop.findings(), []);
}

#[test]
fn only_the_first_thousand_runs_get_the_signal() {
    let shop = Shop::with_runs((1..=200).map(shifting));
    shop.send((1401..=2600).map(shifting));
    shop.send((201..=1400).map(shifting));
    shop.send((2601..=2610).map(shifting));
    assert_eq!(
        shop.runs_with(SignalKind::Shift),
        Vec::from_iter((202..=2200).step_by(2))
    );
}
