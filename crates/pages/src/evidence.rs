//! The ledger's state, and where each tier stands against its retention.

use maud::{Markup, html};
use untaken_model::RunId;
use untaken_reports::{Sheet, Verified};
use untaken_retention::{Pin, Position};
use untaken_wording::{bytes, count, number, retention};

use crate::Page;
use crate::link::by;
use crate::marks::{self, badge, heads, or_dash, scrolling, when};

/// The statement whose rows [`page`] takes.
pub const LATEST_ENTRIES: &str = "SELECT line, to_char(noted_at, '%F %T') AS noted, kind, run_id, outcome, asked_by FROM ledger ORDER BY line DESC LIMIT 15";

/// `verified` is `None` unless the viewer asked for the check.
pub fn page(
    position: &Position,
    pins: &[Pin],
    entries: &Sheet,
    verified: Option<&Verified>,
) -> Page {
    let holdings = [
        ("Payload archive", &position.payloads),
        ("Hot tier", &position.hot),
        ("Cold tier", &position.cold),
    ];
    let body = html! {
        header.title { h1 { "Evidence" } }
        section.figures aria-label="Holdings" {
            @for (name, it) in holdings { div.card { span.muted { (name) } b { (count(it.runs, "run")) } span.muted { (bytes(it.bytes)) } } }
            div.card { span.muted { "Ledger entries" } b { (number(position.ledger_entries)) } }
            div.card { span.muted { "Pinned" } b { (count(position.pinned_runs, "run")) } span.muted { (number(position.held_runs)) " under a legal hold" } }
        }
        div.pair {
            section.card {
                header { h2 { "Ledger" } form method="post" action="/evidence" { button.primary { "Verify now" } } }
                @if let Some(verified) = verified { (check(verified)) } @else { p.muted { "Verifying reads every entry and cold file, and holds them to the signed checkpoint." } }
                h3 { "Latest entries" }
                @if entries.rows.is_empty() { p.absent { "There are none yet." } } @else { (scrolling("Latest entries", html! {
                    (heads(&["Line", "Noted (UTC)", "Kind", "Run", "Outcome", "Asked by"]))
                    tbody { @for row in &entries.rows { tr { @for cell in row { td.tight {
                        @if let Some(run) = cell.as_deref().and_then(RunId::from_hex) { (marks::run(run)) } @else { (cell.as_deref().unwrap_or_default()) }
                    } } } } }
                })) }
                p { a href=(by("q", "SELECT * FROM ledger ORDER BY line DESC").at("/sql")) { "Query the ledger" } ". " code { "untaken export" } " writes a signed bundle for an auditor." }
            }
            section.card {
                h2 { "Retention" }
                dl.parts { @for (tier, lines) in retention::tiers(position) { div { dt { (tier) } dd { @for line in lines { p { (line) } } } } } }
                p.muted { (retention::accounts(&position.records)) }
            }
        }
        @if !pins.is_empty() { section.card { h2 { "Pins" } (scrolling("Pins", html! {
            (heads(&["Run", "Until (UTC)", "Keeps", "By rule"]))
            tbody { @for pin in pins.iter().take(200) { tr {
                td { (marks::run(pin.run_id)) }
                td { @if pin.until.is_some() { (when(pin.until)) } @else { "it is released" } }
                td { @if pin.payloads { "rows and payloads" } @else { "rows" } @if pin.hold { " " (badge("warn", "§", "legal hold")) } }
                td { (or_dash(pin.rule.as_ref())) }
            } } }
        })) @if pins.len() > 200 { p.muted { code { "untaken pin" } " lists all " (number(pins.len())) "." } } } }
    };
    Page {
        title: "Evidence".into(),
        section: "/evidence",
        body,
    }
}

fn check(it: &Verified) -> Markup {
    html! {
        @if it.faults.is_empty() {
            p #verified { (badge("good", "✓", "intact")) " Entries: " (number(it.entries)) ". Cold files: " (number(it.cold_files)) ". All are as they were written." }
        } @else { (marks::problem(&it.faults.join("\n"))) }
        @if let Some(checkpoint) = &it.checkpoint {
            p.muted { "Keep this checkpoint elsewhere. With it, " code { "untaken verify" } " also catches a ledger that was rewritten by someone with the key." }
            pre { (checkpoint) }
        }
    }
}
