//! Writes the doctor's report on one workflow.

use std::io::{self, Write};

use untaken_reports::doctor::{Coverage, DoctorProblem, WorkflowHealth};
use untaken_wording::{format_number, join, pluralize};

use crate::terminal::{BAD, BOLD, DIM, GOOD, NOTABLE, escape_controls, format_table};

pub(super) fn write_health(workflow: &WorkflowHealth, out: &mut impl Write) -> io::Result<()> {
    let name = escape_controls(&workflow.name);
    let runs = pluralize(workflow.runs, "run");
    let actions = pluralize(workflow.actions, "action");
    writeln!(out, "{BOLD}{name}{BOLD:#}  {runs}, {actions}\n")?;
    for question in &workflow.questions {
        write_question(question, out)?;
    }

    writeln!(out)?;
    let header = ["part of an action", "missing", "inferred", "fix"];
    for line in format_table(&header, workflow.parts.iter().map(part_row)).lines() {
        writeln!(out, "  {line}")?;
    }

    for problem in &workflow.findings {
        write_problem(problem, &runs, out)?;
    }
    writeln!(out)
}

fn write_question(question: &Coverage, out: &mut impl Write) -> io::Result<()> {
    let (style, answer) = match (question.recorded, question.inferred, question.missing) {
        (0, 0, 0) => (DIM, "not applicable".into()),
        (_, 0, 0) => (GOOD, "yes".into()),
        (_, inferred, 0) => {
            let share = out_of_total(inferred, question);
            (GOOD, format!("yes, by inference for {share} actions"))
        }
        (0, 0, _) => (BAD, "no".into()),
        (_, _, missing) => {
            let share = out_of_total(missing, question);
            (NOTABLE, format!("not for {share} actions"))
        }
    };
    writeln!(out, "  {:34}{style}{answer}{style:#}", question.name)?;
    if let Some(fix) = &question.fix {
        writeln!(out, "    {DIM}fix:{DIM:#} {fix}")?;
    }
    Ok(())
}

fn part_row(part: &Coverage) -> [String; 4] {
    [
        part.name.clone(),
        out_of_total(part.missing, part),
        format_number(part.inferred),
        part.fix.clone().unwrap_or_default(),
    ]
}

fn out_of_total(count: u64, coverage: &Coverage) -> String {
    let total = coverage.recorded + coverage.inferred + coverage.missing;
    format!("{} of {}", format_number(count), format_number(total))
}

fn write_problem(problem: &DoctorProblem, all_runs: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\n  {NOTABLE}{}.{NOTABLE:#}", problem.what)?;
    let run_count = format_number(problem.runs);
    write!(
        out,
        "    in {run_count} of {all_runs}, such as {}",
        problem.example
    )?;
    // A fix of several lines is configuration to paste, which has the names in it.
    let names = join(&problem.names, ", ");
    if !names.is_empty() && !problem.fix.contains('\n') {
        write!(out, "; {}", escape_controls(&names))?;
    }
    let fix = join(problem.fix.lines().map(escape_controls), "\n      ");
    writeln!(out, "\n    {DIM}fix:{DIM:#} {fix}")
}
