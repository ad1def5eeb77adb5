//! A server process that a test can stop and start again.

use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

/// It is stopped when this is dropped.
pub(crate) struct Daemon {
    command: Command,
    process: Option<Child>,
    stop_signal: Signal,
}

impl Daemon {
    pub(crate) fn start(mut command: Command, log: &Path, stop_signal: Signal) -> Self {
        let log = File::create(log).unwrap();
        command
            .stdin(Stdio::null())
            .stdout(log.try_clone().unwrap())
            .stderr(log);

        let mut daemon = Self {
            command,
            process: None,
            stop_signal,
        };
        daemon.spawn();
        daemon
    }

    pub(super) fn spawn(&mut self) {
        assert!(self.process.is_none(), "it is running already");
        match self.command.spawn() {
            Ok(process) => self.process = Some(process),
            Err(error) => panic!("{:?} did not start: {error}", self.command.get_program()),
        }
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    pub(crate) fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            kill_process(Pid::from_child(&process), self.stop_signal).unwrap();
            process.wait().unwrap();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}
