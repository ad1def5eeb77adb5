//! The difference between two cohorts, in words.

use std::io::{self, Write};

use untaken_analysis::cohort::{Family, Measure, Report, Side};

use crate::terminal::{BOLD, DIM, count, inert, number, shortened, table};

/// How many measures within noise are shown.
const QUIET: usize = 12;

/// The figures of one line have the same number of places.
fn figure(value: f64, it: &Measure) -> String {
    match (it.family, it.a.mean.into_iter().chain(it.b.mean).fold(0.0, f64::max)) {
        (Family::Outcome | Family::Route, _) => format!("{:.0}%", value * 100.0),
        (_, 100.0..) => format!("{value:.0}"),
        (Family::Total, ..0.1) if it.name == "cost" => format!("{value:.4}"),
        (_, ..0.1) => format!("{value:.3}"),
        _ => format!("{value:.2}"),
    }
}

fn row(it: &Measure) -> [String; 5] {
    let mean = |side: &Side| side.mean.map_or("-".into(), |mean| figure(mean, it));
    let difference = it.difference.map_or("-".into(), |by| {
        let [value, low, high] = [by.value, by.low, by.high].map(|value| figure(value, it));
        format!("{}{value} ({low} to {high})", if by.value < 0.0 { "" } else { "+" })
    });
    let (side, more) = if it.b.mean > it.a.mean { ("B", &it.b) } else { ("A", &it.a) };
    let example = more.example.map(|run| format!("{side} {run}")).unwrap_or_default();
    let what = match it.family {
        Family::Outcome => "ends as",
        Family::Route => "route",
        Family::Calls => "calls of",
        Family::Writes => "writes by",
        Family::Rejections => "rejections,",
        Family::Total => "total",
    };
    [mean(&it.a), mean(&it.b), difference, example, format!("{what} {}", shortened(&it.name))]
}

pub(super) fn tell(report: &Report, selectors: [&str; 2], out: &mut impl Write) -> io::Result<()> {
    let (different, mut quiet): (Vec<_>, Vec<_>) = report.measures.iter().partition(|it| it.different);
    match different.len() {
        0 if report.tested == 0 => writeln!(out, "{BOLD}No measure varies in enough runs to be tested.{BOLD:#}")?,
        0 => writeln!(out, "{BOLD}Every difference is within noise.{BOLD:#}")?,
        found => writeln!(out, "{BOLD}The cohorts differ in {}.{BOLD:#}", count(found, "measure"))?,
    }
    for ((side, selector), runs) in ["A", "B"].into_iter().zip(selectors).zip(report.runs) {
        writeln!(out, "{side}  {}: {}", inert(selector), count(runs, "run"))?;
    }
    for (left_out, why) in
        [(report.in_both, "in both cohorts"), (report.open, "still open")].into_iter().filter(|it| it.0 > 0)
    {
        writeln!(out, "Left out: {} {why}.", count(left_out, "run"))?;
    }
    let in_margins = |it: &Measure| it.difference.map_or(0.0, |by| by.value.abs() / (by.high - by.low).max(1e-9));
    let is_headline = |it: &Measure| matches!(it.family, Family::Outcome | Family::Total);
    quiet.sort_by(|a, b| is_headline(b).cmp(&is_headline(a)).then(in_margins(b).total_cmp(&in_margins(a))));
    for (title, measures) in [("Beyond noise", &different[..]), ("Within noise", &quiet[..quiet.len().min(QUIET)])] {
        if !measures.is_empty() {
            let header = ["A", "B", "B − A", "example run", "for each run"];
            writeln!(out, "\n{BOLD}{title}{BOLD:#}\n{}", table(&header, measures.iter().map(|it| row(it))))?;
        }
    }
    if quiet.len() > QUIET {
        writeln!(out, "and {} more, which --json lists", number(quiet.len() - QUIET))?;
    }
    writeln!(
        out,
        "\n{DIM}Each interval is 95% by itself. Noise is judged by the ranks of the runs, and not by those intervals.\nCohorts that behave alike get any of the {} tested called beyond noise at most {:.0}% of the time.{DIM:#}",
        count(report.tested, "measure"),
        report.error_rate * 100.0
    )?;
    out.flush()
}
