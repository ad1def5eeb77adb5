//! Writes how two cohorts of runs differ.

use std::io::{self, Write};

use untaken_reports::cohort::{CohortMeasure, CohortReport};
use untaken_wording::{cohorts as wording, format_number};

use crate::terminal::{BOLD, DIM, escape_controls, format_table};

const MAX_MEASURES_WITHIN_NOISE: usize = 12;

pub(crate) fn write_cohort_report(
    report: &CohortReport,
    selectors: [&str; 2],
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "{BOLD}{}{BOLD:#}", wording::headline(report))?;
    for (cohort, side) in ["A", "B"].into_iter().enumerate() {
        let selector = escape_controls(selectors[cohort]);
        let size = wording::describe_size(report, cohort);
        writeln!(out, "{side}  {selector}: {size}")?;
    }
    for line in wording::describe_exclusions(report) {
        writeln!(out, "{line}")?;
    }

    let measures = wording::group_measures(report);
    write_measures("Beyond noise", &measures.beyond_noise, out)?;
    let shown_count = measures.within_noise.len().min(MAX_MEASURES_WITHIN_NOISE);
    let (shown, hidden) = measures.within_noise.split_at(shown_count);
    write_measures("Within noise", shown, out)?;
    if !hidden.is_empty() {
        let hidden_count = format_number(hidden.len());
        writeln!(out, "and {hidden_count} more, which --json lists")?;
    }
    writeln!(out, "\n{DIM}{}{DIM:#}", wording::describe_method(report))?;
    out.flush()
}

fn write_measures(
    title: &str,
    measures: &[&CohortMeasure],
    out: &mut impl Write,
) -> io::Result<()> {
    if measures.is_empty() {
        return Ok(());
    }
    let header = ["A", "B", "B − A", "example run", "measure (mean per run)"];
    let table = format_table(&header, measures.iter().copied().map(measure_row));
    writeln!(out, "\n{BOLD}{title}{BOLD:#}\n{table}")
}

fn measure_row(measure: &CohortMeasure) -> [String; 5] {
    let [in_a, in_b, difference] = wording::format_measure(measure);
    let example = match wording::example_run(measure) {
        Some((side, run_id)) => format!("{side} {run_id}"),
        None => String::new(),
    };
    let name = wording::measure_name(measure);
    [in_a, in_b, difference, example, name]
}
