//! A read of a period skips the segments of other times, and still finds every run that it should.

use serde_json::{Value, json};
use untaken_model::{Tenant, Time};
use untaken_store::{DuplicateCheck, RunsNeeded, SettleScope, Store};
use untaken_testkit::spans::{Span, calls, run_id};

use crate::harness::{Folder, append_spans, items, text};

const MINUTE: i64 = 60_000_000_000;
const DAY: i64 = 24 * 60 * MINUTE;

fn now() -> Time {
    jiff::Timestamp::now().into()
}

/// A run with one call, in a session named after that call. Zero stands for no time.
fn run_at(number: u64, name: &str, start: i64) -> Vec<Value> {
    let at_start = |span: Value| {
        span.set("startTimeUnixNano", start.to_string())
            .set("endTimeUnixNano", start.to_string())
            .with(json!({ "gen_ai.conversation.id": name }))
    };
    calls(number, &[name]).into_iter().map(at_start).collect()
}

/// Each run is in a segment of its own, and they have all just arrived.
fn folder_with_four_times() -> Folder {
    let folder = Folder::new();
    let store = folder.open_store();
    let starts = [
        ("old", now().0 - 30 * DAY),
        ("recent", now().0 - MINUTE),
        ("future", now().0 + 30 * DAY),
        ("timeless", 0),
    ];
    for (number, (name, start)) in (1..).zip(starts) {
        append_spans(
            &store,
            &run_at(number, name, start),
            DuplicateCheck::Later,
            now(),
        );
        store.engine.settle(SettleScope::All, now()).unwrap();
    }
    folder
}

/// Any read of the segment then fails.
fn delete_tables_of_old_run(folder: &Folder) {
    let sql = "SELECT name FROM segments WHERE tier = 'hot' ORDER BY segment LIMIT 1";
    let name: String = folder
        .open_catalog()
        .query_row(sql, [], |row| row.get(0))
        .unwrap();
    std::fs::remove_dir_all(folder.path(&format!("data/hot/{name}"))).unwrap();
}

/// `$recent` stands for a condition on a time: in the last hour, or later.
fn check(folder: &Folder, cases: &[(&str, &str)]) {
    for (statement, expected) in cases {
        let statement = statement.replace("$recent", "> now() - interval '1 hour'");
        let mut names = folder.rows(&statement);
        names.sort();
        assert_eq!(names.join(" "), *expected, "{statement}");
    }
}

#[test]
fn a_statement_about_a_period_reads_no_other_segment() {
    let folder = folder_with_four_times();
    delete_tables_of_old_run(&folder);
    check(
        &folder,
        &[
            (
                "SELECT session FROM runs WHERE started_at $recent",
                "future recent",
            ),
            (
                "SELECT name FROM actions WHERE now() - interval '1 day' <= started_at AND started_at < now()",
                "recent",
            ),
            (
                "SELECT session FROM runs WHERE started_at BETWEEN now() AND '2200-01-01'",
                "future",
            ),
            (
                "SELECT name FROM runs r JOIN actions USING (run_id) WHERE r.started_at $recent",
                "future recent",
            ),
            (
                "SELECT name FROM runs r LEFT JOIN actions USING (run_id) WHERE r.started_at $recent",
                "future recent",
            ),
            (
                "SELECT name FROM actions WHERE run_id IN (SELECT run_id FROM runs WHERE started_at $recent)",
                "future recent",
            ),
            (
                "SELECT sum(runs) FROM aggregates WHERE hour < now() - interval '2 days'",
                "1",
            ),
        ],
    );
    let listed = folder.run(&["runs", "--since", "1h", "--json"]).json();
    let run_ids = Vec::from_iter(items(&listed).iter().map(|run| text(&run["run_id"])));
    assert_eq!(run_ids, [run_id(4), run_id(2)]);
}

