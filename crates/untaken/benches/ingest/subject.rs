//! A running store, ours or a peer, seen from outside: over HTTP, in `/proc` and in its folder.

use std::path::PathBuf;
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::workload::Exports;

const SENDERS: usize = 8;
/// The unit of `/proc/PID/stat`.
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) pid: u32,
    pub(crate) folder: PathBuf,
    pub(crate) traces: String,
    /// With `{id}` in it.
    pub(crate) run: Option<String>,
    /// A URL, and what is posted to it: to count rows, and to count in the quickest way that it has.
    pub(crate) counts: Option<(String, [String; 2])>,
}

#[derive(Default)]
pub(crate) struct Sent {
    pub(crate) spans: usize,
    pub(crate) runs: Vec<String>,
    /// Of a run by id, asked for twice a second.
    pub(crate) milliseconds: Vec<f64>,
}

pub(crate) fn client() -> ureq::Agent {
    ureq::Agent::config_builder().proxy(None).build().into()
}

/// `None` for an answer that is no success.
fn milliseconds(
    ask: impl FnOnce() -> Result<ureq::http::Response<ureq::Body>, ureq::Error>,
) -> Option<f64> {
    let began = Instant::now();
    std::io::copy(
        &mut ask().ok()?.into_body().into_reader(),
        &mut std::io::sink(),
    )
    .ok()?;
    Some(began.elapsed().as_secs_f64() * 1e3)
}

pub(crate) fn median(times: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut times = Vec::from_iter(times);
    times.sort_by(f64::total_cmp);
    times.get(times.len() / 2).copied()
}

impl Subject {
    fn about(&self, file: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{file}", self.pid)).unwrap()
    }

    pub(crate) fn cpu_seconds(&self) -> f64 {
        let stat = self.about("stat");
        let user_and_system = stat
            .rsplit_once(") ")
            .unwrap()
            .1
            .split(' ')
            .skip(11)
            .take(2);
        user_and_system
            .map(|it| it.parse::<f64>().unwrap())
            .sum::<f64>()
            / TICKS_A_SECOND
    }

    /// `VmHWM` is the peak, and `VmRSS` the present.
    pub(crate) fn mebibytes(&self, field: &str) -> f64 {
        self.about("status")
            .split_once(field)
            .unwrap()
            .1
            .split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<f64>()
            .unwrap()
            / 1024.0
    }

    pub(crate) fn bytes(&self) -> f64 {
        let entries = walkdir::WalkDir::new(&self.folder)
            .into_iter()
            .filter_map(|it| it.ok()?.metadata().ok());
        entries
            .filter(|it| it.is_file())
            .map(|it| it.len() as f64)
            .sum()
    }

    /// Retries as an exporter does.
    pub(crate) fn send(&self, exports: Exports) -> Sent {
        let (exports, sent) = (Mutex::new(exports), Mutex::new(Sent::default()));
        let sender = || {
            let client = client();
            for export in std::iter::from_fn(|| exports.lock().unwrap().next()) {
                let post = || {
                    client
                        .post(&self.traces)
                        .content_type("application/x-protobuf")
                        .send(&export.body)
                };
                while let Err(error) = post() {
                    assert!(
                        matches!(error, ureq::Error::StatusCode(429 | 502..=504)),
                        "{}: {error}",
                        self.traces
                    );
                    sleep(Duration::from_millis(100));
                }
                let mut sent = sent.lock().unwrap();
                sent.spans += export.spans;
                sent.runs.push(export.a_run);
            }
        };
        std::thread::scope(|scope| {
            let senders = [(); SENDERS].map(|()| scope.spawn(sender));
            while !senders.iter().all(|it| it.is_finished()) {
                let run = sent
                    .lock()
                    .map(|it| it.runs.get(it.runs.len() / 2).cloned())
                    .unwrap();
                let time = run.and_then(|run| self.time_run(&run));
                sent.lock().unwrap().milliseconds.extend(time);
                sleep(Duration::from_millis(500));
            }
        });
        sent.into_inner().unwrap()
    }

    /// Work that was put off counts too. A peer may hold data for five seconds before it writes it.
    pub(crate) fn wait_until_idle(&self) {
        let mut before = f64::MIN;
        while self.cpu_seconds() - before > 0.1 {
            before = self.cpu_seconds();
            sleep(Duration::from_secs(8));
        }
    }

    pub(crate) fn time_run(&self, id: &str) -> Option<f64> {
        let url = self.run.as_ref()?.replace("{id}", id);
        milliseconds(|| client().get(url).call())
    }

    pub(crate) fn time_count(&self, way: usize) -> Option<f64> {
        let (url, body) = self
            .counts
            .as_ref()
            .map(|(url, bodies)| (url, &bodies[way]))?;
        let kind = if body.starts_with('{') {
            "application/json"
        } else {
            "application/x-www-form-urlencoded"
        };
        median(
            (0..15)
                .filter_map(|_| milliseconds(|| client().post(url).content_type(kind).send(body))),
        )
    }
}
