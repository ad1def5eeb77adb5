//! The record of what a confined program tried to do and was kept from doing.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use serde::Serialize;

/// Once this many distinct attempts of one program are recorded, only denied ones are added.
const MAX_ATTEMPTS: usize = 1000;
/// Denials have a higher limit, so that a flood of discarded writes cannot crowd them out.
const MAX_ATTEMPTS_WITH_DENIALS: usize = 2 * MAX_ATTEMPTS;

/// Whether an attempt was to change a file or to use the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptKind {
    File,
    Connection,
}

/// A write or a connection that the sandbox kept from having a real effect.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Attempt {
    pub kind: AttemptKind,
    /// For a file, its path, which is relative to the working folder if it is under that folder.
    /// For a connection, `HOST:PORT` or the path of a Unix socket.
    pub target: String,
    /// True if the program got an error, and false if its write went to the throw-away view.
    pub denied: bool,
}

impl fmt::Display for Attempt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            AttemptKind::File => formatter.write_str(&self.target),
            AttemptKind::Connection => write!(formatter, "a connection to {}", self.target),
        }
    }
}

/// The distinct attempts of one program. The sandbox adds to it while the engine reads it.
#[derive(Default)]
pub struct AttemptLog {
    attempts: Mutex<BTreeSet<Attempt>>,
    has_new_denial: AtomicBool,
}

impl AttemptLog {
    /// Records an attempt, unless the log is full. A denial counts for [`Self::take_new_denial`]
    /// even if it is a repeat or does not fit.
    pub fn record(&self, attempt: Attempt) {
        self.has_new_denial
            .fetch_or(attempt.denied, Ordering::SeqCst);

        let limit = if attempt.denied {
            MAX_ATTEMPTS_WITH_DENIALS
        } else {
            MAX_ATTEMPTS
        };
        let mut attempts = self.attempts.lock();
        if attempts.len() < limit {
            attempts.insert(attempt);
        }
    }

    /// Removes the record of a write to a file that turned out to be temporary. A denial is kept.
    pub fn forget_temporary_file(&self, target: &str) {
        self.attempts
            .lock()
            .retain(|attempt| attempt.denied || attempt.target != target);
    }

    /// The recorded attempts, sorted by kind and then by target.
    pub fn all(&self) -> Vec<Attempt> {
        self.attempts.lock().iter().cloned().collect()
    }

    /// True if anything has been denied since the last call.
    pub fn take_new_denial(&self) -> bool {
        self.has_new_denial.swap(false, Ordering::SeqCst)
    }
}
