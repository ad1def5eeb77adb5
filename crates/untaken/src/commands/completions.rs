//! `untaken completions`: prints a shell's completion script.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_complete::Shell;

use crate::error::Result;

#[derive(clap::Args)]
#[command(after_help = "Load it from the shell's start-up file:
  bash  source <(untaken completions bash)
  zsh   source <(untaken completions zsh)
  fish  untaken completions fish | source")]
pub(crate) struct Completions {
    shell: Shell,
}

impl Completions {
    pub(crate) fn run(self) -> Result {
        // The generator would offer hidden commands, so it gets a copy that lacks them.
        let full_command = crate::Cli::command();
        let visible_subcommands = full_command
            .get_subcommands()
            .filter(|subcommand| !subcommand.is_hide_set())
            .cloned();
        let mut command = clap::Command::new("untaken")
            .version(env!("CARGO_PKG_VERSION"))
            .subcommands(visible_subcommands);
        // The generator panics if it cannot write, so it writes to memory.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "untaken", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
