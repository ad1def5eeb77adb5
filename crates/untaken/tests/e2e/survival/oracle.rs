//! Sends numbered runs, remembers which were acknowledged, and checks a store against that. It
//! sees the store only from outside.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde_json::{Value, json};
use untaken_testkit::spans::{Span, agent, own, request, run_id, tool};

use super::api::{call_api, maintain, try_post};
use crate::harness::{Address, Folder, Server, files_under, items, text};

/// Under this configuration most of the runs that only read are sampled out at once.
pub(super) const SAMPLING: &str =
    "[actions]\nread = ['get_*']\n[sampling]\nkeep_rate = 0.3\ngrace = '0s'\n";

const SPANS_PER_RUN: usize = 3;
const CALLS_PER_RUN: usize = 2;

/// How many rows of each kind each run has. The totals of the aggregates are given as run 0.
const ROW_COUNTS_SQL: &str = "
    SELECT 'span' AS what, run_id, count(*) AS times FROM spans GROUP BY run_id
    UNION ALL SELECT 'cold', run_id, count(*) FROM cold_actions GROUP BY run_id
    UNION ALL SELECT kind, run_id, count(*) FROM ledger WHERE kind IN ('policy', 'erasure') GROUP BY kind, run_id
    UNION ALL SELECT 'runs', '0', sum(runs) FROM aggregates
    UNION ALL SELECT 'calls', '0', sum(calls) FROM aggregates";

/// The other runs only read, and may be sampled out.
pub(super) fn makes_payment(run: u64) -> bool {
    run % 2 == 1
}

fn spans_of(run: u64) -> [Value; SPANS_PER_RUN] {
    let first_call = tool(2, "get_bill", json!({}), json!("ok"));
    let second_call = if makes_payment(run) {
        let payment = json!({
            "gen_ai.tool.name": "pay",
            "effect": "irreversible",
            "policy.outcome": "allow",
            "result.status": "success",
        });
        own(3, 1, "action", payment)
    } else {
        tool(3, "get_terms", json!({}), json!("ok"))
    };
    [first_call, second_call, agent()].map(|span| span.in_run(run))
}

/// The runs for which one kind of request was made. A request that was tried and not acknowledged
/// may or may not have taken effect.
#[derive(Default)]
struct RequestLog {
    tried: Mutex<BTreeSet<u64>>,
    acknowledged: Mutex<BTreeSet<u64>>,
}

impl RequestLog {
    fn post(&self, run: u64, address: &Address, path: &str, body: &str) -> bool {
        self.tried.lock().unwrap().insert(run);
        let is_acknowledged = try_post(address, path, body);
        if is_acknowledged {
            self.acknowledged.lock().unwrap().insert(run);
        }
        is_acknowledged
    }

    fn tried(&self) -> BTreeSet<u64> {
        self.tried.lock().unwrap().clone()
    }

    fn acknowledged(&self) -> BTreeSet<u64> {
        self.acknowledged.lock().unwrap().clone()
    }
}

/// What may have left the hot tier, besides the runs that were sampled out or erased.
#[derive(Clone, Copy, PartialEq)]
enum Expiry {
    None,
    AnyRun,
}

/// Each method that makes requests returns whether they were all acknowledged.
#[derive(Default)]
pub(super) struct Oracle {
    sends: RequestLog,
    erasures: RequestLog,
}

impl Oracle {
    pub(super) fn send(&self, address: &Address, run: u64) -> bool {
        self.sends
            .post(run, address, "/v1/traces", &request(&spans_of(run)))
    }

    pub(super) fn acknowledged_runs(&self) -> BTreeSet<u64> {
        self.sends.acknowledged()
    }

    /// Erases the latest acknowledged payment that nobody has tried to erase, if there is one.
    pub(super) fn erase_one(&self, address: &Address) -> bool {
        let not_erased = &self.sends.acknowledged() - &self.erasures.tried();
        let Some(run) = not_erased.into_iter().rfind(|&run| makes_payment(run)) else {
            return true;
        };
        let body = json!({ "run": run_id(run) }).to_string();
        self.erasures.post(run, address, "/api/v1/erase", &body)
    }

    /// Sends each unacknowledged run again, as an exporter would. It may have been stored already.
    pub(super) fn resend_unacknowledged(&self, address: &Address) -> bool {
        for run in &self.sends.tried() - &self.sends.acknowledged() {
            if !self.send(address, run) {
                return false;
            }
        }
        true
    }

    /// Asserts that the store has exactly what was acknowledged. The server must be sound, and its
    /// configuration must let nothing more expire.
    #[track_caller]
    pub(super) fn check(&self, folder: &Folder, server: &Server) {
        self.check_store(folder, server, Expiry::None);
    }

    /// Like [`Self::check`], for a store in which any run may have left the hot tier.
    #[track_caller]
    pub(super) fn check_after_expiry(&self, folder: &Folder, server: &Server) {
        self.check_store(folder, server, Expiry::AnyRun);
    }

    #[track_caller]
    fn check_store(&self, folder: &Folder, server: &Server, expiry: Expiry) {
        assert!(
            self.resend_unacknowledged(&server.address),
            "{}",
            folder.log()
        );
        let report = maintain(server);
        assert_eq!(call_api(server, "verify", json!({}))["faults"], json!([]));

        let counts = call_api(server, "sql", json!({ "sql": ROW_COUNTS_SQL }));
        let sent = self.sends.acknowledged();
        assert_counts(&counts, "runs", sent.len());
        assert_counts(&counts, "calls", CALLS_PER_RUN * sent.len());

        let payments: BTreeSet<u64> = sent
            .iter()
            .copied()
            .filter(|&run| makes_payment(run))
            .collect();
        assert_eq!(assert_counts(&counts, "cold", 1), payments);
        assert_eq!(assert_counts(&counts, "policy", 1), payments);

        let erased = assert_counts(&counts, "erasure", 1);
        assert!(
            self.erasures.acknowledged().is_subset(&erased),
            "{erased:?} were erased"
        );
        assert!(
            erased.is_subset(&self.erasures.tried()),
            "{erased:?} were erased"
        );

        let hot = assert_counts(&counts, "span", SPANS_PER_RUN);
        assert!(hot.is_subset(&(&sent - &erased)), "{hot:?} are there");
        if expiry == Expiry::None {
            assert!((&payments - &erased).is_subset(&hot), "{hot:?} are there");
        }

        assert_records_add_up(&report["records"], hot.len(), sent.len());
        assert!(files_under(&folder.path("data/batches")).is_empty());
    }
}

/// Asserts that each run that has rows of this kind has `expected` of them, and returns those runs.
#[track_caller]
fn assert_counts(counts: &Value, kind: &str, expected: usize) -> BTreeSet<u64> {
    let mut runs = BTreeSet::new();
    for row in items(counts) {
        if row["what"] != kind {
            continue;
        }
        assert_eq!(row["times"].as_u64().unwrap_or(0), expected as u64, "{row}");
        // A run's number is the lower half of its id.
        runs.insert(u128::from_str_radix(text(&row["run_id"]), 16).unwrap() as u64);
    }
    runs
}

#[track_caller]
fn assert_records_add_up(records: &Value, hot_runs: usize, sent_runs: usize) {
    let count = |name: &str| records[name].as_u64().unwrap() as usize;
    let distinct = count("stored") + count("sampled_out") + count("expired") + count("erased");
    assert_eq!(count("stored"), SPANS_PER_RUN * hot_runs);
    assert_eq!(distinct, SPANS_PER_RUN * sent_runs);
    assert_eq!(count("received"), distinct + count("duplicate"));
}
