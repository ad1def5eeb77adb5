//! Prints the SDK's warnings.

use std::fmt::Display;
use std::io::Write;

/// Writes a line to standard error. Unlike `eprintln!`, this does not panic if the write fails.
pub(crate) fn warn(message: impl Display) {
    _ = writeln!(std::io::stderr(), "untaken: {message}");
}
