//! What a change of settings, or of the clock, does to stored runs.

use serde_json::{Value, json};
use untaken_ingest::otlp::{self, Encoding, Signal};
use untaken_ingest::{Batch, Limits};
use untaken_model::{Tenant, Time};
use untaken_store::{Access, Mode, Repeats, Store, Which};

use crate::harness::{Folder, JSON, items};
use crate::privacy::{assert_hidden, everything};
use crate::spans::*;

const DAY: i64 = 86_400_000_000_000;
const START: i64 = 1_790_000_000_000_000_000;
const RUNS: &str = "SELECT count(*) FROM runs";

#[test]
fn a_file_that_omits_a_section_leaves_it_as_it_was() {
    let folder = Folder::with_config("[retention]\nhot = 'forever'");
    folder
        .import(&calls(1, &["get_order"]))
        .write("data/untaken.toml", "[actions]\nread = ['get_*']");
    let retention = folder
        .serve()
        .post("/api/v1/retention", &[JSON], "{}")
        .json();
    assert_eq!(retention["keeping"]["retention"]["hot"], "forever");
}

#[test]
fn a_setting_that_deletes_sooner_waits_for_a_yes() {
    for (setting, would_go) in [
        (
            "[retention]\npayloads = '0s'\nhot = '0s'",
            "Would delete 3 runs from the hot tier",
        ),
        (
            "[actions]\nread = ['*']\n[sampling]\nkeep_rate = 0.0\ngrace = '0s'",
            "Sampling would keep 1 of 3 runs",
        ),
    ] {
        let folder = Folder::new();
        folder.import(&Vec::from_iter(
            (1..=3).flat_map(|run| calls(run, &["get_order"])),
        ));
        folder.write("data/untaken.toml", setting);
        let server = folder.serve();
        server
            .post("/api/v1/maintain", &[JSON, server.owner()], "{}")
            .says(200, "");
        server
            .get("/metrics")
            .says(200, "untaken_maintenance_waiting{for=\"deletion\"} 1");
        crate::fleet::until("the log says so", || {
            folder.log().contains("maintain --yes")
        });
        folder.run(&["doctor"]).prints(1, "maintain --yes");
        folder
            .run(&["maintain"])
            .prints(2, would_go)
            .fails(2, "give --yes");
        assert_eq!(folder.rows(RUNS), ["3"]);

        folder.run(&["maintain", "--yes"]).ok();
        assert_ne!(folder.rows(RUNS), ["3"]);
        server
            .get("/metrics")
            .says(200, "untaken_maintenance_waiting{for=\"deletion\"} 0");
    }
}

#[test]
fn an_empty_store_takes_its_settings_at_once() {
    let folder = Folder::with_config("[retention]\npayloads = '0s'\nhot = '0s'");
    folder
        .import(&calls(1, &["get_order"]))
        .run(&["maintain"])
        .ok();
    assert_eq!(folder.rows(RUNS), ["0"]);
}

/// A store on a clock of the test's own, which counts days.
struct Clocked(Store);

impl Clocked {
    fn new(folder: &Folder) -> Self {
        Self(Store::open(&folder.path("data"), Access::Write, folder.options()).unwrap())
    }

    fn send(&self, day: i64, spans: &[Value]) {
        let (mut batch, now) = (Batch::new(Limits::default()), Time(START + day * DAY));
        otlp::decode(
            Signal::Traces,
            Encoding::Json,
            request(spans).into(),
            &mut batch,
        )
        .unwrap();
        self.0
            .append(&Tenant::default(), batch, Repeats::Later, now)
            .unwrap();
        self.0.settle(Which::All, now).unwrap();
    }

    /// How many runs lose their payloads, and how many their rows.
    fn expired_on(&self, day: i64) -> [u64; 2] {
        let (store, now) = (&self.0, Time(START + day * DAY));
        let tended = store
            .tend(
                &Tenant::default(),
                &store.keeping(),
                &store.rules().actions,
                Mode::Now,
                now,
            )
            .unwrap();
        [tended.payloads_expired, tended.hot_expired]
    }
}

#[test]
fn a_clock_that_is_wildly_wrong_deletes_nothing() {
    let folder = Folder::new();
    let store = Clocked::new(&folder);
    store.send(0, &calls(1, &["get_order"]));
    assert_eq!(store.expired_on(3650), [0, 0]);
    store.send(-3650, &calls(2, &["get_order"]));
    assert_eq!(store.expired_on(1), [0, 0]);

    store.0.trust_clock(Time(START + 3650 * DAY)).unwrap();
    assert_eq!(store.expired_on(3650)[1], 2);
}

