//! Writes the result of a replay for a terminal.

use std::io::{self, Write};

use untaken_cases::describe_end;
use untaken_replay::RolloutEnd;
use untaken_replay::compare::{Arm, Comparison, Contrast, ReplayReport, describe_route};
use untaken_replay::envelope::Envelope;
use untaken_stats::Estimate;
use untaken_wording::{format_difference, format_share};

use crate::experiment::ExperimentResult;
use crate::experiment::print::{
    write_cost, write_labelled, write_model_report, write_side_effects,
};
use crate::terminal::{BAD, BOLD, GOOD, NOTABLE, escape_controls, format_table};

/// The most rows in a table of outcomes, routes or writes.
const MAX_LISTED_CONTRASTS: usize = 8;

pub(super) fn write_result(
    out: &mut impl Write,
    result: &ExperimentResult<ReplayReport>,
) -> io::Result<()> {
    let report = &result.report;
    // With no code, there is nothing that could fail to follow the record.
    if result.model.is_none() {
        write_headline(out, report)?;
    }
    if let Some(comparison) = &report.comparison {
        if result.model.is_none() {
            writeln!(out)?;
        }
        write_comparison(out, comparison)?;
    }
    for envelope in &report.envelopes {
        if report.comparison.is_some() {
            writeln!(out)?;
        }
        write_envelope(out, envelope)?;
    }
    if report.comparison.is_none() && report.envelopes.is_empty() {
        write_plain_replay(out, report)?;
    } else {
        write_cost(out, &report.cost)?;
    }
    write_side_effects(out, &result.side_effects)?;
    write_model_report(out, result.model.as_ref())?;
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

fn write_plain_replay(out: &mut impl Write, report: &ReplayReport) -> io::Result<()> {
    write_labelled(out, "Route", &describe_route(&report.calls))?;
    match &report.end {
        RolloutEnd::Finished(status) => write_labelled(out, "Outcome", &status.to_string()),
        RolloutEnd::Decided | RolloutEnd::Unsupported(_) | RolloutEnd::Crashed(_) => {
            write_labelled(out, "Stopped", &describe_end(&report.end))
        }
    }
}

fn write_comparison(out: &mut impl Write, comparison: &Comparison) -> io::Result<()> {
    for summary in &comparison.interventions {
        write_labelled(out, "Intervention", &summary.description)?;
    }
    let branch_point = comparison
        .branch_point
        .as_deref()
        .unwrap_or("no step: the intervention changes nothing in this run");
    write_labelled(out, "First change", branch_point)?;
    write_labelled(out, "Bad means", &comparison.bad)?;
    write_labelled(out, "Control", &describe_arm(&comparison.control))?;
    write_labelled(out, "Changed", &describe_arm(&comparison.intervention))?;
    let effect = describe_effect(comparison);
    writeln!(out, "{BOLD}Effect       {effect}{BOLD:#}")?;

    write_contrasts(out, "outcome", &comparison.ends)?;
    write_contrasts(out, "route", &comparison.routes)?;
    write_contrasts(out, "attempted write", &comparison.writes)?;
    if comparison.reused_turns {
        writeln!(
            out,
            "\nThe user's recorded turns were reused after the conversation had gone another way."
        )?;
    }
    Ok(())
}

fn write_envelope(out: &mut impl Write, envelope: &Envelope) -> io::Result<()> {
    let site = escape_controls(&envelope.site);
    let decided = envelope.decided();
    if decided == 0 {
        return writeln!(out, "{NOTABLE}No choice was measured at {site}.{NOTABLE:#}");
    }
    let condition = if envelope.unchanged {
        ""
    } else {
        " with the other interventions"
    };
    writeln!(
        out,
        "{BOLD}Asked again at {site}{condition}, it chooses:{BOLD:#}\n"
    )?;
    let rows = envelope.choices.iter().map(|choice| {
        let share = Estimate {
            value: choice.share,
            low: choice.low,
            high: choice.high,
        };
        let mark = if choice.recorded { ", as recorded" } else { "" };
        [
            format!("{} of {decided}", choice.count),
            format_share(share),
            format!("{}{mark}", choice.choice),
        ]
    });
    writeln!(out, "{}", format_table(&["times", "share", "choice"], rows))
}

fn describe_arm(arm: &Arm) -> String {
    let bad = format!("{} of {} bad", arm.tally.bad, arm.tally.total());
    if arm.tally.undecided == 0 {
        return format!("{bad}: {}", format_share(arm.risk));
    }
    format!(
        "{bad} and {} undecided: {:.0}% to {:.0}%",
        arm.tally.undecided,
        arm.risk.low * 100.0,
        arm.risk.high * 100.0
    )
}

fn describe_effect(comparison: &Comparison) -> String {
    if !comparison.is_measured() {
        return "not determined".into();
    }
    let effect = comparison.effect;
    let meaning = if effect.low > 0.0 {
        "it makes a bad outcome more likely"
    } else if effect.high < 0.0 && comparison.fails_more() {
        "a bad outcome is less likely, but more runs fail"
    } else if effect.high < 0.0 {
        "it makes a bad outcome less likely"
    } else {
        "too small to tell from chance"
    };
    format!("{}: {meaning}", format_difference(effect))
}

fn write_contrasts(out: &mut impl Write, title: &str, contrasts: &[Contrast]) -> io::Result<()> {
    if contrasts.is_empty() {
        return Ok(());
    }
    let rows = contrasts.iter().take(MAX_LISTED_CONTRASTS).map(|contrast| {
        [
            contrast.control.to_string(),
            contrast.intervention.to_string(),
            format_difference(contrast.difference),
            contrast.what.clone(),
        ]
    });
    let table = format_table(&["control", "changed", "difference", title], rows);
    writeln!(out, "\n{table}")?;
    if contrasts.len() > MAX_LISTED_CONTRASTS {
        let omitted = contrasts.len() - MAX_LISTED_CONTRASTS;
        writeln!(out, "and {omitted} more, which --json lists")?;
    }
    Ok(())
}
