//! Proves a sandbox with a harmless write and connection, before any of the user's code runs in it.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Output, Stdio};

use crate::{Allowed, Engine, Sandbox};

#[derive(clap::Args)]
pub struct Probe {
    file: PathBuf,
    forbidden: SocketAddr,
    engine: SocketAddr,
}

impl Probe {
    /// The proof looks at the effects, so an error in the first two says nothing.
    pub(crate) fn run(self) -> io::Result<()> {
        _ = std::fs::write(self.file, "written");
        _ = TcpStream::connect(self.forbidden);
        TcpStream::connect(self.engine).map(drop)
    }
}

fn listen() -> io::Result<TcpListener> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

pub(crate) fn prove(sandbox: &Sandbox) -> io::Result<()> {
    // What the user allows may include the probe's targets.
    let strict = Sandbox {
        launcher: sandbox.launcher.clone(),
        allowed: Allowed::default(),
        overlays: sandbox.overlays.clone(),
        peers: Default::default(),
    };
    let file = tempfile::NamedTempFile::new()?;
    let forbidden = listen()?;
    let permitted = listen()?;
    let engine = Engine {
        address: permitted.local_addr()?,
        live: Box::new(|| None),
        attempts: Default::default(),
    };
    let probe = [
        sandbox.launcher.clone().into(),
        "sandbox".into(),
        "probe".into(),
        file.path().into(),
        forbidden.local_addr()?.to_string().into(),
        engine.address.to_string().into(),
    ];
    let (child, _scratch) = strict.spawn(&probe, engine, |command| {
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::piped());
    })?;
    let Output { status, stderr, .. } = child.wait_with_output()?;

    if file.as_file().metadata()?.len() > 0 {
        Err(io::Error::other("a trial write got through it"))
    } else if forbidden.accept().is_ok() {
        Err(io::Error::other("a trial connection got through it"))
    } else if !status.success() || permitted.accept().is_err() {
        Err(io::Error::other(format!(
            "a trial in it ended with {status}: {}",
            String::from_utf8_lossy(&stderr).trim()
        )))
    } else {
        Ok(())
    }
}
