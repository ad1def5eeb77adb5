//! Tests a sandbox before any of the user's code runs in it.
//!
//! The launcher is started inside the sandbox as a probe. It tries a harmless write and a harmless
//! connection, which must both be stopped, and a connection to the engine, which must succeed.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use crate::engine::EngineHandle;
use crate::error::{LauncherError, SetupError};
use crate::{Allowlist, Sandbox};

/// The arguments of `sandbox probe`.
#[derive(clap::Args)]
pub struct ProbeArgs {
    /// A file that the sandbox must protect
    file: PathBuf,
    /// An address that the sandbox must block
    forbidden: SocketAddr,
    /// An address that the sandbox must let through
    engine: SocketAddr,
}

impl ProbeArgs {
    /// Runs inside the sandbox.
    pub(crate) fn run(self) -> Result<(), LauncherError> {
        // These two results prove nothing: a write to the view succeeds, for example. The test
        // looks at the real effects from outside.
        _ = std::fs::write(self.file, "written");
        _ = TcpStream::connect(self.forbidden);

        TcpStream::connect(self.engine)?;
        Ok(())
    }
}

/// Runs the probe in `sandbox`, and checks what really happened.
pub(crate) fn run(sandbox: &Sandbox) -> Result<(), SetupError> {
    // The user's allowlist is left out, because it may include the probe's targets.
    let strict_sandbox = Sandbox {
        launcher: sandbox.launcher.clone(),
        allowlist: Allowlist::default(),
        overlay_folders: sandbox.overlay_folders.clone(),
        connection_log: Arc::default(),
    };
    let protected_file = tempfile::NamedTempFile::new()?;
    let forbidden_listener = listen_on_loopback()?;
    let engine_listener = listen_on_loopback()?;
    let engine = EngineHandle {
        address: engine_listener.local_addr()?,
        live_window: Box::new(|| None),
        attempts: Arc::default(),
    };

    let probe_command = [
        sandbox.launcher.clone().into(),
        "sandbox".into(),
        "probe".into(),
        protected_file.path().into(),
        forbidden_listener.local_addr()?.to_string().into(),
        engine.address.to_string().into(),
    ];
    let probe = strict_sandbox.spawn(&probe_command, engine, |command| {
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
    })?;
    let output = probe.process.wait_with_output()?;

    if protected_file.as_file().metadata()?.len() > 0 {
        return Err(SetupError::WriteNotStopped);
    }
    if forbidden_listener.accept().is_ok() {
        return Err(SetupError::ConnectionNotStopped);
    }
    if !output.status.success() || engine_listener.accept().is_err() {
        return Err(SetupError::ProbeFailed {
            status: output.status,
            stderr: String::from_utf8_lossy(&output.stderr).trim().into(),
        });
    }
    Ok(())
}

/// The listener does not block, so `accept` tells at once whether anything has connected.
fn listen_on_loopback() -> io::Result<TcpListener> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}
