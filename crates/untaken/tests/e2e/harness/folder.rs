//! A temporary folder that holds a store, and the commands that run on it.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;
use untaken_testkit::spans::request;

use super::files::{EXAMPLE, files_under, repository};
use super::output::Output;
use crate::fleet::services::{CREDENTIALS, Fleet};

/// A configuration under which runs leave the hot tier at once.
pub(crate) const NO_HOT: &str = "[retention]\nhot = '0s'";

const CONFIG_FILE: &str = "data/untaken.toml";

/// A fleet keeps any section that a configuration omits, so the default ones are spelt out.
const DEFAULT_SECTIONS: &str = "pin = []\ndialect = []\n[actions]\n[privacy]\n[prices]\n[sampling]\n[retention]\n[ledger]\n[watch]\n";

/// A temporary folder whose `data` subfolder is the data folder of every command run on it.
pub(crate) struct Folder {
    root: TempDir,
    /// The fleet of which this folder is a node, when the suite is being run on a fleet.
    fleet: Option<Fleet>,
}

impl Folder {
    pub(crate) fn new() -> Self {
        // The space and the percent sign catch any code that treats a path as a URL.
        let root = tempfile::Builder::new()
            .prefix("untaken %41 ")
            .tempdir()
            .unwrap();
        Self {
            root,
            fleet: crate::fleet::suite::new_fleet(),
        }
    }

    pub(crate) fn with_config(config: &str) -> Self {
        let folder = Self::new();
        folder.write(CONFIG_FILE, config);
        folder
    }

    pub(crate) fn with_empty_store() -> Self {
        let folder = Self::new();
        folder.maintain("");
        folder
    }

    /// A store into which [`EXAMPLE`] has been imported.
    pub(crate) fn with_example() -> Self {
        let folder = Self::new();
        folder.run(&["import", EXAMPLE]).ok();
        folder
    }

    /// The options for a test that opens the store in its own process.
    pub(crate) fn options(&self) -> untaken_store::Options {
        untaken_store::Options {
            fleet: self.fleet.as_ref().map(Fleet::options),
            ..Default::default()
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// The same path as text, to pass on a command line.
    pub(crate) fn path_argument(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    /// Lists the store's objects under `batches`, `payloads`, `hot`, `pinned` or `cold`, whether
    /// the store is embedded or a fleet.
    pub(crate) fn objects(&self, tier: &str) -> Vec<String> {
        if let Some(fleet) = &self.fleet {
            return fleet.objects(tier);
        }
        files_under(&self.path("data").join(tier))
            .iter()
            .map(|file| file.display().to_string())
            .collect()
    }

    /// Writes a file, creating its parent folders, and returns its full path.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    /// An `untaken` command on this store. It runs in the repository, with a clean environment.
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        // Whatever follows `--` belongs to another program, so `--data` has to come before it.
        let separator = arguments.iter().position(|&argument| argument == "--");
        let (own_arguments, program) = arguments.split_at(separator.unwrap_or(arguments.len()));
        self.add_fleet_to_configs(own_arguments);

        // A debug build is slow to read all the system's certificates, so it gets only one.
        let certificate = repository("tests/certificates/unused-authority.pem");
        let mut command = Command::new(env!("CARGO_BIN_EXE_untaken"));
        command
            .args(own_arguments)
            .arg("--data")
            .arg(self.path("data"))
            .args(program)
            .current_dir(repository(""))
            .env_clear()
            .envs(CREDENTIALS)
            .env("SSL_CERT_FILE", certificate);
        command
    }

    /// Names the fleet, if there is one, in each configuration file that a command will read.
    fn add_fleet_to_configs(&self, arguments: &[&str]) {
        let Some(fleet) = &self.fleet else {
            return;
        };
        fleet.name_in(&self.path(CONFIG_FILE), DEFAULT_SECTIONS);
        for pair in arguments.windows(2) {
            if pair[0] == "--config" {
                fleet.name_in(Path::new(pair[1]), "");
            }
        }
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Output {
        Output::of(&mut self.command(arguments))
    }

    /// Makes this the store's configuration, runs `maintain` with a yes to whatever that would
    /// delete, and returns the report.
    #[track_caller]
    pub(crate) fn maintain(&self, config: &str) -> Value {
        self.write(CONFIG_FILE, config);
        self.run(&["maintain", "--yes", "--json"]).json()
    }

    /// Imports spans, given as OTLP JSON, and asserts that none is rejected.
    #[track_caller]
    pub(crate) fn import(&self, spans: &[Value]) -> &Self {
        let file = self.write("spans.json", request(spans));
        self.run(&["import", &file]).ok();
        self
    }
}
