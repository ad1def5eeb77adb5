//! Describes what a different policy would have changed.

use untaken_reports::whatif::{WhatIfKey, WhatIfKind, WhatIfReport};

use crate::format::{format_duration, format_number, pluralize};

/// The message for a report in which no decision and no call was evaluated.
pub const NOTHING_EVALUATED: &str =
    "nothing could be evaluated; only an SDK or an envelope records candidates' fields";

pub fn headline(report: &WhatIfReport) -> String {
    format!(
        "Under {}, {} of {} flip, and {} would have no candidate left.",
        report.policy_version,
        format_number(report.flipped),
        pluralize(report.decisions, "decision"),
        format_number(report.no_candidate_left)
    )
}

/// Returns the sentences that follow the headline.
pub fn describe_totals(report: &WhatIfReport) -> Vec<String> {
    let mut lines = Vec::new();
    if report.by_version.len() > 1 {
        lines.push(describe_flips_by_version(report));
    }

    let latency_ms = report.expected_latency_ms;
    let cost = report.estimated_cost;
    if latency_ms != 0.0 || cost != 0.0 {
        let sign = if latency_ms < 0.0 { "-" } else { "+" };
        let latency = format_duration(latency_ms.abs());
        lines.push(format!(
            "In all, expected latency changes by {sign}{latency}, and estimated cost by {cost:+.4}."
        ));
    }

    if report.calls > 0 {
        let changed = format_number(report.calls_changed);
        let calls = pluralize(report.calls, "checked call");
        lines.push(format!("{changed} of {calls} would get another verdict."));
    }
    lines
}

fn describe_flips_by_version(report: &WhatIfReport) -> String {
    let mut parts = Vec::new();
    for (version, &[evaluated, flipped]) in &report.by_version {
        let flipped = format_number(flipped);
        let evaluated = format_number(evaluated);
        parts.push(format!("{flipped} of {evaluated} made under {version}"));
    }
    format!("They are {}.", parts.join(", and "))
}

pub fn describe_change(key: &WhatIfKey) -> String {
    let from = key.from.as_deref().unwrap_or("nothing");
    let to = key.to.as_deref().unwrap_or("nothing");
    match key.kind {
        WhatIfKind::Flipped | WhatIfKind::Verdict => format!("{from} → {to}"),
        WhatIfKind::PickClosed => format!("{from} is closed; open: {to}"),
        WhatIfKind::Opened => format!("{from} stays; newly open: {to}"),
    }
}

/// Returns warnings about rules that could not fire, and about data that was left out.
pub fn caveats(report: &WhatIfReport) -> Vec<String> {
    let mut lines = Vec::new();
    for rule in &report.unmet {
        lines.push(format!(
            "`{rule}` applies to no stored decision or call; check the names in it."
        ));
    }
    for (field, &decisions) in &report.lacking {
        let decisions = pluralize(decisions, "decision");
        lines.push(format!(
            "No candidate has `{field}` in {decisions}, so no constraint on it fires there."
        ));
    }
    if report.unreadable > 0 {
        lines.push(describe_unreadable(report.unreadable, "decision"));
    }
    if report.calls_unreadable > 0 {
        lines.push(describe_unreadable(report.calls_unreadable, "call"));
    }
    lines
}

fn describe_unreadable(amount: u64, noun: &str) -> String {
    let unreadable = pluralize(amount, noun);
    format!("Left out: {unreadable} whose tested field is stored only as a summary.")
}
