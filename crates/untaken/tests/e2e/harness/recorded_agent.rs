//! An agent on the Rust SDK, a recorded run of it, and that run's fixture.
//!
//! The agents are in `tests/agent`. A quirk is an argument that changes how one behaves. Each agent
//! logs the real calls that it makes to the file that the variable `REALLY` names.

use std::process::Command;

use super::{Folder, Output, agent};

const CALL_LOG: &str = "really";

pub(crate) struct RecordedAgent {
    pub(crate) folder: Folder,
    pub(crate) fixture_path: String,
    pub(crate) run_id: String,
    arguments: Vec<String>,
}

impl RecordedAgent {
    /// Records one run of the test agent with these arguments, and writes its fixture.
    pub(crate) fn new(arguments: &[&str]) -> Self {
        let folder = Folder::new();
        // Under a random key, a stand-in could happen to spell the text that it replaces.
        folder.write("data/key", format!("untaken-key-v1:{}", "01".repeat(32)));
        folder
            .serve()
            .record(agent(arguments).env("REALLY", folder.path(CALL_LOG)));
        folder.write(CALL_LOG, "");

        let run_id = folder.rows("SELECT run_id FROM runs").remove(0);
        let fixture_path = folder.write("fixture.json", "");
        folder
            .run(&["fixture", &run_id, "-o", &fixture_path])
            .fails(0, "read the file before you commit it");
        Self {
            folder,
            fixture_path,
            run_id,
            arguments: arguments.iter().map(ToString::to_string).collect(),
        }
    }

    /// Records the refund agent with no quirks.
    pub(crate) fn shop() -> Self {
        Self::new(&["shop"])
    }

    /// Records a second run of the same agent, and returns its id.
    pub(crate) fn record_second_run(&self, quirks: &[&str]) -> String {
        let mut command = agent(&[]);
        command
            .args(&self.arguments)
            .args(quirks)
            .env("REALLY", self.folder.path(CALL_LOG));
        self.folder.serve().record(&mut command);
        let other_runs = format!("SELECT run_id FROM runs WHERE run_id <> '{}'", self.run_id);
        self.folder.rows(&other_runs).remove(0)
    }

    /// Returns the path of a file in the folder, as an argument for a command.
    pub(crate) fn path(&self, name: &str) -> String {
        self.folder.path(name).display().to_string()
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.folder.path(name)).unwrap()
    }

    /// Returns the real calls that are in the log.
    pub(crate) fn read_call_log(&self) -> String {
        self.read(CALL_LOG)
    }

    /// Returns the real calls that are in the log, and empties it.
    pub(crate) fn take_real_calls(&self) -> Vec<String> {
        let calls = self.read_call_log();
        self.folder.write(CALL_LOG, "");
        calls.lines().map(String::from).collect()
    }

    #[track_caller]
    pub(crate) fn assert_no_real_call(&self) {
        assert_eq!(self.take_real_calls(), [""; 0]);
    }

    /// Builds a command with the agent's own command line after `--`.
    pub(crate) fn command(&self, arguments: &[&str], quirks: &[&str]) -> Command {
        let call_log = self.path(CALL_LOG);
        let common_flags = ["--jobs", "1", "--allow-write", &call_log];
        let mut command = self.folder.command(&[arguments, &common_flags].concat());
        command
            .arg("--")
            .arg(agent(&[]).get_program())
            .args(&self.arguments)
            .args(quirks)
            .env("REALLY", &call_log)
            .env("PATH", "/usr/bin:/bin");
        command
    }

    pub(crate) fn replay(&self, flags: &[&str], quirks: &[&str]) -> Output {
        self.run_on(["replay", &self.fixture_path], flags, quirks)
    }

    pub(crate) fn blame(&self, flags: &[&str], quirks: &[&str]) -> Output {
        self.run_on(["blame", &self.fixture_path], flags, quirks)
    }

    /// Runs `gate` on a case, a folder of cases or a file of rules.
    pub(crate) fn gate(&self, path: &str, flags: &[&str], quirks: &[&str]) -> Output {
        self.run_on(["gate", path], flags, quirks)
    }

    fn run_on(&self, name_and_path: [&str; 2], flags: &[&str], quirks: &[&str]) -> Output {
        Output::of(&mut self.command(&[&name_and_path, flags].concat(), quirks))
    }
}
