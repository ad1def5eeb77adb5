//! Writes the result of a replay for a terminal.

use std::io::{self, Write};

use untaken_experiments::{ExperimentResult, report};
use untaken_replay::compare::ReplayReport;

use crate::experiment::print::{write_report_text, write_side_effects};
use crate::terminal::{BAD, GOOD, NOTABLE, escape_controls};

pub(super) fn write_result(
    out: &mut impl Write,
    result: &ExperimentResult<ReplayReport>,
) -> io::Result<()> {
    // With no code, there is nothing that could fail to follow the record.
    if result.model.is_none() {
        write_headline(out, &result.report)?;
        if result.report.comparison.is_some() {
            writeln!(out)?;
        }
    }
    write_report_text(out, &report::of_replay(result))?;
    write_side_effects(out, &result.side_effects)?;
    out.flush()
}

fn write_headline(out: &mut impl Write, report: &ReplayReport) -> io::Result<()> {
    if let Some(departure) = &report.departure {
        writeln!(
            out,
            "{BAD}The code departs from the record{BAD:#} at {}: {}.",
            escape_controls(&departure.site),
            escape_controls(&departure.how.to_string())
        )
    } else if report.follows_record.is_some() {
        writeln!(out, "{GOOD}The code follows the record.{GOOD:#}")
    } else {
        writeln!(
            out,
            "{NOTABLE}The record could not be played to its end.{NOTABLE:#}"
        )
    }
}
