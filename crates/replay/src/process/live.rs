//! Tracks the steps that are running live. While there is one, the sandbox lets the program connect
//! to any host.
//!
//! An SDK ends a live step with `tell`, and does not wait for a reply. So the program's next
//! attempt to connect can reach the sandbox before the engine has read that `tell`. To keep such an
//! attempt from getting through, [`LiveSteps::current`] first waits until the engine has read
//! everything that the program has sent.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use untaken_sandbox::{LiveStepKind, LiveWindow};

/// If the engine has not caught up with the program's messages after this long, the connection that
/// the program is attempting is denied.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(5);
const CATCH_UP_POLL_INTERVAL: Duration = Duration::from_micros(100);

#[derive(Default)]
pub(super) struct LiveSteps(Mutex<LiveState>);

#[derive(Default)]
struct LiveState {
    windows_by_path: BTreeMap<String, LiveWindow>,
    /// Each open connection, by its id.
    streams: BTreeMap<usize, TcpStream>,
    /// The ids of the connections whose reader has taken bytes from the socket and has not handled
    /// them all yet. Those bytes may hold a `tell`.
    busy_connections: BTreeSet<usize>,
}

impl LiveSteps {
    pub(super) fn begin(&self, path: &str, kind: LiveStepKind) {
        let mut state = self.0.lock();
        state
            .windows_by_path
            .insert(path.into(), LiveWindow::begin(kind));
    }

    pub(super) fn end(&self, path: &str) {
        self.0.lock().windows_by_path.remove(path);
    }

    pub(super) fn end_all(&self) {
        self.0.lock().windows_by_path.clear();
    }

    pub(super) fn add_connection(&self, connection_id: usize, stream: TcpStream) {
        self.0.lock().streams.insert(connection_id, stream);
    }

    pub(super) fn remove_connection(&self, connection_id: usize) {
        let mut state = self.0.lock();
        state.streams.remove(&connection_id);
        state.busy_connections.remove(&connection_id);
    }

    /// A reader calls this before it takes bytes from its socket.
    pub(super) fn mark_busy(&self, connection_id: usize) {
        self.0.lock().busy_connections.insert(connection_id);
    }

    /// A reader calls this once it has handled all the bytes that it has taken.
    pub(super) fn mark_idle(&self, connection_id: usize) {
        self.0.lock().busy_connections.remove(&connection_id);
    }

    /// The merged window of all the steps that are running live. `None` means that the network is
    /// closed.
    pub(super) fn current(&self) -> Option<LiveWindow> {
        let started_at = Instant::now();
        while started_at.elapsed() < CATCH_UP_TIMEOUT {
            let state = self.0.lock();
            let window = state
                .windows_by_path
                .values()
                .copied()
                .reduce(LiveWindow::merge)?;
            let has_caught_up =
                state.busy_connections.is_empty() && !state.streams.values().any(has_unread_bytes);
            if has_caught_up {
                return Some(window);
            }
            drop(state);
            std::thread::sleep(CATCH_UP_POLL_INTERVAL);
        }
        None
    }
}

#[cfg(unix)]
fn has_unread_bytes(stream: &TcpStream) -> bool {
    rustix::io::ioctl_fionread(stream).is_ok_and(|bytes| bytes > 0)
}

/// Other systems have no sandbox, so nothing asks about live steps there.
#[cfg(not(unix))]
fn has_unread_bytes(_stream: &TcpStream) -> bool {
    false
}
