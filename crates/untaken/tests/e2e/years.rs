//! Eight years of a store, on a clock of the test's own, against a model of what was sent.

use std::sync::Arc;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::{Value, json};
use untaken_assembly::Rules;
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Aggregate, RunId, Status, Tenant, Time};
use untaken_retention::{Keeping, Pin};
use untaken_store::*;

use crate::harness::{Folder, files_under};
use crate::spans::*;

const MINUTE: i64 = 60_000_000_000;
const DAY: i64 = 1440 * MINUTE;
const START: i64 = 1_790_000_000_000_000_000;

#[derive(Default)]
struct Sent {
    id: RunId,
    arrived: i64,
    last_arrived: i64,
    spans: Vec<Value>,
    actions: i64,
    has_write: bool,
    /// The position of a failed action, and whether all before it must have been kept.
    failure: Option<(usize, bool)>,
    pinned_until: i64,
    is_held: bool,
    is_erased: bool,
}

struct World {
    folder: Folder,
    store: Option<Arc<Store>>,
    tenant: Tenant,
    keeping: Keeping,
    random: StdRng,
    now: i64,
    runs: Vec<Sent>,
    records: u64,
}

impl World {
    fn store(&self) -> &Store {
        self.store.as_ref().unwrap()
    }

    fn asked(&self) -> Asked {
        Asked {
            by: "test".into(),
            at: Time(self.now),
        }
    }

    fn restart(&mut self) {
        let rules = Rules {
            actions: toml::from_str("read = ['look']\nirreversible = ['pay']").unwrap(),
            ..Rules::default()
        };
        self.store = None;
        self.store = Some(
            Store::open(
                &self.folder.path("data"),
                Access::Write,
                Options {
                    rules: rules.into(),
                    ..self.folder.options()
                },
            )
            .unwrap()
            .into(),
        );
    }

    fn send(&mut self, spans: &[Value]) {
        let (mut batch, repeats) = (
            Batch::new(Limits::default()),
            if self.random.random() {
                Repeats::Now
            } else {
                Repeats::Later
            },
        );
        otlp::decode(
            Signal::Traces,
            Encoding::Json,
            request(spans).into(),
            &mut batch,
        )
        .unwrap();
        self.store()
            .append(&self.tenant, batch, repeats, Time(self.now))
            .unwrap();
        self.records += spans.len() as u64;
    }

    fn arrive(&mut self) {
        let (number, has_write) = (self.runs.len() as u64 + 1, self.random.random_bool(0.2));
        let names = &["look", "look", "pay"][..2 + usize::from(has_write)];
        let (id, spans, arrived) = (
            RunId::from_hex(&run_id(number)).unwrap(),
            calls(number, names),
            self.now,
        );
        self.send(&spans);
        self.runs.push(Sent {
            id,
            arrived,
            last_arrived: arrived,
            spans,
            actions: names.len() as i64,
            has_write,
            ..Sent::default()
        });
    }

    /// One of the last few, if the store must still remember it.
    fn recent(&mut self) -> Option<usize> {
        let at = self
            .runs
            .len()
            .checked_sub(self.random.random_range(1..12))?;
        Some(at).filter(|&at| self.now - self.runs[at].arrived < 90 * DAY)
    }

    fn step(&mut self) {
        self.now += if self.random.random() {
            self.random.random_range(0..40 * MINUTE)
        } else {
            self.random.random_range(0..24 * DAY)
        };
        (0..self.random.random_range(0..4)).for_each(|_| self.arrive());
        match (self.random.random_range(0..20), self.recent()) {
            (0..4, Some(at)) => self.send(&self.runs[at].spans.clone()[1..]),
            (4..9, Some(at)) if self.runs[at].failure.is_none() => {
                let late = tool(50, "look", json!({}), json!("no"))
                    .failing("timed out")
                    .in_run(at as u64 + 1);
                self.send(std::slice::from_ref(&late));
                let run = &mut self.runs[at];
                (run.actions, run.last_arrived) = (run.actions + 1, self.now);
                run.failure = Some((
                    run.actions as usize,
                    run.has_write || self.now - run.arrived < 60 * MINUTE,
                ));
                run.spans.push(late);
            }
            (9..11, Some(at)) if !self.runs[at].is_erased => {
                let (run_id, hold, until) = (
                    self.runs[at].id,
                    self.random.random_bool(0.3),
                    self.now + self.random.random_range(0..900 * DAY),
                );
                let pin = Pin {
                    run_id,
                    payloads: false,
                    hold,
                    until: Some(Time(until)),
                    rule: None,
                };
                if self.store().pin(&self.tenant, pin, &self.asked()).is_ok() {
                    (self.runs[at].pinned_until, self.runs[at].is_held) = (until, hold);
                }
            }
            (11, Some(recent)) => {
                let at = if self.random.random() {
                    recent
                } else {
                    self.random.random_range(0..self.runs.len())
                };
                let erased = self
                    .store()
                    .erase(
                        &self.tenant,
                        &[self.runs[at].id],
                        None,
                        false,
                        &self.asked(),
                    )
                    .unwrap();
                let run = &mut self.runs[at];
                assert_eq!(
                    erased.held.len() == 1,
                    run.is_held && run.pinned_until > self.now
                );
                run.is_erased |= erased.held.is_empty();
            }
            (12..14, _) => self.restart(),
            _ => {}
        }
        let (which, mode) = if self.random.random_bool(0.3) {
            (Which::All, Mode::Now)
        } else {
            (Which::Ripe, Mode::Scheduled)
        };
        self.store().settle(which, Time(self.now)).unwrap();
        self.store()
            .tend(
                &self.tenant,
                &self.keeping,
                &self.store().rules().actions,
                mode,
                Time(self.now),
            )
            .unwrap();
    }

