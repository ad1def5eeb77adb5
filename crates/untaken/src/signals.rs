//! Listens for Ctrl-C and for a request to terminate.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::runtime::Runtime;

use crate::backend::runtime;
use crate::error::Result;

/// Returns a future that ends when the process is asked to stop. The handlers are installed at
/// once, so that a signal which comes before the future is awaited is not missed.
#[cfg(unix)]
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    Ok(async { _ = tokio::signal::ctrl_c().await })
}

/// Turns a stop signal into a flag that blocking code can poll. It listens until it is dropped.
pub(crate) struct InterruptListener {
    flag: Arc<AtomicBool>,
    _runtime: Runtime,
}

impl InterruptListener {
    pub(crate) fn start() -> Result<Self> {
        let runtime = runtime()?;
        let signal = runtime.block_on(async { stop_signal() })?;
        let flag = Arc::new(AtomicBool::new(false));
        let flag_to_set = flag.clone();
        runtime.spawn(async move {
            signal.await;
            flag_to_set.store(true, Ordering::Relaxed);
        });
        Ok(Self {
            flag,
            _runtime: runtime,
        })
    }

    pub(crate) fn flag(&self) -> Arc<AtomicBool> {
        self.flag.clone()
    }
}
