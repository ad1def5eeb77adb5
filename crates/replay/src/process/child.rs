//! Starts the user's command, keeps the end of its output, and kills it together with every process
//! that it has started.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, PipeReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tempfile::TempDir;
use untaken_sandbox::{EngineHandle, Sandbox};

use crate::reasons::{OutputTail, ProcessFault};

/// How much of the end of the output is kept, to explain a fault.
const MAX_TAIL_BYTES: usize = 2000;
const MAX_TAIL_LINES: usize = 6;
/// When a process ends, its exit, the closing of its connection and the closing of its output are
/// seen at slightly different times. After one of them, the engine waits this long for the others.
pub(super) const EXIT_GRACE_PERIOD: Duration = Duration::from_secs(1);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(5);

/// The sandbox to run a child in, and the engine's side of that sandbox.
pub(super) struct Confinement<'a> {
    pub(super) sandbox: &'a Sandbox,
    pub(super) engine: EngineHandle,
}

pub(super) struct ChildProcess {
    process: Child,
    /// The last bytes of the standard output and the standard error, interleaved.
    output: Arc<Mutex<VecDeque<u8>>>,
    /// The thread that fills `output`.
    output_reader: Option<JoinHandle<()>>,
    /// The sandboxed child's `TMPDIR`, which is deleted when the child is dropped.
    _temporary_folder: Option<TempDir>,
}

impl ChildProcess {
    /// `engine_address` is the value of `UNTAKEN_REPLAY`, which tells the SDK where to connect.
    pub(super) fn spawn(
        command: &[OsString],
        engine_address: &str,
        confinement: Option<Confinement<'_>>,
    ) -> io::Result<Self> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        // On Windows, `npx` is `npx.cmd`, and `Command` looks only for `.exe` files.
        let program_path =
            which::which(program).map_err(|_| io::Error::other("there is no such program"))?;
        let (output_pipe, stderr) = io::pipe()?;
        let stdout = stderr.try_clone()?;
        let configure = |command: &mut Command| {
            command
                .env("UNTAKEN_REPLAY", engine_address)
                .stdin(Stdio::null())
                .stdout(stdout)
                .stderr(stderr);
            // In its own process group, the child does not get Ctrl-C. The engine gets it, and then
            // kills the whole group.
            #[cfg(unix)]
            std::os::unix::process::CommandExt::process_group(command, 0);
        };

        let mut child = match confinement {
            Some(Confinement { sandbox, engine }) => {
                let mut command_line = vec![program_path.into_os_string()];
                command_line.extend_from_slice(arguments);
                let sandboxed = sandbox.spawn(&command_line, engine, configure)?;
                Self::new(sandboxed.process, Some(sandboxed.temporary_folder))
            }
            None => {
                let mut command = Command::new(program_path);
                command.args(arguments);
                configure(&mut command);
                Self::new(command.spawn()?, None)
            }
        };
        // If this thread cannot be started, `child` is dropped, which kills the process.
        let output = child.output.clone();
        let reader =
            thread::Builder::new().spawn(move || keep_output_tail(output_pipe, &output))?;
        child.output_reader = Some(reader);
        Ok(child)
    }

    fn new(process: Child, temporary_folder: Option<TempDir>) -> Self {
        Self {
            process,
            output: Arc::default(),
            output_reader: None,
            _temporary_folder: temporary_folder,
        }
    }

    pub(super) fn has_exited(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(Some(_)))
    }

    /// Waits briefly for the process to exit, and returns how it ended. `None` if it is still
    /// alive.
    pub(super) fn wait_for_exit(&mut self) -> Option<ProcessFault> {
        wait_briefly_until(|| self.has_exited());
        let Ok(Some(status)) = self.process.try_wait() else {
            return None;
        };
        wait_briefly_until(|| {
            self.output_reader
                .as_ref()
                .is_none_or(JoinHandle::is_finished)
        });
        let output = self.output_tail();
        Some(ProcessFault::Exited { status, output })
    }

    /// The last few lines of output that are not blank.
    pub(super) fn output_tail(&self) -> OutputTail {
        let mut bytes = self.output.lock();
        let text = String::from_utf8_lossy(bytes.make_contiguous());
        let lines: Vec<&str> = text
            .lines()
            .filter(|line| !line.trim().is_empty())
            .collect();
        let last_lines = &lines[lines.len().saturating_sub(MAX_TAIL_LINES)..];
        OutputTail(last_lines.iter().map(ToString::to_string).collect())
    }
}

impl Drop for ChildProcess {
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

/// Reads the pipe until it closes, and keeps its last bytes in `tail`.
fn keep_output_tail(mut pipe: PipeReader, tail: &Mutex<VecDeque<u8>>) {
    let mut buffer = [0; 8192];
    while let Ok(length @ 1..) = pipe.read(&mut buffer) {
        let mut tail = tail.lock();
        tail.extend(&buffer[..length]);
        let excess = tail.len().saturating_sub(MAX_TAIL_BYTES);
        tail.drain(..excess);
    }
}

/// Waits until the condition holds, for at most [`EXIT_GRACE_PERIOD`].
fn wait_briefly_until(mut condition: impl FnMut() -> bool) {
    let started_at = Instant::now();
    while !condition() && started_at.elapsed() < EXIT_GRACE_PERIOD {
        thread::sleep(EXIT_POLL_INTERVAL);
    }
}
