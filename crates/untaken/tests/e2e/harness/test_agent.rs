//! Starts the scripted agent whose source is in `tests/agent`.

use std::path::Path;
use std::process::Command;

/// A command that runs the test agent with an empty environment.
pub(crate) fn agent(arguments: &[&str]) -> Command {
    let program = Path::new(env!("CARGO_BIN_EXE_untaken")).with_file_name("examples/test-agent");
    let mut command = Command::new(program);
    command.args(arguments).env_clear();
    command
}
