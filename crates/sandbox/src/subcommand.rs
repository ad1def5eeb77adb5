//! The launcher's command line, `sandbox enter …` and `sandbox probe …`. The sandbox starts these
//! commands itself, each in a new process.

use crate::error::LauncherError;
#[cfg(target_os = "linux")]
use crate::linux::EnterArgs;
use crate::self_test::ProbeArgs;

/// What the launcher does in a process of its own.
#[derive(clap::Subcommand)]
pub enum LauncherCommand {
    /// Confine this process, and become the command
    #[cfg(target_os = "linux")]
    Enter(EnterArgs),
    /// Try a write and a connection that the sandbox must stop
    Probe(ProbeArgs),
}

impl LauncherCommand {
    /// Call this before starting any thread, because only a process with one thread can enter a
    /// user namespace. `Enter` replaces the process, so it returns only if it fails.
    pub fn run(self) -> Result<(), LauncherError> {
        match self {
            #[cfg(target_os = "linux")]
            Self::Enter(enter) => enter.run(),
            Self::Probe(probe) => probe.run(),
        }
    }
}
