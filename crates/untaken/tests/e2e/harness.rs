//! A data folder, the commands that run on it, and a server that holds it.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::fleet::services::{CREDENTIALS, Fleet};

pub(crate) const EXAMPLE: &str = "examples/refund-with-envelopes.json";

/// The tables that tell of each version that settled.
pub(crate) const OF_SETTLING: [&str; 2] = ["cold_actions", "ledger"];

pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// The program in `tests/agent`, with no settings.
pub(crate) fn agent(arguments: &[&str]) -> Command {
    let mut command = Command::new(
        Path::new(env!("CARGO_BIN_EXE_untaken")).with_file_name("examples/test-agent"),
    );
    command.args(arguments).env_clear();
    command
}

pub(crate) fn json_file(path: &str) -> Value {
    serde_json::from_slice(&std::fs::read(repository(path)).unwrap()).unwrap()
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .filter_map(Result::ok);
    entries
        .filter(|entry| entry.file_type().is_file())
        .map(walkdir::DirEntry::into_path)
        .collect()
}

#[derive(Debug, PartialEq)]
pub(crate) struct Output {
    pub(crate) code: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Output {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("{:?} did not start: {error}", command.get_program()));
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub(crate) fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub(crate) fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// The JSON that it printed, with this exit code.
    #[track_caller]
    pub(crate) fn report(self, code: i32) -> Value {
        self.prints(code, "").stdout.parse().unwrap()
    }

    #[track_caller]
    pub(crate) fn prints(self, code: i32, text: &str) -> Self {
        assert!(
            self.code == code && self.stdout.contains(text),
            "wanted exit {code} and {text:?}, got {self:#?}"
        );
        self
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, message: &str) -> Self {
        assert!(
            self.code == code && self.stderr.contains(message),
            "wanted exit {code} and {message:?}, got {self:#?}"
        );
        self
    }
}

pub(crate) struct Folder(TempDir, Option<Fleet>);

impl Folder {
    pub(crate) fn new() -> Self {
        // A space and a percent sign catch any path that is taken for a URL.
        Self(
            tempfile::Builder::new()
                .prefix("untaken %41 ")
                .tempdir()
                .unwrap(),
            crate::fleet::suite::new_fleet(),
        )
    }

    /// For a test that opens the store in its own process.
    pub(crate) fn options(&self) -> untaken_store::Options {
        untaken_store::Options {
            fleet: self.1.as_ref().map(Fleet::options),
            ..Default::default()
        }
    }

    pub(crate) fn with_config(config: &str) -> Self {
        let folder = Self::new();
        folder.write("data/untaken.toml", config);
        folder
    }

