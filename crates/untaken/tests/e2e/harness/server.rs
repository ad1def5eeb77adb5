//! Starts `untaken serve` on a folder and talks to it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdout, Command, Stdio};

use rustix::process::{Pid, Signal};
use serde_json::{Value, json};
use untaken_testkit::spans::request;

use super::folder::Folder;
use super::http::{JSON, Reply, client};
use super::output::Output;
use super::test_agent::agent;

const LOG_FILE: &str = "server.log";

/// How often [`Server::send`] tries again when the server is busy.
const MAX_RETRIES: usize = 4;

/// A running server. Dropping it sends SIGKILL, so a test that drops one also tests a crash.
pub(crate) struct Server {
    process: Child,
    pub(crate) url: String,
    pub(crate) grpc: String,
    /// What the server printed as it started.
    pub(crate) greeting: String,
    pub(crate) address: Address,
}

/// Where a server listens, and its owner's credentials. It can outlive the server.
#[derive(Clone)]
pub(crate) struct Address {
    url: String,
    /// The `authorization` header for the token in the link that the server printed.
    authorization: String,
}

impl Address {
    /// Begins a request as the server's owner.
    pub(crate) fn post(&self, path: &str) -> ureq::RequestBuilder<ureq::typestate::WithBody> {
        client()
            .post(format!("{}{path}", self.url))
            .header("authorization", &self.authorization)
    }
}

impl Folder {
    /// Starts a server on free ports.
    pub(crate) fn serve(&self) -> Server {
        self.serve_at("127.0.0.1:0")
    }

    pub(crate) fn serve_at(&self, address: &str) -> Server {
        self.serve_with(&["--listen", address])
    }

    pub(crate) fn serve_with(&self, flags: &[&str]) -> Server {
        let arguments = [&["serve", "--grpc-listen", "127.0.0.1:0"], flags].concat();
        match self.start(self.command(&arguments)) {
            Ok(server) => server,
            Err(_) => panic!("no server: {}", self.log()),
        }
    }

    /// Returns the server that this command starts, or its exit code if it does not start one.
    pub(crate) fn start(&self, mut command: Command) -> Result<Server, Option<i32>> {
        let log = File::options()
            .create(true)
            .append(true)
            .open(self.path(LOG_FILE))
            .unwrap();
        let mut process = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let greeting = read_greeting(process.stdout.take().unwrap());

        let addresses: Vec<&str> = greeting
            .split(' ')
            .filter(|word| word.contains("127.0.0.1:"))
            .collect();
        let [url, grpc_address, ..] = addresses[..] else {
            return Err(process.wait().unwrap().code());
        };
        let token = find_link_token(&greeting).unwrap_or_default();
        Ok(Server {
            process,
            url: url.to_owned(),
            grpc: format!("http://{grpc_address}"),
            address: Address {
                url: url.to_owned(),
                authorization: format!("Bearer {token}"),
            },
            greeting,
        })
    }

    /// What this folder's servers have written to their standard error.
    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.path(LOG_FILE)).unwrap()
    }
}

/// Reads up to the last line that a starting server prints, or until it exits.
fn read_greeting(stdout: ChildStdout) -> String {
    let mut greeting = String::new();
    for line in BufReader::new(stdout).lines() {
        let line = line.unwrap();
        greeting.push_str(&line);
        greeting.push('\n');
        if line.starts_with("Then:") {
            break;
        }
    }
    greeting
}

fn find_link_token(greeting: &str) -> Option<&str> {
    let (_, rest) = greeting.split_once("?token=")?;
    rest.split(' ').next()
}

impl Server {
    /// The header of whoever has the link that the server printed.
    pub(crate) fn owner(&self) -> (&str, &str) {
        ("authorization", &self.address.authorization)
    }

    pub(crate) fn post(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Reply {
        let mut request = client().post(format!("{}{path}", self.url));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        Reply::of(request.send(body.as_ref()))
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.get_with(path, &[])
    }

    pub(crate) fn get_with(&self, path: &str, headers: &[(&str, &str)]) -> Reply {
        let mut request = client().get(format!("{}{path}", self.url));
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        Reply::of(request.call())
    }

    /// Runs an agent that sends its spans here, and returns what it printed.
    #[track_caller]
    pub(crate) fn record(&self, agent: &mut Command) -> String {
        agent.env("UNTAKEN_ENDPOINT", &self.url).env("PATIENT", "1");
        Output::of(agent).ok()
    }

    /// Records a script in the form of `sdk/cases/wire.json`, and returns its run's id.
    #[track_caller]
    pub(crate) fn play(&self, workflow: Value, steps: Value) -> String {
        let script = json!({ "workflow": workflow, "steps": steps }).to_string();
        let mut command = agent(&["script", &script]);
        command.env("UNTAKEN_ENDPOINT", &self.url);
        let printed = Output::of(&mut command).ok();
        printed.lines().next().unwrap().to_owned()
    }

    /// Sends spans and asserts that all are accepted. Like an exporter, it tries again when the
    /// server is busy.
    #[track_caller]
    pub(crate) fn send(&self, spans: &[Value]) {
        let body = request(spans);
        let mut reply = self.post("/v1/traces", &[JSON], &body);
        for _ in 0..MAX_RETRIES {
            if reply.status != 503 {
                break;
            }
            reply = self.post("/v1/traces", &[JSON], &body);
        }
        assert_eq!(reply.status, 200, "{}", reply.text());
        assert_eq!(reply.text(), "{}");
    }

    /// The most memory that the server has had resident, in MiB.
    #[cfg(target_os = "linux")]
    pub(crate) fn peak_mib(&self) -> u64 {
        let status = self.read_proc_file("status");
        let (_, rest) = status.split_once("VmHWM:").unwrap();
        let peak_kib: u64 = rest.split_whitespace().next().unwrap().parse().unwrap();
        peak_kib / 1024
    }

    /// The user and system time that the server has used, in hundredths of a second.
    #[cfg(target_os = "linux")]
    pub(crate) fn cpu_time(&self) -> u64 {
        let stat = self.read_proc_file("stat");
        let fields: Vec<&str> = stat.split(' ').collect();
        let user_ticks: u64 = fields[13].parse().unwrap();
        let system_ticks: u64 = fields[14].parse().unwrap();
        user_ticks + system_ticks
    }

    #[cfg(target_os = "linux")]
    fn read_proc_file(&self, name: &str) -> String {
        std::fs::read_to_string(format!("/proc/{}/{name}", self.process.id())).unwrap()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    /// Asks the server to shut down, with SIGTERM.
    pub(crate) fn signal_stop(&self) {
        self.signal(Signal::TERM);
    }

    /// Waits for the server to exit, and asserts that it succeeded.
    pub(crate) fn wait(mut self) {
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The process may have exited already.
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
