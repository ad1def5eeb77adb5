//! Keeps a replayed program, and all that it starts, from changing files or opening connections.
//!
//! It guards against what ordinary code does by accident. It does not contain code that was written to escape.

mod attempts;
mod host;
#[cfg(target_os = "linux")]
mod linux;
mod live;
mod proof;
#[cfg(any(not(target_os = "linux"), test))]
mod seatbelt;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;

use self::attempts::Peers;
pub use self::attempts::{Attempt, Attempts, Kind};
pub use self::host::Host;
#[cfg(target_os = "linux")]
use self::linux as platform;
pub use self::live::Live;
#[cfg(not(target_os = "linux"))]
use self::seatbelt as platform;

/// What the user lets the program reach.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Allowed {
    pub hosts: Vec<Host>,
    /// Canonical paths of files and folders.
    pub writes: Vec<PathBuf>,
}

pub struct Sandbox {
    /// A program that runs a [`Stage`] when its first argument is `sandbox`.
    launcher: PathBuf,
    allowed: Allowed,
    /// The folders of which each process gets a throw-away view. Other writes are denied.
    overlays: Vec<PathBuf>,
    peers: Arc<Mutex<Peers>>,
}

/// The engine's side of one confined program.
pub struct Engine {
    /// The program may always connect here.
    pub address: SocketAddr,
    /// The steps that are running live, if any, for which the program may connect anywhere.
    pub live: Box<dyn Fn() -> Option<Live> + Send>,
    pub attempts: Arc<Attempts>,
}

/// What the launcher does in a process of its own.
#[derive(clap::Subcommand)]
pub enum Stage {
    /// Confine this process, and become the command
    #[cfg(target_os = "linux")]
    Enter(linux::Enter),
    /// Try a write and a connection that the sandbox must stop
    Probe(proof::Probe),
}

impl Stage {
    pub fn run(self) -> io::Result<()> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Enter(enter) => enter.run(),
            Self::Probe(probe) => probe.run(),
        }
    }
}

impl Sandbox {
    /// The best sandbox that passes the proof: one with a throw-away view, or else one that denies writes.
    pub fn proven(launcher: PathBuf, allowed: Allowed) -> io::Result<Self> {
        let mut sandbox = Self {
            launcher,
            allowed,
            overlays: platform::overlays(),
            peers: Arc::default(),
        };
        if sandbox.overlays.is_empty() || proof::prove(&sandbox).is_err() {
            sandbox.overlays.clear();
            proof::prove(&sandbox)?;
        }
        Ok(sandbox)
    }

    pub fn has_view(&self) -> bool {
        !self.overlays.is_empty()
    }

    /// What the programs have really connected to during live steps.
    pub fn reached(&self) -> BTreeSet<String> {
        self.peers.lock().reached.clone()
    }

    /// Starts `command`, once `prepare` has set its streams and environment. The folder is its scratch area.
    pub fn spawn(
        &self,
        command: &[OsString],
        engine: Engine,
        prepare: impl FnOnce(&mut Command),
    ) -> io::Result<(Child, TempDir)> {
        let scratch = tempfile::Builder::new().prefix("untaken-").tempdir()?;
        let mut writable = self.allowed.writes.clone();
        writable.push(scratch.path().canonicalize()?);
        let child = platform::spawn(self, command, writable, engine, |confined| {
            confined.env("TMPDIR", scratch.path());
            prepare(confined);
        })?;
        Ok((child, scratch))
    }
}
