//! Stock OpenTelemetry exporters, sending to a live server.
//!
//! These tests need `python3` and `npm`, and install their packages under `target`.

use std::path::Path;
use std::process::Command;

use crate::harness::{Folder, Output, install_once, python, repository};

/// Runs the sender over each protocol, once with a large request and once with gzip, and checks
/// that its span and its log record are stored.
fn assert_sender_reaches_the_server(new_sender: impl Fn() -> Command, protocols: &[&str]) {
    let folder = Folder::new();
    let server = folder.serve();
    for &protocol in protocols {
        let endpoint = if protocol == "grpc" {
            &server.grpc
        } else {
            &server.url
        };
        for (compression, megabytes) in [(None, "9"), (Some("gzip"), "0")] {
            let mut sender = new_sender();
            sender
                .args(["stock", megabytes])
                .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
                .env("no_proxy", "127.0.0.1");
            if let Some(compression) = compression {
                sender.env("OTEL_EXPORTER_OTLP_COMPRESSION", compression);
            }
            let run_id = Output::of(&mut sender).ok();

            // Only the log record names the tool that was not chosen.
            let statement = format!(
                "SELECT workflow, status, input_tokens, actions, name \
                 FROM runs JOIN candidates USING (run_id) \
                 WHERE runs.run_id = '{}' AND NOT selected",
                run_id.trim()
            );
            assert_eq!(
                folder.rows(&statement),
                ["stock success 100 1 send_email"],
                "{protocol} {compression:?}"
            );
        }
    }
}

fn install_node_packages(source: &Path, folder: &Path) {
    for name in ["package.json", "package-lock.json"] {
        std::fs::copy(source.join(name), folder.join(name)).unwrap();
    }
    let mut npm = Command::new("npm");
    npm.args(["ci", "--omit=dev", "--ignore-scripts"])
        .args(["--no-audit", "--no-fund"])
        .current_dir(folder);
    Output::of(&mut npm).ok();
}

#[test]
fn the_stock_python_exporters_reach_the_server() {
    let new_sender = || {
        let mut command = python();
        command.arg(repository("tests/exporters/python/send.py"));
        command
    };
    assert_sender_reaches_the_server(new_sender, &["http/protobuf", "grpc"]);
}

#[test]
fn the_stock_node_exporters_reach_the_server() {
    let source = repository("tests/exporters/node");
    let folder = install_once("node", &source.join("package-lock.json"), |folder| {
        install_node_packages(&source, folder);
    });
    let script = folder.join("send.mjs");
    std::fs::copy(source.join("send.mjs"), &script).unwrap();

    let new_sender = || {
        let mut command = Command::new("node");
        command.arg(&script);
        command
    };
    assert_sender_reaches_the_server(new_sender, &["http/protobuf", "http/json", "grpc"]);
}
