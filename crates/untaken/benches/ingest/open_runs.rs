//! Measures what the run list and the overview cost with many open runs, and once those have settled.

use crate::server::Server;
use crate::subject::client;
use crate::workload::unfinished_runs;

const PAGES: [&str; 2] = ["runs", "overview"];
const CALLS_PER_RUN: usize = 10;
/// The CPU's clock ticks every 10 ms, so one load would be too short to measure.
const LOADS: u32 = 20;

/// A run with no root settles after a minute of quiet, so the open runs must be measured by then.
pub(crate) fn report(run_count: usize, start: u64) {
    let folder = tempfile::tempdir().unwrap();
    let server = Server::start(folder.path());
    let sent = server
        .subject
        .send(unfinished_runs(run_count, CALLS_PER_RUN, start));

    let first_load = cpu_milliseconds(&server, PAGES[0], 1);
    let open = PAGES.map(|page| cpu_milliseconds(&server, page, LOADS));
    assert_eq!(server.pending_records(), sent.spans, "some runs settled");
    let peak = server.subject.peak_mebibytes();
    server.settle(sent.spans);
    let settled = PAGES.map(|page| cpu_milliseconds(&server, page, LOADS));

    println!("| Page | CPU-ms, open | CPU-ms, settled | Ratio |\n|---|---|---|---|");
    for ((page, open), settled) in PAGES.iter().zip(open).zip(settled) {
        let ratio = open / settled;
        println!("| `/{page}` | {open:.0} | {settled:.0} | {ratio:.2} |");
    }
    println!("\nThe first load took {first_load:.0} CPU-ms, and the peak was {peak:.0} MiB.");
}

/// The server's CPU for one load.
fn cpu_milliseconds(server: &Server, page: &str, loads: u32) -> f64 {
    let before = server.subject.cpu_seconds();
    for _ in 0..loads {
        let response = client().get(server.url_of(page)).call().unwrap();
        let mut body = response.into_body().into_reader();
        std::io::copy(&mut body, &mut std::io::sink()).unwrap();
    }
    (server.subject.cpu_seconds() - before) * 1e3 / f64::from(loads)
}
