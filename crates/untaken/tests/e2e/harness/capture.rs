//! Loads and replays the telemetry in `tests/captures`.

use std::path::PathBuf;

use serde_json::Value;

use super::files::{json_file, repository};
use super::folder::Folder;
use super::json::{items, text};
use super::server::Server;

const CAPTURES: &str = "tests/captures";

/// These captures have a log record that belongs to no trace or session, which the server rejects.
const WITH_STRAY_LOGS: &[&str] = &["more/mastra"];

/// What a real framework sent, and what happened according to the script that drove it.
pub(crate) struct Capture {
    pub(crate) name: String,
    /// The content of `expected.json`, which also lists the requests.
    pub(crate) expected: Value,
    pub(crate) folder: PathBuf,
}

impl Capture {
    /// Loads a capture by its group and folder, such as `refund/pydantic-ai`.
    pub(crate) fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            expected: json_file(&format!("{CAPTURES}/{name}/expected.json")),
            folder: repository(CAPTURES).join(name),
        }
    }

    /// Loads every capture of a group, sorted by name.
    pub(crate) fn all_in(group: &str) -> Vec<Self> {
        let names = untaken_testkit::captures::Capture::names_in(group);
        names.iter().map(|name| Self::named(name)).collect()
    }

    /// Loads every capture of every group.
    pub(crate) fn all() -> Vec<Self> {
        let mut captures = Vec::new();
        for entry in std::fs::read_dir(repository(CAPTURES)).unwrap() {
            let entry = entry.unwrap();
            if entry.path().is_dir() {
                captures.extend(Self::all_in(&entry.file_name().to_string_lossy()));
            }
        }
        captures.sort_by(|left, right| left.name.cmp(&right.name));
        captures
    }

    /// Reads the body of one of the requests that `expected` lists.
    pub(crate) fn body(&self, request: &Value) -> Vec<u8> {
        std::fs::read(self.folder.join(text(&request["file"]))).unwrap()
    }

    /// Sends these of its requests, and asserts that each is accepted whole.
    pub(crate) fn post_some(&self, server: &Server, requests: &[Value]) {
        for request in requests {
            let content_type = ("content-type", text(&request["headers"]["content-type"]));
            let reply = server.post(text(&request["path"]), &[content_type], self.body(request));
            assert_eq!(reply.status, 200, "{}: {}", self.name, reply.text());
            let rejects_nothing = reply.body.is_empty() || reply.body == b"{}";
            let has_stray_log = WITH_STRAY_LOGS.contains(&self.name.as_str())
                && reply.text().contains("no trace id");
            assert!(
                rejects_nothing || has_stray_log,
                "{}: {}",
                self.name,
                reply.text()
            );
        }
    }

    /// Sends all its requests.
    pub(crate) fn post(&self, server: &Server) {
        self.post_some(server, items(&self.expected["requests"]));
    }

    /// Sends all its requests to a new server and returns the runs, which must read the same from
    /// the live server as they do once it has been killed and they have settled.
    pub(crate) fn record(&self) -> (Folder, Vec<Value>) {
        let folder = Folder::new();
        let server = folder.serve();
        self.post(&server);
        let runs = folder.runs();

        drop(server);
        folder.run(&["maintain"]).ok();
        assert_eq!(folder.runs(), runs, "{}", self.name);
        (folder, runs)
    }
}
