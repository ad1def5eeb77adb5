use std::io::{self, Write};
use std::path::PathBuf;

use untaken_model::Run;
use untaken_replay::blame::{self, Conclusion, Measured, Repair, Report};
use untaken_stats::{Estimate, Z_95};

use crate::error::{Error, Result};
use crate::experiment::wording::{self, difference, line, share};
use crate::experiment::{self, Conducted, Experiment};
use crate::output::{self, Kind, Overwrite};
use crate::terminal::{BOLD, inert, print_json, quoted, stdout, table};

/// A longer run lists only the sites that were measured.
const LISTED: usize = 30;
/// A longer value is left to `--json`.
const MAX_FLAG: usize = 300;

#[derive(clap::Args)]

pub(crate) struct Blame {
    /// The most rollouts to play
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    budget: u32,
    /// Also write the run's page, with the risk curve and the leverages, as one HTML file
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    overwrite: Overwrite,
    #[command(flatten)]
    experiment: Experiment,
}

impl Blame {
    pub(crate) fn run(self) -> Result {
        self.overwrite.check(self.html.as_deref(), Kind::Page)?;
        let record = self.experiment.record()?;
        let conducted = self.experiment.conduct(&record, self.budget, blame::run)?;
        if self.experiment.json {
            print_json(&conducted)
        } else {
            tell(&conducted, &mut stdout())
        }?;
        let report = conducted.report;
        let findings = if report.cost.leak.is_none() {
            experiment::of_blame(&report, &record)
        } else {
            Vec::new()
        };
        let stored = self.experiment.keep(&record, &findings);
        if let Some(path) = &self.html {
            let of_fixture = || {
                record.turns.last()?.rows.clone().map(|run| Run {
                    experiments: findings,
                    ..run
                })
            };
            let run = stored
                .or_else(of_fixture)
                .ok_or_else(|| Error::usage("the fixture has no `rows`, so it has no page"))?;
            output::save(path, untaken_pages::run::page(&run, None))?;
        }
        if report.conclusion == Conclusion::Abstained {
            Err(Error::Inconclusive)
        } else {
            Ok(())
        }
    }
}

fn tell(Conducted { report, effects }: &Conducted<Report>, out: &mut impl Write) -> io::Result<()> {
    let headline = match (report.conclusion, &report.cause) {
        (_, Some(cause)) => format!("The cause is {cause}."),
        (Conclusion::Systematic, _) => {
            "The fault is systematic: the run goes wrong whatever is redrawn.".into()
        }
        _ if report.cost.undecided.is_empty() => {
            "No step is blamed: the rollouts did not settle it. Try a larger --budget.".into()
        }
        _ => "No step is blamed: too many rollouts could not be decided.".into(),
    };
    writeln!(out, "{BOLD}{}{BOLD:#}\n", inert(&headline))?;
    line(out, "Bad means", &report.bad)?;
    if report.baseline.bad + report.baseline.good > 0 {
        line(
            out,
            "From scratch",
            &format!("{} of rollouts are bad", share(report.baseline.risk(Z_95))),
        )?;
    }
    for cause in &report.causes {
        let leverage = Estimate {
            value: cause.leverage,
            low: cause.low,
            high: cause.high,
        };
        line(
            out,
            "Leverage",
            &format!("{} at {}", difference(leverage), cause.site),
        )?;
    }
    if let Some(unexplained) = report.unexplained.filter(|_| report.cause.is_some()) {
        line(out, "Unexplained", &format!("about {unexplained:.2}"))?;
    }
    if let Some(site) = &report.all_but_certain_after {
        line(
            out,
            "Doomed",
            &format!("all but certain to go wrong after {site}"),
        )?;
    }
    line(
        out,
        "Committed",
        &report.commitment.as_ref().map_or(
            "at no step that is known to be irreversible or approved".into(),
            |site| format!("at {site}, as recorded"),
        ),
    )?;
    match &report.repair {
        Some(repair) => line(out, "Repair", &repaired(repair))?,
        None if report.repairs_tried.is_empty() => {}
        None => line(out, "Repair", "none of those tried was safe")?,
    }
    for repair in report.repairs_tried.iter().filter(|it| !it.is_safe).take(5) {
        line(
            out,
            "Not enough",
            &format!(
                "{}: {} of {} bad",
                repair.changes.join(" and "),
                repair.tally.bad,
                repair.tally.total()
            ),
        )?;
    }
    let listed = report
        .sites
        .iter()
        .filter(|site| report.sites.len() <= LISTED || site.leverage.is_some());
    writeln!(
        out,
        "\n{}",
        table(
            &["site", "kind", "fed a write", "leverage"],
            listed.map(row)
        )
    )?;
    wording::cost(out, &report.cost)?;
    effects.tell(out)?;
    out.flush()
}

fn repaired(repair: &Repair) -> String {
    let flags: Option<Vec<_>> = repair
        .flags
        .iter()
        .map(|it| {
            it.as_ref()
                .map(|[flag, value]| format!("{flag} {}", quoted(value)))
        })
        .collect();
    let flags = flags
        .map(|flags| format!("\nuntaken replay takes it as {}", flags.join(" ")))
        .filter(|it| it.len() <= MAX_FLAG);
    format!(
        "{}: 0 of {} bad{}",
        repair.changes.join(" and "),
        repair.tally.total(),
        flags.unwrap_or_default()
    )
}

fn row(site: &Measured) -> [String; 4] {
    let leverage = match site.leverage.zip(site.low.zip(site.high)) {
        Some((value, (low, high))) => difference(Estimate { value, low, high }),
        None if site.can_vary => "not measured".into(),
        None => "nothing to redraw".into(),
    };
    [
        site.site.clone(),
        site.kind.into(),
        if site.is_ancestor { "yes" } else { "" }.into(),
        leverage,
    ]
}