    pub(crate) fn with_empty_store() -> Self {
        let folder = Self::new();
        folder.maintain("");
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The store's files under `batches`, `payloads`, `hot`, `pinned` or `cold`, on either back end.
    pub(crate) fn objects(&self, tier: &str) -> Vec<String> {
        match &self.1 {
            Some(fleet) => fleet.objects(tier),
            None => files_under(&self.path("data").join(tier))
                .iter()
                .map(|it| it.display().to_string())
                .collect(),
        }
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let (arguments, program) = arguments.split_at(
            arguments
                .iter()
                .position(|&it| it == "--")
                .unwrap_or(arguments.len()),
        );
        if let Some(fleet) = &self.1 {
            fleet.name_in(
                &self.path("data/untaken.toml"),
                "pin = []\n[actions]\n[privacy]\n[prices]\n[sampling]\n[retention]\n[ledger]\n",
            );
            arguments
                .windows(2)
                .filter(|it| it[0] == "--config")
                .for_each(|it| fleet.name_in(it[1].as_ref(), ""));
        }
        let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
        command
            .args(arguments)
            .arg("--data")
            .arg(self.path("data"))
            .args(program)
            .current_dir(repository(""))
            .env_clear()
            .envs(CREDENTIALS)
            // A debug build is slow to read the system's many.
            .env(
                "SSL_CERT_FILE",
                repository("tests/certificates/unused-authority.pem"),
            );
        command
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// Makes this the store's configuration, and runs `maintain` with a yes to what that would delete.
    #[track_caller]
    pub(crate) fn maintain(&self, config: &str) -> Value {
        self.write("data/untaken.toml", config);
        self.run(&["maintain", "--yes", "--json"]).json()
    }

    /// Imports spans, given as OTLP JSON, that hold nothing to reject.
    #[track_caller]
    pub(crate) fn import(&self, spans: &[Value]) -> &Self {
        self.run(&[
            "import",
            &self.write("spans.json", crate::spans::request(spans)),
        ])
        .ok();
        self
    }

    #[track_caller]
    pub(crate) fn sql(&self, statement: &str) -> Vec<Value> {
        serde_json::from_value(self.run(&["sql", "--format", "json", statement]).json()).unwrap()
    }

    /// The answer's rows, each with its cells joined by spaces and `-` for null.
    #[track_caller]
    pub(crate) fn rows(&self, statement: &str) -> Vec<String> {
        let cell = |cell: &Value| {
            cell.as_str()
                .map_or_else(|| cell.to_string().replace("null", "-"), String::from)
        };
        self.sql(statement)
            .iter()
            .map(|row| {
                row.as_object()
                    .unwrap()
                    .values()
                    .map(cell)
                    .collect::<Vec<_>>()
                    .join(" ")
            })
            .collect()
    }

    /// Every row that follows from the spans alone, and not from when they settled.
    pub(crate) fn dump(&self) -> Vec<String> {
        let rows = |name| {
            self.rows(&format!("SELECT * FROM {name}"))
                .into_iter()
                .map(move |row| format!("{name}: {row}"))
        };
        let mut all: Vec<_> = untaken_model::public_tables()
            .filter(|it| !OF_SETTLING.contains(&it.name))
            .flat_map(|table| rows(table.name))
            .collect();
        all.sort();
        all
    }

    /// Each agent run as `show --json` gives it, the oldest first.
    pub(crate) fn runs(&self) -> Vec<Value> {
        let listed = self.run(&["runs", "--json"]).json();
        items(&listed)
            .iter()
            .rev()
            .map(|run| self.run(&["show", text(&run["run_id"]), "--json"]).json())
            .collect()
    }

    pub(crate) fn serve(&self) -> Server {
        self.serve_at("127.0.0.1:0")
    }

    pub(crate) fn serve_at(&self, address: &str) -> Server {
        self.serve_with(&["--listen", address])
    }

    pub(crate) fn serve_with(&self, flags: &[&str]) -> Server {
        let command = self.command(&[&["serve", "--grpc-listen", "127.0.0.1:0"], flags].concat());
        self.start(command)
            .unwrap_or_else(|_| panic!("no server: {}", self.log()))
    }

    /// The server that this command starts, or else its exit code.
    pub(crate) fn start(&self, mut command: Command) -> Result<Server, Option<i32>> {
        let log = std::fs::File::options()
            .create(true)
            .append(true)
            .open(self.path("server.log"))
            .unwrap();
        let mut process = command.stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let mut greeting = String::new();
        for line in BufReader::new(process.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap)
        {
            greeting += &format!("{line}\n");
            if line.starts_with("Then:") {
                break;
            }
        }
        let link = greeting
            .split_once("?token=")
            .and_then(|(_, rest)| rest.split(' ').next());
        let link = format!("Bearer {}", link.unwrap_or_default());
        let mut addresses = greeting
            .split(' ')
            .filter(|word| word.contains("127.0.0.1:"));
        let (url, grpc) = addresses
            .next()
            .zip(addresses.next())
            .ok_or_else(|| process.wait().unwrap().code())?;
        let address = Address {
            url: url.into(),
            link,
        };
        Ok(Server {
            url: url.into(),
            grpc: format!("http://{grpc}"),
            greeting,
            address,
            process,
        })
    }

    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.path("server.log")).unwrap()
    }
}

pub(crate) struct Server {
    process: Child,
    pub(crate) url: String,
    pub(crate) grpc: String,
    pub(crate) greeting: String,
    pub(crate) address: Address,
}

/// Where a server is, and the secret of its link. It can outlive the server.
#[derive(Clone)]
pub(crate) struct Address {
    url: String,
    link: String,
}

impl Address {
    pub(crate) fn post(&self, path: &str) -> ureq::RequestBuilder<ureq::typestate::WithBody> {
        client()
            .post(format!("{}{path}", self.url))
            .header("authorization", &self.link)
    }
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: ureq::http::HeaderMap,
    pub(crate) body: Vec<u8>,
}

impl Reply {
    pub(crate) fn of(response: Result<ureq::http::Response<ureq::Body>, ureq::Error>) -> Self {
        let (parts, mut body) = response.unwrap().into_parts();
        Self {
            status: parts.status.as_u16(),
            headers: parts.headers,
            body: body.read_to_vec().unwrap(),
        }
    }

