//! Describes what a different policy would have changed.

use untaken_reports::whatif::{RetrievalReport, WhatIfKey, WhatIfKind, WhatIfReport};

use crate::format::{format_duration, format_number, pluralize};

/// The message for a report in which nothing was evaluated.
pub fn nothing_evaluated(report: &WhatIfReport) -> &'static str {
    match &report.retrievals {
        Some(retrievals) if retrievals.unreadable > 0 => {
            "nothing could be evaluated; the stored retrievals lack ranks, or scores in which higher is better"
        }
        Some(_) => {
            "nothing could be evaluated; no stored retrieval matches and lists its documents"
        }
        None => "nothing could be evaluated; only an SDK or an envelope records candidates' fields",
    }
}

pub fn headline(report: &WhatIfReport) -> String {
    if !report.has_policy()
        && let Some(retrievals) = &report.retrievals
    {
        return retrieval_headline(retrievals);
    }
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

    if let Some(retrievals) = &report.retrievals {
        if report.has_policy() {
            lines.push(retrieval_headline(retrievals));
        }
        lines.push(describe_document_totals(retrievals));
    }
    lines
}

fn retrieval_headline(report: &RetrievalReport) -> String {
    let mut limits = Vec::new();
    if let Some(threshold) = report.limits.threshold {
        limits.push(format!("a threshold of {threshold}"));
    }
    if let Some(top_k) = report.limits.top_k {
        limits.push(format!("a top_k of {top_k}"));
    }
    format!(
        "With {}, {} of {} would keep other documents, and {} would lose one that lent a value.",
        limits.join(" and "),
        format_number(report.changed),
        pluralize(report.evaluated, "retrieval"),
        format_number(report.lose_used_document)
    )
}

fn describe_document_totals(report: &RetrievalReport) -> String {
    format!(
        "In all, {} would be dropped and {} added, and {} would be left with none.",
        pluralize(report.documents_dropped, "document"),
        format_number(report.documents_added),
        pluralize(report.left_empty, "retrieval")
    )
}

fn retrieval_caveats(report: &RetrievalReport) -> Vec<String> {
    let caveats = [
        (
            report.unexplained_cuts,
            "dropped the last documents for no recorded reason. Your limits are taken to replace that cut.",
        ),
        (
            report.unknown_additions,
            "would add documents that a reranker dropped. The record does not say which.",
        ),
        (
            report.exhausted,
            "would keep every recorded document, and perhaps others that the search did not return.",
        ),
        (
            report.unreadable,
            "could not be evaluated, for lack of ranks, or of scores in which higher is better.",
        ),
    ];
    let mut lines = Vec::new();
    for (amount, caveat) in caveats {
        if amount > 0 {
            lines.push(format!("{} {caveat}", pluralize(amount, "retrieval")));
        }
    }
    if report.documents_dropped > 0 {
        lines.push("A document can decide a run without lending it a value.".into());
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
        WhatIfKind::UsedDocumentDropped => {
            format!(
                "drops {}, which lent a value",
                key.from.as_deref().unwrap_or("a document")
            )
        }
        WhatIfKind::DocumentDropped => {
            format!("drops {}", key.from.as_deref().unwrap_or("a document"))
        }
        WhatIfKind::DocumentAdded => format!("adds {}", key.to.as_deref().unwrap_or("a document")),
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
    if let Some(retrievals) = &report.retrievals {
        lines.extend(retrieval_caveats(retrievals));
    }
    lines
}

fn describe_unreadable(amount: u64, noun: &str) -> String {
    let unreadable = pluralize(amount, noun);
    format!("Left out: {unreadable} whose tested field is stored only as a summary.")
}
