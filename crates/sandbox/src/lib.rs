//! Keeps a replayed program, and every process that it starts, from changing files or opening
//! connections.
//!
//! The sandbox guards against what ordinary code does by accident. It does not contain code that
//! was written to escape.
//!
//! These terms are used throughout the crate:
//!
//! - The *program* is the user's command, together with every process that it starts.
//! - The *engine* is the process that calls this crate. It is not confined. The program connects to
//!   it over TCP, and asks it for the recorded result of each step.
//! - A *live step* is a step, such as a model call, that really runs instead of being answered from
//!   the recording. The program may use the network for it.
//! - The *launcher* is an executable that runs a [`LauncherCommand`] when its first argument is
//!   `sandbox`. In practice it is the engine's own executable.
//! - The *view* is the file system as the program sees it through overlay mounts. Writes to it
//!   succeed, and are discarded when the program ends.
//!
//! The `linux` module describes how the confinement works. `seatbelt` is the simpler one for macOS.

mod attempts;
mod connection_log;
mod engine;
mod error;
mod host;
#[cfg(target_os = "linux")]
mod linux;
mod live;
#[cfg(any(not(target_os = "linux"), test))]
mod seatbelt;
mod self_test;
mod subcommand;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;

pub use self::attempts::{Attempt, AttemptKind, AttemptLog};
use self::connection_log::ConnectionLog;
pub use self::engine::EngineHandle;
pub use self::error::{LauncherError, SetupError};
pub use self::host::{AllowedHost, ParseHostError};
#[cfg(target_os = "linux")]
use self::linux as platform;
pub use self::live::{LiveStepKind, LiveWindow};
#[cfg(not(target_os = "linux"))]
use self::seatbelt as platform;
pub use self::subcommand::LauncherCommand;

/// What the user lets the program reach at any time.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Allowlist {
    pub hosts: Vec<AllowedHost>,
    /// The canonical paths of the files and folders that the program may really change.
    pub writable_paths: Vec<PathBuf>,
}

/// A program that has been started in a sandbox.
pub struct SandboxedChild {
    pub process: Child,
    /// A folder that the program may really write to. Keep it until the program has ended, because
    /// dropping it deletes the folder.
    pub temporary_folder: TempDir,
}

/// A way to confine programs that has been tested on this machine. It can start many programs, and
/// each gets a view of its own.
pub struct Sandbox {
    launcher: PathBuf,
    allowlist: Allowlist,
    /// The folders that the view covers. This is empty if the machine cannot provide a view. Writes
    /// elsewhere are denied unless the user allows them.
    overlay_folders: Vec<PathBuf>,
    connection_log: Arc<Mutex<ConnectionLog>>,
}

impl Sandbox {
    /// Returns the best sandbox that passes the self-test: one with a view if possible, and
    /// otherwise one that denies writes.
    ///
    /// `launcher` is an executable that runs a [`LauncherCommand`] when its first argument is
    /// `sandbox`.
    pub fn set_up(launcher: PathBuf, allowlist: Allowlist) -> Result<Self, SetupError> {
        let mut sandbox = Self {
            launcher,
            allowlist,
            overlay_folders: platform::choose_overlay_folders(),
            connection_log: Arc::default(),
        };
        if sandbox.has_file_view() && self_test::run(&sandbox).is_ok() {
            return Ok(sandbox);
        }

        sandbox.overlay_folders.clear();
        self_test::run(&sandbox)?;
        Ok(sandbox)
    }

    /// True if writes go to a throw-away view of the files, and false if they are denied.
    pub fn has_file_view(&self) -> bool {
        !self.overlay_folders.is_empty()
    }

    /// The hosts and Unix sockets that the programs were let through to during live steps.
    pub fn reached_hosts(&self) -> BTreeSet<String> {
        self.connection_log.lock().reached.clone()
    }

    /// Starts `command` in the sandbox, after `configure` has set its streams and environment.
    pub fn spawn(
        &self,
        command: &[OsString],
        engine: EngineHandle,
        configure: impl FnOnce(&mut Command),
    ) -> io::Result<SandboxedChild> {
        let temporary_folder = tempfile::Builder::new().prefix("untaken-").tempdir()?;
        let mut writable_paths = self.allowlist.writable_paths.clone();
        writable_paths.push(temporary_folder.path().canonicalize()?);

        let process = platform::spawn(self, command, writable_paths, engine, |confined| {
            confined.env("TMPDIR", temporary_folder.path());
            configure(confined);
        })?;
        Ok(SandboxedChild {
            process,
            temporary_folder,
        })
    }
}
