//! What a confined program tried, and was kept from doing.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde::Serialize;

/// How many different attempts of one program are kept.
const MAX_KEPT: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File,
    Connection,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Attempt {
    pub kind: Kind,
    /// A path, from the working folder if it is under that; `HOST:PORT`; or a Unix socket's path.
    pub target: String,
    /// The program got an error. Otherwise its write went to the throw-away view.
    pub denied: bool,
}

impl fmt::Display for Attempt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::File => formatter.write_str(&self.target),
            Kind::Connection => write!(formatter, "a connection to {}", self.target),
        }
    }
}

/// What all the programs of one sandbox have tried to connect to.
#[derive(Default)]
#[cfg_attr(
    not(target_os = "linux"),
    expect(dead_code, reason = "only Linux shows connections")
)]
pub(crate) struct Peers {
    /// Outside any live step.
    pub(crate) denied: BTreeSet<String>,
    pub(crate) reached: BTreeSet<String>,
}

#[derive(Default)]
pub struct Attempts {
    all: Mutex<BTreeSet<Attempt>>,
    has_new_denial: AtomicBool,
}

impl Attempts {
    pub fn add(&self, attempt: Attempt) {
        self.has_new_denial
            .fetch_or(attempt.denied, Ordering::SeqCst);
        let mut all = self.all.lock();
        if all.len() < MAX_KEPT || attempt.denied && all.len() < 2 * MAX_KEPT {
            all.insert(attempt);
        }
    }

    /// Takes back a write to a file that proved to be temporary.
    pub fn forget(&self, target: &str) {
        self.all
            .lock()
            .retain(|attempt| attempt.denied || attempt.target != target);
    }

    pub fn all(&self) -> Vec<Attempt> {
        self.all.lock().iter().cloned().collect()
    }

    /// Whether anything has been denied since the last call.
    pub fn take_new_denial(&self) -> bool {
        self.has_new_denial.swap(false, Ordering::SeqCst)
    }
}
