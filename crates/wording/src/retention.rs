//! What each tier holds and for how long, in words that a privacy review can quote.

use untaken_model::{Period, Time};
use untaken_retention::{Counts, Holding, Position, Revised};

use crate::{bytes, count, number, time};

fn kept_for(period: Period) -> String {
    if period.after(Time(0)) == Time(i64::MAX) {
        "Kept for ever.".into()
    } else {
        format!("Kept for {period} from the arrival of a run's last span.")
    }
}

fn holding(it: &Holding) -> String {
    let Some(oldest) = it.oldest else {
        return "It holds nothing now.".into();
    };
    let overdue = (it.overdue > 0).then(|| {
        format!(
            " Past their time, until the next pass: {}.",
            count(it.overdue, "run")
        )
    });
    format!(
        "It holds {} in {}; the oldest arrived at {} UTC.{}",
        count(it.runs, "run"),
        bytes(it.bytes),
        time(oldest),
        overdue.unwrap_or_default()
    )
}

/// Each tier's name, and what is said of it.
pub fn tiers(it: &Position) -> [(&'static str, Vec<String>); 6] {
    let (retention, sampling, ledger) = (
        it.keeping.retention,
        &it.keeping.sampling,
        &it.keeping.ledger,
    );
    let sampled = match sampling.keep_rate {
        1.0 => "No agent run is sampled out.".into(),
        rate => format!(
            "Of routine runs {}% are kept; the rest are deleted once they have been quiet for {}.",
            (rate * 1e6).round() / 1e4,
            sampling.grace
        ),
    };
    let copied = ledger.checkpoints.as_ref().map(|to| {
        format!(
            "A checkpoint is copied to {} every {}.",
            to.display(),
            ledger.every
        )
    });
    let since = it
        .first_aggregate
        .map(|first| format!("They begin at {} UTC.", time(first)));
    let rules = it.keeping.pin.iter().map(|rule| {
        format!(
            "A rule pins each run that fits `{}` for {}{}.",
            rule.selector.0,
            rule.period,
            if rule.payloads {
                ", with its payloads"
            } else {
                ""
            }
        )
    });
    let mut tiers = [
        ("Payload archive", vec![
            "Raw prompts, arguments and results, encrypted. It is the only place that has them.".into(),
            kept_for(if retention.hot.after(Time(0)) < retention.payloads.after(Time(0)) { retention.hot } else { retention.payloads }),
            holding(&it.payloads),
        ]),
        ("Hot tier", vec![
            "Every step as a summary. Approvers and principals are encrypted. A customer is a pseudonym, and so is a session id that could identify a person.".into(),
            format!("{} {sampled}", kept_for(retention.hot)),
            holding(&it.hot),
        ]),
        ("Cold tier", vec![
            "Writes, approvals, denials and what fed them, in files that never change. What could point to a customer is sealed.".into(),
            format!("{} Erasure leaves the action, its amount, its approval, its approver and its mutation id.", kept_for(retention.cold)),
            holding(&it.cold),
        ]),
        ("Aggregates", vec!["Counts and latencies by hour, workflow and action, with no personal data. Kept for ever.".into(), since.unwrap_or("There are none yet.".into())]),
        ("Ledger", vec![
            "Policy outcomes, approvals, pins, erasures and reads, by run id. A name in it is a salted commitment. Kept for ever.".into(),
            format!("It has {} entries. {}", number(it.ledger_entries), copied.unwrap_or("No checkpoint is copied elsewhere.".into())),
        ]),
        ("Exceptions", vec![format!(
            "Pinned, and so kept past their time: {}, {} of them under a legal hold. Erased on request: {}. Backups are not counted here.",
            count(it.pinned_runs, "run"), number(it.held_runs), count(it.erased_runs, "run")
        )]),
    ];
    tiers[5].1.extend(rules);
    tiers
}

/// What became of stored runs under new settings, or with `is_dry` would.
pub fn revised(revised: &Revised, is_dry: bool) -> Vec<String> {
    let changes = [
        (
            ["Applied [actions] to", "Would apply [actions] to"],
            revised.declared,
        ),
        (["Gave a cost to", "Would give a cost to"], revised.priced),
        (["Masked more of", "Would mask more of"], revised.masked),
    ];
    let made = changes.into_iter().filter(|(_, runs)| *runs > 0);
    made.map(|(verbs, runs)| {
        format!(
            "{} {}.",
            verbs[usize::from(is_dry)],
            count(runs, "stored run")
        )
    })
    .collect()
}

pub fn accounts(records: &Counts) -> String {
    let Counts {
        received,
        pending,
        stored,
        duplicate,
        rejected,
        sampled_out,
        expired,
        erased,
        lost,
    } = *records;
    let always = [
        (stored, "stored"),
        (duplicate, "duplicate"),
        (rejected, "rejected"),
        (pending, "pending"),
    ];
    let gone = [
        (sampled_out, "sampled out"),
        (expired, "expired"),
        (erased, "erased"),
        (lost, "lost"),
    ]
    .into_iter()
    .filter(|it| it.0 > 0);
    let terms = Vec::from_iter(
        always
            .into_iter()
            .chain(gone)
            .map(|(amount, what)| format!("{} {what}", number(amount))),
    );
    format!(
        "Spans and log records: {} received = {}.",
        number(received),
        terms.join(" + ")
    )
}
