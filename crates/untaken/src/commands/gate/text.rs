//! Writes a gate's result for a terminal.

use std::io::{self, Write};

use untaken_cases::SuiteReport;
use untaken_experiments::report::describe_caveats;
use untaken_gate::Verdict;

use super::checks::{Check, conclusion, list_checks};
use crate::experiment::print::{write_labelled, write_side_effects};
use crate::terminal::{BAD, BOLD, DIM, GOOD, NOTABLE, escape_controls};

pub(crate) fn write_report(out: &mut impl Write, report: &SuiteReport) -> io::Result<()> {
    let checks = list_checks(report);
    for checks_of_case in checks.chunk_by(|a, b| a.case == b.case) {
        if let Some(case) = &checks_of_case[0].case {
            writeln!(out, "{BOLD}{}{BOLD:#}", escape_controls(case))?;
        }
        for check in checks_of_case {
            write_check(out, check)?;
        }
        writeln!(out)?;
    }
    for model in &report.models {
        let caveats = describe_caveats(&model.report);
        if report.models.len() > 1 && !caveats.is_empty() {
            writeln!(out, "{BOLD}{}{BOLD:#}", escape_controls(&model.case))?;
        }
        for line in caveats {
            write_labelled(out, line.label, &line.text)?;
        }
    }
    write_side_effects(out, &report.side_effects)?;
    writeln!(out, "{BOLD}{}{BOLD:#}", conclusion(report, &checks))?;
    out.flush()
}

fn write_check(out: &mut impl Write, check: &Check) -> io::Result<()> {
    let verdict = match check.verdict {
        Verdict::Passed => format!("{GOOD}pass{GOOD:#}"),
        Verdict::Failed => format!("{BAD}FAIL{BAD:#}"),
        Verdict::Undetermined => format!("{NOTABLE} ?? {NOTABLE:#}"),
    };
    let name = escape_controls(&check.name);
    writeln!(out, "{verdict}  {name}  {DIM}({}){DIM:#}", check.summary)?;
    for line in &check.details {
        writeln!(out, "      {}", escape_controls(line))?;
    }
    if let Some(warning) = &check.warning {
        let warning = escape_controls(warning);
        writeln!(out, "      {NOTABLE}note:{NOTABLE:#} {warning}")?;
    }
    Ok(())
}
