//! What `diff` finds in real runs, against what is known about them.

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use serde_json::Value;
use untaken_model::Run;
use untaken_reports::cohort::{CohortComparison, ERROR_RATE};

use super::{benchmark_file, data_path, read_transcripts, tool_calls};
use crate::harness::{Folder, items, measure, text};

/// The 100 airline runs, with the effect of each tool declared.
fn airline_store() -> Folder {
    let folder = Folder::with_config(
        "[actions]\nirreversible = ['book_*', 'cancel_*', 'update_*', 'send_*']\nread = ['*']",
    );
    folder.run(&["import", &benchmark_file("airline")]).ok();
    folder.run(&["maintain"]).ok();
    folder
}

/// One attempt at a task of the benchmark, and the benchmark's own verdict on it.
struct Trial {
    run_id: String,
    task: Value,
    has_passed: bool,
}

fn read_trials(folder: &Folder) -> Vec<Trial> {
    let answers = std::fs::read_to_string(data_path("runs/answers.json")).unwrap();
    let answers: Value = answers.parse().unwrap();
    let mut trials = Vec::new();
    for run in folder.sql("SELECT run_id, session FROM runs") {
        let answer = &answers[text(&run["session"])];
        trials.push(Trial {
            run_id: text(&run["run_id"]).to_owned(),
            task: answer["task"].clone(),
            has_passed: answer["passed"] == true,
        });
    }
    trials
}

/// How many pairs of trials `diff --writes` calls alike, and how many different.
#[derive(Debug, Default, PartialEq)]
struct PairCounts {
    alike: usize,
    different: usize,
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn writes_separate_a_passing_airline_trial_from_a_failing_one() {
    let folder = airline_store();
    let trials = read_trials(&folder);

    let mut none_passed = PairCounts::default();
    let mut one_passed = PairCounts::default();
    let mut both_passed = PairCounts::default();
    for (index, a) in trials.iter().enumerate() {
        for b in trials[..index].iter().filter(|b| b.task == a.task) {
            let counts = match (a.has_passed, b.has_passed) {
                (false, false) => &mut none_passed,
                (true, false) | (false, true) => &mut one_passed,
                (true, true) => &mut both_passed,
            };
            let output = folder.run(&["diff", "--writes", &a.run_id, &b.run_id]);
            match output.code {
                0 => counts.alike += 1,
                1 => counts.different += 1,
                _ => panic!("{output:#?}"),
            }
        }
    }

    assert_eq!(
        one_passed,
        PairCounts {
            alike: 2,
            different: 40
        }
    );
    assert_eq!(
        both_passed,
        PairCounts {
            alike: 36,
            different: 0
        }
    );
}

/// How often the assistant calls each tool, counted from the benchmark's file.
fn count_calls_by_tool(benchmark: &str) -> BTreeMap<String, f64> {
    let mut counts = BTreeMap::new();
    for transcript in read_transcripts(benchmark) {
        let calls = items(&transcript["messages"])
            .iter()
            .filter(|message| message["role"] == "assistant")
            .flat_map(tool_calls);
        for call in calls {
            let name = text(&call["function"]["name"]).to_owned();
            *counts.entry(name).or_default() += 1.0;
        }
    }
    counts
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn the_telecom_cohorts_differ_in_the_calls_that_their_files_hold() {
    let folder = Folder::new();
    folder
        .run(&[
            "import",
            &benchmark_file("telecom-base"),
            &benchmark_file("telecom-tuned"),
        ])
        .ok();

    let report = folder
        .run(&["diff", "session=*-base", "session=*-tuned", "--json"])
        .report(1);

    for (side, benchmark) in [("a", "telecom-base"), ("b", "telecom-tuned")] {
        let counts = count_calls_by_tool(benchmark);
        for (name, &count) in &counts {
            assert_eq!(
                measure(&report, "calls", name)[side]["sum"],
                count,
                "{name}"
            );
        }
        let total: f64 = counts.values().sum();
        assert_eq!(measure(&report, "total", "actions")[side]["sum"], total);
    }
    let some_tool_differs = items(&report["measures"])
        .iter()
        .any(|measure| measure["family"] == "calls" && measure["different"] == true);
    assert!(some_tool_differs);
}

fn are_halves_called_different(runs: &[Run]) -> bool {
    let mut comparison = CohortComparison::default();
    for (index, run) in runs.iter().enumerate() {
        let is_in_first_half = index < runs.len() / 2;
        comparison.add(run, [is_in_first_half, !is_in_first_half]);
    }
    comparison.finish().different
}

#[test]
#[ignore = "needs UNTAKEN_REFERENCE_DATA"]
fn random_halves_of_the_airline_runs_differ_no_more_often_than_stated() {
    const SPLITS: u32 = 1000;

    let mut runs: Vec<Run> = serde_json::from_value(airline_store().runs().into()).unwrap();
    let mut random = StdRng::seed_from_u64(0);
    let mut called_different = 0;
    for _ in 0..SPLITS {
        runs.shuffle(&mut random);
        if are_halves_called_different(&runs) {
            called_different += 1;
        }
    }

    println!("{called_different} of {SPLITS} random splits were called different");
    assert!(f64::from(called_different) <= ERROR_RATE * f64::from(SPLITS));
}
