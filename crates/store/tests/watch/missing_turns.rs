//! A rule that looks back cannot be told once an earlier turn has gone.

use serde_json::{Value, json};
use untaken_findings::CheckOutcome;
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::Time;
use untaken_retention::RetentionConfig;
use untaken_store::admin::{RepairMode, repair};
use untaken_store::{DuplicateCheck, OpenMode, Options, PassMode, SettleScope, Store};
use untaken_testkit::spans::{self, Span, chat};

use crate::test_store::{NOW, TestStore, requester, run_id};
use crate::watching::{NONE, seconds_later, turn};

/// `get_order` is taken for a read, so its turn has no cold record.
const LOOKED_UP: &str = "name = 'looked up'; action = 'refund'; only_after = 'get_order'";

fn day(number: i64) -> Time {
    seconds_later(number * 86_400)
}

impl TestStore {
    fn with_lookup() -> Self {
        let store = Self::watching(&[LOOKED_UP]);
        store.import(&turn("chat", 1, &["get_order"]));
        store
    }

    fn import_on(&self, now: Time, spans: &[Value]) {
        let mut batch = Batch::new(Limits::default());
        let body = spans::request(spans).into();
        otlp::decode(Signal::Traces, Encoding::Json, body, &mut batch).unwrap();
        let engine = &self.store.engine;
        let report = engine.append(&self.tenant, batch, DuplicateCheck::Later, now);
        report.unwrap();
        engine.settle(SettleScope::All, now).unwrap();
        self.check(SettleScope::All, now);
    }

    fn expire_on(&self, now: Time) {
        let config = RetentionConfig::default();
        let actions = &self.store.settings.rules().actions;
        let retention = &self.store.retention;
        let report = retention.apply(&self.tenant, &config, actions, PassMode::Requested, now);
        report.unwrap();
    }

    fn may_lack_turn_before(&self, number: u64) -> bool {
        let engine = &self.store.engine;
        let answer = engine.may_lack_earlier_turn(&self.tenant, run_id(number));
        answer.unwrap()
    }

    fn catalog(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.folder.path().join("catalog.sqlite")).unwrap()
    }

    fn marks(&self) -> Vec<String> {
        let catalog = self.catalog();
        let mut select = catalog.prepare("SELECT kind FROM missing_turns").unwrap();
        let kinds = select.query_map([], |row| row.get(0)).unwrap();
        kinds.map(Result::unwrap).collect()
    }

    /// Overwrites each file in the subfolder, or one file of each segment, and opens the store afresh.
    fn damage(self, subfolder: &str, file_in_segment: Option<&str>) -> Self {
        let Self {
            store,
            tenant,
            folder,
        } = self;
        drop(store);
        for entry in folder.path().join(subfolder).read_dir().unwrap() {
            let mut path = entry.unwrap().path();
            path.extend(file_in_segment);
            std::fs::write(path, "damaged").unwrap();
        }
        Self {
            store: Store::open(folder.path(), OpenMode::Write, Options::default()).unwrap(),
            tenant,
            folder,
        }
    }

    fn repair(&self) {
        let monitor = Default::default();
        repair(&self.store, RepairMode::Apply, &requester(), &monitor).unwrap();
    }

    #[track_caller]
    fn assert_refund_is_undetermined(&self, now: Time) {
        // What is left of the earlier turn may be undetermined too.
        self.store.engine.settle(SettleScope::All, now).unwrap();
        self.check(SettleScope::All, now);
        let count = || self.checks("looked up", CheckOutcome::Undetermined);
        let count_before = count();
        self.import_on(now, &turn("chat", 2, &["refund"]));
        assert_eq!(self.violations(), NONE);
        assert_eq!(count(), count_before + 1);
        assert!(self.may_lack_turn_before(2));
    }
}

#[test]
fn a_turn_after_an_erased_one_is_undetermined() {
    let store = TestStore::with_lookup();
    store.erase(1);
    store.assert_refund_is_undetermined(NOW);
}

