//! Public benchmark runs and trace downloads, which are not in the repository. CONTRIBUTING.md says where they come from.

use serde_json::Value;

use crate::harness::{Folder, items, text};
use crate::privacy::{assert_hidden, everything};

fn data(path: &str) -> String {
    format!("{}/{path}", std::env::var("UNTAKEN_REFERENCE_DATA").unwrap())
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_runs_and_downloads_import_twice_with_no_change() {
    let folder = Folder::new();
    let import = || folder.run(&["import", "--json", &data("runs"), &data("exports")]).json();
    let (first, rows) = (import(), folder.dump());
    let second = import();
    assert_eq!([&second["stored"], &second["repeated"]], [&Value::from(0), &first["stored"]]);
    assert_eq!(folder.dump(), rows);

    let totals = "SELECT count(*), sum(actions), sum(failed_actions) FROM runs WHERE session LIKE 'airline-%'";
    assert_eq!(folder.rows(totals), ["100 541 31"]);
    assert_eq!(folder.rows("SELECT count(*) FROM runs WHERE workflow = 'transcript'"), ["191"]);
    let downloads =
        "SELECT name, actions.status, model_calls FROM actions JOIN runs USING (run_id) WHERE workflow <> 'transcript'";
    assert_eq!(folder.rows(downloads), ["helm_list_releases success 2"; 2]);
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_customers_in_real_runs_are_not_readable() {
    let mut people = std::collections::BTreeSet::new();
    let folder = Folder::new();
    for name in ["airline", "retail", "telecom-base"].map(|name| data(&format!("runs/{name}.jsonl"))) {
        folder.run(&["import", &name]).ok();
        for line in std::fs::read_to_string(name).unwrap().lines() {
            let run: Value = line.parse().unwrap();
            let results = items(&run["messages"]).iter().filter_map(|it| it["content"].as_str()?.parse::<Value>().ok());
            for result in results {
                let fields = [
                    "/user_id", "/email", "/dob", "/date_of_birth", "/phone_number", "/full_name", "/name/last_name",
                    "/address/address1",
                ];
                // A very short surname would turn up in random bytes.
                people.extend(
                    fields
                        .iter()
                        .filter_map(|field| result.pointer(field))
                        .map(|it| text(it).to_owned())
                        .filter(|it| it.len() > 5),
                );
            }
        }
    }
    assert!(people.len() > 150);
    assert_hidden(&everything(&folder, true), &people.iter().map(String::as_str).collect::<Vec<_>>());
}
