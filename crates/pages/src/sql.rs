//! A statement, its rows, and the schema.

use maud::{Markup, html};
use untaken_model::RunId;
use untaken_reports::Sheet;
use untaken_wording::{count, number};

use crate::Page;
use crate::link::{self, by};
use crate::marks::{self, scrolling};

pub const EXAMPLES: [(&str, &str); 6] = [
    (
        "What did each limit close?",
        "SELECT constraint_name, name AS candidate, reason, constraint_limit, count(*) AS times\nFROM candidates\nWHERE constraint_name IS NOT NULL\nGROUP BY ALL\nORDER BY times DESC",
    ),
    (
        "Irreversible writes with no approval",
        "SELECT run_id, started_at, name, args, policy_outcome\nFROM actions\nWHERE effect = 'irreversible' AND status = 'success' AND approval_status IS NULL\nORDER BY started_at DESC",
    ),
    (
        "Results that nothing used",
        "SELECT name, count(*) AS calls, count(*) FILTER (WHERE result_use = 'no_use_seen') AS unused\nFROM actions\nWHERE effect = 'read'\nGROUP BY name\nORDER BY unused DESC",
    ),
    (
        "Deciding against waiting",
        "SELECT action, sum(calls) AS calls,\n       percentile_ms(decision_histogram, 0.95) AS deciding_p95,\n       percentile_ms(upstream_histogram, 0.95) AS upstream_p95\nFROM aggregates\nWHERE calls > 0\nGROUP BY action\nORDER BY calls DESC",
    ),
    (
        "Runs marked wrong",
        "SELECT run_id, noted_at, text\nFROM notes\nWHERE label = 'wrong' AND is_current\nORDER BY noted_at DESC",
    ),
    (
        "Who approved what",
        "SELECT run_id, answered_at, approver, status, action, args\nFROM approvals\nORDER BY answered_at DESC",
    ),
];

/// `outcome` is `None` until a statement has been run.
pub fn page(statement: Option<&str>, outcome: Option<Result<Sheet, String>>) -> Page {
    let body = html! {
        header.title { h1 { "SQL" } }
        div.desk {
            div {
                form.card action="/sql" {
                    label { "One statement that reads" textarea name="q" rows="8" spellcheck="false" required data-submit { "\n" (statement.unwrap_or(EXAMPLES[0].1)) } }
                    div.filters { button.primary { "Run" } button formaction="/sql/csv" { "Download CSV" } span.muted { kbd { "Ctrl" } " " kbd { "Enter" } " runs it" } }
                }
                @match &outcome {
                    Some(Ok(sheet)) => (rows(sheet)),
                    Some(Err(why)) => (marks::problem(why)),
                    None => {},
                }
            }
            div {
                section.card { h2 { "Examples" } ul.lines { @for (name, statement) in EXAMPLES { li { a href=(by("q", statement).at("/sql")) { (name) } } } } }
                (schema())
            }
        }
    };
    Page {
        title: "SQL".into(),
        section: "/sql",
        body,
    }
}

fn rows(sheet: &Sheet) -> Markup {
    html! { section.card #rows {
        h2 { @if sheet.is_cut { "The first " } (count(sheet.rows.len(), "row")) }
        @if sheet.is_cut { p { (marks::badge("warn", "!", "cut")) " The page stopped at its limit after " (number(sheet.rows.len())) ". The CSV has more, and " code { "untaken sql" } " has all." } }
        (scrolling("Rows", html! {
            thead { tr { @for column in &sheet.columns { th.num[column.is_number] { (column.name) } } } }
            tbody.cells { @for row in &sheet.rows { tr { @for (cell, column) in row.iter().zip(&sheet.columns) { td.num[column.is_number] {
                @match (cell, cell.as_deref().filter(|_| column.name.ends_with("run_id")).and_then(RunId::from_hex)) {
                    (_, Some(run)) => a.id data-stop href=(link::run(run)) { (run) },
                    (Some(text), _) => (text),
                    (None, _) => span.absent { "NULL" },
                }
            } } } } }
        }))
    } }
}

fn schema() -> Markup {
    html! { section.card.schema {
        h2 { "Tables" }
        p.muted { "Each but " code { "aggregates" } " also has " code { "run_id" } "." }
        @for table in untaken_model::public_tables() { details {
            summary { code { (table.name) } }
            p.muted { (table.meaning.replace('`', "")) }
            dl { @for column in table.columns { dt { code { (column.name) } " " span.muted { (column.kind.noun()) } } dd { (column.meaning.replace('`', "")) } } }
        } }
    } }
}