    fn check_counts(&self) {
        let it = self.store().counts(&self.tenant).unwrap();
        assert_eq!(
            [
                it.received,
                it.pending
                    + it.stored
                    + it.duplicate
                    + it.rejected
                    + it.sampled_out
                    + it.expired
                    + it.erased
            ],
            [self.records; 2]
        );
        let unique: u64 = self.runs.iter().map(|run| run.spans.len() as u64).sum();
        assert!(it.pending > 0 || it.received - it.duplicate == unique);

        let mut counted = [0; 3];
        let mut count = |batch: arrow::array::RecordBatch| {
            for row in rows::<Aggregate>(&batch).unwrap() {
                counted = [
                    counted[0] + row.runs,
                    counted[1] + row.calls,
                    counted[2] + row.calls * i64::from(row.status == Some(Status::Failed)),
                ];
            }
            true
        };
        self.store()
            .stream(&self.tenant, &untaken_model::STREAMED[0], &mut count)
            .unwrap();
        let failures = self.runs.iter().filter(|run| run.failure.is_some()).count();
        assert_eq!(
            counted,
            [
                self.runs.len() as i64,
                self.runs.iter().map(|run| run.actions).sum(),
                failures as i64
            ]
        );
    }

    fn check_runs(&self) {
        let position = self
            .store()
            .position(&self.tenant, self.keeping.clone(), Time(self.now))
            .unwrap();
        assert!(
            position.records.pending > 0
                || [
                    position.payloads.overdue,
                    position.hot.overdue,
                    position.cold.overdue
                ] == [0; 3]
        );
        let cold_from = self.keeping.retention.cold.before(Time(self.now)).0;
        for sent in &self.runs {
            let (run, is_young) = (
                self.store().run(&self.tenant, sent.id).ok(),
                self.now - sent.arrived < 90 * DAY,
            );
            let has = |test: &dyn Fn(&untaken_model::Action) -> bool| {
                run.iter().flat_map(|run| &run.actions).any(test)
            };
            let is_pinned = sent.pinned_until > self.now && !sent.is_erased;
            match sent.has_write {
                true if sent.arrived > cold_from || is_pinned => {
                    assert!(has(&|it| it.name == "pay"), "{} lost its write", sent.id)
                }
                _ if sent.last_arrived <= cold_from && !is_pinned => {
                    assert!(!has(&|_| true), "{} outlived its time", sent.id)
                }
                _ => {}
            }
            if sent.is_erased {
                assert!(!has(&|it| it
                    .args_digest
                    .as_deref()
                    .is_some_and(|it| it != "<erased>")));
            } else if let Some((position, is_whole)) = sent.failure.filter(|_| is_young) {
                assert!(
                    has(&|it| it.status == Status::Failed && it.position == position as i64),
                    "{} lost its failure",
                    sent.id
                );
                assert!(
                    !is_whole || run.as_ref().unwrap().actions.len() == position,
                    "{} is not whole",
                    sent.id
                );
            } else if is_pinned {
                assert!(has(&|_| true), "{} was pinned", sent.id);
            }
        }
    }
}

