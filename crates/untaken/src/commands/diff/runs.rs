//! Writes how two runs differ, step by step or in their writes alone.

use std::io::{self, Write};

use anstyle::Style;
use untaken_model::Run;
use untaken_reports::diff::{RunDiff, StepPair, StepRef, WriteCall, WriteDiff};
use untaken_wording::{ShortLabels, diff as wording, format_summary, pluralize};

use crate::terminal::{BAD, BOLD, DIM, GOOD, NOTABLE, PLAIN, escape_controls};

/// How many equal steps are shown at each end of a long stretch of them.
const CONTEXT_STEPS: usize = 3;

pub(crate) fn write_run_diff(sides: [&[Run]; 2], out: &mut impl Write) -> io::Result<()> {
    let mut diff = RunDiff::new(sides);
    ShortLabels::of_sides(sides).label_steps(&mut diff);
    let headline = wording::headline(&diff);
    writeln!(out, "{BOLD}{}{BOLD:#}", escape_controls(&headline))?;
    for (side, runs) in ["A", "B"].into_iter().zip(sides) {
        if let Some(labels) = wording::describe_labels(side, runs) {
            writeln!(out, "{}", escape_controls(&labels))?;
        }
    }
    if diff.first_divergence.is_some() {
        writeln!(out, "\n{DIM}  A   B{DIM:#}")?;
        for stretch in diff
            .steps
            .chunk_by(|left, right| is_equal(left) == is_equal(right))
        {
            write_stretch(stretch, out)?;
        }
    }
    write_not_compared(&diff.unknown, out)?;
    out.flush()
}

fn is_equal(pair: &StepPair) -> bool {
    pair.changes.is_empty()
}

/// Writes steps that are all equal or all different. The middle of a long equal stretch is counted
/// and not listed.
fn write_stretch(stretch: &[StepPair], out: &mut impl Write) -> io::Result<()> {
    let hidden_count = stretch.len().saturating_sub(2 * CONTEXT_STEPS);
    // Hiding a single step would save no line.
    if hidden_count <= 1 || !is_equal(&stretch[0]) {
        return write_steps(stretch, out);
    }
    write_steps(&stretch[..CONTEXT_STEPS], out)?;
    let hidden = pluralize(hidden_count, "more step");
    writeln!(out, "{DIM}          {hidden} alike{DIM:#}")?;
    write_steps(&stretch[CONTEXT_STEPS + hidden_count..], out)
}

fn write_steps(pairs: &[StepPair], out: &mut impl Write) -> io::Result<()> {
    for pair in pairs {
        let (style, sign, step) = match (&pair.a, &pair.b) {
            (Some(step), None) => (BAD, '-', step),
            (None, Some(step)) => (GOOD, '+', step),
            (Some(step), Some(_)) if is_equal(pair) => (PLAIN, ' ', step),
            (Some(step), Some(_)) => (NOTABLE, '≠', step),
            (None, None) => continue,
        };
        let kind = match step.kind {
            "action" | "outcome" => String::new(),
            kind => format!("{kind} "),
        };
        writeln!(
            out,
            "{DIM}{:>3} {:>3}{DIM:#} {style}{sign} {kind}{}{style:#}",
            format_position(pair.a.as_ref()),
            format_position(pair.b.as_ref()),
            escape_controls(&step.name)
        )?;
        if pair.a.is_some() && pair.b.is_some() {
            for change in &pair.changes {
                let description = wording::describe_change(change);
                writeln!(out, "            {}", escape_controls(&description))?;
            }
        }
    }
    Ok(())
}

fn format_position(step: Option<&StepRef>) -> String {
    match step.and_then(|step| step.position) {
        Some(position) => position.to_string(),
        None => String::new(),
    }
}

pub(crate) fn write_write_diff(sides: [&[Run]; 2], out: &mut impl Write) -> io::Result<()> {
    let mut diff = WriteDiff::new(sides);
    ShortLabels::of_sides(sides).label_writes(&mut diff);
    writeln!(out, "{BOLD}{}{BOLD:#}", wording::writes_headline(&diff))?;
    write_calls(BAD, '-', &diff.only_a, out)?;
    write_calls(GOOD, '+', &diff.only_b, out)?;
    write_calls(PLAIN, ' ', &diff.both, out)?;
    if !diff.unknown_effects.is_empty() {
        writeln!(
            out,
            "{NOTABLE}Left out,{NOTABLE:#} because their effects are unknown (declare them under \
             [actions]): {}",
            escape_controls(&diff.unknown_effects.join(", "))
        )?;
    }
    write_not_compared(&diff.unknown, out)?;
    out.flush()
}

fn write_calls(
    style: Style,
    sign: char,
    calls: &[WriteCall],
    out: &mut impl Write,
) -> io::Result<()> {
    for call in calls {
        let arguments = call.args.as_deref().map(format_summary).unwrap_or_default();
        let doubt = if call.certain {
            ""
        } else {
            ", which may have taken effect"
        };
        writeln!(
            out,
            "{style}{sign} {}{style:#}({}) {DIM}step {}{doubt}{DIM:#}",
            escape_controls(&call.name),
            escape_controls(&arguments),
            call.position
        )?;
    }
    Ok(())
}

fn write_not_compared(reasons: &[String], out: &mut impl Write) -> io::Result<()> {
    for reason in reasons {
        let reason = escape_controls(reason);
        writeln!(out, "{NOTABLE}Not compared:{NOTABLE:#} {reason}")?;
    }
    Ok(())
}