#[test]
fn payloads_expire_from_a_runs_last_span() {
    let (folder, spans) = (Folder::new(), calls(1, &["get_order", "issue_refund"]));
    let store = Clocked::new(&folder);
    store.send(0, &spans[..1]);
    store.send(13, &spans[1..]);
    assert_eq!([15, 26, 28].map(|day| store.expired_on(day)[0]), [0, 0, 1]);
}

#[test]
fn nothing_that_suggests_a_write_is_guessed_to_be_a_read() {
    let calls = [
        ("query", json!({ "sql": "DELETE FROM users" })),
        ("fetch_then_delete", json!({})),
        ("search_replace", json!({})),
        ("load_funds", json!({ "amount": 50 })),
        ("query", json!({ "sql": "SELECT 1" })),
        ("get_order", json!({})),
    ];
    let spans = calls
        .into_iter()
        .zip(2..)
        .map(|((name, arguments), number)| tool(number, name, arguments, json!("ok")));
    let folder = Folder::new();
    folder.import(&Vec::from_iter(spans.chain([agent()])));
    assert_eq!(
        folder.rows("SELECT position FROM actions WHERE effect = 'read' ORDER BY 1"),
        ["5", "6"]
    );
}

#[test]
fn a_write_that_is_declared_later_reaches_every_reader_and_the_cold_tier() {
    for has_payloads in [true, false] {
        let folder = Folder::new();
        folder
            .import(&calls(1, &["get_cash"]))
            .import(&calls(2, &["get_order"]));
        folder.maintain(if has_payloads {
            ""
        } else {
            "[retention]\npayloads = '0s'"
        });
        folder.write(
            "data/untaken.toml",
            "[actions]\nirreversible = ['get_cash']",
        );
        assert_eq!(
            folder.rows("SELECT name FROM actions WHERE effect = 'irreversible'"),
            ["get_cash"]
        );
        folder.run(&["show", RUN]).prints(0, "point of commitment");
        let diff = folder.serve().get(&format!(
            "/api/v1/runs/{RUN}/diff/{}?writes=true",
            run_id(2)
        ));
        diff.says(200, "get_cash");
        folder.run(&["maintain"]).ok();
        assert_eq!(folder.rows("SELECT name FROM cold_actions"), ["get_cash"]);
        folder.run(&["verify"]).ok();
    }
}

fn badge_run() -> [Value; 3] {
    let usage = json!({ "gen_ai.request.model": "small", "gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 0 });
    [
        chat(2, usage),
        tool(3, "get_door", json!({ "badge": "BDG-99812" }), json!("ok")),
        agent(),
    ]
}

#[test]
fn a_stricter_privacy_rule_masks_stored_runs_after_a_yes() {
    let folder = Folder::new();
    folder
        .import(&badge_run())
        .write("data/untaken.toml", "[privacy]\nsensitive = ['badge']");
    folder.run(&["maintain"]).fails(2, "stricter [privacy]");
    assert!(folder.rows("SELECT args FROM actions")[0].contains("BDG-99812"));
    folder.run(&["maintain", "--yes"]).ok();
    assert_hidden(&everything(&folder, true), &["BDG-99812"]);
    assert_eq!(
        items(
            &folder
                .run(&["runs", "--find", "BDG-99812", "--json"])
                .json()
        )
        .len(),
        1
    );
}

#[test]
fn a_run_gets_a_cost_once_and_nothing_that_reopens_it_reprices_or_unmasks_it() {
    let prices = |input: u32| format!("[prices]\nsmall = {{ input = {input}.0, output = 0.0 }}\n");
    let folder = Folder::with_config("[privacy]\nsensitive = ['badge']");
    folder.import(&badge_run()).maintain(&prices(1000));
    let look = || {
        folder.rows(
            "SELECT cost, (SELECT sum(cost) FROM aggregates) AS total, args FROM runs, actions",
        )
    };
    let before = look();
    assert!(
        before[0].starts_with("1.0 1.0 ") && !before[0].contains("BDG"),
        "{before:?}"
    );

    folder.maintain(&(prices(10) + "[privacy]"));
    let server = folder.serve();
    server
        .post(
            "/api/v1/notes",
            &[JSON],
            json!({ "run": RUN, "label": "good" }).to_string(),
        )
        .says(200, "");
    server.send(&[span(9, 1, "late", json!({}))]);
    assert_eq!(look(), before);
    folder.run(&["maintain"]).ok();
    assert_eq!(look(), before);
}
