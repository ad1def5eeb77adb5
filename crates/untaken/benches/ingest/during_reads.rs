//! Runs each command that reads the whole store while spans arrive, and counts the refused requests.

use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use crate::server::Server;
use crate::subject::client;
use crate::workload::{Export, Exports};

const SENDERS: usize = 8;

/// `approved` looks back at a session's earlier turns, which is the dearer kind of scan.
const RULES: &str = "[[rule]]\naction = '*'\napproved = true\n";

/// `RUN` stands for a stored run's id. The paths are in a temporary folder.
const COMMANDS: [&[&str]; 12] = [
    &["gate", "rules.toml"],
    &["whatif", "--top-k", "1"],
    &["doctor"],
    &["diff", "run.actions > 3", "run.actions <= 3"],
    &["findings"],
    &["findings", "--explain", "run.failed_actions > 0"],
    &["runs", "--text", "heliotrope"],
    &["verify"],
    &["export", "--format", "parquet", "--output", "export"],
    &["backup", "backup"],
    &["repair", "--dry-run"],
    &["erase", "RUN", "--yes"],
];

/// Sends requests at a steady rate, and never sends one again.
struct SteadyLoad<'a> {
    url: &'a str,
    exports: &'a Mutex<Exports>,
    spans_per_second: f64,
    started: Instant,
    offered_spans: AtomicUsize,
    refused_requests: AtomicUsize,
    is_over: AtomicBool,
}

impl SteadyLoad<'_> {
    fn send_until_over(&self) {
        let client = client();
        while !self.is_over.load(Ordering::Relaxed) {
            let export = next_export(self.exports);
            let earlier_spans = self
                .offered_spans
                .fetch_add(export.spans, Ordering::Relaxed);
            let due = Duration::from_secs_f64(earlier_spans as f64 / self.spans_per_second);
            sleep(due.saturating_sub(self.started.elapsed()));

            let request = client.post(self.url).content_type("application/x-protobuf");
            match request.send(&export.body) {
                Ok(_response) => {}
                Err(error) => {
                    assert!(matches!(error, ureq::Error::StatusCode(503)), "{error}");
                    self.refused_requests.fetch_add(1, Ordering::Relaxed);
                }
            }
        }
    }
}

fn next_export(exports: &Mutex<Exports>) -> Export {
    exports.lock().unwrap().next().unwrap()
}

/// `exports` has no end. Without `rate`, the load is half the rate at which the store was filled.
pub(crate) fn report(exports: Exports, stored_spans: usize, rate: Option<f64>) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("rules.toml"), RULES).unwrap();
    let server = Server::start(&folder.path().join("data"));
    let exports = Arc::new(Mutex::new(exports));

    let started = Instant::now();
    let sent = server.subject.send(take_spans(&exports, stored_spans));
    server.settle(sent.spans);
    let fill_rate = sent.spans as f64 / started.elapsed().as_secs_f64();
    let spans_per_second = rate.unwrap_or(fill_rate / 2.0);
    println!(
        "{} spans were stored at {fill_rate:.0} a second.\n",
        sent.spans
    );

    println!("| Command | Seconds | Spans offered a second | 503s |\n|---|---|---|---|");
    for arguments in COMMANDS {
        let load = SteadyLoad {
            url: &server.subject.traces_url,
            exports: &exports,
            spans_per_second,
            started: Instant::now(),
            offered_spans: AtomicUsize::new(0),
            refused_requests: AtomicUsize::new(0),
            is_over: AtomicBool::new(false),
        };
        let (seconds, succeeded) = thread::scope(|scope| {
            for _ in 0..SENDERS {
                scope.spawn(|| load.send_until_over());
            }
            let succeeded = run_command(folder.path(), arguments, &sent.run_ids[0]);
            load.is_over.store(true, Ordering::Relaxed);
            (load.started.elapsed().as_secs_f64(), succeeded)
        });
        assert!(succeeded, "{arguments:?}");

        let offered = load.offered_spans.into_inner() as f64 / load.started.elapsed().as_secs_f64();
        let refused = load.refused_requests.into_inner();
        let command = arguments.join(" ");
        println!("| `{command}` | {seconds:.1} | {offered:.0} | {refused} |");
    }
    println!(
        "\nThe server's peak was {:.0} MiB.",
        server.subject.peak_mebibytes()
    );
}

fn take_spans(exports: &Arc<Mutex<Exports>>, mut count: usize) -> Exports {
    let exports = exports.clone();
    Box::new(std::iter::from_fn(move || {
        if count == 0 {
            return None;
        }
        let export = next_export(&exports);
        count = count.saturating_sub(export.spans);
        Some(export)
    }))
}

/// The command goes through the server that holds the folder. A rule that is broken is a success.
fn run_command(folder: &Path, arguments: &[&str], run_id: &str) -> bool {
    let status = Command::new(env!("CARGO_BIN_EXE_untaken"))
        .args(arguments.iter().map(|word| word.replace("RUN", run_id)))
        .args(["--data", "data"])
        .current_dir(folder)
        .stdout(Stdio::null())
        .status();
    match status.unwrap().code() {
        Some(0 | 1) => true,
        // It has read every run, and a transcript has no retrieval for it to change.
        Some(3) => arguments[0] == "whatif",
        _ => false,
    }
}
