//! The sandbox for Linux. It combines three mechanisms:
//!
//! - Overlay mounts, in a mount namespace of the program's own, take its writes and are discarded.
//! - Landlock denies every other write.
//! - A seccomp filter suspends each system call that could write or connect, and notifies a
//!   supervisor thread in the engine. The supervisor records the attempt, and decides the cases that
//!   Landlock cannot.
//!
//! A program starts in this order:
//!
//! 1. [`spawn`] starts the supervisor thread (`supervisor`), which is not under the filter.
//! 2. A second, short-lived thread installs the filter (`filter`) on itself, passes the
//!    notification descriptor to the supervisor, and starts the launcher, which inherits the filter.
//! 3. The launcher (`enter`) mounts the view (`view`), applies Landlock, and executes the user's
//!    command.
//!
//! The launcher is a freshly executed process, so none of this crate's code runs between `fork` and
//! `exec`. All `unsafe` code is in `kernel`.
//!
//! The supervisor reads a call's arguments from the caller's memory and then lets the call
//! continue. Another thread could change them in between, which is one reason why the sandbox does
//! not contain hostile code.

mod caller;
mod engine_clients;
mod enter;
mod files;
mod filter;
mod host_names;
mod kernel;
mod network;
mod overlay_folders;
mod own_servers;
mod peer;
mod supervisor;
mod syscalls;
mod table;
mod verdict;
mod view;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::mpsc;
use std::thread;

pub(crate) use self::enter::EnterArgs;
use self::files::FilePolicy;
use self::kernel::SeccompListener;
use self::network::NetworkPolicy;
pub(crate) use self::overlay_folders::choose_overlay_folders;
use self::supervisor::supervise;
use crate::Sandbox;
use crate::engine::EngineHandle;

/// The program may always write to these devices, because that changes nothing lasting.
const HARMLESS_DEVICES: [&str; 7] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

/// Starts `command` through the launcher, with a supervisor thread that lives as long as it does.
pub(crate) fn spawn(
    sandbox: &Sandbox,
    command: &[OsString],
    mut writable_paths: Vec<PathBuf>,
    engine: EngineHandle,
    configure: impl FnOnce(&mut Command),
) -> io::Result<Child> {
    let mut launcher = Command::new(&sandbox.launcher);
    launcher.args(["sandbox", "enter"]);
    for folder in &sandbox.overlay_folders {
        launcher.arg("--overlay").arg(folder);
    }
    for path in &writable_paths {
        launcher.arg("--writable").arg(path);
    }
    if let Some(folder) = temporary_folder_in_view(&sandbox.overlay_folders)? {
        launcher.arg("--temporary").arg(&folder);
        // Writes to this folder are not reported. It exists only in the view, so it is not passed
        // as `--writable`.
        writable_paths.push(folder);
    }
    launcher.arg("--").args(command);
    configure(&mut launcher);

    let file_policy = FilePolicy::new(
        sandbox.overlay_folders.clone(),
        writable_paths,
        engine.attempts.clone(),
    )?;
    let network_policy = NetworkPolicy::new(
        sandbox.allowlist.hosts.clone(),
        engine,
        sandbox.connection_log.clone(),
    );
    spawn_supervised(launcher, file_policy, network_policy)
}

/// Chooses a `TMPDIR` in the innermost overlay that holds the working folder, if there is one.
///
/// Programs often write a temporary file and rename it into the working folder, and a file can be
/// renamed only within one overlay.
fn temporary_folder_in_view(overlay_folders: &[PathBuf]) -> io::Result<Option<PathBuf>> {
    let working_folder = std::env::current_dir()?;
    let innermost_overlay = overlay_folders
        .iter()
        .rfind(|folder| working_folder.starts_with(folder));
    Ok(innermost_overlay.map(|folder| folder.join(format!(".untaken-{}", std::process::id()))))
}

/// Starts the supervisor thread, and then starts `launcher` under the seccomp filter.
fn spawn_supervised(
    mut launcher: Command,
    file_policy: FilePolicy,
    network_policy: NetworkPolicy,
) -> io::Result<Child> {
    let (listener_sender, listener_receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || {
        // No listener arrives if the filter could not be installed.
        if let Ok(listener) = listener_receiver.recv() {
            supervise(&listener, &file_policy, network_policy);
        }
    })?;

    // A filter applies permanently to the thread that installs it, and to everything that this
    // thread starts. A separate thread keeps the rest of the engine free of it.
    let filtered_thread = thread::Builder::new().spawn(move || {
        let filter = filter::build().map_err(io::Error::other)?;
        let listener = SeccompListener::install(&filter)?;
        listener_sender.send(listener).map_err(io::Error::other)?;
        launcher.spawn()
    })?;
    match filtered_thread.join() {
        Ok(spawn_result) => spawn_result,
        Err(panic) => std::panic::resume_unwind(panic),
    }
}
