//! A sender that makes up names cannot fill the catalog.

use crate::script::{routine, run};
use crate::shop::Shop;

#[test]
fn the_subjects_past_the_cap_share_one_finding() {
    let letter = |number: u64| char::from(b'a' + (number % 26) as u8);
    let shop = Shop::with_runs((0..130).map(|number| {
        let name = format!("delete_{}{}", letter(number / 26), letter(number));
        run(number).call(&name, 5).call(&name, 5)
    }));

    let findings = shop.of_kind(untaken_findings::SignalKind::RepeatedWrite);
    assert_eq!(findings.len(), 101);
    assert_eq!(
        findings[0].title,
        "clerk: more signals of the kind repeated_write than can be listed apart"
    );
    assert_eq!(findings[0].runs, 30);
}

#[test]
fn only_the_latest_versions_are_counted() {
    let shop = Shop::new();
    for first in [0, 50] {
        shop.send(
            (first..first + 50).map(|number| routine(number).release(&format!("1.{number}"))),
        );
    }
    assert_eq!(shop.count("version_counts"), 20);
    assert_eq!(shop.count("version_counts WHERE version = '1.99'"), 1);
}
