//! Runs the store's tests again in a child process, where each `Folder` is a node of its own fleet.

use std::process::Command;

use super::services::{CREDENTIALS, Fleet, PostgresClient, S3Client, Services};
use crate::harness::Output;

/// Tells the child process the ports of PostgreSQL and S3, with a space between them.
const PORTS_VARIABLE: &str = "UNTAKEN_TEST_FLEET_PORTS";

/// The modules whose tests must pass on a fleet too.
const MODULES: &[&str] = &[
    "analysis::cohorts",
    "analysis::doctor",
    "analysis::notes",
    "analysis::reading",
    "analysis::search",
    "analysis::sql",
    "commands::export",
    "ingest::forward",
    "retention::erasure",
    "retention::pins",
    "retention::sampling",
    "retention::sampling_reviews",
    "retention::thinning",
    "retention::tiers",
    "server::access",
    "server::api",
    "server::key_rotation",
    "server::metrics",
    "server::tls",
    "storage::aggregates",
    "storage::bundles",
    "storage::durability",
    "storage::ledger",
    "storage::order",
];

/// Tests and submodules of those that are left out, because they look into the data folder or
/// change it. The other modules of `fleet` test the same things on a fleet.
const EMBEDDED_ONLY: &[&str] = &[
    "analysis::doctor::it_says_why_there_are_no_runs",
    "retention::erasure::on_disk",
    "storage::durability::a_file_left_by_a_crash_is_removed",
    "storage::durability::a_storage_fault_is_a_503_and_needs_no_restart",
    "storage::durability::sigterm_finishes_the_request_under_way_and_settles",
    "storage::durability::small_segments_are_merged",
];

#[test]
#[ignore = "needs PostgreSQL and SeaweedFS"]
fn the_stores_tests_pass_on_a_fleet() {
    let services = Services::start();
    let mut tests = list_all_tests();
    tests.retain(|test| is_within_any(test, MODULES) && !is_within_any(test, EMBEDDED_ONLY));

    let ports = format!(
        "{} {}",
        services.postgres.client.port, services.s3.client.port
    );
    let mut child = this_test_program();
    child
        .arg("--exact")
        .args(&tests)
        .envs(CREDENTIALS)
        .env(PORTS_VARIABLE, ports);
    let printed = Output::of(&mut child).stdout;
    assert!(
        printed.contains(&format!("ok. {} passed", tests.len())),
        "{printed}"
    );
}

#[test]
fn every_listed_module_and_test_exists() {
    let tests = list_all_tests();
    for path in MODULES.iter().chain(EMBEDDED_ONLY) {
        assert!(
            tests.iter().any(|test| is_within(test, path)),
            "{path} names no test"
        );
    }
}

/// Whether this is the child process.
pub(crate) fn is_under_way() -> bool {
    std::env::var_os(PORTS_VARIABLE).is_some()
}

/// Returns `None` unless this is the child process.
pub(crate) fn new_fleet() -> Option<Fleet> {
    let ports = std::env::var(PORTS_VARIABLE).ok()?;
    let (postgres_port, s3_port) = ports.split_once(' ').unwrap();
    let postgres = PostgresClient {
        port: postgres_port.parse().unwrap(),
    };
    let s3 = S3Client {
        port: s3_port.parse().unwrap(),
    };
    Some(Fleet::create(postgres, s3))
}

fn this_test_program() -> Command {
    Command::new(std::env::current_exe().unwrap())
}

fn list_all_tests() -> Vec<String> {
    let listing = Output::of(this_test_program().args(["--list", "--format", "terse"])).ok();
    listing
        .lines()
        .filter_map(|line| line.strip_suffix(": test"))
        .map(String::from)
        .collect()
}

/// True if `path` names the test, or a module that contains it.
fn is_within(test: &str, path: &str) -> bool {
    test == path || test.starts_with(&format!("{path}::"))
}

fn is_within_any(test: &str, paths: &[&str]) -> bool {
    paths.iter().any(|path| is_within(test, path))
}
