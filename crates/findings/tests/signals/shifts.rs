//! How often a shift is reported when there is none, and when there is one. The store's tests cover the
//! rest of the rules that need several runs.

use untaken_findings::across_runs::RunProfile;
use untaken_findings::across_runs::shift::{Dimension, Version, VersionCounts, find_shifts};
use untaken_model::{Action, Effect, Overview, Run, RunId, Status, Time};

/// A workflow's releases, and the counts of their runs.
struct Trial {
    seed: u64,
    runs: u64,
    versions: Vec<(Version, VersionCounts)>,
}

impl Trial {
    fn new(seed: u64) -> Self {
        let version = |name: &str| Version {
            dimension: Dimension::Release,
            name: name.into(),
        };
        let versions = ["1", "2"].map(|name| (version(name), VersionCounts::default()));
        Self {
            seed,
            runs: 0,
            versions: versions.into(),
        }
    }

    /// A number from 0 to 99. This is SplitMix64.
    fn dice(&mut self) -> u64 {
        self.seed = self.seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = (self.seed ^ (self.seed >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (bits ^ (bits >> 31)) % 100
    }

    /// Every turn makes the same calls. Each tool has its chance, in percent, and the first one writes.
    fn add_conversation(&mut self, release: usize, turns: u64, chances: &[u64]) {
        let mut run = Run {
            overview: Overview {
                is_agent: true,
                status: Status::Success,
                session: Some(self.seed.to_string().into()),
                release: Some(self.versions[release].0.name.clone()),
                ..Overview::default()
            },
            run_id: RunId::default(),
            ..Run::default()
        };
        for (index, &chance) in chances.iter().enumerate() {
            if self.dice() < chance {
                run.actions.push(Action {
                    name: format!("tool{index}").into(),
                    effect: if index == 0 {
                        Effect::Irreversible
                    } else {
                        Effect::Read
                    },
                    status: Status::Success,
                    ..Action::default()
                });
            }
        }
        let conduct = RunProfile::of(&run, Time(0)).unwrap().conduct.unwrap();
        for _turn in 0..turns {
            self.runs += 1;
            self.versions[release]
                .1
                .add(&conduct, Time(self.runs as i64));
        }
    }

    fn titles(&self) -> Vec<String> {
        let found = find_shifts(&self.versions);
        found
            .iter()
            .map(|found| found.shift.subject().detail.unwrap().to_string())
            .collect()
    }
}

/// In how many of 200 trials any look finds a shift. There is a look after every ten conversations.
fn count_alarms(turns: u64, conversations: u64, before: &[u64], after: &[u64]) -> usize {
    let has_alarm = |seed: &u64| {
        let mut trial = Trial::new(seed << 32);
        for _conversation in 0..conversations {
            trial.add_conversation(0, turns, before);
        }
        for conversation in 1..=conversations {
            trial.add_conversation(1, turns, after);
            if conversation % 10 == 0 && !trial.titles().is_empty() {
                return true;
            }
        }
        false
    };
    (1..=200).filter(has_alarm).count()
}

#[test]
fn noise_is_seldom_a_shift_however_long_the_conversations_and_however_often_we_look() {
    let chances = [10, 50, 30, 3, 80];
    for (turns, conversations) in [(1, 400), (20, 60), (5, 200)] {
        let alarms = count_alarms(turns, conversations, &chances, &chances);
        println!("{turns} turns, {conversations} conversations: {alarms} false alarms");
        assert!(alarms <= 4, "{alarms} with {turns} turns");
    }
}

#[test]
fn a_rise_from_10_to_35_percent_is_found_in_200_conversations() {
    let alarms = count_alarms(1, 200, &[10, 50, 30, 3, 80], &[35, 50, 30, 3, 80]);
    println!("{alarms} found");
    assert!(alarms >= 180, "{alarms}");
}

fn titles(before: &[u64], after: &[u64]) -> Vec<String> {
    let mut trial = Trial::new(1);
    for (release, chances) in [before, after].into_iter().enumerate() {
        for _conversation in 0..3000 {
            trial.add_conversation(release, 1, chances);
        }
    }
    trial.titles()
}

#[test]
fn one_change_is_one_shift_and_a_slight_one_is_none() {
    assert_eq!(titles(&[10, 90], &[60, 90]), ["tool0 ran"]);
    assert_eq!(titles(&[90, 20, 90], &[90, 70, 90]), ["tool1 was called"]);
    assert_eq!(titles(&[50], &[57]), [""; 0]);
}

#[test]
fn versions_that_were_in_use_together_from_the_start_are_no_shift() {
    let mut trial = Trial::new(1);
    for _conversation in 0..300 {
        trial.add_conversation(0, 1, &[10]);
        trial.add_conversation(1, 1, &[90]);
    }
    assert_eq!(trial.titles(), [""; 0]);
}
