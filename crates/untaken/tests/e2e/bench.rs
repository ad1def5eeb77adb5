//! An agent on the Rust SDK, a run of it, and that run's fixture.

use std::process::Command;

use crate::harness::{Folder, agent};

pub(crate) struct Bench {
    pub(crate) folder: Folder,
    pub(crate) fixture: String,
    pub(crate) run: String,
    pub(crate) agent: Vec<String>,
}

impl Bench {
    pub(crate) fn new(arguments: &[&str]) -> Self {
        let folder = Folder::new();
        // Under a random key, a stand-in could happen to spell what it stands for.
        folder.write("data/key", format!("untaken-key-v1:{}", "01".repeat(32)));
        let mut command = agent(arguments);
        folder
            .serve()
            .record(command.env("REALLY", folder.path("really")));
        let (run, fixture) = (
            folder.rows("SELECT run_id FROM runs").remove(0),
            folder.write("fixture.json", ""),
        );
        folder
            .run(&["fixture", &run, "-o", &fixture])
            .fails(0, "read the file before you commit it");
        let agent = [command.get_program()]
            .into_iter()
            .chain(command.get_args())
            .map(|it| it.display().to_string())
            .collect();
        let bench = Self {
            folder,
            fixture,
            run,
            agent,
        };
        bench.really();
        bench
    }

    /// The real calls since this was last asked.
    pub(crate) fn really(&self) -> Vec<String> {
        let calls = std::fs::read_to_string(self.folder.path("really")).unwrap_or_default();
        self.folder.write("really", "");
        calls.lines().map(String::from).collect()
    }

    pub(crate) fn command(&self, name: &str, flags: &[&str], quirks: &[&str]) -> Command {
        self.playing(&[&[name, &self.fixture], flags].concat(), quirks)
    }

    /// A command with the agent after it.
    pub(crate) fn playing(&self, arguments: &[&str], quirks: &[&str]) -> Command {
        let mut command = self.folder.command(
            &[
                arguments,
                &[
                    "--jobs",
                    "1",
                    "--allow-write",
                    &self.folder.path("really").display().to_string(),
                ],
            ]
            .concat(),
        );
        command
            .arg("--")
            .args(&self.agent)
            .args(quirks)
            .env("REALLY", self.folder.path("really"))
            .env("PATH", "/usr/bin:/bin");
        command
    }
}
