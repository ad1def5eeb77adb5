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
        // The generator panics if it cannot write, and it offers hidden commands.
        let (mut script, all) = (Vec::new(), crate::Cli::command());
        let shown = all
            .get_subcommands()
            .filter(|it| !it.is_hide_set())
            .cloned();
        let mut command = clap::Command::new("untaken")
            .version(env!("CARGO_PKG_VERSION"))
            .subcommands(shown);
        clap_complete::generate(self.shell, &mut command, "untaken", &mut script);
        Ok(io::stdout().write_all(&script)?)
    }
}
