//! The SQL page: a form for a statement, its result, some examples and the schema.

use std::fmt::Display;

use maud::{Markup, html};
use untaken_model::RunId;
use untaken_reports::{Sheet, SheetColumn};
use untaken_wording::{format_number, pluralize};

use crate::page::Page;
use crate::table::{Header, scrolling_table};
use crate::urls::{run_url, sql_url};
use crate::widgets::{Tone, badge, error_box};

/// The title and the statement of each example. The form starts with the first statement.
pub const EXAMPLES: [(&str, &str); 6] = [
    (
        "What did each limit close?",
        "SELECT constraint_name, name AS candidate, reason, constraint_limit, count(*) AS times\n\
         FROM candidates\n\
         WHERE constraint_name IS NOT NULL\n\
         GROUP BY ALL\n\
         ORDER BY times DESC",
    ),
    (
        "Irreversible writes with no approval",
        "SELECT run_id, started_at, name, args, policy_outcome\n\
         FROM actions\n\
         WHERE effect = 'irreversible' AND status = 'success' AND approval_status IS NULL\n\
         ORDER BY started_at DESC",
    ),
    (
        "Results that nothing used",
        "SELECT name, count(*) AS calls, count(*) FILTER (WHERE result_use = 'no_use_seen') AS unused\n\
         FROM actions\n\
         WHERE effect = 'read'\n\
         GROUP BY name\n\
         ORDER BY unused DESC",
    ),
    (
        "Deciding against waiting",
        "SELECT action, sum(calls) AS calls,\n       \
         percentile_ms(decision_histogram, 0.95) AS deciding_p95,\n       \
         percentile_ms(upstream_histogram, 0.95) AS upstream_p95\n\
         FROM aggregates\n\
         WHERE calls > 0\n\
         GROUP BY action\n\
         ORDER BY calls DESC",
    ),
    (
        "Runs marked wrong",
        "SELECT run_id, noted_at, text\n\
         FROM notes\n\
         WHERE label = 'wrong' AND is_current\n\
         ORDER BY noted_at DESC",
    ),
    (
        "Who approved what",
        "SELECT run_id, answered_at, approver, status, action, args\n\
         FROM approvals\n\
         ORDER BY answered_at DESC",
    ),
];

/// The page before a statement has been run.
pub fn start_page() -> Page {
    let (_title, first_example) = EXAMPLES[0];
    page_with_form(first_example, Markup::default())
}

/// The page with a statement and its rows, or the reason why it failed.
pub fn result_page(statement: &str, result: Result<Sheet, impl Display>) -> Page {
    let content = match result {
        Ok(sheet) => result_card(&sheet),
        Err(error) => error_box(&error.to_string()),
    };
    page_with_form(statement, content)
}

fn page_with_form(statement: &str, content: Markup) -> Page {
    let body = html! {
        header.title {
            h1 { "SQL" }
        }
        div.desk {
            div {
                (statement_form(statement))
                (content)
            }
            div {
                (examples_card())
                (schema_card())
            }
        }
    };
    Page {
        title: "SQL".into(),
        section: Some("/sql"),
        body,
    }
}

fn statement_form(statement: &str) -> Markup {
    html! {
        form.card action="/sql" {
            label {
                "One statement that reads"
                // A browser drops the first newline in a text area, so it must not be the user's.
                textarea name="q" rows="8" spellcheck="false" required data-submit {
                    "\n" (statement)
                }
            }
            div.filters {
                button.primary { "Run" }
                button formaction="/sql/csv" { "Download CSV" }
                span.muted {
                    kbd { "Ctrl" } " "
                    kbd { "Enter" } " runs it"
                }
            }
        }
    }
}

fn result_card(sheet: &Sheet) -> Markup {
    let row_count = sheet.rows.len();
    html! {
        section.card #rows {
            h2 {
                @if sheet.is_truncated { "The first " }
                (pluralize(row_count, "row"))
            }
            @if sheet.is_truncated {
                p {
                    (badge(Tone::Warning, "!", "cut"))
                    " The page stopped at its limit after " (format_number(row_count)) ". "
                    "The CSV has more, and " code { "untaken sql" } " has all."
                }
            }
            (result_table(sheet))
        }
    }
}

fn result_table(sheet: &Sheet) -> Markup {
    let headers: Vec<Header<'_>> = sheet.columns.iter().map(column_header).collect();
    let body = html! {
        tbody.cells {
            @for row in &sheet.rows {
                tr {
                    @for (cell, column) in row.iter().zip(&sheet.columns) {
                        td.num[column.is_number] { (cell_content(cell.as_deref(), column)) }
                    }
                }
            }
        }
    };
    scrolling_table("Rows", &headers, body)
}

fn column_header(column: &SheetColumn) -> Header<'_> {
    if column.is_number {
        Header::Number(&column.name)
    } else {
        Header::Text(&column.name)
    }
}

fn cell_content(cell: Option<&str>, column: &SheetColumn) -> Markup {
    let Some(text) = cell else {
        return html! { span.absent { "NULL" } };
    };
    if column.name.ends_with("run_id")
        && let Some(run_id) = RunId::from_hex(text)
    {
        return html! { a.id data-stop href=(run_url(run_id)) { (run_id) } };
    }
    html! { (text) }
}

fn examples_card() -> Markup {
    html! {
        section.card {
            h2 { "Examples" }
            ul.lines {
                @for (title, statement) in EXAMPLES {
                    li {
                        a href=(sql_url(statement)) { (title) }
                    }
                }
            }
        }
    }
}

fn schema_card() -> Markup {
    html! {
        section.card.schema {
            h2 { "Tables" }
            p.muted { "Each but " code { "aggregates" } " and " code { "findings" } " also has " code { "run_id" } "." }
            @for table in untaken_model::public_tables() {
                details {
                    summary {
                        code { (table.name) }
                    }
                    p.muted { (table.meaning.replace('`', "")) }
                    dl {
                        @for column in table.columns {
                            dt {
                                code { (column.name) } " "
                                span.muted { (column.kind.noun()) }
                            }
                            dd { (column.meaning.replace('`', "")) }
                        }
                    }
                }
            }
        }
    }
}
