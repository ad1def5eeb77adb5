//! The evidence page: the state of the ledger, and what each storage tier holds for how long.

use maud::{Markup, html};
use untaken_model::RunId;
use untaken_reports::{Sheet, VerifyReport};
use untaken_retention::{Pin, RetentionStatus, TierUsage};
use untaken_wording::{format_bytes, format_number, pluralize, retention};

use crate::page::Page;
use crate::table::{Header, scrolling_table};
use crate::urls::sql_url;
use crate::widgets::{Tone, badge, error_box, or_dash, run_link, time_or_dash};

/// The statement whose result [`page`] expects as `latest_entries`.
pub const LATEST_ENTRIES_SQL: &str = "SELECT line, to_char(noted_at, '%F %T') AS noted, kind, \
    run_id, outcome, asked_by FROM ledger ORDER BY line DESC LIMIT 15";
const ALL_ENTRIES_SQL: &str = "SELECT * FROM ledger ORDER BY line DESC";

const MAX_LISTED_PINS: usize = 200;

/// `latest_entries` is why they could not be read, if the ledger is damaged. `verification` is `None`
/// unless the viewer asked to verify the store.
pub fn page(
    status: &RetentionStatus,
    pins: &[Pin],
    latest_entries: Result<&Sheet, &str>,
    verification: Option<&VerifyReport>,
) -> Page {
    let body = html! {
        header.title {
            h1 { "Evidence" }
        }
        (totals(status))
        div.pair {
            (ledger_card(latest_entries, verification))
            (retention_card(status))
        }
        @if !pins.is_empty() {
            (pins_card(pins))
        }
    };
    Page {
        title: "Evidence".into(),
        section: Some("/evidence"),
        body,
    }
}

fn totals(status: &RetentionStatus) -> Markup {
    html! {
        section.figures aria-label="Holdings" {
            (usage_card("Payload archive", &status.payloads))
            (usage_card("Hot tier", &status.hot))
            (usage_card("Cold tier", &status.cold))
            div.card {
                span.muted { "Ledger entries" }
                b { (format_number(status.ledger_entries)) }
            }
            div.card {
                span.muted { "Pinned" }
                b { (pluralize(status.pinned_runs, "run")) }
                span.muted { (format_number(status.held_runs)) " under a legal hold" }
            }
        }
    }
}

fn usage_card(tier_name: &str, usage: &TierUsage) -> Markup {
    html! {
        div.card {
            span.muted { (tier_name) }
            b { (pluralize(usage.runs, "run")) }
            span.muted { (format_bytes(usage.bytes)) }
        }
    }
}

fn ledger_card(
    latest_entries: Result<&Sheet, &str>,
    verification: Option<&VerifyReport>,
) -> Markup {
    html! {
        section.card {
            header {
                h2 { "Ledger" }
                form method="post" action="/evidence" {
                    button.primary { "Verify now" }
                }
            }
            @if let Some(report) = verification {
                (verification_result(report))
            } @else {
                p.muted {
                    "Verifying reads every entry and cold file, "
                    "and holds them to the signed checkpoint."
                }
            }
            h3 { "Latest entries" }
            @match latest_entries {
                Ok(entries) if entries.rows.is_empty() => p.absent { "There are none yet." },
                Ok(entries) => (entries_table(entries)),
                Err(problem) => {
                    p { "They cannot be read. Verify the ledger to see what is damaged." }
                    (error_box(problem))
                }
            }
            p {
                a href=(sql_url(ALL_ENTRIES_SQL)) { "Query the ledger" } ". "
                code { "untaken export" } " writes a signed bundle for an auditor."
            }
        }
    }
}

fn verification_result(report: &VerifyReport) -> Markup {
    html! {
        @if report.faults.is_empty() {
            p #verified {
                (badge(Tone::Good, "✓", "intact"))
                " Entries: " (format_number(report.entries)) "."
                " Cold files: " (format_number(report.cold_files)) "."
                " All are as they were written."
            }
        } @else {
            (error_box(&report.faults.join("\n")))
        }
        @if let Some(checkpoint) = &report.checkpoint {
            p.muted {
                "Keep this checkpoint elsewhere. With it, " code { "untaken verify" }
                " also catches a ledger that was rewritten by someone with the key."
            }
            pre { (checkpoint) }
        }
    }
}

fn entries_table(entries: &Sheet) -> Markup {
    let headers = ["Line", "Noted (UTC)", "Kind", "Run", "Outcome", "Asked by"].map(Header::Text);
    let body = html! {
        tbody {
            @for row in &entries.rows {
                tr {
                    @for cell in row {
                        td.tight { (text_or_run_link(cell.as_deref().unwrap_or_default())) }
                    }
                }
            }
        }
    };
    scrolling_table("Latest entries", &headers, body)
}

fn text_or_run_link(text: &str) -> Markup {
    match RunId::from_hex(text) {
        Some(run_id) => run_link(run_id),
        None => html! { (text) },
    }
}

fn retention_card(status: &RetentionStatus) -> Markup {
    html! {
        section.card {
            h2 { "Retention" }
            dl.parts {
                @for (tier_name, lines) in retention::describe_tiers(status) {
                    div {
                        dt { (tier_name) }
                        dd {
                            @for line in lines {
                                p { (line) }
                            }
                        }
                    }
                }
            }
            p.muted { (retention::describe_record_counts(&status.records)) }
        }
    }
}

fn pins_card(pins: &[Pin]) -> Markup {
    let headers = ["Run", "Until (UTC)", "Keeps", "By rule"].map(Header::Text);
    let body = html! {
        tbody {
            @for pin in pins.iter().take(MAX_LISTED_PINS) {
                (pin_row(pin))
            }
        }
    };
    html! {
        section.card {
            h2 { "Pins" }
            (scrolling_table("Pins", &headers, body))
            @if pins.len() > MAX_LISTED_PINS {
                p.muted { code { "untaken pin" } " lists all " (format_number(pins.len())) "." }
            }
        }
    }
}

fn pin_row(pin: &Pin) -> Markup {
    html! {
        tr {
            td { (run_link(pin.run_id)) }
            td {
                @if pin.until.is_some() { (time_or_dash(pin.until)) } @else { "it is released" }
            }
            td {
                @if pin.payloads { "rows and payloads" } @else { "rows" }
                @if pin.hold { " " (badge(Tone::Warning, "§", "legal hold")) }
            }
            td { (or_dash(pin.rule.as_ref())) }
        }
    }
}
