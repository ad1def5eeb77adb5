//! Describes what each storage tier holds and for how long, in words that a privacy review can
//! quote.

use untaken_model::{Period, Time};
use untaken_retention::{RecordCounts, RetentionStatus, RevisionReport, TierUsage};

use crate::format::{format_bytes, format_number, format_time, pluralize};

/// Returns the name of each tier, with the sentences that describe it.
pub fn describe_tiers(status: &RetentionStatus) -> [(&'static str, Vec<String>); 6] {
    [
        ("Payload archive", describe_payload_archive(status)),
        ("Hot tier", describe_hot_tier(status)),
        ("Cold tier", describe_cold_tier(status)),
        ("Aggregates", describe_aggregates(status)),
        ("Ledger", describe_ledger(status)),
        ("Exceptions", describe_exceptions(status)),
    ]
}

fn describe_payload_archive(status: &RetentionStatus) -> Vec<String> {
    let contents =
        "Raw prompts, arguments and results, encrypted. It is the only place that has them.";
    // Payloads are deleted when their run leaves the hot tier, if not before.
    let retention = status.config.retention;
    let period = if length_of(retention.hot) < length_of(retention.payloads) {
        retention.hot
    } else {
        retention.payloads
    };
    vec![
        contents.into(),
        describe_period(period),
        describe_usage(&status.payloads),
    ]
}

fn describe_hot_tier(status: &RetentionStatus) -> Vec<String> {
    let contents = "Every step as a summary. Approvers and principals are encrypted. \
        A customer is a pseudonym, and so is a session id that could identify a person.";
    let period = describe_period(status.config.retention.hot);
    let sampling = describe_sampling(status);
    vec![
        contents.into(),
        format!("{period} {sampling}"),
        describe_usage(&status.hot),
    ]
}

fn describe_sampling(status: &RetentionStatus) -> String {
    let sampling = &status.config.sampling;
    if sampling.keep_rate == 1.0 {
        return "No agent run is sampled out.".into();
    }
    // The percentage is rounded to four decimals, and trailing zeros are not shown.
    let percent = (sampling.keep_rate * 1e6).round() / 1e4;
    let grace = sampling.grace;
    format!(
        "Of routine runs {percent}% are kept; \
         the rest are deleted once they have been quiet for {grace}."
    )
}

fn describe_cold_tier(status: &RetentionStatus) -> Vec<String> {
    let contents = "Writes, approvals, denials and the steps that they used, in files that never \
        change. Anything that could identify a customer is encrypted.";
    let period = describe_period(status.config.retention.cold);
    let erasure =
        "Erasure leaves the action, its amount, its approval, its approver and its mutation id.";
    vec![
        contents.into(),
        format!("{period} {erasure}"),
        describe_usage(&status.cold),
    ]
}

fn describe_aggregates(status: &RetentionStatus) -> Vec<String> {
    let contents =
        "Counts and latencies by hour, workflow and action, with no personal data. Kept for ever.";
    let start = match status.first_aggregate {
        Some(first) => format!("They begin at {} UTC.", format_time(first)),
        None => "There are none yet.".into(),
    };
    vec![contents.into(), start]
}

fn describe_ledger(status: &RetentionStatus) -> Vec<String> {
    let contents = "Policy outcomes, approvals, pins, erasures and reads, by run id. \
        Names are stored as salted hashes. Kept for ever.";
    let config = &status.config.ledger;
    let checkpoints = match &config.checkpoints {
        Some(destination) => format!(
            "A checkpoint is copied to {} every {}.",
            destination.display(),
            config.every
        ),
        None => "No checkpoint is copied elsewhere.".into(),
    };
    let entries = format_number(status.ledger_entries);
    vec![
        contents.into(),
        format!("It has {entries} entries. {checkpoints}"),
    ]
}

fn describe_exceptions(status: &RetentionStatus) -> Vec<String> {
    let pinned = pluralize(status.pinned_runs, "run");
    let held = format_number(status.held_runs);
    let erased = pluralize(status.erased_runs, "run");
    let mut lines = vec![format!(
        "Pinned, and so kept from expiring: {pinned}, {held} of them under a legal hold. \
         Erased on request: {erased}. Backups are not counted here."
    )];
    for rule in &status.config.pin {
        let selector = &rule.selector.0;
        let period = rule.period;
        let payloads = if rule.payloads {
            ", with its payloads"
        } else {
            ""
        };
        lines.push(format!(
            "A rule pins each run that matches `{selector}` for {period}{payloads}."
        ));
    }
    lines
}

/// Returns the length of a period in nanoseconds, which is `i64::MAX` if the period never ends.
fn length_of(period: Period) -> i64 {
    period.after(Time(0)).0
}

fn describe_period(period: Period) -> String {
    if length_of(period) == i64::MAX {
        "Kept for ever.".into()
    } else {
        format!("Kept for {period} from the arrival of a run's last span.")
    }
}

fn describe_usage(usage: &TierUsage) -> String {
    let Some(oldest) = usage.oldest else {
        return "It holds nothing now.".into();
    };
    let mut text = format!(
        "It holds {} in {}; the oldest arrived at {} UTC.",
        pluralize(usage.runs, "run"),
        format_bytes(usage.bytes),
        format_time(oldest)
    );
    if usage.overdue > 0 {
        let overdue = pluralize(usage.overdue, "run");
        text += &format!(" Expired, and waiting to be deleted: {overdue}.");
    }
    text
}

/// Says how new settings changed the stored runs, or in a dry run how they would change them.
pub fn describe_revisions(report: &RevisionReport, is_dry_run: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let mut add_line = |runs: u64, done: &str, would_do: &str| {
        if runs > 0 {
            let verb = if is_dry_run { would_do } else { done };
            lines.push(format!("{verb} {}.", pluralize(runs, "stored run")));
        }
    };
    add_line(
        report.declared,
        "Applied [actions] to",
        "Would apply [actions] to",
    );
    add_line(
        report.reread,
        "Applied [[dialect]] to",
        "Would apply [[dialect]] to",
    );
    add_line(report.priced, "Gave a cost to", "Would give a cost to");
    add_line(report.masked, "Masked more of", "Would mask more of");
    lines
}

/// Accounts for every record that was received, as in "12 received = 10 stored + 2 duplicate + …".
pub fn describe_record_counts(counts: &RecordCounts) -> String {
    let RecordCounts {
        received,
        pending,
        stored,
        duplicate,
        rejected,
        sampled_out,
        expired,
        erased,
        lost,
    } = *counts;
    let always_shown = [
        (stored, "stored"),
        (duplicate, "duplicate"),
        (rejected, "rejected"),
        (pending, "pending"),
    ];
    let shown_unless_zero = [
        (sampled_out, "sampled out"),
        (expired, "expired"),
        (erased, "erased"),
        (lost, "lost"),
    ];

    let mut summands = Vec::new();
    for (amount, label) in always_shown {
        summands.push(format!("{} {label}", format_number(amount)));
    }
    for (amount, label) in shown_unless_zero {
        if amount > 0 {
            summands.push(format!("{} {label}", format_number(amount)));
        }
    }
    format!(
        "Spans and log records: {} received = {}.",
        format_number(received),
        summands.join(" + ")
    )
}
