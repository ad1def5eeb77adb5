//! A summary for a pull request.

use untaken_gate::Verdict;

use super::{Gated, told};
use crate::terminal::inert;

/// GitHub refuses a comment of over 65,536 characters.
const MAX_BYTES: usize = 60_000;

/// Nothing in a code span is markup, a link or a mention.
fn code(text: &str) -> String {
    let text = inert(text);
    let fence = "`".repeat(1 + text.split(|it| it != '`').map(str::len).max().unwrap_or(0));
    format!("{fence} {text} {fence}")
}

pub(super) fn of(gated: &Gated) -> String {
    let mut checks = told::checks(gated);
    let mut page = format!(
        "### Untaken gate\n\n**{}**\n\n",
        told::conclusion(gated, &checks)
    );
    for (label, text) in gated.effects.lines() {
        page += &format!("{label}: {}\n\n", code(&text));
    }
    checks.sort_by_key(|check| std::cmp::Reverse(check.verdict));
    for check in checks {
        let mark = match check.verdict {
            Verdict::Passed => "✅",
            Verdict::Failed => "❌",
            Verdict::Undetermined => "❓",
        };
        let case = check
            .case
            .map(|case| code(&case) + ": ")
            .unwrap_or_default();
        let mut item = format!("- {mark} {case}{} ({})\n", code(&check.name), check.summary);
        item.extend(
            check
                .lines
                .iter()
                .chain(&check.warning)
                .map(|line| format!("  - {}\n", code(line))),
        );
        if page.len() + item.len() > MAX_BYTES {
            return page + "\nThe rest is in the job's log.\n";
        }
        page += &item;
    }
    page
}
