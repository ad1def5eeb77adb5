//! The ways in which setting up a sandbox, or entering one, can fail.

use std::io;
use std::process::ExitStatus;

/// Why no sandbox could be set up. Each message is worded to follow "no sandbox could be set up: ".
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("a trial write got through it")]
    WriteNotStopped,
    #[error("a trial connection got through it")]
    ConnectionNotStopped,
    /// The self-test's probe failed, or did not reach the engine.
    #[error("a trial in it ended with {status}: {stderr}")]
    ProbeFailed { status: ExitStatus, stderr: String },
    /// The self-test could not be run. On a system or an architecture that has no sandbox, this is
    /// the error.
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Why a launcher command failed. If this happens in the self-test, the message reaches the user as
/// the `stderr` of [`SetupError::ProbeFailed`].
#[derive(Debug, thiserror::Error)]
pub enum LauncherError {
    #[error("no overlay could be mounted")]
    NoOverlayMounted,
    #[error("this kernel has no Landlock")]
    LandlockUnavailable,
    #[cfg(target_os = "linux")]
    #[error(transparent)]
    Landlock(#[from] landlock::RulesetError),
    #[error(transparent)]
    Io(#[from] io::Error),
}