#[test]
fn every_record_is_accounted_for_and_no_protected_run_is_lost() {
    let keeping = toml::from_str("[sampling]\nkeep_rate = 0.05").unwrap();
    let (random, tenant) = (StdRng::seed_from_u64(6), Tenant::default());
    let mut world = World {
        folder: Folder::new(),
        store: None,
        tenant,
        keeping,
        random,
        now: START,
        runs: Vec::new(),
        records: 0,
    };
    world.restart();
    for step in 0.. {
        world.step();
        world.check_counts();
        let is_over = world.now > START + 8 * 366 * DAY;
        if step % 24 == 0 || is_over {
            world.check_runs();
        }
        if is_over {
            break;
        }
    }
    let (store, tenant) = (world.store(), &world.tenant);
    let counts = store.counts(tenant).unwrap();
    assert!(
        [
            counts.duplicate,
            counts.sampled_out,
            counts.expired,
            counts.erased
        ]
        .iter()
        .all(|&it| it > 10),
        "{counts:?}"
    );
    assert_eq!(store.verify(tenant, None, &[]).unwrap().faults, [""; 0]);
    assert_eq!(
        store
            .sampling_reviews(tenant, &world.keeping.sampling, Time(world.now))
            .unwrap()[0],
        "it has not changed for 90 days or more"
    );

    let end = Time(world.now + 8 * 366 * DAY);
    store.trust_clock(end).unwrap();
    store
        .settle(Which::All, end)
        .and_then(|_| {
            store.tend(
                tenant,
                &world.keeping,
                &store.rules().actions,
                Mode::Now,
                end,
            )
        })
        .unwrap();
    let left = ["batches", "payloads", "hot", "pinned", "cold"]
        .map(|tier| files_under(&world.folder.path("data").join(tier)).len());
    assert_eq!((left, store.counts(tenant).unwrap().stored), ([0; 5], 0));
    world.check_counts();
}

#[test]
fn a_review_is_asked_for_when_the_volume_has_shifted() {
    let keeping = toml::from_str("[sampling]\nkeep_rate = 0.5").unwrap();
    let (random, tenant) = (StdRng::seed_from_u64(0), Tenant::default());
    let mut world = World {
        folder: Folder::new(),
        store: None,
        tenant,
        keeping,
        random,
        now: START - DAY,
        runs: Vec::new(),
        records: 0,
    };
    world.restart();
    let mut week = |runs: u64, day: i64| {
        let at = (day * DAY / 1_000_000) as u64;
        world.send(&Vec::from_iter((0..runs).map(|run| {
            agent()
                .during(at, at + 1)
                .in_run(1 + run + 1000 * day as u64)
        })));
        let (store, now) = (world.store(), Time(START + (day - 1) * DAY));
        store
            .settle(Which::All, now)
            .and_then(|_| {
                store.tend(
                    &world.tenant,
                    &world.keeping,
                    &store.rules().actions,
                    Mode::Now,
                    now,
                )
            })
            .unwrap();
        store
            .sampling_reviews(
                &world.tenant,
                &world.keeping.sampling,
                Time(START + (day + 1) * DAY),
            )
            .unwrap()
    };
    assert_eq!([week(60, 0), week(110, 20)], [[""; 0]; 2]);
    assert_eq!(
        week(120, 40),
        ["the last week had 120 runs, and the policy's first had 60"]
    );
}

#[test]
fn a_trickle_over_weeks_leaves_few_files() {
    let (folder, tenant) = (Folder::new(), Tenant::default());
    let store = Store::open(&folder.path("data"), Access::Write, folder.options()).unwrap();
    let (days, mut arrived) = (14, 0);
    for now in (START..START + days * DAY).step_by(90 * MINUTE as usize) {
        let mut batch = Batch::new(Limits::default());
        arrived += 1;
        otlp::decode(
            Signal::Traces,
            Encoding::Json,
            request(&calls(arrived, &["pay"])).into(),
            &mut batch,
        )
        .unwrap();
        store
            .append(&tenant, batch, Repeats::Later, Time(now))
            .unwrap();
        assert_eq!(
            store.settle(Which::Ripe, Time(now + MINUTE)).unwrap().runs,
            1
        );
        store
            .tend(
                &tenant,
                &store.keeping(),
                &store.rules().actions,
                Mode::Scheduled,
                Time(now + MINUTE),
            )
            .unwrap();
    }
    let objects = |tier: &str| folder.path("data").join(tier).read_dir().unwrap().count() as i64;
    assert!(
        objects("hot") < 24 && objects("payloads") < 24,
        "{} segments for {arrived} runs",
        objects("hot")
    );
    assert_eq!([objects("batches"), objects("cold")], [0, days]);
}
