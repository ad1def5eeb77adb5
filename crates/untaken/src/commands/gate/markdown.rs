//! Writes a gate's result as Markdown, for a comment on a pull request.

use std::cmp::Reverse;

use untaken_cases::SuiteReport;
use untaken_gate::Verdict;

use super::checks::{Check, conclusion, list_checks};
use crate::experiment::print::describe_side_effects;
use crate::terminal::escape_controls;

/// GitHub refuses a comment of over 65,536 characters.
const MAX_BYTES: usize = 60_000;

pub(super) fn render(report: &SuiteReport) -> String {
    let mut checks = list_checks(report);
    let mut page = format!(
        "### Untaken gate\n\n**{}**\n\n",
        conclusion(report, &checks)
    );
    for line in describe_side_effects(&report.side_effects) {
        page += &format!("{}: {}\n\n", line.label, code_span(&line.text));
    }

    // The worst come first, so that a page which is cut short still has them.
    checks.sort_by_key(|check| Reverse(check.verdict));
    for check in &checks {
        let item = list_item(check);
        if page.len() + item.len() > MAX_BYTES {
            page += "\nThe rest is in the job's log.\n";
            break;
        }
        page += &item;
    }
    page
}

fn list_item(check: &Check) -> String {
    let mark = match check.verdict {
        Verdict::Passed => "✅",
        Verdict::Failed => "❌",
        Verdict::Undetermined => "❓",
    };
    let mut item = format!("- {mark} ");
    if let Some(case) = &check.case {
        item += &format!("{}: ", code_span(case));
    }
    item += &format!("{} ({})\n", code_span(&check.name), check.summary);
    for line in check.details.iter().chain(&check.warning) {
        item += &format!("  - {}\n", code_span(line));
    }
    item
}

/// The user's text goes in a code span, where nothing counts as markup, a link or a mention.
fn code_span(text: &str) -> String {
    let text = escape_controls(text);
    let backtick_runs = text.split(|character| character != '`');
    let longest_run = backtick_runs.map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    format!("{fence} {text} {fence}")
}
