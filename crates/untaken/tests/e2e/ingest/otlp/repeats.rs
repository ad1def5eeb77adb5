//! Requests, spans and content that arrive more than once are stored once.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rand::rngs::StdRng;
use rand::{RngCore, SeedableRng};
use serde_json::json;
use untaken_testkit::spans::{Span, agent, chat};

use crate::harness::{Capture, Folder, Server, files_under, items};

/// Posts the whole capture from four threads at the same time.
fn post_four_times_at_once(capture: &Capture, server: &Server) {
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| capture.post(server));
        }
    });
}

#[test]
fn a_batch_sent_twice_or_twice_at_once_changes_no_row() {
    let capture = Capture::named("refund/google-adk");
    let observed = &capture.expected["observed"];
    let record_count =
        observed["spans"].as_u64().unwrap() + observed["log_records"].as_u64().unwrap();
    let folder = Folder::new();
    let server = folder.serve();

    post_four_times_at_once(&capture, &server);
    let rows = folder.dump();
    let first_report = folder.run(&["maintain", "--json"]).json();
    assert_eq!(first_report["records"]["stored"], record_count);

    capture.post(&server);
    assert_eq!(folder.dump(), rows);
    let second_report = folder.run(&["maintain", "--json"]).json();
    assert_eq!(second_report["settled"]["runs"], 0);
    assert_eq!(second_report["records"]["stored"], record_count);
}

#[test]
fn copies_that_differ_only_in_their_flags_are_one_span() {
    let folder = Folder::new();
    folder.import(&[agent(), agent().set("flags", 257)]);
    assert_eq!(
        folder.rows("SELECT count(*) FROM gaps WHERE kind = 'differing_copies'"),
        ["0"]
    );
}

/// A store with one settled run of four model calls. The history of each call starts with the same
/// image, which is `image_bytes` random bytes.
fn store_with_a_repeated_image(image_bytes: usize) -> Folder {
    let mut image = vec![0; image_bytes];
    StdRng::seed_from_u64(1).fill_bytes(&mut image);
    let image_part = json!({ "type": "blob", "content": BASE64_STANDARD.encode(image) });
    let mut history = vec![json!({ "role": "user", "parts": [image_part] })];

    let folder = Folder::new();
    let server = folder.serve();
    for turn in 2..6 {
        let text_part = json!({ "type": "text", "content": format!("turn {turn}") });
        history.push(json!({ "role": "user", "parts": [text_part] }));
        server.send(&[chat(turn, json!({ "gen_ai.input.messages": history }))]);
    }
    folder.run(&["maintain"]).ok();
    folder
}

#[test]
fn a_large_image_in_a_repeated_history_is_stored_about_once() {
    let folder = store_with_a_repeated_image(3_750_000);
    let stored_bytes: u64 = files_under(&folder.path("data"))
        .iter()
        .map(|file| file.metadata().unwrap().len())
        .sum();
    assert!(
        (3_750_000..5_000_000).contains(&stored_bytes),
        "{stored_bytes} bytes for four copies of 5 MB"
    );
}

#[test]
fn lists_and_stories_never_load_payloads() {
    let folder = store_with_a_repeated_image(100_000);
    std::fs::remove_dir_all(folder.path("data/payloads")).unwrap();
    assert_eq!(items(&folder.runs()[0]["spans"]).len(), 4);
}
