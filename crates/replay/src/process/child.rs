//! A child process, with all that it starts.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How much of the end of its output explains a fault.
const TAIL_BYTES: usize = 2000;
const TAIL_LINES: usize = 6;

pub(super) struct Child {
    process: std::process::Child,
    output: Arc<Mutex<VecDeque<u8>>>,
}

impl Child {
    pub(super) fn start(command: &[OsString], address: &str) -> io::Result<Self> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let (mut reader, writer) = io::pipe()?;
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env("UNTAKEN_REPLAY", address)
            .stdin(Stdio::null())
            .stdout(writer.try_clone()?)
            .stderr(writer);
        // In a group of its own, so that Ctrl-C reaches only the engine, which then ends the whole group.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let child = Self { process: command.spawn()?, output: Arc::default() };
        let output = child.output.clone();
        std::thread::Builder::new().spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = reader.read(&mut chunk) {
                let mut tail = output.lock();
                tail.extend(&chunk[..length]);
                let excess = tail.len().saturating_sub(TAIL_BYTES);
                tail.drain(..excess);
            }
        })?;
        Ok(child)
    }

    /// How it ended, if it does so in time.
    pub(super) fn end_within(&mut self, patience: Duration) -> Option<String> {
        const STEP: Duration = Duration::from_millis(10);
        let began = Instant::now();
        loop {
            let status = self.process.try_wait().ok().flatten();
            if status.is_none() && began.elapsed() >= patience {
                return None;
            }
            // Also gives its last words time to be read.
            std::thread::sleep(STEP);
            if let Some(status) = status {
                return Some(self.explain(&format!("it ended with {status}")));
            }
        }
    }

    pub(super) fn explain(&self, fault: &str) -> String {
        let output = String::from_utf8_lossy(self.output.lock().make_contiguous()).into_owned();
        let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..].iter().fold(fault.into(), |text, line| text + "\n    | " + line)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, Signal, kill_process_group};
            _ = kill_process_group(Pid::from_child(&self.process), Signal::KILL);
        }
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
