//! The steps that are running live, during which the sandbox lets the program connect anywhere.
//!
//! An SDK does not wait for an answer to `tell`, so its next connection can overtake that message. The question is
//! therefore answered only once all that the program has sent has been read.

use std::collections::{BTreeMap, BTreeSet};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use untaken_sandbox::Live;

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct LiveSteps(Mutex<State>);

#[derive(Default)]
struct State {
    sites: BTreeMap<String, Live>,
    /// By the number of their connection.
    streams: BTreeMap<usize, TcpStream>,
    /// The connections from which bytes have been taken that may hold a `tell`.
    being_read: BTreeSet<usize>,
}

#[cfg(unix)]
fn has_unread(stream: &TcpStream) -> bool {
    rustix::io::ioctl_fionread(stream).is_ok_and(|bytes| bytes > 0)
}

/// No sandbox asks there.
#[cfg(not(unix))]
fn has_unread(_: &TcpStream) -> bool {
    false
}

impl LiveSteps {
    pub(super) fn open(&self, site: &str, is_read: bool) {
        self.0
            .lock()
            .sites
            .insert(site.into(), Live::begin(is_read));
    }

    pub(super) fn close(&self, site: &str) {
        self.0.lock().sites.remove(site);
    }

    pub(super) fn close_all(&self) {
        self.0.lock().sites.clear();
    }

    pub(super) fn watch(&self, connection: usize, stream: TcpStream) {
        self.0.lock().streams.insert(connection, stream);
    }

    pub(super) fn forget(&self, connection: usize) {
        let mut state = self.0.lock();
        state.streams.remove(&connection);
        state.being_read.remove(&connection);
    }

    pub(super) fn set_being_read(&self, connection: usize, is_being_read: bool) {
        let mut state = self.0.lock();
        if is_being_read {
            state.being_read.insert(connection);
        } else {
            state.being_read.remove(&connection);
        }
    }

    pub(super) fn now(&self) -> Option<Live> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            let state = self.0.lock();
            let live = state.sites.values().copied().reduce(Live::and)?;
            if state.being_read.is_empty() && !state.streams.values().any(has_unread) {
                return Some(live);
            }
            drop(state);
            std::thread::sleep(Duration::from_micros(100));
        }
        None
    }
}
