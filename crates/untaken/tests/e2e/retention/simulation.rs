//! Runs an embedded store for weeks or years on a simulated clock.

mod checks;
mod events;

use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::Value;
use untaken_assembly::Rules;
use untaken_model::{RunId, Tenant, Time};
use untaken_retention::RetentionConfig;
use untaken_store::{DuplicateCheck, OpenMode, PassMode, SettleScope, Store, admin};
use untaken_testkit::spans::calls;

use super::{DAY, MINUTE, START, tiers_in_use};
use crate::harness::{Folder, append_spans, apply_retention};

const EIGHT_YEARS: i64 = 8 * 366 * DAY;

/// The default lifetime of the hot tier. For this long the store recognises a run's duplicates.
const HOT_LIFETIME: i64 = 90 * DAY;

/// Reading every run is slow, so it is done only once in this many steps.
const STEPS_PER_RUN_CHECK: u32 = 24;

/// A store to which random things happen, and a model of what it has been told. All times are in
/// nanoseconds.
struct Simulation {
    /// `None` only during a restart, because two writers cannot have the folder open.
    store: Option<Store>,
    folder: Folder,
    tenant: Tenant,
    config: RetentionConfig,
    random: StdRng,
    now: i64,
    /// The run at index 0 has the number 1.
    runs: Vec<SentRun>,
    /// Every span that has been sent, with duplicates.
    records_sent: u64,
}

/// What the model knows about one run.
#[derive(Default)]
struct SentRun {
    id: RunId,
    first_arrival: i64,
    last_arrival: i64,
    /// Each of its spans, once.
    spans: Vec<Value>,
    action_count: usize,
    has_write: bool,
    late_failure: Option<LateFailure>,
    pinned_until: i64,
    /// Whether the pin is a legal hold.
    is_held: bool,
    is_erased: bool,
}

/// A failed action that arrived after the rest of its run.
#[derive(Clone, Copy)]
struct LateFailure {
    position: usize,
    /// True if sampling cannot have dropped the earlier actions before the failure arrived.
    finds_run_whole: bool,
}

impl Simulation {
    fn new(config: &str, seed: u64) -> Self {
        let mut simulation = Self {
            store: None,
            folder: Folder::new(),
            tenant: Tenant::default(),
            config: toml::from_str(config).unwrap(),
            random: StdRng::seed_from_u64(seed),
            now: START,
            runs: Vec::new(),
            records_sent: 0,
        };
        simulation.restart();
        simulation
    }

    fn store(&self) -> &Store {
        self.store.as_ref().unwrap()
    }

    fn restart(&mut self) {
        let rules = Rules {
            actions: toml::from_str("read = ['look']\nirreversible = ['pay']").unwrap(),
            ..Rules::default()
        };
        let mut options = self.folder.options();
        options.rules = rules.into();

        self.store = None;
        self.store =
            Some(Store::open(&self.folder.path("data"), OpenMode::Write, options).unwrap());
    }

    fn settle_and_apply_retention(&self, scope: SettleScope, mode: PassMode) {
        let now = Time(self.now);
        self.store().engine.settle(scope, now).unwrap();
        apply_retention(self.store(), &self.config, mode, now);
    }
}

#[test]
fn every_record_is_accounted_for_and_no_protected_run_is_lost() {
    let mut simulation = Simulation::new("[sampling]\nkeep_rate = 0.05", 6);
    let mut step = 0;
    while simulation.now <= START + EIGHT_YEARS {
        simulation.step();
        simulation.check_counts();
        if step % STEPS_PER_RUN_CHECK == 0 {
            simulation.check_runs();
        }
        step += 1;
    }
    simulation.check_runs();

    assert_every_outcome_occurred(&simulation);
    assert_old_store_verifies_and_asks_for_a_review(&simulation);
    assert_everything_expires_in_the_end(&mut simulation);
}

/// Without this, the checks could pass because nothing had happened.
fn assert_every_outcome_occurred(simulation: &Simulation) {
    let counts = simulation.record_counts();
    for count in [
        counts.duplicate,
        counts.sampled_out,
        counts.expired,
        counts.erased,
    ] {
        assert!(count > 10, "{counts:?}");
    }
}

fn assert_old_store_verifies_and_asks_for_a_review(simulation: &Simulation) {
    let store = simulation.store();
    let report = admin::verify(store, &simulation.tenant, None, &[], &Default::default()).unwrap();
    assert_eq!(report.faults, [""; 0]);

    let policy = &simulation.config.sampling;
    let reasons = store
        .retention
        .sampling_review_reasons(&simulation.tenant, policy, Time(simulation.now))
        .unwrap();
    assert_eq!(reasons[0], "it has not changed for 90 days or more");
}

fn assert_everything_expires_in_the_end(simulation: &mut Simulation) {
    simulation.now += EIGHT_YEARS;
    simulation
        .store()
        .settings
        .trust_clock(Time(simulation.now))
        .unwrap();
    simulation.settle_and_apply_retention(SettleScope::All, PassMode::Requested);

    assert_eq!(simulation.folder.objects("batches"), [""; 0]);
    assert_eq!(tiers_in_use(&simulation.folder), [""; 0]);
    assert_eq!(simulation.record_counts().stored, 0);
    let findings = &simulation.store().findings;
    assert_eq!(
        findings
            .list(&simulation.tenant, Time(simulation.now))
            .unwrap(),
        []
    );
    simulation.check_counts();
}

/// How many files and folders are directly in a tier's folder.
fn count_entries(folder: &Folder, tier: &str) -> usize {
    folder.path("data").join(tier).read_dir().unwrap().count()
}

#[test]
fn a_trickle_over_weeks_leaves_few_files() {
    const DAYS: i64 = 14;
    let folder = Folder::new();
    let store = folder.open_store();

    let arrivals = (START..START + DAYS * DAY).step_by(90 * MINUTE as usize);
    for (run, arrival) in (1..).zip(arrivals) {
        append_spans(
            &store,
            &calls(run, &["pay"]),
            DuplicateCheck::Later,
            Time(arrival),
        );
        let a_minute_later = Time(arrival + MINUTE);
        let settled = store
            .engine
            .settle(SettleScope::Ready, a_minute_later)
            .unwrap();
        assert_eq!(settled.runs, 1);
        apply_retention(
            &store,
            &store.settings.retention(),
            PassMode::Scheduled,
            a_minute_later,
        );
    }

    for tier in ["hot", "payloads"] {
        let segments = count_entries(&folder, tier);
        assert!(segments < 24, "{tier} has {segments} segments");
    }
    assert_eq!(count_entries(&folder, "batches"), 0);
    assert_eq!(count_entries(&folder, "cold"), DAYS as usize);
}
