//! Sends one workload to the real binary and then to a peer, and prints what it cost each of them.
//! It reads `/proc`, so it runs only on Linux.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod during_reads;
mod open_runs;
mod search;
mod server;
mod subject;
mod transcript;
mod workload;

use std::path::PathBuf;
use std::time::Instant;

use clap::Parser;

use self::server::Server;
use self::subject::{Post, Sent, Subject, median};
use self::transcript::Content;
use self::workload::Exports;

#[derive(Parser)]
struct Arguments {
    /// A file with a chat transcript on each line, or a folder of OTLP requests as .pb files.
    /// Without it, single runs of three sizes are measured
    input: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "tools")]
    content: Content,
    #[arg(long, default_value_t = 1_000_000)]
    spans: usize,
    /// Measure searches of the text instead, with this as a word that most transcripts have
    #[arg(long, value_name = "WORD", requires = "input", conflicts_with = "peer")]
    search: Option<String>,
    /// Measure the pages with this many open runs instead
    #[arg(long, value_name = "COUNT", conflicts_with = "input")]
    open_runs: Option<usize>,
    /// Fill a store, and then run each command that reads all of it while more spans arrive
    #[arg(long, requires = "input", conflicts_with_all = ["peer", "search"])]
    during_reads: bool,
    /// The spans a second that arrive meanwhile [default: half the rate at which the store was filled]
    #[arg(long, requires = "during_reads")]
    rate: Option<f64>,
    /// Where a peer, which was started on an empty folder, takes OTLP traces
    #[arg(long, value_name = "URL", requires_all = ["peer_pid", "peer_data"])]
    peer: Option<String>,
    #[arg(long, value_name = "PID")]
    peer_pid: Option<u32>,
    #[arg(long, value_name = "FOLDER")]
    peer_data: Option<PathBuf>,
    /// Where the peer serves a trace, with {id} in place of the trace's id
    #[arg(long, value_name = "URL")]
    peer_run: Option<String>,
    /// Where the peer counts by tool and status, and the JSON or the form to post there
    #[arg(long, num_args = 2, value_names = ["URL", "BODY"])]
    peer_count: Vec<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Arguments {
    fn peer(&self) -> Option<Subject> {
        let count = match &self.peer_count[..] {
            [url, body] => Some(Post {
                url: url.clone(),
                body: body.clone(),
            }),
            _ => None,
        };
        Some(Subject {
            traces_url: self.peer.clone()?,
            pid: self.peer_pid?,
            folder: self.peer_data.clone()?,
            run_url: self.peer_run.clone(),
            count_rows: count.clone(),
            count_fastest: count,
        })
    }
}

/// One row of the report. A figure that a subject cannot give is `None`.
type Figure = (&'static str, Option<f64>);

fn main() {
    // Cargo starts a benchmark in its package's folder, and paths are given from the repository's.
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
    let arguments = Arguments::parse();
    let an_hour_ago = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1);
    let start = an_hour_ago.as_nanosecond() as u64;
    match &arguments.input {
        None if let Some(count) = arguments.open_runs => open_runs::report(count, start),
        Some(file) if arguments.during_reads => {
            let exports = workload::transcript_copies(file, arguments.content, usize::MAX, start);
            during_reads::report(exports, arguments.spans, arguments.rate);
        }
        None => report_single_runs(start),
        Some(file) if let Some(word) = &arguments.search => {
            let exports =
                workload::transcript_copies(file, arguments.content, arguments.spans, start);
            search::report(exports, word, start);
        }
        Some(folder) if folder.is_dir() => {
            compare(arguments.peer(), || workload::saved_requests(folder))
        }
        Some(file) => compare(arguments.peer(), || {
            workload::transcript_copies(file, arguments.content, arguments.spans, start)
        }),
    }
}

fn compare(peer: Option<Subject>, workload: impl Fn() -> Exports) {
    let our_figures = measure_untaken(&workload);
    let peer_figures = match peer {
        Some(peer) => measure(&peer, workload(), |_sent| {}),
        None => Vec::new(),
    };
    println!("| | Untaken | Peer | Ratio |\n|---|---|---|---|");
    for (index, (name, ours)) in our_figures.into_iter().enumerate() {
        let theirs = peer_figures.get(index).and_then(|(_name, figure)| *figure);
        let ratio = ours.zip(theirs).map(|(ours, theirs)| ours / theirs);
        println!(
            "| {name} | {} | {} | {} |",
            cell(ours, 1),
            cell(theirs, 1),
            cell(ratio, 2)
        );
    }
}

fn cell(figure: Option<f64>, decimals: usize) -> String {
    figure
        .map(|value| format!("{value:.decimals$}"))
        .unwrap_or_default()
}

fn measure_untaken(workload: impl Fn() -> Exports) -> Vec<Figure> {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(folder.path());
    let mut figures = measure(&server.subject, workload(), |sent| {
        server.settle(sent.spans)
    });
    drop(server);

    let run_id = workload().next().unwrap().first_run_id;
    let started = Instant::now();
    let restarted = Server::start(folder.path());
    restarted.subject.time_run_by_id(&run_id).unwrap();
    figures.push((
        "Start to first answer, ms",
        Some(started.elapsed().as_secs_f64() * 1e3),
    ));
    restarted.subject.wait_until_idle();
    figures.push(("Idle MiB", Some(restarted.subject.resident_mebibytes())));
    figures
}

/// `finish` makes the subject do any work that it would otherwise put off.
fn measure(subject: &Subject, exports: Exports, finish: impl FnOnce(&Sent)) -> Vec<Figure> {
    let cpu_before = subject.cpu_seconds();
    let sent = subject.send(exports);
    finish(&sent);
    subject.wait_until_idle();

    let spans = sent.spans as f64;
    let sample_of_runs = sent
        .run_ids
        .iter()
        .step_by(sent.run_ids.len().div_ceil(100));
    vec![
        (
            "Spans a CPU-second",
            Some(spans / (subject.cpu_seconds() - cpu_before)),
        ),
        (
            "Bytes a span on disk",
            Some(subject.bytes_on_disk() / spans),
        ),
        ("Peak MiB", Some(subject.peak_mebibytes())),
        (
            "A run by id, ms",
            median(
                sample_of_runs
                    .filter_map(|run_id| subject.time_run_by_id(run_id))
                    .collect(),
            ),
        ),
        ("The same during ingest", median(sent.read_milliseconds)),
        (
            "A count by tool and status, ms",
            subject
                .count_rows
                .as_ref()
                .and_then(Post::median_milliseconds),
        ),
        (
            "The same from our aggregates",
            subject
                .count_fastest
                .as_ref()
                .and_then(Post::median_milliseconds),
        ),
    ]
}

fn report_single_runs(start: u64) {
    println!("| Spans of one run | CPU-seconds | Peak MiB | To read it, ms |\n|---|---|---|---|");
    for spans in [1000, 10_000, 100_000] {
        let folder = tempfile::tempdir().unwrap();
        let server = Server::start(folder.path());
        // Reading the run while it arrives would add to the time that is being measured.
        let without_reads = Subject {
            run_url: None,
            ..server.subject.clone()
        };
        let sent = without_reads.send(workload::one_long_run(spans, start));
        server.settle(sent.spans);

        let seconds = server.subject.cpu_seconds();
        let peak = server.subject.peak_mebibytes();
        let read_milliseconds = server.subject.time_run_by_id(&sent.run_ids[0]).unwrap();
        println!("| {spans} | {seconds:.2} | {peak:.0} | {read_milliseconds:.0} |");
    }
}
