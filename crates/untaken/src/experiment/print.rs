//! Prints an experiment's report, and what the code tried to do.

use std::io::{self, Write};

use untaken_cases::SideEffects;
use untaken_experiments::report::LabelledText;
use untaken_reports::experiment::{Emphasis, ReportLine, ReportText};
use untaken_sandbox::Attempt;
use untaken_wording::{join, pluralize};

use crate::terminal::{BOLD, DIM, NOTABLE, PLAIN, escape_controls, format_table, print_note};

const LABEL_WIDTH: usize = 13;
const MAX_LISTED_SIDE_EFFECTS: usize = 12;

/// Tells the user beforehand that an experiment may cost money.
pub(crate) fn announce_model_calls(max_calls: u32) {
    if max_calls > 0 {
        let calls = pluralize(max_calls, "live model call");
        print_note(&format!(
            "this may make up to {calls}; set the limit with --model-calls"
        ));
    }
}

/// Writes text in a column beside its label.
pub(crate) fn write_labelled(out: &mut impl Write, label: &str, text: &str) -> io::Result<()> {
    let line_break = format!("\n{:LABEL_WIDTH$}", "");
    let text = join(text.lines().map(escape_controls), &line_break);
    writeln!(out, "{DIM}{label:LABEL_WIDTH$}{DIM:#}{text}")
}

pub(crate) fn write_report_text(out: &mut impl Write, report: &ReportText) -> io::Result<()> {
    for line in &report.lines {
        match line {
            ReportLine::Sentence { emphasis, text } => {
                let style = style_of(*emphasis);
                for line in text.lines() {
                    writeln!(out, "{style}{}{style:#}", escape_controls(line))?;
                }
            }
            ReportLine::Labelled {
                label,
                emphasis: Emphasis::Plain,
                text,
            } => write_labelled(out, label, text)?,
            ReportLine::Labelled {
                label,
                emphasis,
                text,
            } => {
                let style = style_of(*emphasis);
                writeln!(
                    out,
                    "{style}{label:LABEL_WIDTH$}{}{style:#}",
                    escape_controls(text)
                )?;
            }
            ReportLine::Table { header, rows } => {
                let header: Vec<&str> = header.iter().map(String::as_str).collect();
                writeln!(out, "{}", format_table(&header, rows.iter().cloned()))?;
            }
            ReportLine::Blank => writeln!(out)?,
        }
    }
    Ok(())
}

fn style_of(emphasis: Emphasis) -> anstyle::Style {
    match emphasis {
        Emphasis::Plain => PLAIN,
        Emphasis::Strong => BOLD,
        Emphasis::Muted => DIM,
        Emphasis::Warning => NOTABLE,
    }
}

pub(crate) fn describe_side_effects(effects: &SideEffects) -> Vec<LabelledText> {
    let mut lines = Vec::new();
    let mut attempts: Vec<String> = effects.held_back.iter().map(Attempt::to_string).collect();
    attempts.dedup();
    if !attempts.is_empty() {
        let writes = pluralize(attempts.len(), "write");
        lines.push(LabelledText {
            label: "Held back",
            text: format!("{writes} outside any tool: {}", format_list(attempts)),
        });
    }
    if !effects.reached.is_empty() {
        let hosts = effects.reached.iter().cloned().collect();
        lines.push(LabelledText {
            label: "Reached",
            text: format!("during live steps: {}", format_list(hosts)),
        });
    }
    lines
}

pub(crate) fn write_side_effects(out: &mut impl Write, effects: &SideEffects) -> io::Result<()> {
    for line in describe_side_effects(effects) {
        write_labelled(out, line.label, &line.text)?;
    }
    Ok(())
}

/// A long list loses its middle and not its end, because connections are sorted last.
fn format_list(mut items: Vec<String>) -> String {
    if items.len() > MAX_LISTED_SIDE_EFFECTS {
        let kept_at_each_end = MAX_LISTED_SIDE_EFFECTS / 2;
        let middle = kept_at_each_end..items.len() - kept_at_each_end;
        let omitted = items.drain(middle).count();
        items.push(format!("and {omitted} more, which --json lists"));
    }
    items.join(", ")
}
