//! Writes what a change did to many stored runs, for a terminal.

use std::io::{self, Write};

use untaken_experiments::report::{describe_instructions, of_history};
use untaken_replay::model_agent::history::{HistoryPlan, HistoryReport};

use crate::commands::gate::write_report as write_gate_report;
use crate::experiment::print::{write_labelled, write_report_text};
use crate::terminal::{BOLD, escape_controls};

pub(super) fn write_dry_run(out: &mut impl Write, plan: &HistoryPlan) -> io::Result<()> {
    if let Some(summary) = plan.instructions() {
        write_labelled(out, "Instructions", &describe_instructions(summary))?;
    }
    if let Some(example) = &plan.example {
        writeln!(
            out,
            "\n{BOLD}In run {} they become:{BOLD:#}",
            example.run_id
        )?;
        for line in example.text.lines() {
            writeln!(out, "  {}", escape_controls(line))?;
        }
        writeln!(out)?;
    }
    writeln!(out, "Nothing was sent.")?;
    out.flush()
}

pub(super) fn write_report(out: &mut impl Write, report: HistoryReport) -> io::Result<()> {
    write_report_text(out, &of_history(&report))?;
    if let Some(gate) = report.gate {
        writeln!(out)?;
        write_gate_report(out, &gate.into())?;
    }
    out.flush()
}
