//! A workflow's first use of a write.

use untaken_findings::SignalKind;

use crate::script::{Script, routine};
use crate::shop::Shop;

fn deletion(number: u64) -> Script {
    routine(number).call("delete_account", number)
}

#[test]
fn only_the_first_use_by_an_established_workflow_has_the_signal() {
    let shop = Shop::with_runs((1..=120).map(routine));
    shop.send([deletion(200), deletion(201)]);
    shop.send([deletion(202)]);

    assert_eq!(
        shop.only_finding().title,
        "clerk: delete_account was used for the first time"
    );
    assert_eq!(shop.runs_with(SignalKind::FirstWrite), [200]);
}

#[test]
fn the_history_may_arrive_after_the_write() {
    let shop = Shop::with_runs([deletion(200)]);
    assert_eq!(shop.findings(), []);

    shop.send((1..=120).map(routine));
    assert_eq!(shop.runs_with(SignalKind::FirstWrite), [200]);

    shop.send([deletion(0)]);
    assert_eq!(shop.findings(), []);
}

#[test]
fn a_new_workflow_and_a_new_read_have_no_signal() {
    let runs = (1..=300).map(|number| match number {
        90 => deletion(number),
        200 => routine(number).call("get_invoice", 1),
        _ => routine(number),
    });
    assert_eq!(Shop::with_runs(runs).findings(), []);
}

#[test]
fn runs_with_missing_steps_do_not_show_that_a_write_was_never_used() {
    let shop = Shop::with_runs((1..=120).map(|number| routine(number).with_gap()));
    shop.send([deletion(200)]);
    assert_eq!(shop.findings(), []);
}

#[test]
fn the_second_use_does_not_become_the_first_when_that_is_erased() {
    let shop = Shop::with_runs((1..=120).map(routine).chain([deletion(200), deletion(201)]));
    shop.erase(200);
    shop.send([deletion(202)]);
    assert_eq!(shop.findings(), []);
}

#[test]
fn runs_that_were_still_under_way_are_no_history() {
    let shop = Shop::with_runs((1..=120).map(|number| routine(number).long_lasting()));
    shop.send([deletion(200)]);
    assert_eq!(shop.findings(), []);
}