#[test]
fn a_statement_that_looks_beyond_its_period_reads_every_segment() {
    check(
        &folder_with_four_times(),
        &[
            (
                "SELECT session FROM runs WHERE started_at < now() - interval '1 day'",
                "old",
            ),
            (
                "SELECT session FROM runs WHERE started_at IS NULL",
                "timeless",
            ),
            (
                "SELECT session FROM runs WHERE NOT started_at $recent",
                "old",
            ),
            (
                "SELECT session FROM runs WHERE started_at $recent OR session = 'old'",
                "future old recent",
            ),
            (
                "SELECT session FROM runs WHERE started_at + interval '40 days' $recent",
                "future old recent",
            ),
            (
                "SELECT (SELECT count(*) FROM actions) FROM runs WHERE started_at $recent",
                "4 4",
            ),
            (
                "SELECT name FROM actions WHERE run_id NOT IN (SELECT run_id FROM runs WHERE started_at $recent)",
                "old timeless",
            ),
            (
                "SELECT name FROM actions a LEFT JOIN runs r ON a.run_id = r.run_id AND r.started_at $recent",
                "future old recent timeless",
            ),
            (
                "SELECT DISTINCT b.session FROM runs a JOIN runs b USING (is_agent) WHERE a.started_at $recent",
                "future old recent timeless",
            ),
            (
                "SELECT total FROM (SELECT run_id, count(*) OVER () AS total FROM actions) JOIN runs USING (run_id) WHERE started_at $recent",
                "4 4",
            ),
            (
                "SELECT total FROM (SELECT started_at, count(*) OVER () AS total FROM runs) WHERE started_at $recent",
                "4 4",
            ),
        ],
    );
}

#[test]
fn a_segment_of_unknown_times_is_read_until_upkeep_has_measured_it() {
    let folder = folder_with_four_times();
    let forget = "UPDATE segments SET earliest = NULL, latest = 9223372036854775807";
    folder.open_catalog().execute(forget, []).unwrap();
    let cases = [(
        "SELECT session FROM runs WHERE started_at $recent",
        "future recent",
    )];
    check(&folder, &cases);

    folder.run(&["maintain"]).ok();
    delete_tables_of_old_run(&folder);
    check(&folder, &cases);
}

/// How many bytes this thread reads from files while it settles a run and takes a snapshot of the last
/// hour. That grows with the rows that SQLite looks at, whether or not it returns them.
#[cfg(target_os = "linux")]
fn bytes_read_with_history(segment_count: u64) -> u64 {
    let folder = Folder::new();
    let store: Store = folder.open_store();
    let add_history = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {segment_count})
         INSERT INTO segments (tenant, tier, name, runs, records, bytes, oldest, unjudged, earliest, latest)
         SELECT 'default', 'hot', printf('%032x', n), 4800, 48000, 0, {day_ago} - n, 0, n, n FROM numbers;
         INSERT INTO files SELECT segment, 'runs', 1, zeroblob(32) FROM segments",
        day_ago = now().0 - DAY
    );
    folder.open_catalog().execute_batch(&add_history).unwrap();
    append_spans(
        &store,
        &run_at(1, "recent", now().0),
        DuplicateCheck::Later,
        now(),
    );

    let bytes_read = || {
        let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap();
        let bytes = counters
            .lines()
            .find_map(|line| line.strip_prefix("rchar: "));
        bytes.unwrap().parse::<u64>().unwrap()
    };
    let before = bytes_read();
    assert_eq!(
        store.engine.settle(SettleScope::All, now()).unwrap().runs,
        1
    );
    let last_hour = RunsNeeded::linked(Time(now().0 - 60 * MINUTE)..Time(i64::MAX));
    store
        .engine
        .snapshot_of(&Tenant::default(), &last_hour)
        .unwrap();
    bytes_read() - before
}

#[test]
#[cfg(target_os = "linux")]
fn a_settle_and_a_snapshot_of_the_last_hour_read_no_more_of_a_long_history() {
    let [short, long] = [100, 100_000].map(bytes_read_with_history);
    assert!(long <= 2 * short, "{long} bytes against {short}");
}
