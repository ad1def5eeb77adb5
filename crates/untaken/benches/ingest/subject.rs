//! A running store, ours or a peer's, seen from outside: over HTTP, in `/proc` and in its folder.

use std::path::PathBuf;
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use ureq::http::Response;
use ureq::{Agent, Body};

use crate::workload::{Export, Exports};

const SENDERS: usize = 8;
/// The unit of the times in `/proc/PID/stat`.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone)]
pub(crate) struct Subject {
    pub(crate) pid: u32,
    pub(crate) folder: PathBuf,
    pub(crate) traces_url: String,
    /// Has `{id}` in place of the run's id.
    pub(crate) run_url: Option<String>,
    /// Counts calls by tool and status, by reading rows.
    pub(crate) count_rows: Option<Post>,
    /// Gives the same counts, in the fastest way that the subject has.
    pub(crate) count_fastest: Option<Post>,
}

#[derive(Default)]
pub(crate) struct Sent {
    pub(crate) spans: usize,
    /// One run of each request.
    pub(crate) run_ids: Vec<String>,
    /// How long it took to read a run by id, which was done twice a second while sending.
    pub(crate) read_milliseconds: Vec<f64>,
}

impl Subject {
    pub(crate) fn cpu_seconds(&self) -> f64 {
        let stat = self.proc_file("stat");
        // The program's name, in brackets, may hold spaces.
        let (_, after_name) = stat.rsplit_once(") ").unwrap();
        let fields: Vec<&str> = after_name.split(' ').collect();
        let user_ticks: f64 = fields[11].parse().unwrap();
        let system_ticks: f64 = fields[12].parse().unwrap();
        (user_ticks + system_ticks) / TICKS_PER_SECOND
    }

    pub(crate) fn peak_mebibytes(&self) -> f64 {
        self.memory_mebibytes("VmHWM:")
    }

    pub(crate) fn resident_mebibytes(&self) -> f64 {
        self.memory_mebibytes("VmRSS:")
    }

    pub(crate) fn bytes_on_disk(&self) -> f64 {
        let mut bytes = 0;
        for entry in walkdir::WalkDir::new(&self.folder).into_iter().flatten() {
            if let Ok(metadata) = entry.metadata()
                && metadata.is_file()
            {
                bytes += metadata.len();
            }
        }
        bytes as f64
    }

    /// Sends from several threads, and meanwhile times reads of a run that has been sent.
    pub(crate) fn send(&self, exports: Exports) -> Sent {
        let exports = Mutex::new(exports);
        let next_export = || exports.lock().unwrap().next();
        let sent = Mutex::new(Sent::default());
        let send_all = || {
            let client = client();
            while let Some(export) = next_export() {
                self.send_with_retries(&client, &export);
                let mut sent = sent.lock().unwrap();
                sent.spans += export.spans;
                sent.run_ids.push(export.first_run_id);
            }
        };
        let middle_run_id = || {
            let run_ids = &sent.lock().unwrap().run_ids;
            run_ids.get(run_ids.len() / 2).cloned()
        };

        let mut read_milliseconds = Vec::new();
        std::thread::scope(|scope| {
            let senders: Vec<_> = (0..SENDERS).map(|_| scope.spawn(send_all)).collect();
            while !senders.iter().all(|sender| sender.is_finished()) {
                if let Some(run_id) = middle_run_id() {
                    read_milliseconds.extend(self.time_run_by_id(&run_id));
                }
                sleep(Duration::from_millis(500));
            }
        });
        Sent {
            read_milliseconds,
            ..sent.into_inner().unwrap()
        }
    }

    /// Work that was put off counts too. A peer may hold data for five seconds before it writes it.
    pub(crate) fn wait_until_idle(&self) {
        loop {
            let cpu_before = self.cpu_seconds();
            sleep(Duration::from_secs(8));
            if self.cpu_seconds() - cpu_before <= 0.1 {
                return;
            }
        }
    }

    /// In milliseconds.
    pub(crate) fn time_run_by_id(&self, run_id: &str) -> Option<f64> {
        let url = self.run_url.as_ref()?.replace("{id}", run_id);
        time_request(|| client().get(url).call())
    }

    /// Retries as an exporter does.
    fn send_with_retries(&self, client: &Agent, export: &Export) {
        loop {
            let request = client
                .post(&self.traces_url)
                .content_type("application/x-protobuf");
            let Err(error) = request.send(&export.body) else {
                return;
            };
            let is_retryable = matches!(error, ureq::Error::StatusCode(429 | 502..=504));
            assert!(is_retryable, "{}: {error}", self.traces_url);
            sleep(Duration::from_millis(100));
        }
    }

    fn memory_mebibytes(&self, field: &str) -> f64 {
        let status = self.proc_file("status");
        let (_, after_field) = status.split_once(field).unwrap();
        let kibibytes: f64 = after_field
            .split_whitespace()
            .next()
            .unwrap()
            .parse()
            .unwrap();
        kibibytes / 1024.0
    }

    fn proc_file(&self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.pid)).unwrap()
    }
}

/// A request whose body is JSON or a form.
#[derive(Clone)]
pub(crate) struct Post {
    pub(crate) url: String,
    pub(crate) body: String,
}

impl Post {
    pub(crate) fn median_milliseconds(&self) -> Option<f64> {
        let content_type = if self.body.starts_with('{') {
            "application/json"
        } else {
            "application/x-www-form-urlencoded"
        };
        let mut times = Vec::new();
        for _ in 0..15 {
            times.extend(time_request(|| {
                client()
                    .post(&self.url)
                    .content_type(content_type)
                    .send(&self.body)
            }));
        }
        median(times)
    }
}

pub(crate) fn client() -> Agent {
    Agent::config_builder().proxy(None).build().into()
}

/// The milliseconds until the whole response has been read. `None` if the request failed.
fn time_request(request: impl FnOnce() -> Result<Response<Body>, ureq::Error>) -> Option<f64> {
    let started = Instant::now();
    let mut body = request().ok()?.into_body().into_reader();
    std::io::copy(&mut body, &mut std::io::sink()).ok()?;
    Some(started.elapsed().as_secs_f64() * 1e3)
}

pub(crate) fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}
