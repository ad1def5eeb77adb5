//! The difference between two cohorts, in words.

use std::io::{self, Write};

use untaken_reports::cohort::{Measure, Report};
use untaken_wording::cohorts as words;

use crate::terminal::{BOLD, DIM, inert, number, table};

/// How many measures within noise are shown.
const QUIET: usize = 12;

fn row(it: &Measure) -> [String; 5] {
    let ([a, b, difference], example) = (words::figures(it), words::example(it));
    [
        a,
        b,
        difference,
        example
            .map(|(side, run)| format!("{side} {run}"))
            .unwrap_or_default(),
        words::name(it),
    ]
}

pub(crate) fn tell(report: &Report, selectors: [&str; 2], out: &mut impl Write) -> io::Result<()> {
    let (different, quiet) = words::measures(report);
    writeln!(out, "{BOLD}{}{BOLD:#}", words::headline(report))?;
    for (at, (side, selector)) in ["A", "B"].into_iter().zip(selectors).enumerate() {
        writeln!(
            out,
            "{side}  {}: {}",
            inert(selector),
            words::size(report, at)
        )?;
    }
    words::left_out(report).try_for_each(|line| writeln!(out, "{line}"))?;
    for (title, measures) in [
        ("Beyond noise", &different[..]),
        ("Within noise", &quiet[..quiet.len().min(QUIET)]),
    ] {
        if !measures.is_empty() {
            let header = ["A", "B", "B − A", "example run", "for each run"];
            writeln!(
                out,
                "\n{BOLD}{title}{BOLD:#}\n{}",
                table(&header, measures.iter().map(|it| row(it)))
            )?;
        }
    }
    if quiet.len() > QUIET {
        writeln!(
            out,
            "and {} more, which --json lists",
            number(quiet.len() - QUIET)
        )?;
    }
    writeln!(out, "\n{DIM}{}{DIM:#}", words::method(report))?;
    out.flush()
}
