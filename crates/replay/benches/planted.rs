//! Measures how often `blame` names a planted cause, and prints a Markdown table. Three simpler
//! methods are scored on the same seeded trials:
//!
//! - "Last action" blames the last tool call.
//! - "First error" blames the first step that failed.
//! - "Uniform" plays the same number of rollouts at every site, and blames the largest rise in
//!   risk.

#[path = "../tests/planted/scenarios.rs"]
mod scenarios;
#[path = "../tests/planted/trial.rs"]
mod trial;

use untaken_replay::{Recording, ReplayError, Site, SiteKind};

use self::scenarios::{SCENARIOS, SITE_COUNT, Scenario};
use self::trial::{Player, Trial};

const TRIAL_COUNT: u32 = 1000;
const UNIFORM_ROLLOUTS_PER_SITE: u32 = 16;

/// The results of all the trials of one scenario.
#[derive(Default)]
struct Scores {
    // How many trials each method got right. If a scenario has no cause, naming none is right.
    blame_correct: u32,
    last_action_correct: u32,
    first_error_correct: u32,
    uniform_correct: u32,
    /// The trials in which `blame` named a site that has no leverage.
    inert_blamed: u32,
    /// How many intervals `blame` reported, and how many of them contain the true leverage.
    intervals: u32,
    covering_intervals: u32,
}

fn main() -> Result<(), ReplayError> {
    let uniform_budget = UNIFORM_ROLLOUTS_PER_SITE * SITE_COUNT as u32;
    println!(
        "| Scenario | Budget | Named | Inert blamed | Covered | Last action | First error | \
         Uniform ({uniform_budget}) |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (scenario_index, scenario) in SCENARIOS.iter().enumerate() {
        let mut scores = Scores::default();
        for trial_index in 0..TRIAL_COUNT {
            let seed = ((scenario_index as u64) << 32) | u64::from(trial_index);
            score_trial(&Trial::new(scenario, seed), &mut scores)?;
        }
        print_row(scenario, &scores);
    }
    Ok(())
}

fn score_trial(trial: &Trial<'_>, scores: &mut Scores) -> Result<(), ReplayError> {
    let scenario = trial.scenario;
    let report = trial.blame(scenario.budget)?;
    let recording = trial.record_bad_run()?;
    let uniform_answer = blame_by_uniform_sampling(trial).map(|index| &recording.sites[index]);

    let true_cause = scenario.leverages.first().map(|&(name, _)| name);
    let is_correct = |answer: Option<&Site>| answer.map(|site| site.name.as_str()) == true_cause;
    scores.blame_correct += u32::from(report.cause.as_deref() == true_cause);
    scores.last_action_correct += u32::from(is_correct(last_action(&recording)));
    scores.first_error_correct += u32::from(is_correct(first_error(&recording)));
    scores.uniform_correct += u32::from(is_correct(uniform_answer));

    if report
        .causes
        .iter()
        .any(|cause| scenario.true_leverage(&cause.name) == 0.0)
    {
        scores.inert_blamed += 1;
    }
    for site in &report.sites {
        if let Some(low) = site.low
            && let Some(high) = site.high
        {
            scores.intervals += 1;
            if (low..=high).contains(&scenario.true_leverage(&site.name)) {
                scores.covering_intervals += 1;
            }
        }
    }
    Ok(())
}

/// The last tool call, or the last site if the run called no tool.
fn last_action(recording: &Recording) -> Option<&Site> {
    let last_call = recording
        .sites
        .iter()
        .rfind(|site| site.kind == SiteKind::Tool);
    last_call.or(recording.sites.last())
}

fn first_error(recording: &Recording) -> Option<&Site> {
    recording
        .sites
        .iter()
        .find(|site| site.step.error.is_some())
}

/// The index of the site across which the number of bad rollouts rises the most.
fn blame_by_uniform_sampling(trial: &Trial<'_>) -> Option<usize> {
    let mut rng = trial.rng.lock();
    let mut bad_counts: Vec<i32> = Vec::new();
    for held_sites in 0..SITE_COUNT {
        let mut bad_count = 0;
        for _ in 0..UNIFORM_ROLLOUTS_PER_SITE {
            let mut player = Player::without_engine(held_sites, &mut rng);
            if trial.scenario.play(trial.leading_padding, &mut player) {
                bad_count += 1;
            }
        }
        bad_counts.push(bad_count);
    }
    // With every site held, each rollout is the recorded run, which is bad.
    bad_counts.push(UNIFORM_ROLLOUTS_PER_SITE as i32);
    (0..SITE_COUNT).max_by_key(|&site| bad_counts[site + 1] - bad_counts[site])
}

fn print_row(scenario: &Scenario, scores: &Scores) {
    let cells = [
        scenario.name.to_owned(),
        scenario.budget.to_string(),
        percentage(scores.blame_correct, TRIAL_COUNT),
        percentage(scores.inert_blamed, TRIAL_COUNT),
        percentage(scores.covering_intervals, scores.intervals),
        percentage(scores.last_action_correct, TRIAL_COUNT),
        percentage(scores.first_error_correct, TRIAL_COUNT),
        percentage(scores.uniform_correct, TRIAL_COUNT),
    ];
    println!("| {} |", cells.join(" | "));
}

fn percentage(count: u32, total: u32) -> String {
    if total == 0 {
        return "none".into();
    }
    format!("{:.1}%", 100.0 * f64::from(count) / f64::from(total))
}