    #[track_caller]
    pub(crate) fn says(self, status: u16, text: &str) -> Self {
        assert!(
            self.status == status && self.text().contains(text),
            "wanted {status} and {text:?}, got {}: {}",
            self.status,
            self.text()
        );
        self
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub(crate) fn client() -> ureq::Agent {
    ureq::Agent::config_builder()
        .proxy(None)
        .http_status_as_error(false)
        .max_redirects(0)
        .build()
        .into()
}

pub(crate) const JSON: (&str, &str) = ("content-type", "application/json");
pub(crate) const PROTOBUF: (&str, &str) = ("content-type", "application/x-protobuf");

impl Server {
    /// The header of whoever has the link that the server printed.
    pub(crate) fn owner(&self) -> (&str, &str) {
        ("authorization", &self.address.link)
    }

    pub(crate) fn post(
        &self,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> Reply {
        let request = headers.iter().fold(
            client().post(format!("{}{path}", self.url)),
            |it, &(name, value)| it.header(name, value),
        );
        Reply::of(request.send(body.as_ref()))
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.get_with(path, &[])
    }

    pub(crate) fn get_with(&self, path: &str, headers: &[(&str, &str)]) -> Reply {
        Reply::of(
            headers
                .iter()
                .fold(
                    client().get(format!("{}{path}", self.url)),
                    |it, &(name, value)| it.header(name, value),
                )
                .call(),
        )
    }

    /// Runs an agent that sends here, and returns what it printed.
    #[track_caller]
    pub(crate) fn record(&self, agent: &mut Command) -> String {
        Output::of(agent.env("UNTAKEN_ENDPOINT", &self.url).env("PATIENT", "1")).ok()
    }

    /// Records a script in the form of `sdk/cases/wire.json`, and returns its run's id.
    #[track_caller]
    pub(crate) fn play(&self, workflow: Value, steps: Value) -> String {
        let script = serde_json::json!({ "workflow": workflow, "steps": steps }).to_string();
        Output::of(agent(&["script", &script]).env("UNTAKEN_ENDPOINT", &self.url))
            .ok()
            .lines()
            .next()
            .unwrap()
            .into()
    }

    /// Sends spans that must all be accepted. As an exporter does, it tries again when the server is busy.
    #[track_caller]
    pub(crate) fn send(&self, spans: &[Value]) {
        let post = || self.post("/v1/traces", &[JSON], crate::spans::request(spans));
        let reply = (0..4)
            .map(|_| post())
            .find(|it| it.status != 503)
            .unwrap_or_else(post);
        assert_eq!((reply.status, reply.text()), (200, "{}".into()));
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn peak_mib(&self) -> u64 {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).unwrap();
        status
            .split_once("VmHWM:")
            .unwrap()
            .1
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            >> 10
    }

    /// In hundredths of a second.
    #[cfg(target_os = "linux")]
    pub(crate) fn cpu_time(&self) -> u64 {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.process.id())).unwrap();
        stat.split(' ')
            .skip(13)
            .take(2)
            .map(|ticks| ticks.parse::<u64>().unwrap())
            .sum()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        crate::fleet::services::signal(self.process.id(), signal);
    }

    pub(crate) fn signal_stop(&self) {
        self.signal(Signal::TERM);
    }

    pub(crate) fn wait(mut self) {
        assert!(self.process.wait().unwrap().success());
    }
}

/// SIGKILL, so that a test which drops a server also tests a crash.
impl Drop for Server {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

#[track_caller]
pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

/// What a real framework sent, and the truth from the script that drove it.
pub(crate) struct Capture {
    pub(crate) name: String,
    pub(crate) expected: Value,
    pub(crate) folder: PathBuf,
}

impl Capture {
    pub(crate) fn named(name: &str) -> Self {
        let folder = repository("tests/captures").join(name);
        let expected =
            serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
        Self {
            name: name.into(),
            expected,
            folder,
        }
    }

    pub(crate) fn all_in(group: &str) -> Vec<Self> {
        let folders = std::fs::read_dir(repository("tests/captures").join(group)).unwrap();
        let mut names: Vec<_> = folders
            .map(|entry| format!("{group}/{}", entry.unwrap().file_name().display()))
            .collect();
        names.sort();
        names.iter().map(|name| Self::named(name)).collect()
    }

    pub(crate) fn body(&self, request: &Value) -> Vec<u8> {
        std::fs::read(self.folder.join(text(&request["file"]))).unwrap()
    }

    pub(crate) fn post_some(&self, server: &Server, requests: &[Value]) {
        for request in requests {
            let media_type = text(&request["headers"]["content-type"]);
            let reply = server.post(
                text(&request["path"]),
                &[("content-type", media_type)],
                self.body(request),
            );
            assert_eq!(reply.status, 200, "{}: {}", self.name, reply.text());
            assert!(
                reply.body.is_empty() || reply.body == b"{}",
                "{}: {}",
                self.name,
                reply.text()
            );
        }
    }

    pub(crate) fn post(&self, server: &Server) {
        self.post_some(server, items(&self.expected["requests"]));
    }
}
