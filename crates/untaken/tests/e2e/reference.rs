//! Public benchmark runs and trace downloads, which are not in the repository. CONTRIBUTING.md says where they come from.

use std::collections::{BTreeMap, BTreeSet};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use serde_json::Value;
use untaken_reports::cohort::{Cohorts, ERROR_RATE};

use crate::cohorts::measure;
use crate::harness::{Folder, items, text};
use crate::privacy::{assert_hidden, everything};

fn data(path: &str) -> String {
    format!(
        "{}/{path}",
        std::env::var("UNTAKEN_REFERENCE_DATA").unwrap()
    )
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_runs_and_downloads_import_twice_with_no_change() {
    let folder = Folder::new();
    let import = || {
        folder
            .run(&["import", "--json", &data("runs"), &data("exports")])
            .json()
    };
    let (first, rows) = (import(), folder.dump());
    let second = import();
    assert_eq!(
        [&second["stored"], &second["repeated"]],
        [&Value::from(0), &first["stored"]]
    );
    assert_eq!(folder.dump(), rows);

    let totals = "SELECT count(*), sum(actions), sum(failed_actions) FROM runs WHERE session LIKE 'airline-%'";
    assert_eq!(folder.rows(totals), ["100 541 31"]);
    assert_eq!(
        folder.rows("SELECT count(*) FROM runs WHERE workflow = 'transcript'"),
        ["191"]
    );
    let downloads = "SELECT name, actions.status, model_calls FROM actions JOIN runs USING (run_id) WHERE workflow <> 'transcript'";
    assert_eq!(folder.rows(downloads), ["helm_list_releases success 2"; 2]);
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_customers_in_real_runs_are_not_readable() {
    let mut people = BTreeSet::new();
    let folder = Folder::new();
    for name in
        ["airline", "retail", "telecom-base"].map(|name| data(&format!("runs/{name}.jsonl")))
    {
        folder.run(&["import", &name]).ok();
        for line in std::fs::read_to_string(name).unwrap().lines() {
            let run: Value = line.parse().unwrap();
            let results = items(&run["messages"])
                .iter()
                .filter_map(|it| it["content"].as_str()?.parse::<Value>().ok());
            for result in results {
                let fields = [
                    "/user_id",
                    "/email",
                    "/dob",
                    "/date_of_birth",
                    "/phone_number",
                    "/full_name",
                    "/name/last_name",
                    "/address/address1",
                    "/passengers/0/dob",
                    "/passengers/0/last_name",
                    "/address/street",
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
    let people = Vec::from_iter(people.iter().map(String::as_str));
    assert_hidden(&everything(&folder, true), &people);
    for run in folder.rows("SELECT run_id FROM runs") {
        assert_hidden(&folder.run(&["fixture", &run]).ok().to_lowercase(), &people);
    }
}

/// Every id, email and user id in the runs, with the sessions whose source holds it.
fn identifiers() -> BTreeMap<String, BTreeSet<String>> {
    let forms = [
        r"[\w.]+@\w+(\.\w+)+",
        r"[a-z]+_[a-z]+_\d{4,}",
        r"W\d{7}",
        r"[A-Z]\d{4}",
        r"[A-Z][A-Z0-9]{5}",
    ];
    let identifier = regex::Regex::new(&format!(r"(?-u)\b({})\b", forms.join("|"))).unwrap();
    let mut holders = BTreeMap::<String, BTreeSet<String>>::new();
    for name in ["airline", "retail", "telecom-base", "telecom-tuned"] {
        for line in std::fs::read_to_string(data(&format!("runs/{name}.jsonl")))
            .unwrap()
            .lines()
        {
            let run: Value = line.parse().unwrap();
            for message in items(&run["messages"])
                .iter()
                .filter(|message| message["role"] != "system")
            {
                let calls = message["tool_calls"].as_array().into_iter().flatten();
                let texts = calls
                    .map(|call| &call["function"]["arguments"])
                    .chain([&message["content"]]);
                for found in texts
                    .filter_map(Value::as_str)
                    .flat_map(|text| identifier.find_iter(text))
                {
                    holders
                        .entry(found.as_str().into())
                        .or_default()
                        .insert(text(&run["id"]).into());
                }
            }
        }
    }
    // It has the form of a reservation's id.
    holders.remove("PLEASE");
    holders
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn every_identifier_finds_each_run_that_holds_it_and_erasure_leaves_none() {
    let (folder, holders) = (Folder::new(), identifiers());
    folder.run(&["import", &data("runs")]).ok();
    let server = folder.serve();
    let mut missed = Vec::new();
    for (identifier, sessions) in &holders {
        let listed = server
            .get(&format!("/api/v1/runs?limit=1000&find={identifier}"))
            .json();
        let found = BTreeSet::from_iter(
            items(&listed)
                .iter()
                .map(|run| text(&run["session"]).to_owned()),
        );
        missed.extend(
            sessions
                .difference(&found)
                .map(|session| format!("{identifier} in {session}")),
        );
    }
    println!("{} identifiers", holders.len());
    assert!(holders.len() > 400 && missed.is_empty(), "{missed:?}");

    let people = Vec::from_iter(
        holders
            .keys()
            .filter(|it| it.contains(['@', '_']))
            .map(String::as_str),
    );
    for person in &people {
        folder.run(&["erase", "--person", person, "--yes"]).ok();
        let left = BTreeSet::from_iter(folder.rows("SELECT session FROM runs"));
        assert!(left.is_disjoint(&holders[*person]), "{person}");
    }
    drop(server);
    assert_hidden(&everything(&folder, true), &people);
}

/// It needs no data, and is here for its length.
#[test]
#[ignore = "runs with the reference tests"]
fn every_identifier_of_the_demo_is_found_and_can_be_erased() {
    let folder = Folder::new();
    folder.run(&["demo", "--no-serve"]).ok();
    let server = folder.serve();
    let identifier =
        regex::Regex::new(r"(?-u)\b(?:[\w.]+@example\.com|(?:INV|T)-\d+|(?:cus|ch|re)_\w*\d\w*)")
            .unwrap();
    let mut holders = BTreeMap::<String, BTreeSet<String>>::new();
    for run in folder.rows("SELECT run_id FROM runs") {
        let raw = server
            .get_with(&format!("/api/v1/runs/{run}/raw"), &[server.owner()])
            .text();
        for found in identifier.find_iter(&raw) {
            holders
                .entry(found.as_str().into())
                .or_default()
                .insert(run.clone());
        }
    }
    assert!(holders.len() > 1000, "{}", holders.len());
    for (identifier, runs) in &holders {
        let listed = server
            .get(&format!("/api/v1/runs?limit=1000&find={identifier}"))
            .json();
        let found = BTreeSet::from_iter(
            items(&listed)
                .iter()
                .map(|run| text(&run["run_id"]).to_owned()),
        );
        assert!(found.is_superset(runs), "{identifier}");
    }
    let emails = Vec::from_iter(
        holders
            .keys()
            .filter(|identifier| identifier.contains('@'))
            .step_by(30),
    );
    for &email in &emails {
        folder.run(&["erase", "--person", email, "--yes"]).ok();
        for run in &holders[email] {
            folder.run(&["show", run, "--raw"]).fails(2, "erased");
        }
    }
    assert_eq!(
        folder.rows("SELECT count(*) FROM runs"),
        [(300 - emails.len()).to_string()]
    );
}

fn airline() -> Folder {
    let folder = Folder::with_config(
        "[actions]\nirreversible = ['book_*', 'cancel_*', 'update_*', 'send_*']\nread = ['*']",
    );
    folder.run(&["import", &data("runs/airline.jsonl")]).ok();
    folder.run(&["maintain"]).ok();
    folder
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn writes_separate_a_passing_airline_trial_from_a_failing_one() {
    let folder = airline();
    let answers: Value = std::fs::read_to_string(data("runs/answers.json"))
        .unwrap()
        .parse()
        .unwrap();
    let runs = folder.sql("SELECT run_id, session FROM runs");
    let mut by_passes = [[0, 0]; 3];
    for (a, b) in runs
        .iter()
        .enumerate()
        .flat_map(|(at, a)| runs[..at].iter().map(move |b| (a, b)))
    {
        let trials = [a, b].map(|run| &answers[text(&run["session"])]);
        if trials[0]["task"] == trials[1]["task"] {
            let code = folder
                .run(&["diff", "--writes", text(&a["run_id"]), text(&b["run_id"])])
                .code;
            by_passes[trials.iter().filter(|it| it["passed"] == true).count()][code as usize] += 1;
        }
    }
    // Alike, and then separated.
    assert_eq!(by_passes[1..], [[2, 40], [36, 0]]);
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_telecom_cohorts_differ_in_the_calls_that_their_files_hold() {
    let (folder, files) = (
        Folder::new(),
        ["base", "tuned"].map(|it| data(&format!("runs/telecom-{it}.jsonl"))),
    );
    folder.run(&["import", &files[0], &files[1]]).ok();
    let report = folder
        .run(&["diff", "session=*-base", "session=*-tuned", "--json"])
        .report(1);
    for (side, file) in ["a", "b"].into_iter().zip(files) {
        let mut calls: BTreeMap<String, f64> = BTreeMap::new();
        for run in std::fs::read_to_string(file)
            .unwrap()
            .lines()
            .map(|line| line.parse::<Value>().unwrap())
        {
            let made = items(&run["messages"])
                .iter()
                .filter(|it| it["role"] == "assistant");
            for call in made.filter_map(|it| it["tool_calls"].as_array()).flatten() {
                *calls
                    .entry(text(&call["function"]["name"]).into())
                    .or_default() += 1.0;
            }
        }
        calls.iter().for_each(|(name, count)| {
            assert_eq!(
                measure(&report, "calls", name)[side]["sum"],
                *count,
                "{name}"
            )
        });
        assert_eq!(
            measure(&report, "total", "actions")[side]["sum"],
            calls.values().sum::<f64>()
        );
    }
    assert!(
        items(&report["measures"])
            .iter()
            .any(|it| it["family"] == "calls" && it["different"] == true)
    );
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn random_halves_of_the_airline_runs_differ_no_more_often_than_stated() {
    const TRIALS: u32 = 1000;
    let runs = airline()
        .runs()
        .into_iter()
        .map(|run| serde_json::from_value::<untaken_model::Run>(run).unwrap());
    let (mut runs, mut random) = (Vec::from_iter(runs), rand::rngs::StdRng::seed_from_u64(0));
    let halves_differ = |_: &u32| {
        runs.shuffle(&mut random);
        let mut cohorts = Cohorts::default();
        runs.iter()
            .enumerate()
            .for_each(|(at, run)| cohorts.add(run, [at < 50, at >= 50]));
        cohorts.finish().different
    };
    let different = (0..TRIALS).filter(halves_differ).count();
    println!("{different} of {TRIALS} random splits were called different");
    assert!(different as f64 <= ERROR_RATE * f64::from(TRIALS));
}
