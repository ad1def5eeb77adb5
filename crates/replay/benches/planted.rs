//! How often `blame` names a planted cause, beside three baselines, on the same seeded trials.

#[path = "../tests/planted/scenarios.rs"]
mod scenarios;
#[path = "../tests/planted/trial.rs"]
mod trial;

use untaken_replay::Error;

use self::scenarios::{ROWS, SITES};
use self::trial::{Player, Trial};

const TRIALS: u32 = 1000;
const UNIFORM: u32 = 16;

/// The site with the largest rise in V, from the same number of rollouts at each.
fn uniform(trial: &Trial<'_>) -> Option<usize> {
    let mut rng = trial.rng.lock();
    let mut bad = |held| {
        (0..UNIFORM)
            .filter(|_| {
                trial
                    .row
                    .play(trial.place, &mut Player::new(held, &mut rng))
            })
            .count() as i32
    };
    let risks: Vec<_> = (0..SITES).map(&mut bad).chain([UNIFORM as i32]).collect();
    (0..SITES).max_by_key(|&site| risks[site + 1] - risks[site])
}

fn main() -> Result<(), Error> {
    println!(
        "| Scenario | Budget | Named | Inert blamed | Covered | Last action | First error | Uniform ({}) |",
        UNIFORM * SITES as u32
    );
    println!("|---|---|---|---|---|---|---|---|");
    for (number, row) in ROWS.iter().enumerate() {
        let cause = row.leverages.first().map(|&(name, _)| name);
        let (mut hits, mut inert, mut covered, mut intervals) = ([0; 4], 0, 0, 0);
        for seed in 0..TRIALS {
            let trial = Trial::new(row, (number as u64) << 32 | u64::from(seed));
            let (report, record) = (trial.blame(row.budget)?, trial.record()?);
            let last_action = record
                .sites
                .iter()
                .rfind(|site| site.kind() == "tool")
                .or(record.sites.last());
            let first_error = record.sites.iter().find(|site| site.step.error.is_some());
            let baselines = [
                last_action,
                first_error,
                uniform(&trial).map(|site| &record.sites[site]),
            ];
            let answers = [report.cause.as_deref()]
                .into_iter()
                .chain(baselines.map(|site| site.map(|it| it.name.as_str())));
            hits.iter_mut()
                .zip(answers)
                .for_each(|(hits, answer)| *hits += u32::from(answer == cause));
            inert += u32::from(
                report
                    .causes
                    .iter()
                    .any(|cause| trial.exact(&cause.name) == 0.0),
            );
            for (site, (low, high)) in report
                .sites
                .iter()
                .filter_map(|site| Some((site, site.low.zip(site.high)?)))
            {
                intervals += 1;
                covered += u32::from((low..=high).contains(&trial.exact(&site.name)));
            }
        }
        let share = |count: u32, of: u32| {
            if of == 0 {
                "none".into()
            } else {
                format!("{:.1}%", 100.0 * f64::from(count) / f64::from(of))
            }
        };
        let [named, last, first, uniform] = hits.map(|hits| share(hits, TRIALS));
        let (inert, covered) = (share(inert, TRIALS), share(covered, intervals));
        println!(
            "| {} | {} | {named} | {inert} | {covered} | {last} | {first} | {uniform} |",
            row.name, row.budget
        );
    }
    Ok(())
}
