//! Measures the real binary on large stores, which an agent on the Rust SDK fills through a server.
#![expect(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod sampling;
mod survey;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use serde_json::Value;
use tempfile::TempDir;
use wait4::Wait4;

struct Store {
    folder: TempDir,
    address: String,
}

impl Store {
    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn start(&self, arguments: &[&str]) -> Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
        command
            .args(arguments)
            .args(["--data", "data"])
            .current_dir(&self.folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Serves while `record` runs, and then settles.
    fn fill<T>(&self, record: impl FnOnce() -> T) -> T {
        let mut server = self.start(&[
            "serve",
            "--listen",
            &self.address,
            "--grpc-listen",
            "127.0.0.1:0",
        ]);
        BufReader::new(server.stdout.as_mut().unwrap())
            .lines()
            .find(|line| line.as_ref().unwrap().starts_with("Then:"));
        let recorded = record();
        self.measure(&["maintain", "--json"]);
        server.kill().and(server.wait()).map(|_| recorded).unwrap()
    }

    /// The JSON that a command prints, its seconds, and its peak memory in MiB.
    fn measure(&self, arguments: &[&str]) -> (Value, f64, u64) {
        let (began, mut child) = (Instant::now(), self.start(arguments));
        let report = serde_json::from_reader(BufReader::new(child.stdout.take().unwrap())).unwrap();
        let peak = child.wait4().unwrap().rusage.maxrss >> 20;
        (report, began.elapsed().as_secs_f64(), peak)
    }

    fn bytes(&self, folder: &str) -> u64 {
        let entries = walkdir::WalkDir::new(self.folder.path().join(folder))
            .into_iter()
            .map(|it| it.unwrap().metadata().unwrap());
        entries.filter(|it| it.is_file()).map(|it| it.len()).sum()
    }
}

fn main() {
    let address = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .to_string();
    let _untaken = untaken_sdk::Settings::default()
        .endpoint(format!("http://{address}"))
        .payloads(untaken_sdk::Payloads::Always)
        .init();
    for report in [survey::report, sampling::report] {
        report(&Store {
            folder: tempfile::tempdir().unwrap(),
            address: address.clone(),
        });
        println!();
    }
}
