//! A temporary data folder, and the commands that are run on it.

use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use wait4::Wait4;

pub(crate) struct Store {
    folder: TempDir,
    address: SocketAddr,
}

pub(crate) struct Server {
    child: Child,
    address: SocketAddr,
    token: String,
}

impl Server {
    pub(crate) fn get(&self, path: &str) -> String {
        let request = ureq::get(format!("http://{}{path}", self.address))
            .header("authorization", format!("Bearer {}", self.token))
            .header("cookie", format!("untaken_token={}", self.token));
        request.call().unwrap().body_mut().read_to_string().unwrap()
    }

    /// Returns the CPU time that it has used.
    pub(crate) fn stop(mut self) -> Duration {
        self.child.kill().unwrap();
        let usage = self.child.wait4().unwrap().rusage;
        usage.utime + usage.stime
    }
}

pub(crate) struct Measurement {
    /// What the command printed.
    pub(crate) json: Value,
    pub(crate) seconds: f64,
    pub(crate) peak_mebibytes: u64,
}

impl Store {
    pub(crate) fn new(address: SocketAddr) -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            address,
        }
    }

    pub(crate) fn write_file(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    /// Runs a server while `record` sends runs to it, and then settles those.
    pub(crate) fn fill<T>(&self, record: impl FnOnce() -> T) -> T {
        let server = self.serve();
        let result = record();
        self.run(&["maintain", "--json"]);
        server.stop();
        result
    }

    pub(crate) fn serve(&self) -> Server {
        let address = self.address.to_string();
        let mut child = self.spawn(&[
            "serve",
            "--listen",
            &address,
            "--grpc-listen",
            "127.0.0.1:0",
        ]);
        let greeting = BufReader::new(child.stdout.as_mut().unwrap()).lines();
        let last_line = greeting
            .map(Result::unwrap)
            .find(|line| line.starts_with("Then:"))
            .unwrap();
        let token = last_line
            .split_once("?token=")
            .unwrap()
            .1
            .split(' ')
            .next()
            .unwrap();
        Server {
            child,
            address: self.address,
            token: token.into(),
        }
    }

    /// Runs a command that prints JSON.
    pub(crate) fn run(&self, arguments: &[&str]) -> Measurement {
        let started = Instant::now();
        let mut child = self.spawn(arguments);
        let json = serde_json::from_reader(BufReader::new(child.stdout.take().unwrap())).unwrap();
        let peak_mebibytes = child.wait4().unwrap().rusage.maxrss >> 20;
        Measurement {
            json,
            seconds: started.elapsed().as_secs_f64(),
            peak_mebibytes,
        }
    }

    pub(crate) fn bytes_under(&self, subfolder: &str) -> u64 {
        let mut bytes = 0;
        for entry in walkdir::WalkDir::new(self.folder.path().join(subfolder)) {
            let metadata = entry.unwrap().metadata().unwrap();
            if metadata.is_file() {
                bytes += metadata.len();
            }
        }
        bytes
    }

    fn spawn(&self, arguments: &[&str]) -> Child {
        Command::new(env!("CARGO_BIN_EXE_untaken"))
            .args(arguments)
            .args(["--data", "data"])
            .current_dir(&self.folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap()
    }
}

/// Waits for the server after every thousandth run, so that the SDK's queue never overflows.
pub(crate) fn flush_periodically(run_number: u32) {
    if run_number % 1000 == 999 {
        assert!(untaken_sdk::flush(Duration::from_secs(120)));
    }
}
