//! Measures how often the search of a model's context names the planted parts, and prints a
//! Markdown table. Leave-one-out is scored on the same seeded trials.

#[path = "../tests/context/chooser.rs"]
mod chooser;

use self::chooser::{SCENARIOS, Structure, score_trials};

const TRIAL_COUNT: u32 = 1000;

fn main() {
    println!(
        "| Scenario | Budget | Calls | Right | Inert named | Habit | Covered | Leave-one-out |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for scenario in SCENARIOS {
        let scores = score_trials(scenario, TRIAL_COUNT);
        let leave_one_out = match scenario.structure {
            Structure::NoCause => String::new(),
            _ => percentage(scores.leave_one_out_correct, TRIAL_COUNT),
        };
        let cells = [
            scenario.name.to_owned(),
            scenario.budget.to_string(),
            (scores.calls / TRIAL_COUNT).to_string(),
            percentage(scores.correct, TRIAL_COUNT),
            percentage(scores.inert_named, TRIAL_COUNT),
            percentage(scores.habits, TRIAL_COUNT),
            percentage(scores.covering_intervals, scores.intervals),
            leave_one_out,
        ];
        println!("| {} |", cells.join(" | "));
    }
}

fn percentage(count: u32, total: u32) -> String {
    if total == 0 {
        return String::new();
    }
    format!("{:.1}", 100.0 * f64::from(count) / f64::from(total))
}
