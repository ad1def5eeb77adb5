//! Stock OpenTelemetry exporters, live. These need `python3` and `npm`, and install their packages under `target`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use crate::harness::{Folder, Output, repository};

/// Installs into a folder of its own, unless the same list of packages has been installed there already.
fn installed(name: &str, list: &Path, install: impl FnOnce(&Path)) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let (stamp, packages) = (folder.join("installed"), std::fs::read(list).unwrap());
    if std::fs::read(&stamp).ok().as_ref() != Some(&packages) {
        std::fs::create_dir_all(&folder).unwrap();
        install(&folder);
        std::fs::write(stamp, packages).unwrap();
    }
    folder
}

pub(crate) fn python() -> Command {
    static ENVIRONMENT: LazyLock<PathBuf> = LazyLock::new(|| {
        let requirements = repository("tests/exporters/python/requirements.txt");
        installed("python", &requirements, |folder| {
            Output::of(
                Command::new("python3")
                    .args(["-m", "venv", "--clear"])
                    .arg(folder),
            )
            .ok();
            Output::of(
                Command::new(folder.join("bin/pip"))
                    .args(["install", "--quiet", "-r"])
                    .arg(&requirements),
            )
            .ok();
        })
    });
    Command::new(ENVIRONMENT.join("bin/python"))
}

fn check(sender: impl Fn() -> Command, protocols: &[&str]) {
    let folder = Folder::new();
    let server = folder.serve();
    for &protocol in protocols {
        for (compression, megabytes) in [(None, "9"), (Some("gzip"), "0")] {
            let mut command = sender();
            command
                .args(["stock", megabytes])
                .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
                .env("no_proxy", "127.0.0.1");
            command.env(
                "OTEL_EXPORTER_OTLP_ENDPOINT",
                if protocol == "grpc" {
                    &server.grpc
                } else {
                    &server.url
                },
            );
            let run_id = Output::of(
                command.envs(compression.map(|name| ("OTEL_EXPORTER_OTLP_COMPRESSION", name))),
            )
            .ok();
            // The tool that was passed over is known only from the log record.
            let statement = format!(
                "SELECT workflow, status, input_tokens, actions, name FROM runs JOIN candidates USING (run_id) WHERE runs.run_id = '{}' AND NOT selected",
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

#[test]
fn the_stock_python_exporters_reach_the_server() {
    let sender = || {
        let mut command = python();
        command.arg(repository("tests/exporters/python/send.py"));
        command
    };
    check(sender, &["http/protobuf", "grpc"]);
}

#[test]
fn the_stock_node_exporters_reach_the_server() {
    let source = repository("tests/exporters/node");
    let copy = |name: &str, folder: &Path| {
        _ = std::fs::copy(source.join(name), folder.join(name)).unwrap()
    };
    let folder = installed("node", &source.join("package-lock.json"), |folder| {
        ["package.json", "package-lock.json"]
            .iter()
            .for_each(|name| copy(name, folder));
        Output::of(
            Command::new("npm")
                .args([
                    "ci",
                    "--omit=dev",
                    "--ignore-scripts",
                    "--no-audit",
                    "--no-fund",
                ])
                .current_dir(folder),
        )
        .ok();
    });
    copy("send.mjs", &folder);
    let sender = || {
        let mut command = Command::new("node");
        command.arg(folder.join("send.mjs"));
        command
    };
    check(sender, &["http/protobuf", "http/json", "grpc"]);
}
