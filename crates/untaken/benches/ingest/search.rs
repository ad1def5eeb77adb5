//! Measures searches of the text of a store that the workload has filled.

use std::io::{BufRead, BufReader};
use std::time::Instant;

use serde_json::{Value, json};

use crate::server::Server;
use crate::subject::median;
use crate::workload::{Exports, one_result};

/// Only the oldest run has these.
const RARE_WORD: &str = "heliotrope";
const RARE_NUMBER: &str = "918273645";

const PAGE_OF_RESULTS: u32 = 50;
const REPEATS: usize = 3;

struct Timing {
    first_result_ms: f64,
    end_ms: f64,
    searched_runs: u64,
}

/// Every run of `exports` must start after `start`.
pub(crate) fn report(exports: Exports, common_word: &str, start: u64) {
    let folder = tempfile::tempdir().unwrap();
    let oldest_run = one_result(&format!("{RARE_WORD} {RARE_NUMBER}"), start - 1_000_000_000);
    let server = Server::start(folder.path());
    let sent = server.subject.send(Box::new(oldest_run.chain(exports)));
    server.settle(sent.spans);
    drop(server);

    println!("{} spans\n", sent.spans);
    println!(
        "| Search | First result, ms | End, ms | Runs searched | Peak MiB |\n|---|---|---|---|---|"
    );
    for (name, words) in [
        ("A common word, 50 results", common_word),
        ("A word that only the oldest run has", RARE_WORD),
        ("A number that only the oldest run has", RARE_NUMBER),
    ] {
        // A new server has cached nothing, and its peak is that of the searches alone.
        let server = Server::start(folder.path());
        let timings: Vec<Timing> = (0..REPEATS).map(|_| time_search(&server, words)).collect();
        let median_of = |figure: fn(&Timing) -> f64| median(timings.iter().map(figure).collect());
        println!(
            "| {name} | {:.0} | {:.0} | {} | {:.0} |",
            median_of(|timing| timing.first_result_ms).unwrap(),
            median_of(|timing| timing.end_ms).unwrap(),
            timings[0].searched_runs,
            server.subject.peak_mebibytes()
        );
    }
}

fn time_search(server: &Server, words: &str) -> Timing {
    let started = Instant::now();
    let elapsed_ms = || started.elapsed().as_secs_f64() * 1e3;
    let search = json!({ "text": words, "filter": { "limit": PAGE_OF_RESULTS } });
    let response = server.post_as_owner("search").send_json(search).unwrap();

    let mut first_result_ms = None;
    let mut event = Value::Null;
    for line in BufReader::new(response.into_body().into_reader()).lines() {
        event = line.unwrap().parse().unwrap();
        if event.get("found").is_some() {
            first_result_ms.get_or_insert_with(elapsed_ms);
        }
    }
    assert!(first_result_ms.is_some(), "no run has {words}: {event}");
    Timing {
        first_result_ms: first_result_ms.unwrap(),
        end_ms: elapsed_ms(),
        searched_runs: event["end"]["searched"].as_u64().unwrap(),
    }
}
