//! Rules about tools whose names have a masked person.

use untaken_testkit::import::assemble;
use untaken_testkit::spans::calls;

use crate::checking::{assert_passes, assert_undetermined};

fn ban(glob: &str) -> String {
    format!("never = '{glob}'")
}

#[test]
fn a_ban_whose_glob_may_match_a_masked_person_does_not_pass() {
    let run = assemble(&calls(1, &["transfer_to_maria_lopez"]));
    for glob in ["transfer_to_maria_*", "*_lopez", "*maria_lopez*"] {
        assert_undetermined(&ban(glob), &run, "give the whole name");
    }
}

#[test]
fn a_ban_whose_glob_cannot_match_a_masked_person_passes() {
    let run = assemble(&calls(1, &["transfer_to_maria_lopez"]));
    for glob in [
        "delete_*",
        "*refund*",
        "pay_maria_*",
        "transfer_to_billing*",
    ] {
        assert_passes(&ban(glob), &run);
    }
}
