//! Two runs side by side, or two cohorts.

mod cohorts;
mod runs;

use maud::{Markup, html};
use untaken_reports::Listed;

pub use self::cohorts::page as cohorts;
pub use self::runs::{file, page as runs};
use crate::link::by;
use crate::{Page, Query, list, marks};

const EXAMPLES: [(&str, &str, &str); 4] = [
    (
        "Runs marked wrong against the rest",
        "labels!=wrong",
        "labels=wrong",
    ),
    (
        "Failures against successes",
        "status=success",
        "status=failed",
    ),
    (
        "This week against the last",
        "since=14d,until=7d",
        "since=7d",
    ),
    (
        "Runs that committed against the rest",
        "run.commitment_span_id == null",
        "run.commitment_span_id != null",
    ),
];

fn framed(query: &Query, result: Markup) -> Page {
    let side = |name, label| html! { label.grow { (label) input.mono name=(name) value=[query.get(name)] required autocomplete="off" placeholder="A run’s id, or a cohort such as release=1.4"; } };
    let body = html! {
        header.title { h1 { "Compare" } }
        form.filters action="/compare" {
            (side("a", "A")) (side("b", "B"))
            label { "Cohorts’ workflow" input name="workflow" value=[query.get("workflow")] placeholder="any"; }
            button.primary { "Compare" }
        }
        (result)
    };
    Page {
        title: "Compare".into(),
        section: "/compare",
        body,
    }
}

/// Before there are two sides. `others` are the runs to pick B from.
pub fn start(query: &Query, others: &[Listed]) -> Page {
    framed(
        query,
        html! {
            @if others.is_empty() { section.card {
                h2 { "Two runs, or two cohorts" }
                p { "Open a run and choose Compare, or give two ids. Their steps are aligned, so one added step does not make the rest differ." }
                p { "A cohort is " code { "COLUMN=GLOB" } " terms joined by commas, over any column of " code { "runs" } " or " code { "policy_version" } "; or CEL over " code { "run" } "." }
                ul.lines { @for (name, a, b) in EXAMPLES { li { a data-stop href=(by("a", a).with("b", b).at("/compare")) { (name) } " " code { (a) } " against " code { (b) } } } }
            } } @else {
                h2 { "Pick B from the same workflow" }
                div.card.flush { (list::runs(others, Some(query))) }
            }
        },
    )
}

pub fn failed(query: &Query, why: &str) -> Page {
    framed(query, marks::problem(why))
}
