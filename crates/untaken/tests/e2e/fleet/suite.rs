//! The store's tests again, with each `Folder` a node of a fleet of its own.

use std::path::Path;
use std::process::Command;

use super::services::{CREDENTIALS, Fleet, Ports, Services};
use crate::harness::Output;

const PORTS: &str = "UNTAKEN_TEST_FLEET_PORTS";

const MODULES: [&str; 17] = [
    "access",
    "aggregates",
    "api",
    "cohorts",
    "doctor",
    "durability",
    "erasure",
    "export",
    "forward",
    "ledger",
    "metrics",
    "notes",
    "order",
    "reading",
    "sampling",
    "tiers",
    "years",
];

/// These look into the data folder, or change it. The other modules here have their like.
const OF_A_FOLDER: &[&str] = &[
    "doctor::it_says_why_there_are_no_runs",
    "durability::a_storage_fault_is_a_503_and_needs_no_restart",
    "durability::sigterm_finishes_the_request_under_way_and_settles",
    "durability::small_segments_are_merged_and_strays_are_swept",
    "erasure::a_person_goes_from_every_tier_and_the_evidence_stays",
    "erasure::a_restored_backup_stays_erased_once_the_ledger_is_applied",
    "erasure::a_secret_that_a_reader_keeps_on_disk_is_reported_and_goes_later",
    "ledger::a_checkpoint_from_elsewhere_shows_a_history_that_was_rolled_back_or_rewritten",
    "ledger::any_change_to_an_entry_or_a_cold_file_is_named",
    "years::every_record_is_accounted_for_and_no_protected_run_is_lost",
    "years::a_trickle_over_weeks_leaves_few_files",
];

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn the_stores_tests_pass_on_a_fleet() {
    let (services, tests) = (Services::start(), || {
        Command::new(std::env::current_exe().unwrap())
    });
    let listed = Output::of(tests().args(["--list", "--format", "terse"])).ok();
    let all = Vec::from_iter(
        listed
            .lines()
            .filter_map(|line| line.strip_suffix(": test")),
    );
    assert_eq!(OF_A_FOLDER.iter().find(|name| !all.contains(name)), None);
    let is_wanted = |name: &&str| {
        MODULES.contains(&name.split("::").next().unwrap()) && !OF_A_FOLDER.contains(name)
    };
    let wanted = Vec::from_iter(all.into_iter().filter(is_wanted));
    let ports = format!("{} {}", services.ports.postgres, services.ports.s3);
    let ran = Output::of(
        tests()
            .arg("--exact")
            .args(&wanted)
            .envs(CREDENTIALS)
            .env(PORTS, ports),
    );
    assert!(
        ran.stdout.contains(&format!("ok. {} passed", wanted.len())),
        "{}",
        ran.stdout
    );
}

pub(crate) fn is_under_way() -> bool {
    std::env::var_os(PORTS).is_some()
}

/// `None` unless that test started this process.
pub(crate) fn new_fleet() -> Option<Fleet> {
    let ports = std::env::var(PORTS).ok()?;
    let (postgres, s3) = ports.split_once(' ').unwrap();
    Some(
        Ports {
            postgres: postgres.parse().unwrap(),
            s3: s3.parse().unwrap(),
        }
        .new_fleet(),
    )
}

impl Fleet {
    /// Adds the fleet to a configuration. There a section that is left out stays as it was, so these are spelt out.
    pub(crate) fn name_in(&self, path: &Path, sections: &str) {
        let given = std::fs::read_to_string(path).ok();
        let Ok(mut config) = given.as_deref().unwrap_or_default().parse::<toml::Table>() else {
            return;
        };
        if !config.contains_key("fleet") {
            let more: toml::Table = (given.map_or("", |_| sections).to_owned() + &self.section())
                .parse()
                .unwrap();
            more.into_iter()
                .for_each(|(key, value)| _ = config.entry(key).or_insert(value));
            std::fs::create_dir_all(path.parent().unwrap())
                .and_then(|()| std::fs::write(path, config.to_string()))
                .unwrap();
        }
    }

    pub(crate) fn options(&self) -> untaken_store::Fleet {
        toml::from_str(self.section().trim_start_matches("[fleet]")).unwrap()
    }
}