#[test]
fn a_stored_turn_is_no_violation_when_it_is_checked_again_after_an_erasure() {
    let store = TestStore::with_lookup();
    store.import(&turn("chat", 2, &["refund"]));
    store.erase(1);
    store.watch(&[LOOKED_UP, "never = 'drop_table'"]);
    store.check(SettleScope::All, NOW);

    assert_eq!(store.violations(), NONE);
    assert_eq!(store.checks("looked up", CheckOutcome::Undetermined), 1);
}

#[test]
fn an_erasure_excuses_neither_an_earlier_turn_nor_another_session() {
    let store = TestStore::watching(&[LOOKED_UP]);
    store.import(&turn("chat", 2, &["get_order"]));
    store.erase(2);
    store.import(&[turn("chat", 1, &["refund"]), turn("other", 3, &["refund"])].concat());

    assert_eq!(store.violations(), ["looked up [1, 3]"]);
    assert!(!store.may_lack_turn_before(1));
    assert!(!store.may_lack_turn_before(3));
}

#[test]
fn a_turn_after_an_expired_one_is_undetermined() {
    let store = TestStore::with_lookup();
    store.expire_on(day(91));
    assert_eq!(store.marks(), ["removed"]);
    store.assert_refund_is_undetermined(day(91));
}

#[test]
fn a_late_span_of_an_expired_turn_does_not_hide_that_it_is_missing() {
    let store = TestStore::watching(&[LOOKED_UP]);
    store.import(&turn("chat", 1, &["get_order", "send_email"]));
    store.expire_on(day(91));
    store.import_on(day(91), &[chat(9, json!({})).in_run(1)]);
    store.assert_refund_is_undetermined(day(91));
}

#[test]
fn a_mark_lasts_as_long_as_a_later_turn_and_then_goes() {
    let store = TestStore::with_lookup();
    store.erase(1);
    store.import_on(day(20), &turn("chat", 2, &["get_order"]));
    for number in [40, 80, 109] {
        store.expire_on(day(number));
        assert!(store.may_lack_turn_before(2));
    }

    for number in [111, 150] {
        store.expire_on(day(number));
    }
    assert_eq!(store.marks(), NONE);
}

#[test]
fn erasure_leaves_only_a_few_bits_of_the_sessions_hash() {
    // The turn is hot, or has only a cold record.
    for erased_on in [0, 91] {
        let store = TestStore::watching(&[LOOKED_UP]);
        store.import(&turn("chat", 1, &["get_order", "send_email"]));
        store.expire_on(day(erased_on));
        store.erase(1);
        assert_eq!(store.marks(), ["erased"]);

        let catalog = store.catalog();
        let sql = "SELECT tag, residue FROM missing_turns, gone";
        let read = |row: &rusqlite::Row<'_>| Ok((row.get::<_, u32>(0)?, row.get::<_, Vec<u8>>(1)?));
        let (short_tag, residue) = catalog.query_row(sql, [], read).unwrap();
        assert!(short_tag < 1 << 20);
        let mut words = residue.windows(4).map(|bytes| bytes.try_into().unwrap());
        assert!(!words.any(|word| u32::from_le_bytes(word) % (1 << 20) == short_tag));

        store.assert_refund_is_undetermined(day(erased_on));
    }
}

#[test]
fn a_turn_that_arrives_near_a_lost_batch_is_undetermined() {
    let store = TestStore::watching(&[LOOKED_UP]);
    store.append(&turn("chat", 1, &["get_order"]));
    let store = store.damage("batches", None);
    store.repair();
    store.assert_refund_is_undetermined(NOW);

    store.import_on(day(2), &turn("other", 3, &["refund"]));
    assert_eq!(store.violations(), ["looked up [3]"]);
    store.import_on(day(2), &turn("chat", 4, &["refund"]));
    assert_eq!(store.violations(), ["looked up [3]"]);
    assert!(store.may_lack_turn_before(4));
}

#[test]
fn a_turn_that_arrives_near_a_run_whose_session_was_lost_is_undetermined() {
    let store = TestStore::with_lookup()
        .damage("hot", Some("runs.parquet"))
        .damage("payloads", None);
    store.repair();
    store.assert_refund_is_undetermined(NOW);
}
