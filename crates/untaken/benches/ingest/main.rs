//! Sends one workload to the real binary and then to a peer, and prints what it cost each. Linux only.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod subject;
mod workload;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use clap::Parser;
use serde_json::{Value, json};

use self::subject::{Subject, client, median};
use self::workload::{Content, Exports};

#[derive(Parser)]
struct Arguments {
    /// A file with a chat transcript on each line, or a folder of OTLP requests as .pb files. Without it, single runs of
    /// three sizes are measured
    input: Option<PathBuf>,
    #[arg(long, value_enum, default_value = "tools")]
    content: Content,
    #[arg(long, default_value_t = 1_000_000)]
    spans: usize,
    /// Where a peer, which was started on an empty folder, takes OTLP traces
    #[arg(long, value_name = "URL", requires_all = ["peer_pid", "peer_data"])]
    peer: Option<String>,
    #[arg(long, value_name = "PID")]
    peer_pid: Option<u32>,
    #[arg(long, value_name = "FOLDER")]
    peer_data: Option<PathBuf>,
    /// Where it gives a trace, with {id} for the id
    #[arg(long, value_name = "URL")]
    peer_run: Option<String>,
    /// Where it counts by tool and status, and the JSON or the form to post there
    #[arg(long, num_args = 2, value_names = ["URL", "BODY"])]
    peer_count: Vec<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

struct Ours {
    process: Child,
    url: String,
    /// That of the link which it printed.
    token: String,
    subject: Subject,
}

impl Ours {
    fn start(folder: &Path) -> Self {
        let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
        command
            .args([
                "serve",
                "--listen",
                "127.0.0.1:0",
                "--grpc-listen",
                "127.0.0.1:0",
                "--data",
            ])
            .arg(folder);
        let mut process = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut greeting = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let last_line = greeting.find(|line| line.starts_with("Then:")).unwrap();
        let link = last_line
            .split(' ')
            .find(|word| word.starts_with("http://"))
            .unwrap();
        let (url, token) = link.split_once("/runs?token=").unwrap();
        let counts = [
            "SELECT name, status, count(*) FROM actions GROUP BY name, status",
            "SELECT action, status, sum(calls) FROM aggregates WHERE calls > 0 GROUP BY action, status",
        ];
        let subject = Subject {
            pid: process.id(),
            folder: folder.into(),
            traces: format!("{url}/v1/traces"),
            run: Some(format!("{url}/api/v1/runs/{{id}}")),
            counts: Some((
                format!("{url}/api/v1/sql"),
                counts.map(|sql| json!({ "sql": sql }).to_string()),
            )),
        };
        Self {
            process,
            url: url.into(),
            token: token.into(),
            subject,
        }
    }

    /// Settles, and checks that no span is missing.
    fn maintain(&self, spans: usize) {
        let request = client().post(format!("{}/api/v1/maintain", self.url));
        let mut answer = request
            .header("authorization", format!("Bearer {}", self.token))
            .send_empty()
            .unwrap();
        assert_eq!(
            answer.body_mut().read_json::<Value>().unwrap()["records"]["stored"],
            spans
        );
    }
}

impl Drop for Ours {
    fn drop(&mut self) {
        _ = self.process.kill().and(self.process.wait());
    }
}

fn measure(
    subject: &Subject,
    exports: Exports,
    close: impl FnOnce(usize),
) -> [(&'static str, Option<f64>); 7] {
    let (before, sent) = (subject.cpu_seconds(), subject.send(exports));
    close(sent.spans);
    subject.wait_until_idle();
    let (spans, some_runs) = (
        sent.spans as f64,
        sent.runs.iter().step_by(sent.runs.len().div_ceil(100)),
    );
    [
        (
            "Spans a CPU-second",
            Some(spans / (subject.cpu_seconds() - before)),
        ),
        ("Bytes a span on disk", Some(subject.bytes() / spans)),
        ("Peak MiB", Some(subject.mebibytes("VmHWM"))),
        (
            "A run by id, ms",
            median(some_runs.filter_map(|run| subject.time_run(run))),
        ),
        (
            "The same during ingest",
            median(sent.milliseconds.iter().copied()),
        ),
        ("A count by tool and status, ms", subject.time_count(0)),
        ("The same from our aggregates", subject.time_count(1)),
    ]
}

fn compare(arguments: Arguments, exports: impl Fn() -> Exports) {
    let folder = tempfile::tempdir().unwrap();
    let ours = Ours::start(folder.path());
    let own = measure(&ours.subject, exports(), |spans| ours.maintain(spans));
    drop(ours);
    let (a_run, began) = (exports().next().unwrap().a_run, Instant::now());
    let again = Ours::start(folder.path());
    again.subject.time_run(&a_run).unwrap();
    let start = began.elapsed().as_secs_f64() * 1e3;
    again.subject.wait_until_idle();
    let restart = [
        ("Start to first answer, ms", Some(start)),
        ("Idle MiB", Some(again.subject.mebibytes("VmRSS"))),
    ];
    drop(again);

    let Arguments {
        peer,
        peer_pid,
        peer_data,
        peer_run: run,
        peer_count,
        ..
    } = arguments;
    let counts = <[String; 2]>::try_from(peer_count)
        .ok()
        .map(|[url, body]| (url, [body.clone(), body]));
    let peer = peer.map(|traces| Subject {
        pid: peer_pid.unwrap(),
        folder: peer_data.unwrap(),
        traces,
        run,
        counts,
    });
    let theirs = peer
        .iter()
        .flat_map(|peer| measure(peer, exports(), drop))
        .map(|(_, figure)| figure);
    let cell = |figure: Option<f64>, digits| {
        figure
            .map(|it| format!("{it:.digits$}"))
            .unwrap_or_default()
    };
    println!("| | Untaken | Peer | Ratio |\n|---|---|---|---|");
    for ((name, own), theirs) in own
        .into_iter()
        .chain(restart)
        .zip(theirs.chain(std::iter::repeat(None)))
    {
        let ratio = own.zip(theirs).map(|(own, theirs)| own / theirs);
        println!(
            "| {name} | {} | {} | {} |",
            cell(own, 1),
            cell(theirs, 1),
            cell(ratio, 2)
        );
    }
}

fn single_runs(start: u64) {
    println!("| Spans of one run | CPU-seconds | Peak MiB | To read it, ms |\n|---|---|---|---|");
    for spans in [1000, 10_000, 100_000] {
        let folder = tempfile::tempdir().unwrap();
        let ours = Ours::start(folder.path());
        let sent = Subject {
            run: None,
            ..ours.subject.clone()
        }
        .send(workload::chain(spans, start));
        ours.maintain(sent.spans);
        let (seconds, peak) = (ours.subject.cpu_seconds(), ours.subject.mebibytes("VmHWM"));
        println!(
            "| {spans} | {seconds:.2} | {peak:.0} | {:.0} |",
            ours.subject.time_run(&sent.runs[0]).unwrap()
        );
    }
}

fn main() {
    // Cargo starts a benchmark in its package's folder.
    std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
    let arguments = Arguments::parse();
    let start =
        (jiff::Timestamp::now() - jiff::SignedDuration::from_hours(1)).as_nanosecond() as u64;
    match (arguments.input.clone(), arguments.content, arguments.spans) {
        (None, ..) => single_runs(start),
        (Some(folder), ..) if folder.is_dir() => compare(arguments, || workload::saved(&folder)),
        (Some(file), content, spans) => {
            compare(arguments, || workload::copies(&file, content, spans, start))
        }
    }
}
