use std::io::Write;

use untaken_model::RunPrefix;

use crate::error::{Error, Result};
use crate::location::Location;
use crate::terminal::{NOTABLE, count, print_json, stdout};

#[derive(clap::Args)]
#[command(after_help = "It cannot be undone. Exit codes: 0 nothing of it is left; 1 a legal hold kept a run.")]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub(crate) struct Erase {
    /// One run
    #[arg(group = "subject")]
    run: Option<RunPrefix>,
    /// Every run of this conversation
    #[arg(long, value_name = "ID", group = "subject")]
    session: Option<String>,
    /// Every run that held this value, such as an email or a user id: those that `runs --find` lists
    #[arg(long, value_name = "VALUE", group = "subject", allow_hyphen_values = true)]
    person: Option<String>,
    /// List the runs, and erase nothing
    #[arg(long)]
    dry_run: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Erase {
    pub(crate) fn run(self) -> Result {
        let Self { run, session, person, dry_run, json, location } = self;
        let erased = location.ask(untaken_server::Erase { run, session, person, dry_run })?;
        let tell = || {
            let mut out = stdout();
            if erased.runs.is_empty() && erased.held.is_empty() {
                writeln!(out, "No stored run holds that, so nothing was erased. A value must match whole.")?;
            } else if !erased.runs.is_empty() {
                erased.runs.iter().try_for_each(|run| writeln!(out, "{run}"))?;
                writeln!(
                    out,
                    "{} {}.",
                    if dry_run { "Would erase" } else { "Erased" },
                    count(erased.runs.len(), "run")
                )?;
            }
            if let Some(salt) = &erased.salt {
                writeln!(
                    out,
                    "The ledger does not say for whom. To show that later, file this salt with the request: {salt}"
                )?;
            }
            for run in &erased.held {
                writeln!(
                    out,
                    "{NOTABLE}Not erased:{NOTABLE:#} a legal hold keeps run {run}. `untaken pin --remove` lifts it."
                )?;
            }
            out.flush()
        };
        let printed = if json { print_json(&erased) } else { tell() };
        if erased.lingers {
            return Err(Error::undetermined(
                "some of what was erased is still stored: a long read or a backup is using it, or S3 did not delete it. Run \
                 `untaken maintain` when that has ended",
            ));
        }
        if erased.held.is_empty() { Ok(printed?) } else { Err(Error::Difference) }
    }
}
