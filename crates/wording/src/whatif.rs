//! What another policy would have changed.

use untaken_reports::whatif::{Key, Kind, Report};

use crate::{count, duration, number};

pub const NOTHING: &str =
    "nothing could be evaluated; only an SDK or an envelope records candidates' fields";

pub fn headline(report: &Report) -> String {
    format!(
        "Under {}, {} of {} flip, and {} would have no candidate left.",
        report.policy_version,
        number(report.flipped),
        count(report.decisions, "decision"),
        number(report.no_candidate_left)
    )
}

pub fn totals(report: &Report) -> impl Iterator<Item = String> {
    let (latency, cost) = (report.expected_latency_ms, report.estimated_cost);
    let (changed, calls) = (
        number(report.calls_changed),
        count(report.calls, "checked call"),
    );
    let versions = report.by_version.iter().map(|(version, &[all, flips])| {
        format!("{} of {} made under {version}", number(flips), number(all))
    });
    let latency_change = format!(
        "{}{}",
        if latency < 0.0 { "-" } else { "+" },
        duration(latency.abs())
    );
    let lines = [
        (report.by_version.len() > 1).then(|| format!("They are {}.", Vec::from_iter(versions).join(", and "))),
        (latency != 0.0 || cost != 0.0).then(|| {
            format!("In all, expected latency changes by {latency_change}, and estimated cost by {cost:+.4}.")
        }),
        (report.calls > 0).then(|| format!("{changed} of {calls} would get another verdict.")),
    ];
    lines.into_iter().flatten()
}

pub fn change(key: &Key) -> String {
    let [from, to] = [&key.from, &key.to].map(|it| it.as_deref().unwrap_or("nothing"));
    match key.kind {
        Kind::Flipped | Kind::Verdict => format!("{from} → {to}"),
        Kind::PickClosed => format!("{from} is closed; open: {to}"),
        Kind::Opened => format!("{from} stays; newly open: {to}"),
    }
}

pub fn caveats(report: &Report) -> impl Iterator<Item = String> {
    let lacking = report.lacking.iter().map(|(field, &decisions)| {
        format!(
            "No candidate has `{field}` in {}, so no constraint on it fires there.",
            count(decisions, "decision")
        )
    });
    let unreadable = [
        (report.unreadable, "decision"),
        (report.calls_unreadable, "call"),
    ]
    .into_iter()
    .filter(|it| it.0 > 0);
    let unmet = report.unmet.iter().map(|rule| {
        format!("`{rule}` is about no stored decision or call; check the names in it.")
    });
    unmet
        .chain(lacking)
        .chain(unreadable.map(|(left_out, noun)| {
            format!(
                "Left out: {} whose tested field is stored only as a summary.",
                count(left_out, noun)
            )
        }))
}
