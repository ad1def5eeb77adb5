//! Sends numbered runs, notes what is acknowledged, and holds a store to that. It knows the store only from outside.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde_json::{Value, json};

use crate::harness::{Address, Folder, JSON, Server, items, text};
use crate::spans::*;

pub(super) const SAMPLING: &str =
    "[actions]\nread = ['get_*']\n[sampling]\nkeep_rate = 0.3\ngrace = '0s'\n";

#[derive(Default)]
struct Asked {
    tried: BTreeSet<u64>,
    acknowledged: BTreeSet<u64>,
}

#[derive(Default)]
pub(super) struct Oracle {
    sent: Mutex<Asked>,
    erased: Mutex<Asked>,
}

/// The others only read, and may be sampled out.
pub(super) fn pays(run: u64) -> bool {
    run % 2 == 1
}

/// Whether it was acknowledged. No answer is as good as a 503, and nothing else is.
pub(crate) fn post(address: &Address, path: &str, body: impl AsRef<str>) -> bool {
    let Ok(mut reply) = address
        .post(path)
        .header(JSON.0, JSON.1)
        .send(body.as_ref())
    else {
        return false;
    };
    let (status, said) = (
        reply.status().as_u16(),
        reply.body_mut().read_to_string().unwrap_or_default(),
    );
    assert!(
        status == 200 || status == 503 && reply.headers().contains_key("retry-after"),
        "{path}: {status} {said}"
    );
    status == 200
}

fn noted(asked: &Mutex<Asked>, run: u64, ask: impl FnOnce() -> bool) -> bool {
    asked.lock().unwrap().tried.insert(run);
    let is_done = ask();
    asked
        .lock()
        .unwrap()
        .acknowledged
        .extend(is_done.then_some(run));
    is_done
}

impl Oracle {
    pub(super) fn send(&self, address: &Address, run: u64) -> bool {
        let payment = json!({ "gen_ai.tool.name": "pay", "effect": "irreversible", "policy.outcome": "allow", "result.status": "success" });
        let last = if pays(run) {
            own(3, 1, "action", payment)
        } else {
            tool(3, "get_terms", json!({}), json!("ok"))
        };
        let spans = [tool(2, "get_bill", json!({}), json!("ok")), last, agent()]
            .map(|span| span.in_run(run));
        noted(&self.sent, run, || {
            post(address, "/v1/traces", request(&spans))
        })
    }

    pub(super) fn acknowledged(&self) -> BTreeSet<u64> {
        self.sent.lock().unwrap().acknowledged.clone()
    }

    /// One that has been acknowledged and that nobody has tried to erase.
    pub(super) fn erase_one(&self, address: &Address) -> bool {
        let is_new = |run: &u64| pays(*run) && !self.erased.lock().unwrap().tried.contains(run);
        let run = self
            .sent
            .lock()
            .unwrap()
            .acknowledged
            .iter()
            .copied()
            .rfind(is_new);
        run.is_none_or(|run| {
            noted(&self.erased, run, || {
                post(
                    address,
                    "/api/v1/erase",
                    json!({ "run": run_id(run) }).to_string(),
                )
            })
        })
    }

    /// As an exporter would. Each may have been stored already.
    pub(super) fn retry(&self, address: &Address) -> bool {
        let waiting = self
            .sent
            .lock()
            .map(|it| &it.tried - &it.acknowledged)
            .unwrap();
        waiting.into_iter().all(|run| self.send(address, run))
    }

    /// The server must be sound, and under a configuration by which nothing more leaves the hot tier.
    #[track_caller]
    pub(super) fn check(&self, folder: &Folder, server: &Server, has_expired: bool) {
        let ask = |route: &str, body: Value| {
            server
                .post(
                    &format!("/api/v1/{route}"),
                    &[JSON, server.owner()],
                    body.to_string(),
                )
                .says(200, "")
                .json()
        };
        assert!(self.retry(&server.address), "{}", folder.log());
        let records = ask("maintain", json!({}))["records"].take();
        assert_eq!(ask("verify", json!({}))["faults"], json!([]));
        let found = ask(
            "sql",
            json!({ "sql": "
            SELECT 'span' AS what, run_id, count(*) AS times FROM spans GROUP BY run_id
            UNION ALL SELECT 'cold', run_id, count(*) FROM cold_actions GROUP BY run_id
            UNION ALL SELECT kind, run_id, count(*) FROM ledger WHERE kind IN ('policy', 'erasure') GROUP BY kind, run_id
            UNION ALL SELECT 'runs', '0', sum(runs) FROM aggregates UNION ALL SELECT 'calls', '0', sum(calls) FROM aggregates" }),
        );
        let each = |what: &str, times: usize| -> BTreeSet<u64> {
            let rows = items(&found).iter().filter(|row| row["what"] == what);
            let rows = rows.inspect(|row| {
                assert_eq!(row["times"].as_u64().unwrap_or(0), times as u64, "{row}")
            });
            rows.map(|row| u128::from_str_radix(text(&row["run_id"]), 16).unwrap() as u64)
                .collect()
        };
        let (sent, erased) = (
            &self.sent.lock().unwrap().acknowledged,
            self.erased.lock().unwrap(),
        );
        let payments = BTreeSet::from_iter(sent.iter().copied().filter(|&run| pays(run)));
        let (hot, gone) = (each("span", 3), each("erasure", 1));
        _ = (each("runs", sent.len()), each("calls", 2 * sent.len()));
        assert_eq!([&each("cold", 1), &each("policy", 1)], [&payments; 2]);
        assert!(
            erased.acknowledged.is_subset(&gone) && gone.is_subset(&erased.tried),
            "{gone:?} were erased"
        );
        assert!(hot.is_subset(&(sent - &gone)), "{hot:?} are there");
        assert!(
            has_expired || (&payments - &gone).is_subset(&hot),
            "{hot:?} are there"
        );

        let count = |name: &str| records[name].as_u64().unwrap() as usize;
        let once = ["stored", "sampled_out", "expired", "erased"]
            .map(count)
            .iter()
            .sum::<usize>();
        assert_eq!(
            [count("stored"), once, count("received")],
            [3 * hot.len(), 3 * sent.len(), once + count("duplicate")]
        );
        assert!(crate::harness::files_under(&folder.path("data/batches")).is_empty());
    }
}
