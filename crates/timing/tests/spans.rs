//! What spans leave in the log and in the histograms.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::io::{self, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use prometheus::{Registry, TextEncoder};
use tracing::{Level, info_span};

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// One test, because only a global subscriber can log from within its own callbacks.
#[test]
fn a_slow_span_is_logged_with_its_parts_and_without_any_text() {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = untaken_timing::subscriber(Level::INFO, move || writer.clone());
    tracing::subscriber::set_global_default(subscriber).unwrap();

    info_span!(target: "untaken", "operation", operation = "sql").in_scope(|| {});
    info_span!(target: "hyper", "connection").in_scope(|| tracing::info!(target: "hyper", "ada"));
    info_span!(target: "untaken", "settle", runs = 3_usize, user = "ada", other = ?"ada").in_scope(
        || {
            let _outer = info_span!(target: "untaken", "settle.commit").entered();
            let _inner = info_span!(target: "untaken", "catalog.wait").entered();
            std::thread::sleep(Duration::from_secs(1));
        },
    );

    let log = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    let (_time, line) = log.split_once(" INFO ").unwrap();
    let without_digits = line.replace(|character: char| character.is_ascii_digit(), "");
    assert!(line.starts_with("settle runs=3 took "), "{line}");
    assert_eq!(
        without_digits,
        "settle runs= took . s (catalog.wait . s, settle.commit . s)\n"
    );

    let registry = Registry::new();
    untaken_timing::register_histograms(&registry).unwrap();
    let text = TextEncoder.encode_to_string(&registry.gather()).unwrap();
    let counts: Vec<&str> = text
        .lines()
        .filter(|line| line.contains("_count"))
        .collect();
    assert_eq!(
        counts,
        [
            r#"untaken_operation_duration_seconds_count{operation="sql"} 1"#,
            r#"untaken_work_duration_seconds_count{work="catalog.wait"} 1"#,
            r#"untaken_work_duration_seconds_count{work="settle"} 1"#,
            r#"untaken_work_duration_seconds_count{work="settle.commit"} 1"#,
        ]
    );
}
