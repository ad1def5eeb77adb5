//! Lets a test see which of an agent's tools, models and callbacks really ran.

use std::fs::File;
use std::io::{self, Write};

/// Appends a line to the file that the environment variable `REALLY` names.
pub(crate) fn log_real_call(line: &str) -> io::Result<()> {
    let path = std::env::var("REALLY").unwrap();
    let mut file = File::options().create(true).append(true).open(path)?;
    writeln!(file, "{line}")
}
