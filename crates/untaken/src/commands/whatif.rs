use std::io::Write;
use std::path::PathBuf;

use untaken_analysis::whatif::{Kind, Report};
use untaken_server::Proposal;

use crate::error::{Error, Result};
use crate::input;
use crate::location::Location;
use crate::terminal::{BOLD, DIM, count, inert, number, print_json, stdout, table};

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
        let proposal = Proposal { policy: input::policy(&self.policy)?, workflow: self.workflow };
        let report = self.location.ask(proposal)?;
        if self.json { print_json(&report) } else { tell(&report, &mut stdout()) }?;
        match report.decisions + report.calls {
            0 => Err(Error::undetermined(
                "nothing could be evaluated; only an SDK or an envelope records candidates' fields",
            )),
            _ => Ok(()),
        }
    }
}

fn tell(report: &Report, out: &mut impl Write) -> std::io::Result<()> {
    let (version, flipped) = (inert(&report.policy_version), number(report.flipped));
    write!(out, "{BOLD}Under {version}, {flipped} of {} flip{BOLD:#}", count(report.decisions, "decision"))?;
    writeln!(out, ", and {} would have no candidate left.", number(report.no_candidate_left))?;
    if report.expected_latency_ms != 0.0 || report.estimated_cost != 0.0 {
        let (latency, cost) = (report.expected_latency_ms, report.estimated_cost);
        writeln!(out, "In all, expected latency changes by {latency:+.0} ms, and estimated cost by {cost:+.4}.")?;
    }
    if report.calls > 0 {
        writeln!(
            out,
            "{} of {} would get another verdict.",
            number(report.calls_changed),
            count(report.calls, "checked call")
        )?;
    }
    let rows = report.changes.iter().map(|change| {
        let (from, to) =
            (change.key.from.as_deref().unwrap_or("nothing"), change.key.to.as_deref().unwrap_or("nothing"));
        let what = match change.key.kind {
            Kind::Flipped | Kind::Verdict => format!("{from} → {to}"),
            Kind::PickClosed => format!("{from} is closed; open: {to}"),
            Kind::Opened => format!("{from} stays; newly open: {to}"),
        };
        let example = change.examples.first().map(ToString::to_string).unwrap_or_default();
        [change.key.name.clone(), what, number(change.count), example]
    });
    if !report.changes.is_empty() {
        writeln!(out, "\n{}", table(&["at", "change", "times", "example run"], rows))?;
    }
    writeln!(out)?;
    for (field, decisions) in &report.lacking {
        writeln!(
            out,
            "No candidate has `{}` in {}, so no constraint on it fires there.",
            inert(field),
            count(*decisions, "decision")
        )?;
    }
    for (left_out, noun) in
        [(report.unreadable, "decision"), (report.calls_unreadable, "call")].into_iter().filter(|it| it.0 > 0)
    {
        writeln!(out, "Left out: {} whose tested field is stored only as a summary.", count(left_out, noun))?;
    }
    writeln!(
        out,
        "{DIM}These are decisions, not outcomes. `untaken replay --policy` plays out what would follow.{DIM:#}"
    )?;
    out.flush()
}
