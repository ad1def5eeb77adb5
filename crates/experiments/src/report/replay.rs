//! Says what a replay measured.

use untaken_cases::describe_end;
use untaken_replay::RolloutEnd;
use untaken_replay::compare::{Arm, Comparison, Contrast, ReplayReport, describe_route};
use untaken_replay::envelope::Envelope;
use untaken_reports::experiment::{Emphasis, ReportText};
use untaken_stats::Estimate;
use untaken_wording::{format_difference, format_share};

use super::footer::{add_cost, add_model_report};
use crate::result::ExperimentResult;

/// The most rows in a table of outcomes, routes or writes.
const MAX_LISTED_CONTRASTS: usize = 8;

pub fn of_replay(result: &ExperimentResult<ReplayReport>) -> ReportText {
    let mut text = ReportText::default();
    let out = &mut text;
    let report = &result.report;
    if let Some(comparison) = &report.comparison {
        add_comparison(out, comparison);
    }
    for envelope in &report.envelopes {
        if report.comparison.is_some() {
            out.blank();
        }
        add_envelope(out, envelope);
    }
    if report.comparison.is_none() && report.envelopes.is_empty() {
        add_plain_replay(out, report);
    } else {
        add_cost(out, &report.cost);
    }
    add_model_report(out, result.model.as_ref());
    text
}

fn add_plain_replay(out: &mut ReportText, report: &ReplayReport) {
    out.labelled("Route", &describe_route(&report.calls));
    match &report.end {
        RolloutEnd::Finished(status) => out.labelled("Outcome", &status.to_string()),
        RolloutEnd::Decided | RolloutEnd::Unsupported(_) | RolloutEnd::Crashed(_) => {
            out.labelled("Stopped", &describe_end(&report.end))
        }
    }
}

fn add_comparison(out: &mut ReportText, comparison: &Comparison) {
    for summary in &comparison.interventions {
        out.labelled("Intervention", &summary.description);
    }
    let branch_point = comparison
        .branch_point
        .as_deref()
        .unwrap_or("no step: the intervention changes nothing in this run");
    out.labelled("First change", branch_point);
    out.labelled("Bad means", &comparison.bad);
    out.labelled("Control", &describe_arm(&comparison.control));
    out.labelled("Changed", &describe_arm(&comparison.intervention));
    let effect = describe_effect(comparison);
    out.labelled_with(Emphasis::Strong, "Effect", &effect);

    add_contrasts(out, "outcome", &comparison.ends);
    add_contrasts(out, "route", &comparison.routes);
    add_contrasts(out, "attempted write", &comparison.writes);
    if comparison.reused_turns {
        out.blank();
        out.sentence(
            Emphasis::Plain,
            "The user's recorded turns were reused after the conversation had gone another way.",
        );
    }
}

fn add_envelope(out: &mut ReportText, envelope: &Envelope) {
    let site = &envelope.site;
    let decided = envelope.decided();
    if decided == 0 {
        out.sentence(
            Emphasis::Warning,
            &format!("No choice was measured at {site}."),
        );
        return;
    }
    let condition = if envelope.unchanged {
        ""
    } else {
        " with the other interventions"
    };
    out.sentence(
        Emphasis::Strong,
        &format!("Asked again at {site}{condition}, it chooses:"),
    );
    out.blank();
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
    out.table(&["times", "share", "choice"], rows);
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

fn add_contrasts(out: &mut ReportText, title: &str, contrasts: &[Contrast]) {
    if contrasts.is_empty() {
        return;
    }
    let rows = contrasts.iter().take(MAX_LISTED_CONTRASTS).map(|contrast| {
        [
            contrast.control.to_string(),
            contrast.intervention.to_string(),
            format_difference(contrast.difference),
            contrast.what.clone(),
        ]
    });
    out.blank();
    out.table(&["control", "changed", "difference", title], rows);
    if contrasts.len() > MAX_LISTED_CONTRASTS {
        let omitted = contrasts.len() - MAX_LISTED_CONTRASTS;
        out.sentence(
            Emphasis::Plain,
            &format!("and {omitted} more, which --json lists"),
        );
    }
}
