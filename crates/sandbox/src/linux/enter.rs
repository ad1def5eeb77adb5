//! `sandbox enter`, the launcher: the process that turns into the user's command. It starts under
//! the seccomp filter. It mounts the view (the overlays that discard writes), applies Landlock, and
//! executes the command.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use landlock::{
    ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
    path_beneath_rules,
};

use super::{HARMLESS_DEVICES, view};
use crate::error::LauncherError;

/// The arguments of `sandbox enter`.
#[derive(clap::Args)]
pub struct EnterArgs {
    /// A folder whose changes are discarded
    #[arg(long)]
    overlay: Vec<PathBuf>,
    /// A file or folder that the command may really change
    #[arg(long)]
    writable: Vec<PathBuf>,
    /// A folder to make in the view, as `TMPDIR`
    #[arg(long)]
    temporary: Option<PathBuf>,
    /// The command to run, and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl EnterArgs {
    /// Returns only if it fails. The process must have a single thread.
    pub(crate) fn run(self) -> Result<(), LauncherError> {
        // The view comes first, because a process under Landlock cannot mount anything.
        let mut writable_paths = Vec::from(HARMLESS_DEVICES.map(PathBuf::from));
        if !self.overlay.is_empty() {
            let discarded_folders = view::enter(&self.overlay, &self.writable)?;
            writable_paths.extend(discarded_folders);
        }
        writable_paths.extend(self.writable);

        let status = apply_landlock(&writable_paths)?;
        if status == RulesetStatus::NotEnforced {
            return Err(LauncherError::LandlockUnavailable);
        }

        let mut command = Command::new(&self.command[0]);
        if let Some(folder) = self.temporary {
            // If this fails, the command keeps the `TMPDIR` that the launcher was given.
            let is_created = std::fs::create_dir(&folder).is_ok();
            if is_created {
                command.env("TMPDIR", folder);
            }
        }
        command.args(&self.command[1..]);
        Err(command.exec().into())
    }
}

/// Denies writes outside `writable_paths`, and signals to processes outside the sandbox. An older
/// kernel enforces as much of this as it supports.
fn apply_landlock(writable_paths: &[PathBuf]) -> Result<RulesetStatus, RulesetError> {
    let write_access = AccessFs::from_write(ABI::V3);
    let status = Ruleset::default()
        .handle_access(write_access)?
        .scope(Scope::Signal)?
        .create()?
        .add_rules(path_beneath_rules(writable_paths, write_access))?
        .restrict_self()?;
    Ok(status.ruleset)
}
