use std::io::Write;
use std::path::PathBuf;

use untaken_reports::whatif::Report;
use untaken_server::Proposal;
use untaken_wording::whatif as words;

use crate::error::{Error, Result};
use crate::input;
use crate::location::Location;
use crate::terminal::{BOLD, DIM, inert, number, print_json, stdout, table};

#[derive(clap::Args)]
pub(crate) struct Whatif {
    /// The policy to try in place of those that were in force
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// Only the runs of this workflow
    #[arg(long, value_name = "NAME")]
    workflow: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    location: Location,
}

impl Whatif {
    pub(crate) fn run(self) -> Result {
        let proposal = Proposal {
            policy: input::policy(&self.policy)?,
            workflow: self.workflow,
        };
        let report = self.location.ask(proposal)?;
        if self.json {
            print_json(&report)
        } else {
            tell(&report, &mut stdout())
        }?;
        match report.decisions + report.calls {
            0 => Err(Error::undetermined(words::NOTHING)),
            _ => Ok(()),
        }
    }
}

pub(super) fn tell(report: &Report, out: &mut impl Write) -> std::io::Result<()> {
    writeln!(out, "{BOLD}{}{BOLD:#}", inert(&words::headline(report)))?;
    words::totals(report).try_for_each(|line| writeln!(out, "{}", inert(&line)))?;
    let rows = report.changes.iter().map(|change| {
        let example = change
            .examples
            .first()
            .map(ToString::to_string)
            .unwrap_or_default();
        [
            change.key.name.clone(),
            words::change(&change.key),
            number(change.count),
            example,
        ]
    });
    if !report.changes.is_empty() {
        writeln!(
            out,
            "\n{}",
            table(&["at", "change", "times", "example run"], rows)
        )?;
    }
    writeln!(out)?;
    words::caveats(report).try_for_each(|line| writeln!(out, "{}", inert(&line)))?;
    writeln!(
        out,
        "{DIM}These are decisions, not outcomes. `untaken replay --policy` plays out what would follow.{DIM:#}"
    )?;
    out.flush()
}
