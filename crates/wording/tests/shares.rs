//! A printed share agrees with the counts beside it.

use untaken_stats::{Estimate, Tally, Z_95};
use untaken_wording::{format_share, format_share_of_all};

fn share(bad: u32, good: u32, undecided: u32) -> Estimate {
    Tally {
        bad,
        good,
        undecided,
    }
    .risk(Z_95)
}

#[test]
fn a_share_of_all_trials_has_a_value_only_if_all_were_decided() {
    assert_eq!(format_share_of_all(share(3, 47, 0), 0), "6% (2% to 16%)");
    assert_eq!(format_share_of_all(share(3, 0, 47), 47), "2% to 100%");
    assert_eq!(format_share_of_all(share(5, 0, 1), 1), "44% to 100%");
}

#[test]
fn a_share_that_rests_on_no_decided_trial_is_unknown() {
    assert_eq!(format_share(share(0, 0, 10)), "unknown (0% to 100%)");
}

#[test]
fn a_difference_with_no_decided_trial_is_unknown() {
    let undecided = untaken_stats::Tally::from_iter([None]);
    let difference = untaken_stats::difference(None, undecided, untaken_stats::Z_95);
    assert_eq!(
        untaken_wording::format_difference(difference),
        "unknown (0.00 to 1.00)"
    );
}
