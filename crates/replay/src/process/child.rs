//! A child process, with all that it starts.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::TempDir;
use untaken_sandbox::{Engine, Sandbox};

/// How much of the end of its output explains a fault.
const TAIL_BYTES: usize = 2000;
const TAIL_LINES: usize = 6;
/// How far apart its end, the closing of its connection and that of its output may be.
pub(super) const LAST_WORDS: Duration = Duration::from_secs(1);

pub(super) struct Child {
    process: std::process::Child,
    output: Arc<Mutex<VecDeque<u8>>>,
    /// Fills `output`.
    reader: Option<JoinHandle<()>>,
    _scratch: Option<TempDir>,
}

impl Child {
    pub(super) fn start(
        command: &[OsString],
        address: &str,
        sandbox: Option<(&Sandbox, Engine)>,
    ) -> io::Result<Self> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        // On Windows `npx` is `npx.cmd`, and `Command` looks only for `.exe`.
        let found =
            which::which(program).map_err(|_| io::Error::other("there is no such program"))?;
        let (mut reader, stderr) = io::pipe()?;
        let stdout = stderr.try_clone()?;
        let prepare = |command: &mut Command| {
            command
                .env("UNTAKEN_REPLAY", address)
                .stdin(Stdio::null())
                .stdout(stdout)
                .stderr(stderr);
            // In a group of its own, so that Ctrl-C reaches only the engine, which then ends the whole group.
            #[cfg(unix)]
            std::os::unix::process::CommandExt::process_group(command, 0);
        };
        let (process, scratch) = match sandbox {
            Some((sandbox, engine)) => {
                let command = [&[found.into()], arguments].concat();
                let (process, scratch) = sandbox.spawn(&command, engine, prepare)?;
                (process, Some(scratch))
            }
            None => {
                let mut command = Command::new(found);
                prepare(command.args(arguments));
                (command.spawn()?, None)
            }
        };
        let mut child = Self {
            process,
            output: Arc::default(),
            reader: None,
            _scratch: scratch,
        };
        let output = child.output.clone();
        child.reader = Some(std::thread::Builder::new().spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = reader.read(&mut chunk) {
                let mut tail = output.lock();
                tail.extend(&chunk[..length]);
                let excess = tail.len().saturating_sub(TAIL_BYTES);
                tail.drain(..excess);
            }
        })?);
        Ok(child)
    }

    pub(super) fn has_ended(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(Some(_)))
    }

    /// How it ended, if it does so soon.
    pub(super) fn end(&mut self) -> Option<String> {
        wait_until(|| self.has_ended());
        let status = self.process.try_wait().ok()??;
        wait_until(|| self.reader.as_ref().is_none_or(JoinHandle::is_finished));
        Some(self.explain(&format!("it ended with {status}")))
    }

    pub(super) fn explain(&self, fault: &str) -> String {
        let output = String::from_utf8_lossy(self.output.lock().make_contiguous()).into_owned();
        let lines: Vec<_> = output
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        lines[lines.len().saturating_sub(TAIL_LINES)..]
            .iter()
            .fold(fault.into(), |text, line| text + "\n    | " + line)
    }
}

fn wait_until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() && began.elapsed() < LAST_WORDS {
        std::thread::sleep(Duration::from_millis(5));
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
