//! The sandbox of Linux has three parts.
//!
//! - Overlay mounts, in a namespace of the program's own, take its writes and are thrown away.
//! - Landlock denies every other write.
//! - A seccomp filter shows the engine each call that could write or connect. The engine notes it, and decides those
//!   that Landlock cannot.

mod askers;
mod caller;
mod calls;
mod files;
mod kernel;
mod names;
mod network;
mod view;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::mpsc;

use landlock::{
    ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, Scope,
    path_beneath_rules,
};

use self::caller::Caller;
use self::calls::Call;
use self::files::Files;
use self::kernel::Listener;
use self::network::Network;
pub(crate) use self::view::overlays;
use crate::{Engine, Sandbox};

/// Writing to these changes nothing.
const DEVICES: [&str; 7] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/urandom",
    "/dev/tty",
    "/dev/ptmx",
    "/dev/pts",
];

#[derive(Clone, Copy)]
enum Verdict {
    Proceed,
    Deny,
    /// Fail as if there were no such file.
    Missing,
}

#[derive(clap::Args)]
pub struct Enter {
    #[arg(long)]
    overlay: Vec<PathBuf>,
    #[arg(long)]
    writable: Vec<PathBuf>,
    /// A folder to make in the view, as `TMPDIR`
    #[arg(long)]
    temporary: Option<PathBuf>,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Enter {
    /// Returns only if it fails. The process must have one thread.
    pub(crate) fn run(self) -> io::Result<()> {
        let mut writable = Vec::from(DEVICES.map(PathBuf::from));
        if !self.overlay.is_empty() {
            writable.extend(view::enter(&self.overlay, &self.writable)?);
        }
        writable.extend(self.writable);
        if deny_other_writes(&writable).map_err(io::Error::other)? == RulesetStatus::NotEnforced {
            return Err(io::Error::other("this kernel has no Landlock"));
        }
        let mut command = Command::new(&self.command[0]);
        if let Some(folder) = self
            .temporary
            .filter(|folder| std::fs::create_dir(folder).is_ok())
        {
            command.env("TMPDIR", folder);
        }
        Err(command.args(&self.command[1..]).exec())
    }
}

fn deny_other_writes(writable: &[PathBuf]) -> Result<RulesetStatus, landlock::RulesetError> {
    let writes = AccessFs::from_write(ABI::V3);
    let rules = Ruleset::default()
        .handle_access(writes)?
        .scope(Scope::Signal)?
        .create()?;
    Ok(rules
        .add_rules(path_beneath_rules(writable, writes))?
        .restrict_self()?
        .ruleset)
}

pub(crate) fn spawn(
    sandbox: &Sandbox,
    command: &[OsString],
    mut writable: Vec<PathBuf>,
    engine: Engine,
    prepare: impl FnOnce(&mut Command),
) -> io::Result<Child> {
    let mut launcher = Command::new(&sandbox.launcher);
    launcher.args(["sandbox", "enter"]);
    for (flag, paths) in [("--overlay", &sandbox.overlays), ("--writable", &writable)] {
        for path in paths {
            launcher.arg(flag).arg(path);
        }
    }
    // A file can be renamed only within one overlay, and a temporary one is often renamed into the working folder.
    let working_folder = std::env::current_dir()?;
    if let Some(overlay) = sandbox
        .overlays
        .iter()
        .rfind(|overlay| working_folder.starts_with(overlay))
    {
        let temporary = overlay.join(format!(".untaken-{}", std::process::id()));
        launcher.arg("--temporary").arg(&temporary);
        writable.push(temporary);
    }
    prepare(launcher.arg("--").args(command));

    let files = Files::new(sandbox.overlays.clone(), writable, engine.attempts.clone())?;
    let network = Network::new(sandbox.allowed.hosts.clone(), engine, sandbox.peers.clone());
    let (sender, receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        receiver
            .recv()
            .map(|listener| supervise(&listener, &files, network))
    })?;
    // A filter holds for the thread that installs it, and for all that the thread starts.
    let filtered = std::thread::Builder::new().spawn(move || {
        sender
            .send(Listener::install(&calls::filter()?)?)
            .map_err(io::Error::other)?;
        launcher.spawn()
    })?;
    filtered
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Answers until no process is left under the filter. If the engine dies first, each such call fails.
fn supervise(listener: &Listener, files: &Files, mut network: Network) {
    while let Some(notice) = listener.next() {
        let caller = Caller {
            thread: notice.pid,
            arguments: notice.data.args,
        };
        let verdict = match calls::find(notice.data.nr) {
            Some(Call::File(call)) => files.judge(&caller, call),
            Some(Call::Network(call)) => network.judge(&caller, call),
            None => Ok(Verdict::Deny),
        };
        listener.answer(&notice, verdict.unwrap_or(Verdict::Deny));
    }
}
