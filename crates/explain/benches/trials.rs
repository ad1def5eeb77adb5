//! Measures how often the search finds a planted cause, and how often it reports one where there is
//! none. Two numbers on the command line set the trials for each row, and the most runs in a trial.
//! A phrase after `--rows` picks the rows whose names have it.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[path = "../tests/cases/runs.rs"]
mod runs;
#[path = "../tests/cases/trials/simulation.rs"]
mod simulation;

use self::simulation::{Cause, Trial};

const DEFAULT_TRIALS: usize = 100;

fn main() {
    let mut numbers = std::env::args().filter_map(|argument| argument.parse().ok());
    let trials = numbers.next().unwrap_or(DEFAULT_TRIALS);
    let max_runs = numbers.next().unwrap_or(usize::MAX);
    let phrase = std::env::args()
        .skip_while(|argument| argument != "--rows")
        .nth(1)
        .unwrap_or_default();
    let report = |heading: &str, rows: Vec<(&str, Trial)>| {
        println!("| Trial | Runs | {heading} |\n|---|---|---|");
        for (name, trial) in rows {
            if !name.contains(&phrase) {
                continue;
            }
            let runs = trial.runs.min(max_runs);
            let reports = Trial { runs, ..trial }.count_reports(trials as u64);
            println!("| {name} | {runs} | {reports} of {trials} |");
        }
        println!();
    };
    report("The cause comes first", with_a_cause());
    report("Something is listed", with_no_cause());
}

fn with_a_cause() -> Vec<(&'static str, Trial)> {
    let tripled = Trial {
        cause: Cause::Factor(3.0),
        ..Trial::FULL_SIZE
    };
    let in_sessions = Trial {
        turns: 20,
        ..tripled
    };
    let lasting = Trial {
        factors_persist: 1.0,
        ..in_sessions
    };
    let sampled = Trial {
        keep_rate: 0.1,
        ..tripled
    };
    let pair = Trial {
        share: 0.5,
        cause: Cause::Pair(1.5),
        ..tripled
    };
    let small = Trial {
        runs: 250,
        share: 0.2,
        risk: 0.02,
        cause: Cause::Factor(20.0),
        ..tripled
    };
    vec![
        ("A factor in 1% of runs triples a 5% risk", tripled),
        ("The same, in 20-turn sessions", in_sessions),
        ("The same, and a session keeps its factors", lasting),
        ("One turn, and a tenth of routine runs is kept", sampled),
        ("A pair adds half, and neither part matters alone", pair),
        ("A factor in 20% of runs takes a 2% risk to 40%", small),
    ]
}

fn with_no_cause() -> Vec<(&'static str, Trial)> {
    let independent = Trial {
        turns: 20,
        ..Trial::FULL_SIZE
    };
    let whole_sessions = Trial {
        factors_persist: 1.0,
        labels_persist: 1.0,
        ..independent
    };
    let spells = Trial {
        factors_persist: 0.9,
        labels_persist: 0.8,
        ..independent
    };
    let sampled = Trial {
        keep_rate: 0.05,
        ..Trial::FULL_SIZE
    };
    let small = Trial {
        runs: 100,
        ..Trial::FULL_SIZE
    };
    vec![
        ("20-turn sessions whose turns are independent", independent),
        ("20-turn sessions whose turns are all alike", whole_sessions),
        ("20-turn sessions with spells of alike turns", spells),
        ("One turn, and a twentieth of routine runs is kept", sampled),
        ("One turn, and about five runs are selected", small),
    ]
}
