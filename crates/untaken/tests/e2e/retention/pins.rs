//! Pins keep runs past their time, and a mistaken command does not weaken one.

use serde_json::json;
use untaken_testkit::spans::{calls, run_id};

use super::tiers_in_use;
use crate::harness::{Folder, NO_HOT, assert_hidden, everything};

/// Empties the hot tier, but pins each run that has a failure, with its payloads.
const PIN_FAILURES: &str = "\
[retention]
hot = '0s'
[[pin]]
where = 'run.failed_actions > 0'
for = '30d'
payloads = true
";

const HOT_RUNS: &str = "SELECT right(run_id, 1) FROM runs ORDER BY 1";

/// Five runs. Run 1 is pinned, run 2 is pinned with its payloads, the pin of run 3 has ended, run 4
/// has a failure, and nothing keeps run 5.
fn store_with_pins() -> Folder {
    let runs = [
        calls(1, &["get_a"]),
        calls(2, &["get_a"]),
        calls(3, &["get_a"]),
        calls(4, &["get_a!"]),
        calls(5, &["get_a"]),
    ];
    let folder = Folder::new();
    folder.import(&runs.concat());
    folder.run(&["pin", &run_id(1)]).ok();
    folder
        .run(&["pin", &run_id(2), "--payloads", "--for", "1y"])
        .ok();
    folder.run(&["pin", &run_id(3), "--for", "0s"]).ok();
    folder
}

#[test]
fn pins_keep_rows_or_payloads_in_a_tier_of_their_own() {
    let folder = store_with_pins();
    let trial = folder.write("trial.toml", PIN_FAILURES);
    folder
        .run(&["maintain", "--dry-run", "--config", &trial])
        .prints(0, "Would delete 2 runs from the hot tier.");

    folder.maintain(PIN_FAILURES);
    assert_eq!(folder.rows(HOT_RUNS), ["1", "2", "4"]);
    assert_eq!(tiers_in_use(&folder), ["pinned"]);
    assert_eq!(folder.run(&["show", &run_id(1), "--raw"]).code, 2);
    folder.run(&["show", &run_id(2), "--raw"]).ok();
    folder.run(&["show", &run_id(4), "--raw"]).ok();
    folder
        .run(&["pin", &run_id(1), "--payloads"])
        .fails(2, "gone already");
}

#[test]
fn pins_are_listed_and_the_doctor_counts_the_runs_that_they_keep() {
    let folder = store_with_pins();
    folder.maintain(PIN_FAILURES);

    folder
        .run(&["pin"])
        .prints(0, "rule run.failed_actions > 0");
    folder
        .run(&["doctor", "--retention"])
        .prints(0, "kept from expiring: 3 runs")
        .prints(0, "Kept for 7 years from the arrival");
}

#[test]
fn an_unpinned_run_expires_and_the_ledger_records_each_change() {
    let folder = store_with_pins();
    folder.maintain(PIN_FAILURES);

    folder
        .run(&["pin", "--remove", &run_id(1), &run_id(2)])
        .ok();
    folder.maintain(PIN_FAILURES);
    assert_eq!(folder.rows(HOT_RUNS), ["4"]);
    let changes = "SELECT kind, count(*) FROM ledger WHERE kind LIKE '%pin' GROUP BY 1 ORDER BY 1";
    assert_eq!(folder.rows(changes), ["pin 4", "unpin 2"]);
}

#[test]
fn pinned_neighbours_keep_no_earlier_version_of_an_expired_run() {
    let runs = [1, 2, 3, 4].map(|run| calls(run, &["get_a"]));
    let folder = Folder::new();
    folder.import(&runs.concat());
    folder.import(&calls(1, &["get_a", "get_b"]));
    for run in 2..=4 {
        folder.run(&["pin", &run_id(run), "--payloads"]).ok();
    }

    folder.maintain(NO_HOT);
    assert_hidden(&everything(&folder, false), &[&run_id(1)]);
}

#[test]
fn a_mistaken_pin_command_releases_nothing() {
    let folder = Folder::new();
    folder.import(&[calls(1, &["issue_refund"]), calls(2, &["look"])].concat());
    let held = run_id(1);
    let pinned = run_id(2);

    // An unknown id does not stop the other run from being held.
    folder
        .run(&["pin", &held, "ffff", "--hold"])
        .fails(2, "ffff")
        .prints(2, "legal hold");
    folder
        .run(&["pin", &held, "--hold", "--for", "1d"])
        .fails(2, "under a legal hold");

    folder
        .run(&["pin", &pinned, "--hold", "--for", "0s"])
        .fails(2, "a time that has passed");
    folder.run(&["pin", &pinned, "--payloads"]).ok();
    folder
        .run(&["pin", &pinned, "--for", "1y"])
        .fails(2, "give --payloads again");

    folder
        .run(&["pin", "--tenant", "typo"])
        .fails(2, "no tenant `typo`");
    assert_eq!(folder.rows(HOT_RUNS), ["1", "2"]);
}

#[test]
fn removed_pins_are_printed_as_json_even_if_a_later_one_fails() {
    let folder = store_with_pins();
    let remove = ["pin", "--remove", "--json"];

    let printed = folder.run(&[&remove[..], &[&run_id(1)]].concat()).json();
    assert_eq!(printed, json!({ "removed": [run_id(1)] }));

    let output = folder.run(&[&remove[..], &[&run_id(2), &run_id(5)]].concat());
    assert_eq!(output.report(2), json!({ "removed": [run_id(2)] }));
}
